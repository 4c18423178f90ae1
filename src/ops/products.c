/* Products that are built from the matrix product, or from none. */
#include "ops/support.h"

static tl_status check_ranks(tl_tensor *a, int a_dims, tl_tensor *b, int b_dims)
{
    if (!TL_PRESENT(a, b))
        return tl_failure();
    if (a->layout.ndim == a_dims && b->layout.ndim == b_dims)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "got shapes %s and %s, but needs %d and %d dimensions",
                   tl_shape_phrase(a).text, tl_shape_phrase(b).text, a_dims, b_dims);
}

tl_tensor *tl_mv(tl_tensor *input, tl_tensor *vec)
{
    TL_OPERATOR("mv");
    return TL_RESULT(check_ranks(input, 2, vec, 1) ? NULL : tl_matmul(input, vec));
}

tl_tensor *tl_outer(tl_tensor *input, tl_tensor *vec2)
{
    TL_OPERATOR("outer");
    return TL_RESULT(check_ranks(input, 1, vec2, 1) ? NULL : tl_mul(tl_unsqueeze(input, 1), vec2));
}

static tl_tensor *scaled(tl_tensor *tensor, double factor)
{
    if (factor == 1)
        return tensor;
    return tl_mul(tensor, tl_is_floating_point(tensor) ? tl_number(factor)
                                                       : tl_integer(tl_real_to_integer(factor)));
}

/* beta input + alpha product. A zero beta drops the input, NaN included. */
static tl_tensor *blend(tl_tensor *input, tl_tensor *product, double beta, double alpha)
{
    if (!TL_PRESENT(input, product) || tl_check_same_dtype(input, product, "the product"))
        return NULL;
    if (!tl_broadcasts_to(tl_shape_of(input), tl_shape_of(product)))
        return tl_fail_null(TL_ERR_SHAPE, "input %s does not broadcast to the product's %s",
                            tl_shape_phrase(input).text, tl_shape_phrase(product).text);
    tl_tensor *first = beta == 0 ? tl_fill_where(input, tl_boolean(true), tl_integer(0))
                                 : scaled(tl_widen(input), beta);
    return tl_cast(tl_add(scaled(tl_widen(product), alpha), first), input->dtype);
}

enum { ADDEND, LEFT, RIGHT };

typedef struct {
    double beta, alpha;
} blend_args;

static tl_tensor *blended_product_grad(const tl_derivation *d, int input)
{
    const blend_args *args = d->args;
    tl_tensor *g = tl_widen(d->grad);
    if (input == ADDEND)
        return args->beta == 0 ? tl_input_zeros(d, input) : scaled(g, args->beta);
    tl_tensor *other = tl_transpose(tl_widen(d->saved[input == LEFT ? RIGHT : LEFT]), -2, -1);
    return scaled(input == LEFT ? tl_matmul(g, other) : tl_matmul(other, g), args->alpha);
}

/* blend() of a b as one node, whose hooks get the gradients of all three. */
static tl_tensor *blended_product(const tl_derivative *derivative,
                                  tl_tensor *multiply(tl_tensor *, tl_tensor *), tl_tensor *input,
                                  tl_tensor *a, tl_tensor *b, blend_args args)
{
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *result = blend(input, multiply(a, b), args.beta, args.alpha);
    tl_set_grad_enabled(was_enabled);
    tl_tensors saved =
        TL_TENSORS(TL_NONE, tl_requires_grad(b) ? a : TL_NONE, tl_requires_grad(a) ? b : TL_NONE);
    return tl_record(result,
                     &(tl_recipe){derivative, TL_TENSORS(input, a, b), saved, TL_ARGS(args)});
}

tl_tensor *tl_addmm(tl_tensor *input, tl_tensor *mat1, tl_tensor *mat2, double beta, double alpha)
{
    TL_OPERATOR("addmm");
    static const tl_derivative derivative = {"AddmmBackward0", blended_product_grad};
    return TL_RESULT(
        blended_product(&derivative, tl_mm, input, mat1, mat2, (blend_args){beta, alpha}));
}

tl_tensor *tl_addmm_(tl_tensor *input, tl_tensor *mat1, tl_tensor *mat2, double beta, double alpha)
{
    TL_OPERATOR("addmm_");
    return TL_RESULT(tl_overwrite(input, tl_addmm(input, mat1, mat2, beta, alpha)));
}

