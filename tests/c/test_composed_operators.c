/* Operators that are built from many others, when any one of their allocations fails. */
#include "support/harness.h"

static tl_tensor *matrix(void)
{
    return tl_requires_grad_(tl_detach(tl_reshape(VALUES(4, -1, 2, 3, 7, -5), TL_INTS(3, 2))),
                             true);
}

static tl_tensor *item(tl_tensors list, int index)
{
    return list.items ? list.items[index] : NULL;
}

static tl_status differentiate(tl_tensor *result)
{
    return tl_backward(tl_sum(result));
}

static tl_status order_statistics(void)
{
    tl_tensor *x = tl_cumprod(tl_cummax(matrix(), 0).values, 1, TL_DTYPE_AUTO);
    tl_tensor *middle = tl_quantile(x, tl_number(0.3), TL_INT(0), false, NULL);
    return differentiate(tl_add(tl_median(middle), tl_kthvalue(x, 2, 0, false).values));
}

static tl_status counting(void)
{
    tl_tensor *x = tl_detach(matrix());
    tl_tensor *rows = item(tl_unique(x, TL_INT(0), false), 0);
    tl_tensor *places = tl_bucketize(tl_histc(rows, 3, 0, 0), VALUES(1, 2, 3), NULL);
    return tl_isin(tl_bincount(places, TL_NONE, 0), places, false, false) ? TL_OK
                                                                          : tl_last_status();
}

static tl_status products(void)
{
    tl_tensor *x = matrix(),
              *square = tl_einsum("ij,kj,ll->ik", TL_TENSORS(x, x, tl_mm(x, tl_t(x))));
    tl_tensor *distances = tl_cdist(tl_cross(square, square, TL_NO_INT), tl_inner(x, x), 3, NULL);
    return differentiate(tl_logsumexp(tl_kron(distances, x), TL_INTS(0), false));
}

static tl_status factorisations(void)
{
    tl_tensor *x = matrix(), *r = item(tl_qr(x, NULL), 1);
    tl_tensor *fit = item(tl_lstsq(x, x, TL_NO_REAL, "gelsd"), 0);
    tl_tensor *norm =
        tl_matrix_norm(tl_solve(r, fit, false), 2, TL_INTS(0, 1), true, TL_DTYPE_AUTO);
    return differentiate(tl_add(norm, tl_logdet(tl_inverse(r))));
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(order_statistics);
    sweep_allocation_faults(counting);
    sweep_allocation_faults(products);
    sweep_allocation_faults(factorisations);
}

static tl_tensor *failed(void)
{
    return tl_select(VALUES(1), 0, 1);
}

TEST(a_failure_passes_through_them)
{
    const char *first = "with size 1";
    tl_tensor *x = matrix();
    assert_fails(!tl_inner(failed(), x) && !tl_einsum("i", TL_TENSORS(failed())), TL_ERR_INDEX,
                 first);
    assert_fails(!tl_unique(failed(), TL_NO_INT, false).items && !tl_qr(failed(), NULL).items,
                 TL_ERR_INDEX, first);
    assert_fails(!tl_nan_to_num(failed(), TL_NO_REAL, TL_NO_REAL, TL_NO_REAL), TL_ERR_INDEX, first);
    assert_fails(!tl_addmm(x, failed(), x, 1, 1) && !tl_diff(x, 1, 0, failed(), TL_NONE),
                 TL_ERR_INDEX, first);
}
