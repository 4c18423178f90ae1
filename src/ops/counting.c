/* Distinct values, histograms, and searches in sorted sequences. */
#include "ops/elementwise.h"

static tl_tensor *zeros_beside(const tl_tensor *model, tl_dtype dtype, tl_ints shape)
{
    return tl_fill_new(tl_new_beside(model, dtype, shape), 0);
}

/* The order of the rows of a matrix, by stable sorts from the last column to the first. */
static tl_tensor *lexical_order(tl_tensor *rows)
{
    tl_tensor *order = tl_argsort(tl_select(rows, 1, -1), 0, false, true);
    for (int64_t column = tl_size(rows, 1) - 2; order && column >= 0; column--) {
        tl_scope pass = tl_scope_open();
        tl_tensor *keys = tl_index_select(tl_select(rows, 1, column), 0, order);
        order = tl_scope_return(pass, tl_index_select(order, 0, tl_argsort(keys, 0, false, true)));
    }
    return order;
}

typedef struct {
    tl_tensor *firsts;  /* the first row of each group of equal ones */
    tl_tensor *members; /* the group of each row */
    tl_tensor *counts;
} grouping;

static grouping group_rows(tl_tensor *rows, bool consecutive)
{
    int64_t count = tl_size(rows, 0);
    tl_tensor *order = consecutive ? TL_NONE : lexical_order(rows);
    tl_tensor *sorted = consecutive ? rows : tl_index_select(rows, 0, order);
    tl_tensor *changes =
        tl_ne(tl_narrow(sorted, 0, 1, count - 1), tl_narrow(sorted, 0, 0, count - 1));
    tl_tensor *first = tl_fill_new(tl_new_beside(rows, TL_BOOL, TL_INTS(1)), 1);
    tl_tensor *opens = tl_cat(TL_TENSORS(first, tl_any(changes, TL_INTS(1), false)), 0);
    tl_tensor *starts = tl_flatten(tl_nonzero(opens), 0, -1);
    tl_tensor *members = tl_sub(tl_cumsum(opens, 0, TL_I64), tl_integer(1));
    tl_tensor *counts = tl_diff(starts, 1, 0, TL_NONE, tl_mul(first, tl_integer(count)));
    if (consecutive)
        return (grouping){starts, members, counts};
    return (grouping){tl_index_select(order, 0, starts), tl_scatter(members, 0, order, members),
                      counts};
}

tl_tensors tl_unique(tl_tensor *input, tl_optional_int dim, bool consecutive)
{
    TL_OPERATOR(consecutive ? "unique_consecutive" : "unique");
    tl_tensor *items = dim.given ? input : tl_flatten(input, 0, -1);
    int64_t axis = dim.given ? dim.value : 0;
    int64_t count = TL_PRESENT(items) ? tl_size(items, axis) : -1;
    if (count < 0)
        return TL_FAILED_LIST;
    if (count > 0 && items->numel == 0) {
        tl_fail(TL_ERR_SHAPE, "the slices of %s along dimension %" PRId64 " are empty",
                tl_shape_phrase(input).text, axis);
        return TL_FAILED_LIST;
    }
    grouping groups;
    if (count == 0) {
        groups.firsts = groups.members = zeros_beside(input, TL_I64, TL_INTS(0));
        groups.counts = zeros_beside(input, TL_I64, TL_INTS(0));
    } else {
        tl_tensor *rows =
            tl_reshape(tl_movedim(tl_detach(items), TL_INTS(axis), TL_INTS(0)), TL_INTS(count, -1));
        if (!rows)
            return TL_FAILED_LIST;
        groups = group_rows(rows, consecutive);
    }
    tl_tensor *inverse =
        dim.given ? groups.members : tl_reshape_result(groups.members, tl_shape_of(input));
    tl_tensor *slices =
        tl_index_select(tl_movedim(items, TL_INTS(axis), TL_INTS(0)), 0, groups.firsts);
    tl_tensor *values = tl_unlink_view(tl_movedim(slices, TL_INTS(0), TL_INTS(axis)));
    return TL_LIST_RESULT(tl_list_of(TL_TENSORS(values, inverse, groups.counts)));
}

/* The least and the greatest of the elements, of which there are some, as `dtype`. */
static tl_status read_range(tl_tensor *input, tl_dtype dtype, void *range)
{
    return tl_read(tl_stack(tl_aminmax(tl_detach(input), TL_NO_INT, false), 0), dtype, range, 2);
}

