#include "kernel/factor.h"
#include "ops/common/formula.h"
#include "ops/linalg/factor.h"

static tl_tensor *new_batch(const tl_tensor *a, int64_t rows, int64_t columns)
{
    return tl_new_on_device_of(a, TL_F64, TL_INTS(a->layout.shape[0], rows, columns));
}

static tl_tensor *identities(const tl_tensor *a, int64_t size)
{
    tl_tensor *identity = tl_eye(
        size, TL_NO_INT, &(tl_tensor_options){.dtype = TL_F64, .device = a->storage->device});
    return tl_expand(identity, TL_INTS(a->layout.shape[0], size, size));
}

static tl_tensor *grad_of(const tl_backward_context *ctx, int output)
{
    return ctx->grads[output] == TL_NONE ? tl_output_zeros(ctx, output) : ctx->grads[output];
}

/* For x = a^-1 b: a^-T g for b, and minus that times x^T for a. */
static tl_status solve_grads(const tl_backward_context *ctx)
{
    tl_tensor *for_b = tl_batch_solve(tl_transposed(ctx->saved[0]), ctx->grad);
    if (ctx->needs[0])
        ctx->results[0] = tl_neg(tl_matmul(for_b, tl_transposed(ctx->saved[1])));
    if (ctx->needs[1])
        ctx->results[1] = for_b;
    return tl_status_of(for_b);
}

static const tl_derivative solve_derivative = {"LinalgSolveExBackward0", .grads = solve_grads};

tl_tensor *tl_batch_solve(tl_tensor *a, tl_tensor *b)
{
    if (!a || !b)
        return NULL;
    tl_tensor *x = tl_new_on_device_of(b, TL_F64, tl_shape_of(b));
    if (tl_launch_named(TL_KERNEL_SOLVE, TL_F64,
                        TL_TENSORS([TL_SOLVE_X] = x, [TL_SOLVE_A] = a, [TL_SOLVE_B] = b), NULL))
        return NULL;
    return tl_record(x, &(tl_node_spec){&solve_derivative, TL_TENSORS(a, b), TL_TENSORS(a, x)});
}

static tl_tensor *inverse_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *transposed = tl_transposed(ctx->saved[0]);
    return tl_neg(tl_matmul(transposed, tl_matmul(ctx->grad, transposed)));
}

static const tl_derivative inverse_derivative = {"LinalgInvExBackward0", inverse_grad};

tl_tensor *tl_batch_inverse(tl_tensor *a)
{
    tl_tensor *x = a ? tl_batch_solve(tl_detach(a), identities(a, a->layout.shape[1])) : NULL;
    return tl_record(x, &(tl_node_spec){&inverse_derivative, TL_TENSORS(a), TL_TENSORS(x)});
}

/* From the definition: n^2 determinants for each matrix, but differentiable at any rank. */
static tl_tensor *cofactors_by_minors(tl_tensor *a)
{
    int64_t count = tl_size(a, 0), n = tl_size(a, 1);
    tl_tensor *place = tl_arange_on_device_of(a, n), *left_out = tl_unsqueeze(place, 1);
    tl_tensor *fewer = tl_arange_on_device_of(a, n - 1);
    tl_tensor *others = tl_flatten(tl_add(fewer, tl_ge(fewer, left_out)), 0, 1);
    tl_tensor *blocks = tl_reshape(tl_index_select(tl_index_select(a, 1, others), 2, others),
                                   TL_INTS(count, n, n - 1, n, n - 1));
    tl_tensor *minors = tl_batch_determinants(tl_flatten(tl_transpose(blocks, 2, 3), 0, 2)).value;
    return tl_mul(tl_reshape_as(minors, a), tl_pow(tl_number(-1), tl_add(place, left_out)));
}

/* With a = q r v^T, where q and v are orthogonal and r is diagonal, each cofactor of r is the
 * product of the rest of its diagonal. The QR completes u where a singular value is zero. */
static tl_tensor *cofactors_by_svd(tl_tensor *a)
{
    tl_svd_factors svd = tl_batch_svd(a);
    tl_qr_factors qr = tl_batch_qr(tl_mul(svd.u, svd.s), false);
    tl_tensor *diagonal = tl_unsqueeze(tl_diagonal(qr.r, 0, 1, 2), 2);
    tl_tensor *is_own = tl_cast(identities(a, tl_size(a, 1)), TL_BOOL);
    tl_tensor *rest =
        tl_prod_over(tl_where(is_own, tl_number(1), diagonal), TL_INTS(1), true, TL_F64);
    tl_tensor *sign = tl_batch_determinants(tl_matmul(qr.q, svd.v)).sign;
    return tl_matmul(tl_mul(qr.q, tl_mul(sign, rest)), tl_transposed(svd.v));
}

