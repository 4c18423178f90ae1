/* Indexing that counts elements in row-major order, or broadcasts its indices. */
#include "ops/common/result_layout.h"
#include "ops/views/view.h"
#include "tensor/meta.h"

static tl_tensor *flat(tl_tensor *tensor)
{
    return tl_flatten(tensor, 0, -1);
}

static tl_status check_int64(tl_tensor *index, const char *role)
{
    if (!TL_PRESENT(index))
        return tl_failure();
    if (index->dtype == TL_I64)
        return TL_OK;
    return tl_fail(TL_ERR_DTYPE, "%s is %s, but must be int64", role, tl_dtype_name(index->dtype));
}

tl_tensor *tl_take(tl_tensor *input, tl_tensor *index)
{
    TL_OPERATOR("take");
    if (check_int64(index, "index"))
        return NULL;
    tl_subscript places = {TL_SUBSCRIPT_TENSOR, .tensor = flat(index)};
    return TL_RESULT(tl_reshape_result(tl_index(flat(input), &places, 1), tl_shape_of(index)));
}

tl_tensor *tl_put(tl_tensor *input, tl_tensor *index, tl_tensor *source, bool accumulate)
{
    TL_OPERATOR("put");
    if (!TL_PRESENT(input, source) || check_int64(index, "index"))
        return NULL;
    if (index->numel != source->numel)
        return tl_fail_null(TL_ERR_INDEX, "index %s and source %s must have equally many elements",
                            tl_shape_string(index).text, tl_shape_string(source).text);
    tl_tensor *written =
        tl_index_put(flat(input), TL_TENSORS(flat(index)), flat(source), accumulate);
    return TL_RESULT(tl_laid_out_like(tl_reshape_result(written, tl_shape_of(input)), input));
}

tl_tensor *tl_put_(tl_tensor *input, tl_tensor *index, tl_tensor *source, bool accumulate)
{
    TL_OPERATOR("put_");
    return TL_RESULT(tl_copy_(input, tl_put(input, index, source, accumulate), false));
}

tl_tensor *tl_take_along_dim(tl_tensor *input, tl_tensor *indices, tl_optional_int dim)
{
    TL_OPERATOR("take_along_dim");
    int axis;
    if (!dim.given) {
        input = flat(input);
        indices = flat(indices);
    }
    if (check_int64(indices, "indices") || tl_wrap_existing_dim(input, tl_int_or(dim, 0), &axis))
        return NULL;
    tl_dims shape = tl_dims_of(tl_shape_of(input)), picked = tl_dims_of(tl_shape_of(indices));
    int64_t size = shape.values[axis];
    shape.values[axis] = 1;
    if (picked.count != shape.count || !tl_broadcast_with(&picked, tl_dims_ints(&shape)))
        return tl_fail_null(TL_ERR_SHAPE,
                            "input %s and indices %s must have equally many dimensions, and "
                            "broadcast except in dimension %d",
                            tl_shape_string(input).text, tl_shape_string(indices).text, axis);
    shape = picked;
    shape.values[axis] = size;
    indices = tl_where(tl_lt(indices, tl_integer(0)), tl_add(indices, tl_integer(size)), indices);
    return TL_RESULT(tl_gather(tl_expand(input, tl_dims_ints(&shape)), axis,
                               tl_expand(indices, tl_dims_ints(&picked))));
}

tl_tensor *tl_masked_scatter_(tl_tensor *input, tl_tensor *mask, tl_tensor *source)
{
    TL_OPERATOR("masked_scatter_");
    if (!TL_PRESENT(input, mask, source) || tl_check_kind(mask, "the mask", TL_BOOLEAN) ||
        tl_check_same_dtype(input, source, "source"))
        return NULL;
    tl_subscript chosen = {TL_SUBSCRIPT_TENSOR, .tensor = tl_expand_as(mask, input)};
    if (tl_is_meta(input)) /* only the history matters */
        return TL_RESULT(tl_copy_(input, tl_where(chosen.tensor, tl_sum(source), input), false));
    int64_t count = 0;
    if (tl_read(tl_count_nonzero(chosen.tensor, TL_NO_INTS), TL_I64, &count, 1))
        return NULL;
    if (count > source->numel)
        return tl_fail_null(TL_ERR_SHAPE, "the mask chooses %" PRId64 " elements, but source is %s",
                            count, tl_shape_string(source).text);
    return TL_RESULT(tl_assign(input, &chosen, 1, tl_narrow(flat(source), 0, 0, count)));
}

tl_tensor *tl_masked_scatter(tl_tensor *input, tl_tensor *mask, tl_tensor *source)
{
    TL_OPERATOR("masked_scatter");
    tl_tensors wide = tl_broadcast_tensors(TL_TENSORS(input, mask));
    if (!wide.items)
        return NULL;
    return TL_RESULT(
        tl_masked_scatter_(tl_clone(wide.items[0], TL_CONTIGUOUS_FORMAT), mask, source));
}
