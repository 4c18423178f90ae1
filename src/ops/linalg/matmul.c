/* Matrix products. */
#include "ops/linalg/matmul.h"

#include "autograd/flops.h"
#include "kernel/matmul.h"
#include "ops/common/operator.h"
#include "ops/conv/deferred.h"

/* A node's inputs are in PyTorch's order: the addend, if there is one, and then the factors. */
enum { ADDEND = -1, LEFT, RIGHT };

/* A transposed factor gets its gradient computed transposed, so that the two have the same
 * layout. */
typedef struct {
    bool is_column_major[2];
    bool has_addend;
    tl_dtype grad_dtypes[2];
} product_args;

static tl_tensor *product_as(tl_dtype dtype, tl_tensor *a, tl_tensor *b, tl_tensor *addend);

static tl_tensor *flipped(tl_tensor *matrices)
{
    return tl_transpose(matrices, -2, -1);
}

static tl_tensor *product_grad(const tl_backward_context *ctx, int input)
{
    const product_args *args = ctx->args;
    int role = input - args->has_addend;
    tl_tensor *g = ctx->grad;
    if (role == ADDEND)
        return g;
    tl_tensor *other = ctx->saved[role == LEFT ? RIGHT : LEFT];
    tl_dtype dtype = args->grad_dtypes[role];
    if (args->is_column_major[role])
        return flipped(role == LEFT ? product_as(dtype, other, flipped(g), TL_NONE)
                                    : product_as(dtype, flipped(g), other, TL_NONE));
    return role == LEFT ? product_as(dtype, g, flipped(other), TL_NONE)
                        : product_as(dtype, flipped(other), g, TL_NONE);
}

static const tl_derivative mm_derivative = {"MmBackward0", product_grad};
static const tl_derivative bmm_derivative = {"BmmBackward0", product_grad};
static const tl_derivative addmm_derivative = {"AddmmBackward0", product_grad};

static bool is_column_major(const tl_tensor *matrices)
{
    const int64_t *strides = matrices->layout.strides + matrices->layout.ndim;
    return strides[-2] == 1 && strides[-1] > 1;
}

/* Broadcasts `tensor` to the batch dimensions of `output`, keeping its own last `kept`
 * dimensions. */
static tl_tensor *broadcast_batch(tl_tensor *tensor, const tl_tensor *output, int kept)
{
    if (tensor == TL_NONE || (kept > 0 && output->layout.ndim == kept))
        return tensor;
    tl_dims shape = tl_dims_of(tl_shape_of(output));
    for (int i = 1; i <= kept; i++)
        shape.values[shape.count - i] = tensor->layout.shape[tensor->layout.ndim - i];
    tl_layout layout = tl_broadcast_layout(&tensor->layout, tl_dims_ints(&shape));
    return tl_alias(tensor, &layout);
}

tl_tensor *tl_multiply_matrices(tl_dtype dtype, tl_tensor *a, tl_tensor *b, tl_tensor *addend)
{
    if (!a || !b || !addend)
        return NULL;
    int a_dims = a->layout.ndim, b_dims = b->layout.ndim;
    tl_dims shape = tl_dims_of((tl_ints){a->layout.shape, a_dims - 2});
    tl_broadcast_with(&shape, (tl_ints){b->layout.shape, b_dims - 2});
    shape.values[shape.count++] = a->layout.shape[a_dims - 2];
    shape.values[shape.count++] = b->layout.shape[b_dims - 1];
    const tl_device *device;
    if (tl_common_device(TL_TENSORS(a, b, addend), &device))
        return NULL;
    tl_tensor *c = tl_new_tensor(device, dtype, tl_dims_ints(&shape), NULL);
    if (!c)
        return NULL;

    static const char *const kinds[2][2] = {{"mm", "addmm"}, {"bmm", "baddbmm"}};
    tl_count_flops(kinds[shape.count > 2][addend != TL_NONE],
                   2 * (double)c->numel * (double)a->layout.shape[a_dims - 1]);
    tl_status status =
        a->layout.shape[a_dims - 1] == 0
            ? tl_copy_values(c, addend == TL_NONE ? tl_integer(0) : addend)
            : tl_launch_named(
                  TL_KERNEL_MATMUL, tl_is_half(c->dtype) ? TL_F32 : c->dtype,
                  TL_TENSORS([TL_MATMUL_OUT] = c, [TL_MATMUL_A] = broadcast_batch(a, c, 2),
                             [TL_MATMUL_B] = broadcast_batch(b, c, 2),
                             [TL_MATMUL_ADDEND] = broadcast_batch(addend, c, 0)),
                  NULL);
    return tl_result_if_ok(status, c);
}