/* The determinant's gradient is the matrix of cofactors, which is det(a) a^-T where a has an
 * inverse. The logarithm's is a^-T. */
static tl_tensor *grad_by_inverse(const tl_backward_context *ctx, tl_tensor *a)
{
    tl_tensor *weight = grad_of(ctx, 1);
    if (ctx->grads[0] != TL_NONE)
        weight = tl_add(weight, tl_mul(ctx->grads[0], ctx->saved[1]));
    return tl_mul(weight, tl_transposed(tl_batch_inverse(a)));
}

/* Only singular matrices take the slow path, so that they do not change the gradients of the
 * others. */
static tl_tensor *determinant_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *a = ctx->saved[0], *is_singular = tl_eq(ctx->saved[2], tl_number(0));
    if (tl_is_meta(a))
        return grad_by_inverse(ctx, a);
    tl_tensor *places = tl_flatten(tl_nonzero(tl_flatten(is_singular, 0, 2)), 0, 1);
    if (!places)
        return NULL;
    if (places->numel == 0 || ctx->grads[1] != TL_NONE)
        return grad_by_inverse(ctx, a);
    tl_tensor *singular = tl_index_select(a, 0, places);
    if (!singular)
        return NULL;
    tl_tensor *cofactors =
        tl_is_recording() ? cofactors_by_minors(singular) : cofactors_by_svd(singular);
    tl_tensor *invertible = tl_where(is_singular, identities(a, tl_size(a, 1)), a);
    return tl_index_copy(grad_by_inverse(ctx, invertible), 0, places,
                         tl_mul(tl_index_select(ctx->grads[0], 0, places), cofactors));
}

static const tl_derivative determinant_derivative = {"LinalgDetBackward0", determinant_grad};

tl_determinants tl_batch_determinants(tl_tensor *a)
{
    if (!a)
        return (tl_determinants){0};
    tl_tensor *value = tl_fill_new(new_batch(a, 1, 1), 1),
              *sign = tl_fill_new(new_batch(a, 1, 1), 1);
    tl_tensor *logarithm = tl_fill_new(new_batch(a, 1, 1), 0);
    if (!TL_PRESENT(value, sign, logarithm) ||
        (a->numel && tl_launch_named(TL_KERNEL_DETERMINANT, TL_F64,
                                     TL_TENSORS([TL_DET_VALUE] = value, [TL_DET_SIGN] = sign,
                                                [TL_DET_LOG_ABS] = logarithm, [TL_DET_A] = a),
                                     NULL)) ||
        tl_record_outputs(
            TL_TENSORS(value, logarithm),
            &(tl_node_spec){&determinant_derivative, TL_TENSORS(a), TL_TENSORS(a, value, sign)}))
        return (tl_determinants){0};
    return (tl_determinants){value, sign, logarithm};
}

/* (gq + q s) r^-T, where s is symmetric, with the lower triangle of r gr^T - gq^T q. */
static tl_tensor *qr_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *q = ctx->saved[0], *r = ctx->saved[1], *gq = grad_of(ctx, 0), *gr = grad_of(ctx, 1);
    if (tl_size(r, 1) != tl_size(r, 2))
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "the complete QR of a tall matrix is not unique, and has no gradient");
    tl_tensor *m = tl_sub(tl_matmul(r, tl_transposed(gr)), tl_matmul(tl_transposed(gq), q));
    tl_tensor *s = tl_add(tl_tril(m, 0), tl_transposed(tl_tril(m, -1)));
    return tl_transposed(tl_batch_solve(r, tl_transposed(tl_add(gq, tl_matmul(q, s)))));
}

static const tl_derivative qr_derivative = {"LinalgQrBackward0", qr_grad};

tl_qr_factors tl_batch_qr(tl_tensor *a, bool is_complete)
{
    if (!a)
        return (tl_qr_factors){0};
    int64_t rows = a->layout.shape[1], columns = a->layout.shape[2];
    if (rows < columns) {
        tl_qr_factors square = tl_batch_qr(tl_narrow(a, 2, 0, rows), false);
        tl_tensor *rest = tl_matmul(tl_transposed(square.q), tl_narrow(a, 2, rows, columns - rows));
        tl_tensor *r = tl_cat(TL_TENSORS(square.r, rest), 2);
        return (tl_qr_factors){r ? square.q : NULL, r};
    }
    int64_t inner = is_complete ? rows : columns;
    tl_tensor *q = new_batch(a, rows, inner), *r = new_batch(a, inner, columns);
    tl_status status =
        columns == 0 && is_complete
            ? tl_copy_values(q, identities(a, rows))
            : tl_launch_named(TL_KERNEL_QR, TL_F64,
                              TL_TENSORS([TL_QR_Q] = q, [TL_QR_R] = r, [TL_QR_A] = a), NULL);
    if (status || tl_record_outputs(TL_TENSORS(q, r), &(tl_node_spec){&qr_derivative, TL_TENSORS(a),
                                                                      TL_TENSORS(q, r)}))
        return (tl_qr_factors){0};
    return (tl_qr_factors){q, r};
}