tl_tensor *tl_bincount(tl_tensor *input, tl_tensor *weights, int64_t minlength)
{
    TL_OPERATOR("bincount");
    if (!TL_PRESENT(input) || !weights)
        return NULL;
    bool is_weighed = weights != TL_NONE;
    if (input->layout.ndim != 1 || minlength < 0 ||
        (is_weighed && !tl_ints_equal(tl_shape_of(weights), tl_shape_of(input))))
        return tl_fail_null(TL_ERR_SHAPE,
                            "got input %s, weights %s and minlength = %" PRId64
                            ", but needs a vector, as many weights if any, and minlength >= 0",
                            tl_shape_phrase(input).text,
                            is_weighed ? tl_shape_phrase(weights).text : "None", minlength);
    if (input->numel == 0)
        return TL_RESULT(zeros_beside(input, TL_I64, TL_INTS(minlength)));
    int64_t range[2];
    if (tl_check_kind(input, "input", TL_INTEGER) || read_range(input, TL_I64, range))
        return NULL;
    if (range[0] < 0 || range[1] == INT64_MAX)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "input runs from %" PRId64 " to %" PRId64
                            ", but must number bins, from 0",
                            range[0], range[1]);
    tl_dtype dtype = !is_weighed ? TL_I64 : weights->dtype == TL_F32 ? TL_F32 : TL_F64;
    tl_tensor *terms = is_weighed ? tl_cast(weights, dtype)
                                  : tl_ones_like(input, &(tl_tensor_options){.dtype = dtype});
    tl_tensor *bins = zeros_beside(input, dtype, TL_INTS(tl_greater(range[1] + 1, minlength)));
    return TL_RESULT(tl_scatter_add_(bins, 0, tl_cast(input, TL_I64), terms));
}

tl_tensor *tl_histc(tl_tensor *input, int64_t bins, double min, double max)
{
    TL_OPERATOR("histc");
    double range[2] = {min, max};
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING) ||
        (min == max && input->numel && read_range(input, TL_F64, range)))
        return NULL;
    double margin = range[0] == range[1], low = range[0] - margin, high = range[1] + margin;
    if (bins < 1 || !isfinite(low) || !isfinite(high) || low > high)
        return tl_fail_null(
            TL_ERR_ARGUMENT,
            "got %" PRId64
            " bins from %g to %g, but needs at least one, over a finite range that rises",
            bins, low, high);
    tl_tensor *x = tl_widen(tl_flatten(tl_detach(input), 0, -1));
    tl_tensor *is_inside = tl_logical_and(tl_ge(x, tl_number(low)), tl_le(x, tl_number(high)));
    tl_tensor *places =
        tl_div(tl_mul(tl_sub(x, tl_number(low)), tl_integer(bins)), tl_number(high - low));
    tl_tensor *index = tl_clamp(tl_cast(places, TL_I64), tl_integer(0), tl_integer(bins - 1));
    tl_tensor *counts = tl_scatter_add_(zeros_beside(input, TL_I64, TL_INTS(bins)), 0, index,
                                        tl_cast(is_inside, TL_I64));
    return TL_RESULT(tl_cast(counts, input->dtype));
}

/* Bisects for all values at once, settling one bit of every answer in each round. */
static tl_tensor *bisect(tl_tensor *sequence, tl_tensor *values, bool right)
{
    if (!sequence || !values)
        return NULL;
    int64_t length = tl_size(sequence, -1);
    tl_tensor *passed = zeros_beside(sequence, TL_I64, tl_shape_of(values));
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
            tl_shape_phrase(sequence).text, tl_shape_phrase(input).text);
    if (options->side && strcmp(options->side, "right") != 0 &&
        (options->right || strcmp(options->side, "left") != 0))
        return tl_fail(TL_ERR_ARGUMENT,
                       "side is \"%s\", but must be \"right\" or, unless `right` is set, \"left\"",
                       options->side);
    if (tl_exists(options->sorter) &&
        !tl_ints_equal(tl_shape_of(options->sorter), tl_shape_of(sequence)))
        return tl_fail(TL_ERR_SHAPE, "sorter is %s, but must have the sequence's shape, %s",
                       tl_shape_phrase(options->sorter).text, tl_shape_phrase(sequence).text);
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
                            tl_shape_phrase(boundaries).text);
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
        found = zeros_beside(test_elements, TL_BOOL, tl_shape_of(elements));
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
