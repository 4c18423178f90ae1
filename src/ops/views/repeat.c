/* Repeating a whole tensor. */
#include "ops/views/view.h"

tl_tensor *tl_repeat(tl_tensor *input, tl_ints repeats)
{
    TL_OPERATOR("repeat");
    int64_t copies;
    if (!TL_PRESENT(input) || tl_check_shape(repeats, &copies))
        return NULL;
    if (repeats.count < input->layout.ndim)
        return tl_fail_null(
            TL_ERR_SHAPE,
            "repeats %s must have at least as many entries as input %s has dimensions",
            tl_ints_string(repeats).text, tl_shape_string(input).text);
    tl_tensor *tiled = input;
    while (tiled && tiled->layout.ndim < repeats.count)
        tiled = tl_unsqueeze(tiled, 0);
    for (int dim = repeats.count - 1; tiled && dim >= 0; dim--) {
        if (repeats.values[dim] == 1 || !(tiled = tl_unsqueeze(tiled, dim)))
            continue;
        tl_dims shape = tl_dims_of(tl_shape_of(tiled));
        shape.values[dim] = repeats.values[dim];
        tiled = tl_flatten(tl_expand(tiled, tl_dims_ints(&shape)), dim, dim + 1);
    }
    bool is_copy =
        tiled && tiled->storage != input->storage && tl_is_contiguous(tiled, TL_CONTIGUOUS_FORMAT);
    return TL_RESULT(is_copy ? tl_unlink_view(tiled) : tl_clone(tiled, TL_CONTIGUOUS_FORMAT));
}