static tl_tensor *skew_part(tl_tensor *basis, tl_tensor *grad)
{
    tl_tensor *overlap = tl_matmul(tl_transposed(basis), grad);
    return tl_sub(overlap, tl_transposed(overlap));
}

/* u diag(gs) v^T. The singular vectors' gradients add u ((U s + s V) / E) v^T, where U =
 * skew_part(u, gu), V is alike and E[i][j] = s[j]^2 - s[i]^2, and the part of gu outside the span
 * of u, over s. */
static tl_tensor *svd_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *u = ctx->saved[0], *s = ctx->saved[1], *v = ctx->saved[2];
    tl_tensor *left = tl_mul(u, grad_of(ctx, 1));
    if (ctx->grads[0] != TL_NONE || ctx->grads[2] != TL_NONE) {
        tl_tensor *gu = grad_of(ctx, 0), *column = tl_transposed(s);
        tl_tensor *gaps =
            tl_add(tl_sub(tl_square(s), tl_square(column)), identities(u, tl_size(s, 2)));
        tl_tensor *turn =
            tl_add(tl_mul(skew_part(u, gu), s), tl_mul(column, skew_part(v, grad_of(ctx, 2))));
        tl_tensor *outside = tl_sub(gu, tl_matmul(u, tl_matmul(tl_transposed(u), gu)));
        left = tl_add(left, tl_add(tl_matmul(u, tl_div(turn, gaps)), tl_div(outside, s)));
    }
    return tl_matmul(left, tl_transposed(v));
}

static const tl_derivative svd_derivative = {"LinalgSvdBackward0", svd_grad};

tl_svd_factors tl_batch_svd(tl_tensor *a)
{
    if (!a)
        return (tl_svd_factors){0};
    int64_t rows = a->layout.shape[1], columns = a->layout.shape[2];
    if (rows < columns) {
        tl_svd_factors tall = tl_batch_svd(tl_transposed(a));
        return (tl_svd_factors){tall.v, tall.s, tall.u};
    }
    tl_tensor *u = new_batch(a, rows, columns), *s = new_batch(a, 1, columns),
              *v = new_batch(a, columns, columns);
    tl_tensors factors = TL_TENSORS(u, s, v);
    if (tl_launch_named(TL_KERNEL_SVD, TL_F64,
                        TL_TENSORS([TL_SVD_U] = u, [TL_SVD_S] = s, [TL_SVD_V] = v, [TL_SVD_A] = a),
                        NULL) ||
        tl_record_outputs(factors, &(tl_node_spec){&svd_derivative, TL_TENSORS(a), factors}))
        return (tl_svd_factors){0};
    return (tl_svd_factors){u, s, v};
}

/* While the rank is constant: -p^T g p^T + (I - a p) g^T p p^T + p^T p g^T (I - p a). Unlike the
 * derivative of the SVD, this holds where singular values repeat. */
static tl_tensor *pseudo_inverse_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *a = ctx->saved[0], *p = ctx->saved[1], *pt = tl_transposed(p),
              *gt = tl_transposed(ctx->grad);
    tl_tensor *x = tl_matmul(tl_matmul(gt, p), pt), *y = tl_matmul(pt, tl_matmul(p, gt));
    tl_tensor *outside =
        tl_add(tl_sub(x, tl_matmul(a, tl_matmul(p, x))), tl_sub(y, tl_matmul(y, tl_matmul(p, a))));
    return tl_sub(outside, tl_matmul(pt, tl_matmul(ctx->grad, pt)));
}

static const tl_derivative pseudo_inverse_derivative = {"LinalgPinvBackward0", pseudo_inverse_grad};

tl_tensor *tl_batch_pseudo_inverse(tl_tensor *a, tl_svd_factors factors, tl_tensor *counts)
{
    tl_tensor *weights = tl_where(counts, tl_reciprocal(tl_detach(factors.s)), tl_number(0));
    tl_tensor *p =
        tl_matmul(tl_mul(tl_detach(factors.v), weights), tl_transposed(tl_detach(factors.u)));
    return tl_record(p,
                     &(tl_node_spec){&pseudo_inverse_derivative, TL_TENSORS(a), TL_TENSORS(a, p)});
}