tl_tensor *tl_addmv(tl_tensor *input, tl_tensor *mat, tl_tensor *vec, double beta, double alpha)
{
    TL_OPERATOR("addmv");
    return TL_RESULT(blend(input, tl_mv(mat, vec), beta, alpha));
}

tl_tensor *tl_addmv_(tl_tensor *input, tl_tensor *mat, tl_tensor *vec, double beta, double alpha)
{
    TL_OPERATOR("addmv_");
    return TL_RESULT(tl_overwrite(input, tl_addmv(input, mat, vec, beta, alpha)));
}

tl_tensor *tl_baddbmm(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                      double alpha)
{
    TL_OPERATOR("baddbmm");
    static const tl_derivative derivative = {"BaddbmmBackward0", blended_product_grad};
    return TL_RESULT(
        blended_product(&derivative, tl_bmm, input, batch1, batch2, (blend_args){beta, alpha}));
}

tl_tensor *tl_baddbmm_(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                       double alpha)
{
    TL_OPERATOR("baddbmm_");
    return TL_RESULT(tl_overwrite(input, tl_baddbmm(input, batch1, batch2, beta, alpha)));
}

tl_tensor *tl_addbmm(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                     double alpha)
{
    TL_OPERATOR("addbmm");
    return TL_RESULT(
        blend(input, tl_sum_over(tl_bmm(batch1, batch2), TL_INTS(0), false, tl_dtype_of(batch1)),
              beta, alpha));
}

tl_tensor *tl_addbmm_(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                      double alpha)
{
    TL_OPERATOR("addbmm_");
    return TL_RESULT(tl_overwrite(input, tl_addbmm(input, batch1, batch2, beta, alpha)));
}

tl_tensor *tl_kron(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("kron");
    if (!TL_PRESENT(input, other))
        return NULL;
    int ndim = (int)tl_greater(input->layout.ndim, other->layout.ndim);
    if (2 * ndim > TL_MAX_DIMS)
        return tl_fail_null(TL_ERR_UNSUPPORTED, "got %d dimensions, but takes at most %d", ndim,
                            TL_MAX_DIMS / 2);
    tl_dims blocks = {2 * ndim}, within = {2 * ndim}, shape = {ndim};
    for (int dim = 0, pair = 0; dim < ndim; dim++, pair += 2) {
        int from_end = dim - ndim;
        blocks.values[pair] = -from_end > input->layout.ndim ? 1 : tl_size(input, from_end);
        within.values[pair + 1] = -from_end > other->layout.ndim ? 1 : tl_size(other, from_end);
        blocks.values[pair + 1] = within.values[pair] = 1;
        if (__builtin_mul_overflow(blocks.values[pair], within.values[pair + 1],
                                   &shape.values[dim]))
            return tl_fail_null(TL_ERR_SHAPE, "the product of %s and %s is too large",
                                tl_shape_phrase(input).text, tl_shape_phrase(other).text);
    }
    tl_tensor *products =
        tl_mul(tl_reshape(input, tl_dims_ints(&blocks)), tl_reshape(other, tl_dims_ints(&within)));
    return TL_RESULT(tl_reshape_result(products, tl_dims_ints(&shape)));
}

/* Components (1, 2, 0) for a `turn` of 1, and (2, 0, 1) for 2. */
static tl_tensor *cycled(tl_tensor *vectors, int dim, int turn)
{
    return tl_cat(
        TL_TENSORS(tl_narrow(vectors, dim, turn, 3 - turn), tl_narrow(vectors, dim, 0, turn)), dim);
}

tl_tensor *tl_cross(tl_tensor *input, tl_tensor *other, tl_optional_int dim)
{
    TL_OPERATOR("cross");
    int axis = 0;
    if (!TL_PRESENT(input, other) || tl_check_same_dtype(input, other, "other") ||
        (dim.given && tl_wrap_dim(dim.value, input->layout.ndim, &axis)))
        return NULL;
    int ndim = input->layout.ndim;
    while (!dim.given && axis < ndim && input->layout.shape[axis] != 3)
        axis++;
    if (axis >= ndim || other->layout.ndim != ndim || input->layout.shape[axis] != 3 ||
        other->layout.shape[axis] != 3)
        return tl_fail_null(
            TL_ERR_SHAPE,
            "got shapes %s and %s, but needs equally many dimensions, and vectors of length 3",
            tl_shape_phrase(input).text, tl_shape_phrase(other).text);
    tl_tensor *a = tl_widen(input), *b = tl_widen(other);
    tl_tensor *ahead = tl_mul(cycled(a, axis, 1), cycled(b, axis, 2));
    return TL_RESULT(
        tl_cast(tl_sub(ahead, tl_mul(cycled(a, axis, 2), cycled(b, axis, 1))), input->dtype));
}

