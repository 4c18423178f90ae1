/* Searches in sorted sequences, and membership. */
#include "ops/common/creation.h"
#include "ops/common/elementwise.h"

/* Binary search for all values at once. Each round decides one bit of every result. */
static tl_tensor *bisect(tl_tensor *sequence, tl_tensor *values, bool right)
{
    if (!sequence || !values)
        return NULL;
    int64_t length = tl_size(sequence, -1);
    tl_tensor *passed = tl_zeros_on_device_of(sequence, TL_I64, tl_shape_of(values));
    tl_tensor *is_nan = tl_isnan(values);
    for (int64_t step = length ? INT64_C(1) << (63 - __builtin_clzll((uint64_t)length)) : 0;
         passed && step > 0; step /= 2) {
        tl_scope round = tl_scope_open();
        tl_tensor *tried = tl_clamp(tl_add(passed, tl_integer(step)), TL_NONE, tl_integer(length));
        tl_tensor *element = tl_gather(sequence, -1, tl_sub(tried, tl_integer(1)));
        tl_tensor *precedes = tl_logical_or((right ? tl_le : tl_lt)(element, values), is_nan);
        passed = tl_scope_return(round, tl_copy_(passed, tl_where(precedes, tried, passed), false));
    }
    return passed;
}

static tl_status check_search(tl_tensor *sequence, tl_tensor *input,
                              const tl_search_options *options)
{
    if (!TL_PRESENT(sequence, input))
        return tl_failure();
    int ndim = sequence->layout.ndim;
    bool is_paired = ndim > 1 && ndim == input->layout.ndim &&
                     tl_ints_equal((tl_ints){sequence->layout.shape, ndim - 1},
                                   (tl_ints){input->layout.shape, ndim - 1});
    if (ndim != 1 && !is_paired)
        return tl_fail(
            TL_ERR_SHAPE,
            "the sequence is %s, but must be a vector or have the leading dimensions of input %s",
            tl_shape_string(sequence).text, tl_shape_string(input).text);
    if (options->side && strcmp(options->side, "right") != 0 &&
        (options->right || strcmp(options->side, "left") != 0))
        return tl_fail(TL_ERR_ARGUMENT,
                       "side is \"%s\", but must be \"right\" or, unless `right` is set, \"left\"",
                       options->side);
    if (tl_exists(options->sorter) &&
        !tl_ints_equal(tl_shape_of(options->sorter), tl_shape_of(sequence)))
        return tl_fail(TL_ERR_SHAPE, "sorter is %s, but must have the sequence's shape, %s",
                       tl_shape_string(options->sorter).text, tl_shape_string(sequence).text);
    return TL_OK;
}

tl_tensor *tl_searchsorted(tl_tensor *sorted_sequence, tl_operand *input,
                           const tl_search_options *options)
{
    TL_OPERATOR("searchsorted");
    tl_search_options given = options ? *options : (tl_search_options){0};
    if (check_search(sorted_sequence, input, &given))
        return NULL;
    tl_dtype common = tl_result_dtype(TL_TENSORS(sorted_sequence, input));
    tl_tensor *sequence = tl_cast(tl_detach(sorted_sequence), common);
    if (tl_exists(given.sorter))
        sequence = tl_gather(sequence, -1, given.sorter);
    tl_tensor *values =
        tl_cast(input, input->is_number && !tl_is_floating(common) ? TL_I64 : common);
    if (sorted_sequence->layout.ndim == 1 && input->layout.ndim != 0)
        values = tl_flatten(values, 0, -1);
    else if (input->layout.ndim == 0)
        values = tl_to(tl_unsqueeze(values, 0),
                       &(tl_tensor_options){.device = sorted_sequence->storage->device});
    tl_tensor *places = bisect(sequence, values, given.side ? given.side[0] == 'r' : given.right);
    return TL_RESULT(
        tl_reshape_result(tl_cast(places, given.out_int32 ? TL_I32 : TL_I64), tl_shape_of(input)));
}

tl_tensor *tl_bucketize(tl_operand *input, tl_tensor *boundaries, const tl_search_options *options)
{
    TL_OPERATOR("bucketize");
    if (TL_PRESENT(boundaries) && boundaries->layout.ndim != 1)
        return tl_fail_null(TL_ERR_SHAPE, "boundaries has shape %s, but must be a vector",
                            tl_shape_string(boundaries).text);
    return TL_RESULT(tl_searchsorted(boundaries, input, options));
}

tl_tensor *tl_isin(tl_operand *elements, tl_operand *test_elements, bool assume_unique, bool invert)
{
    TL_OPERATOR("isin");
    if (!TL_PRESENT(elements, test_elements))
        return NULL;
    tl_tensor *found;
    if (test_elements->layout.ndim == 0) {
        found = tl_eq(elements, test_elements);
    } else if (test_elements->numel == 0) {
        found = tl_zeros_on_device_of(test_elements, TL_BOOL, tl_shape_of(elements));
    } else {
        tl_tensor *sorted = tl_msort(tl_flatten(tl_detach(test_elements), 0, -1));
        tl_tensor *places = tl_clamp(tl_searchsorted(sorted, elements, NULL), TL_NONE,
                                     tl_integer(test_elements->numel - 1));
        tl_tensor *nearest = tl_index_select(sorted, 0, tl_flatten(places, 0, -1));
        tl_dtype common = tl_result_dtype(TL_TENSORS(elements, test_elements));
        found = tl_eq(tl_reshape(tl_cast(nearest, common), tl_shape_of(elements)), elements);
    }
    return TL_RESULT(invert ? tl_logical_not(found) : found);
}
