/* Reversing dimensions. */
#include "ops/common/result_layout.h"
#include "ops/views/view.h"

static tl_tensor *reversed(tl_tensor *input, uint32_t flipped);

static tl_tensor *flip_grad(const tl_backward_context *ctx, int input)
{
    return reversed(ctx->grad, *(const uint32_t *)ctx->args);
}

static const tl_derivative flip_derivative = {"FlipBackward0", flip_grad};

/* `flipped` has a bit for each dimension. */
static tl_tensor *reversed(tl_tensor *input, uint32_t flipped)
{
    tl_tensor *view = tl_detach(input);
    for (int dim = 0; view && dim < input->layout.ndim; dim++)
        view = flipped >> dim & 1 ? tl_slice(view, dim, TL_NO_INT, TL_NO_INT, -1) : view;
    return tl_record(tl_laid_out_like(tl_clone(view, TL_PRESERVE_FORMAT), input),
                     &(tl_node_spec){&flip_derivative, TL_TENSORS(input), TL_ARGS(flipped)});
}

tl_tensor *tl_flip(tl_tensor *input, tl_ints dims)
{
    TL_OPERATOR("flip");
    uint32_t flipped;
    if (!TL_PRESENT(input) || tl_wrap_dims(dims, input->layout.ndim, &flipped))
        return NULL;
    return TL_RESULT(reversed(input, flipped));
}