/* The gradient of a factor that was broadcast is still to be summed, so it is not rounded yet. */
static tl_dtype grad_dtype(const tl_tensor *factor, const tl_tensor *c)
{
    tl_ints own = {factor->layout.shape, factor->layout.ndim - 2};
    tl_ints batch = {c->layout.shape, c->layout.ndim - 2};
    return tl_is_half(factor->dtype) && !tl_ints_equal(own, batch) ? TL_F32 : factor->dtype;
}

/* a b + addend, for matrices that fit, with leading dimensions that broadcast. */
static tl_tensor *product_as(tl_dtype dtype, tl_tensor *a, tl_tensor *b, tl_tensor *addend)
{
    tl_tensor *c = tl_multiply_matrices(dtype, a, b, addend);
    if (!c)
        return NULL;
    product_args args = {{is_column_major(a), is_column_major(b)},
                         addend != TL_NONE,
                         {grad_dtype(a, c), grad_dtype(b, c)}};
    const tl_derivative *derivative = args.has_addend      ? &addmm_derivative
                                      : c->layout.ndim > 2 ? &bmm_derivative
                                                           : &mm_derivative;
    tl_tensors inputs = args.has_addend ? TL_TENSORS(addend, a, b) : TL_TENSORS(a, b);
    tl_tensors saved =
        TL_TENSORS(tl_requires_grad(b) ? a : TL_NONE, tl_requires_grad(a) ? b : TL_NONE);
    return tl_record(c, &(tl_node_spec){derivative, inputs, saved, TL_ARGS(args)});
}

static tl_tensor *product(tl_tensor *a, tl_tensor *b, tl_tensor *addend)
{
    return product_as(tl_dtype_of(a), a, b, addend);
}

/* A batch of matrices times one matrix is folded into a single GEMM. */
static tl_tensor *rows_times_matrix(tl_tensor *rows, tl_tensor *matrix, tl_tensor *addend)
{
    if (!rows || !matrix || rows->layout.ndim == 2)
        return product(rows, matrix, addend);
    tl_dims shape = tl_dims_of(tl_shape_of(rows));
    shape.values[shape.count - 1] = matrix->layout.shape[1];
    tl_tensor *flat = rows->layout.ndim == 1 ? tl_unsqueeze(rows, 0) : tl_flatten(rows, 0, -2);
    return tl_reshape_result(product(flat, matrix, addend), tl_dims_ints(&shape));
}

static tl_status check_factors(tl_tensor *a, tl_tensor *b)
{
    if (!TL_PRESENT(a, b))
        return tl_failure();
    TL_TRY(tl_check_kind(a, "input", TL_NUMERIC));
    TL_TRY(tl_check_same_dtype(a, b, "the other factor"));
    int a_dims = a->layout.ndim, b_dims = b->layout.ndim;
    const char *fault = NULL;
    tl_dims batch = tl_dims_of((tl_ints){a->layout.shape, (int)tl_imax(a_dims - 2, 0)});
    if (a_dims == 0 || b_dims == 0)
        fault = "each needs at least one dimension";
    else if (a->layout.shape[a_dims - 1] != b->layout.shape[tl_imax(b_dims - 2, 0)])
        fault = "the first needs as many columns as the second has rows";
    else if (!tl_broadcast_with(&batch, (tl_ints){b->layout.shape, (int)tl_imax(b_dims - 2, 0)}))
        fault = "their leading dimensions do not broadcast";
    return fault ? tl_fail(TL_ERR_SHAPE, "shapes %s and %s cannot be multiplied: %s",
                           tl_shape_string(a).text, tl_shape_string(b).text, fault)
                 : TL_OK;
}

/* PyTorch copies a factor whose leading dimensions it cannot view as the product's one batch. */
static tl_tensor *as_batch_beside(tl_tensor *factor, const tl_tensor *partner)
{
    const tl_layout *own = &factor->layout, *other = &partner->layout;
    bool is_copied = other->ndim > own->ndim && other->ndim > 3;
    for (int dim = 0; dim < own->ndim - 2; dim++) {
        int facing = dim + other->ndim - own->ndim;
        is_copied |= own->shape[dim] == 1 && facing >= 0 && other->shape[facing] > 1;
        is_copied |= dim > 0 && own->strides[dim - 1] != own->strides[dim] * own->shape[dim];
    }
    return is_copied ? tl_as_if_copied(factor) : factor;
}

