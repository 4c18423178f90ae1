/* Distinct values. */
#include "ops/common/creation.h"
#include "ops/common/elementwise.h"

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
    tl_tensor *first = tl_fill_new(tl_new_on_device_of(rows, TL_BOOL, TL_INTS(1)), 1);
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
                tl_shape_string(input).text, axis);
        return TL_FAILED_LIST;
    }
    grouping groups;
    if (count == 0) {
        groups.firsts = groups.members = tl_zeros_on_device_of(input, TL_I64, TL_INTS(0));
        groups.counts = tl_zeros_on_device_of(input, TL_I64, TL_INTS(0));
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
