#include "ops/index/along_dim.h"

tl_tensor *tl_gather(tl_tensor *input, int64_t dim, tl_tensor *index)
{
    TL_OPERATOR("gather");
    tl_picking picking;
    tl_tensor *source = tl_atleast_1d(input);
    if (TL_PRESENT(source, index) && index->numel == 0 && index->layout.ndim != source->layout.ndim)
        return TL_RESULT(tl_reshape_result(tl_narrow(source, dim, 0, 0), tl_shape_of(index)));
    if (tl_pick_elements(source, dim, tl_atleast_1d(index), &picking))
        return NULL;
    tl_tensor *picked = tl_with_shape_errors(tl_take_picked(source, &picking));
    return TL_RESULT(index->layout.ndim ? picked : tl_reshape_result(picked, TL_NO_INTS));
}
