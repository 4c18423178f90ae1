/* Reversing dimensions. */
#include "ops/common/result_layout.h"
#include "ops/views/view.h"

tl_tensor *tl_flip(tl_tensor *input, tl_ints dims)
{
    TL_OPERATOR("flip");
    uint32_t flipped;
    if (!TL_PRESENT(input) || tl_wrap_dims(dims, input->layout.ndim, &flipped))
        return NULL;
    tl_tensor *view = input;
    for (int dim = 0; dim < input->layout.ndim; dim++)
        view = flipped >> dim & 1 ? tl_slice(view, dim, TL_NO_INT, TL_NO_INT, -1) : view;
    return TL_RESULT(tl_laid_out_like(tl_clone(view, TL_PRESERVE_FORMAT), input));
}
