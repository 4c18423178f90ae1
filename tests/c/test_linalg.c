/* The operators of linalg.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status products(void)
{
    tl_tensor *x = matrix_leaf(),
              *square = tl_einsum("ij,kj,ll->ik", TL_TENSORS(x, x, tl_mm(x, tl_t(x))));
    tl_tensor *distances = tl_cdist(tl_cross(square, square, TL_NO_INT), tl_inner(x, x), 3, NULL);
    return differentiate(tl_logsumexp(tl_kron(distances, x), TL_INTS(0), false), x);
}

static tl_status factorisations(void)
{
    tl_tensor *x = matrix_leaf(), *r = list_item(tl_qr(x, NULL), 1);
    tl_tensor *fit = list_item(tl_lstsq(x, x, TL_NO_REAL, "gelsd"), 0);
    tl_tensor *norm =
        tl_matrix_norm(tl_solve(r, fit, false), 2, TL_INTS(0, 1), true, TL_DTYPE_AUTO);
    return differentiate(tl_add(norm, tl_logdet(tl_inverse(r))), x);
}

TEST(linear_algebra_survives_a_failure_of_any_allocation)
{
    sweep_allocation_faults(products);
    sweep_allocation_faults(factorisations);
}