tl_tensor *tl_trace(tl_tensor *input)
{
    TL_OPERATOR("trace");
    if (TL_PRESENT(input) && input->layout.ndim != 2)
        return tl_fail_null(TL_ERR_SHAPE, "input has shape %s, but must be a matrix",
                            tl_shape_phrase(input).text);
    return TL_RESULT(tl_sum(tl_diagonal(input, 0, 0, 1)));
}

/* Through |a|^2 + |b|^2 - 2 a.b, in float64 since the terms cancel for points that are close. */
static tl_tensor *distances_by_product(tl_tensor *x1, tl_tensor *x2)
{
    tl_tensor *a = tl_cast(x1, TL_F64), *b = tl_transpose(tl_cast(x2, TL_F64), -2, -1);
    tl_tensor *lengths = tl_add(tl_sum_over(tl_square(a), TL_INTS(-1), true, TL_F64),
                                tl_sum_over(tl_square(b), TL_INTS(-2), true, TL_F64));
    tl_tensor *squares = tl_sub_scaled(lengths, tl_matmul(a, b), tl_number(2));
    tl_tensor *is_zero = tl_le(squares, tl_number(0));
    tl_tensor *roots = tl_sqrt(tl_where(is_zero, tl_number(1), squares));
    return tl_cast(tl_where(is_zero, tl_number(0), roots), x1->dtype);
}

/* Halves the rows until their differences are few enough to hold at once. */
static tl_tensor *distances_by_differences(tl_tensor *x1, tl_tensor *x2, double p)
{
    TL_OPERATOR(NULL);
    enum { MOST_DIFFERENCES = 1 << 22 };
    if (!x1)
        return NULL;
    int64_t rows = tl_size(x1, -2), half = rows / 2;
    if (rows > 1 && (double)rows * (double)x2->numel > MOST_DIFFERENCES)
        return TL_RESULT(tl_cat(
            TL_TENSORS(distances_by_differences(tl_narrow(x1, -2, 0, half), x2, p),
                       distances_by_differences(tl_narrow(x1, -2, half, rows - half), x2, p)),
            -2));
    tl_tensor *differences = tl_sub(tl_unsqueeze(x1, -2), tl_unsqueeze(x2, -3));
    return TL_RESULT(tl_norm(differences, tl_size(x1, -1) ? p : 1, TL_INTS(-1), false));
}

tl_tensor *tl_cdist(tl_tensor *x1, tl_tensor *x2, double p, const char *compute_mode)
{
    TL_OPERATOR("cdist");
    if (!TL_PRESENT(x1, x2) || tl_check_kind(x1, "x1", TL_FLOATING) ||
        tl_check_same_dtype(x1, x2, "x2"))
        return NULL;
    if (x1->layout.ndim < 2 || x2->layout.ndim < 2 || tl_size(x1, -1) != tl_size(x2, -1) ||
        !(p >= 0))
        return tl_fail_null(
            TL_ERR_SHAPE,
            "got shapes %s and %s and p = %g, but needs [..., P, M], [..., R, M] and p >= 0",
            tl_shape_phrase(x1).text, tl_shape_phrase(x2).text, p);
    enum { FEW_ROWS = 25 };
    bool multiplies = tl_greater(tl_size(x1, -2), tl_size(x2, -2)) > FEW_ROWS;
    if (compute_mode && strcmp(compute_mode, "use_mm_for_euclid_dist_if_necessary") != 0) {
        multiplies = strcmp(compute_mode, "use_mm_for_euclid_dist") == 0;
        if (!multiplies && strcmp(compute_mode, "donot_use_mm_for_euclid_dist") != 0)
            return tl_fail_null(TL_ERR_VALUE,
                                "compute_mode is \"%s\", but must be use_mm_for_euclid_dist, with "
                                "or without _if_necessary after it or donot_ before it",
                                compute_mode);
    }
    return TL_RESULT(p == 2 && multiplies ? distances_by_product(x1, x2)
                                          : distances_by_differences(x1, x2, p));
}