tl_tensor *tl_matmul(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("matmul");
    TL_AUTOCAST(&input, &other);
    if (check_factors(input, other))
        return NULL;
    tl_tensor *a = input, *b = other, *c;
    if (other->layout.ndim == 1)
        c = tl_squeeze(rows_times_matrix(a, tl_unsqueeze(b, 1), TL_NONE), TL_INTS(-1));
    else if (other->layout.ndim == 2)
        c = rows_times_matrix(a, b, TL_NONE);
    else if (input->layout.ndim == 1)
        c = tl_squeeze(product(tl_unsqueeze(a, 0), tl_as_if_copied(b), TL_NONE), TL_INTS(-2));
    else
        c = product(as_batch_beside(a, b), as_batch_beside(b, a), TL_NONE);
    return TL_RESULT(tl_unlink_view(c));
}

tl_status tl_check_factors_of_rank(tl_tensor *a, tl_tensor *b, int ndim)
{
    if (!TL_PRESENT(a, b))
        return tl_failure();
    if (a->layout.ndim != ndim || b->layout.ndim != ndim ||
        (ndim == 3 && a->layout.shape[0] != b->layout.shape[0]))
        return tl_fail(TL_ERR_SHAPE, "got shapes %s and %s, but needs two of %d dimensions%s",
                       tl_shape_string(a).text, tl_shape_string(b).text, ndim,
                       ndim == 3 ? " with one batch size" : "");
    return check_factors(a, b);
}

static tl_tensor *matmul_of_rank(tl_tensor *a, tl_tensor *b, int ndim)
{
    return tl_check_factors_of_rank(a, b, ndim) ? NULL : tl_matmul(a, b);
}

tl_tensor *tl_mm(tl_tensor *input, tl_tensor *mat2)
{
    TL_OPERATOR("mm");
    TL_AUTOCAST(&input, &mat2);
    return TL_RESULT(matmul_of_rank(input, mat2, 2));
}

tl_tensor *tl_bmm(tl_tensor *input, tl_tensor *mat2)
{
    TL_OPERATOR("bmm");
    TL_AUTOCAST(&input, &mat2);
    return TL_RESULT(matmul_of_rank(input, mat2, 3));
}

tl_tensor *tl_dot(tl_tensor *input, tl_tensor *tensor)
{
    TL_OPERATOR("dot");
    TL_AUTOCAST(&input, &tensor);
    return TL_RESULT(matmul_of_rank(input, tensor, 1));
}

static tl_tensor *with_bias(tl_tensor *output, tl_tensor *bias)
{
    if (!output || bias == TL_NONE)
        return output;
    if (!tl_broadcasts_to(tl_shape_of(bias), tl_shape_of(output)))
        return tl_fail_null(TL_ERR_SHAPE, "bias is %s, but must broadcast to the result's %s",
                            tl_shape_string(bias).text, tl_shape_string(output).text);
    return tl_add(output, bias);
}

tl_tensor *tl_linear(tl_tensor *input, tl_tensor *weight, tl_tensor *bias)
{
    TL_OPERATOR("linear");
    TL_AUTOCAST(&input, &weight, &bias);
    if (!TL_PRESENT(input, weight) || tl_check_kind(input, "input", TL_NUMERIC) ||
        tl_check_same_dtype(input, weight, "weight") || tl_check_same_dtype(input, bias, "bias"))
        return NULL;
    int ndim = input->layout.ndim;
    if (ndim > 0 && weight->layout.ndim == 1)
        return TL_RESULT(with_bias(tl_matmul(input, weight), bias));
    if (ndim == 0 || weight->layout.ndim != 2)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got input %s and weight %s, but needs [..., in features] and [out "
                            "features, in features]",
                            tl_shape_string(input).text, tl_shape_string(weight).text);
    if (input->layout.shape[ndim - 1] != weight->layout.shape[1])
        return tl_fail_null(TL_ERR_SHAPE,
                            "input %s has %" PRId64 " features, but weight %s needs %" PRId64,
                            tl_shape_string(input).text, input->layout.shape[ndim - 1],
                            tl_shape_string(weight).text, weight->layout.shape[1]);
    tl_tensor *deferred = tl_defer_linear(input, weight, bias);
    if (deferred != TL_NONE)
        return TL_RESULT(deferred);
    if (tl_broadcasts_to(tl_shape(bias), TL_INTS(weight->layout.shape[0])))
        return TL_RESULT(rows_times_matrix(input, tl_t(weight), bias));
    return TL_RESULT(with_bias(rows_times_matrix(input, tl_t(weight), TL_NONE), bias));
}
