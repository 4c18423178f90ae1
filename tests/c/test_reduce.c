/* The operators of reduce.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status order_statistics(void)
{
    tl_tensor *leaf = matrix_leaf(), *x = tl_cumprod(tl_cummax(leaf, 0).values, 1, TL_DTYPE_AUTO);
    tl_tensor *middle = tl_quantile(x, tl_number(0.3), TL_INT(0), false, NULL);
    return differentiate(tl_add(tl_median(middle), tl_kthvalue(x, 2, 0, false).values), leaf);
}

static tl_status counting(void)
{
    tl_tensor *x = tl_detach(matrix_leaf());
    tl_tensor *rows = list_item(tl_unique(x, TL_INT(0), false), 0);
    tl_tensor *places = tl_bucketize(tl_histc(rows, 3, 0, 0), VALUES(1, 2, 3), NULL);
    return tl_isin(tl_bincount(places, TL_NONE, 0), places, false, false) ? TL_OK
                                                                          : tl_last_status();
}

TEST(reductions_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(order_statistics);
    sweep_allocation_faults(counting);
}
