/* Matrix products added to a scaled input. */
#include "ops/common/operator.h"
#include "ops/linalg/matmul.h"

static tl_tensor *scaled(tl_tensor *tensor, double factor)
{
    if (factor == 1)
        return tensor;
    return tl_mul(tensor, tl_is_floating_point(tensor) ? tl_number(factor)
                                                       : tl_integer(tl_real_to_integer(factor)));
}

/* beta input + alpha product. A zero beta drops the input, NaN included. */
static tl_tensor *scaled_sum(tl_tensor *input, tl_tensor *product, double beta, double alpha)
{
    if (!TL_PRESENT(input, product) || tl_check_same_dtype(input, product, "the product"))
        return NULL;
    if (!tl_broadcasts_to(tl_shape_of(input), tl_shape_of(product)))
        return tl_fail_null(TL_ERR_SHAPE, "input %s does not broadcast to the product's %s",
                            tl_shape_string(input).text, tl_shape_string(product).text);
    tl_tensor *first = beta == 0 ? tl_masked_fill_any_layout(input, tl_boolean(true), tl_integer(0))
                                 : scaled(tl_widen(input), beta);
    return tl_cast(tl_add(scaled(tl_widen(product), alpha), first), input->dtype);
}

enum { ADDEND, LEFT, RIGHT };

typedef struct {
    double beta, alpha;
} blend_args;

static tl_tensor *blended_product_grad(const tl_backward_context *ctx, int input)
{
    const blend_args *args = ctx->args;
    tl_tensor *g = ctx->grad;
    if (input == ADDEND)
        return args->beta == 0 ? tl_input_zeros(ctx, input) : scaled(g, args->beta);
    tl_tensor *other = tl_transpose(ctx->saved[input == LEFT ? RIGHT : LEFT], -2, -1);
    return scaled(input == LEFT ? tl_matmul(g, other) : tl_matmul(other, g), args->alpha);
}

/* The kernel adds an input that is not scaled, before it rounds. */
static tl_tensor *blend(tl_tensor *input, tl_tensor *a, tl_tensor *b, int ndim, blend_args args)
{
    if (tl_check_factors_of_rank(a, b, ndim) || !TL_PRESENT(input))
        return NULL;
    tl_dims shape = tl_dims_of(tl_shape_of(a));
    shape.values[ndim - 1] = tl_size(b, -1);
    if (args.beta == 1 && args.alpha == 1 && input->dtype == a->dtype &&
        tl_broadcasts_to(tl_shape_of(input), tl_dims_ints(&shape)))
        return tl_multiply_matrices(a->dtype, a, b, input);
    return scaled_sum(input, tl_multiply_matrices(a->dtype, a, b, TL_NONE), args.beta, args.alpha);
}

/* blend() as one node, whose hooks get the gradients of all three. */
static tl_tensor *fused_scaled_product(const tl_derivative *derivative, int ndim, tl_tensor *input,
                                       tl_tensor *a, tl_tensor *b, blend_args args)
{
    bool was_enabled = tl_set_grad_enabled(false);
    tl_tensor *result = blend(input, a, b, ndim, args);
    tl_set_grad_enabled(was_enabled);
    tl_tensors saved =
        TL_TENSORS(TL_NONE, tl_requires_grad(b) ? a : TL_NONE, tl_requires_grad(a) ? b : TL_NONE);
    return tl_record(result,
                     &(tl_node_spec){derivative, TL_TENSORS(input, a, b), saved, TL_ARGS(args)});
}

tl_tensor *tl_addmm(tl_tensor *input, tl_tensor *mat1, tl_tensor *mat2, double beta, double alpha)
{
    TL_OPERATOR("addmm");
    TL_AUTOCAST(&input, &mat1, &mat2);
    static const tl_derivative derivative = {"AddmmBackward0", blended_product_grad};
    return TL_RESULT(
        fused_scaled_product(&derivative, 2, input, mat1, mat2, (blend_args){beta, alpha}));
}

tl_tensor *tl_addmm_(tl_tensor *input, tl_tensor *mat1, tl_tensor *mat2, double beta, double alpha)
{
    TL_OPERATOR("addmm_");
    return TL_RESULT(tl_overwrite(input, tl_addmm(input, mat1, mat2, beta, alpha)));
}

tl_tensor *tl_addmv(tl_tensor *input, tl_tensor *mat, tl_tensor *vec, double beta, double alpha)
{
    TL_OPERATOR("addmv");
    TL_AUTOCAST(&input, &mat, &vec);
    return TL_RESULT(scaled_sum(input, tl_mv(mat, vec), beta, alpha));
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
    TL_AUTOCAST(&input, &batch1, &batch2);
    static const tl_derivative derivative = {"BaddbmmBackward0", blended_product_grad};
    return TL_RESULT(
        fused_scaled_product(&derivative, 3, input, batch1, batch2, (blend_args){beta, alpha}));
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
    TL_AUTOCAST(&input, &batch1, &batch2);
    return TL_RESULT(scaled_sum(
        input, tl_sum_over(tl_bmm(batch1, batch2), TL_INTS(0), false, tl_dtype_of(batch1)), beta,
        alpha));
}

tl_tensor *tl_addbmm_(tl_tensor *input, tl_tensor *batch1, tl_tensor *batch2, double beta,
                      double alpha)
{
    TL_OPERATOR("addbmm_");
    return TL_RESULT(tl_overwrite(input, tl_addbmm(input, batch1, batch2, beta, alpha)));
}
