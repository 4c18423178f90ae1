/* Reductions, running totals and softmax. */
#include "io/onnx/ops/operator.h"

static tl_tensor *as_real(tl_tensor *x)
{
    return tl_is_floating_point(x) ? x : tl_cast(x, TL_F64);
}

static tl_tensor *sum(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_sum_over(x, axes, keeps, TL_DTYPE_AUTO);
}

static tl_tensor *mean(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_mean_over(as_real(x), axes, keeps, TL_DTYPE_AUTO);
}

static tl_tensor *product(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_prod_over(x, axes, keeps, TL_DTYPE_AUTO);
}

/* What is lower than, or else higher than, any element, in the shape of a reduction. */
static tl_tensor *extreme(tl_tensor *x, tl_ints axes, bool keeps, bool is_lowest)
{
    tl_dtype dtype = tl_dtype_of(x);
    bool is_signed = dtype == TL_I8 || dtype == TL_I16 || dtype == TL_I32 || dtype == TL_I64;
    int64_t highest = INT64_MAX >> (64 - 8 * tl_dtype_size(dtype));
    tl_tensor *zeros = tl_zeros_like(sum(x, axes, keeps), &(tl_tensor_options){dtype});
    if (tl_is_floating_point(x))
        return tl_fill_(zeros, tl_number(is_lowest ? -INFINITY : INFINITY));
    if (is_signed)
        return tl_fill_(zeros, tl_integer(is_lowest ? ~highest : highest));
    return is_lowest ? zeros : tl_bitwise_not(zeros);
}

static tl_tensor *maximum(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_numel(x) ? tl_amax(x, axes, keeps) : extreme(x, axes, keeps, true);
}

static tl_tensor *minimum(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_numel(x) ? tl_amin(x, axes, keeps) : extreme(x, axes, keeps, false);
}

static tl_tensor *l1(tl_tensor *x, tl_ints axes, bool keeps)
{
    return sum(tl_abs(x), axes, keeps);
}

static tl_tensor *l2(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_norm(as_real(x), 2, axes, keeps);
}

static tl_tensor *sum_of_squares(tl_tensor *x, tl_ints axes, bool keeps)
{
    return sum(tl_square(x), axes, keeps);
}

static tl_tensor *log_sum(tl_tensor *x, tl_ints axes, bool keeps)
{
    return tl_log(sum(x, axes, keeps));
}

static tl_tensor *reduce(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    tl_ints axes = tl_onnx_list(c, "axes", 1);
    bool keeps = tl_onnx_int(c->node, "keepdims", 1);
    /* Reducing no axis still squares each element, or the like. */
    if (axes.count == 0 && tl_onnx_int(c->node, "noop_with_empty_axes", 0)) {
        x = tl_unsqueeze(x, 0);
        axes = tl_onnx_axes(TL_NO_INTS, 1);
        keeps = false;
    }
    return !x || axes.count < 0 ? NULL
                                : tl_cast(c->node->op->reduce(x, axes, keeps), tl_dtype_of(x));
}

static const char *check_signed_reduction(onnx_node *node)
{
    const char *fault = tl_onnx_check_setting(node);
    return fault ? fault : tl_onnx_check_signed(node);
}

static tl_tensor *position_of_extreme(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    int axis = tl_onnx_axis(tl_onnx_int(c->node, "axis", 0), tl_ndim(x));
    bool takes_last = tl_onnx_int(c->node, "select_last_index", 0);
    if (axis < 0)
        return NULL;
    tl_tensor *found = (tl_onnx_is(c->node, "ArgMax") ? tl_argmax : tl_argmin)(
        takes_last ? tl_flip(x, TL_INTS(axis)) : x, TL_INT(axis),
        tl_onnx_int(c->node, "keepdims", 1));
    return takes_last ? tl_sub(tl_integer(tl_size(x, axis) - 1), found) : found;
}

static tl_tensor *top_k(const onnx_call *c)
{
    int64_t k = 0;
    if (tl_onnx_read_int(c->in[1], &k))
        return NULL;
    tl_selection top = tl_topk(c->in[0], k, tl_onnx_int(c->node, "axis", -1),
                               tl_onnx_int(c->node, "largest", 1), true);
    c->out[1] = top.indices;
    return top.values;
}

static tl_tensor *running_sum(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    int64_t axis = 0;
    if (tl_onnx_read_int(c->in[1], &axis) || tl_onnx_axis(axis, tl_ndim(x)) < 0)
        return NULL;
    if (!tl_numel(x))
        return x;
    bool reverses = tl_onnx_int(c->node, "reverse", 0);
    tl_tensor *y = tl_cumsum(reverses ? tl_flip(x, TL_INTS(axis)) : x, axis, tl_dtype_of(x));
    if (tl_onnx_int(c->node, "exclusive", 0)) {
        tl_tensor *first = tl_zeros_like(tl_narrow(y, axis, 0, 1), NULL);
        y = tl_cat(TL_TENSORS(first, tl_narrow(y, axis, 0, tl_size(x, axis) - 1)), axis);
    }
    return reverses ? tl_flip(y, TL_INTS(axis)) : y;
}

/* ONNX wants the log-probability of a near certainty to keep its digits, so the largest term's 1 is
 * left out of the sum. */
static tl_tensor *log_softmax(tl_tensor *x, int64_t axis, tl_dtype dtype)
{
    if (!tl_numel(x))
        return x;
    tl_tensor *wide = tl_cast(x, tl_promote_types(tl_dtype_of(x), TL_F32));
    tl_selection top = tl_max(wide, axis, true);
    tl_tensor *shifted = tl_sub(wide, top.values);
    tl_tensor *others = tl_scatter(tl_exp(shifted), axis, top.indices, tl_number(0));
    return tl_cast(tl_sub(shifted, tl_log1p(sum(others, TL_INTS(axis), true))), tl_dtype_of(x));
}

/* Before opset 13, it is over all the dimensions from its axis on. */
static tl_tensor *softmax(const onnx_call *c)
{
    tl_tensor *(*apply)(tl_tensor *, int64_t, tl_dtype) =
        tl_onnx_is(c->node, "Softmax") ? tl_softmax : log_softmax;
    tl_tensor *x = c->in[0];
    if (c->model->opset >= 13)
        return apply(x, tl_onnx_int(c->node, "axis", -1), TL_DTYPE_AUTO);
    tl_tensor *rows = tl_flatten(x, tl_onnx_int(c->node, "axis", 1), -1);
    return tl_reshape_as(apply(rows, -1, TL_DTYPE_AUTO), x);
}

#define AXES "axes:I keepdims:i noop_with_empty_axes:i"

const onnx_operator tl_onnx_reductions[] = {
    {"ReduceSum", 1, "x?c", reduce, AXES, .reduce = sum, .prepare = tl_onnx_check_setting},
    {"ReduceMean", 1, "x?c", reduce, AXES, .reduce = mean, .prepare = tl_onnx_check_setting},
    {"ReduceProd", 1, "x?c", reduce, AXES, .reduce = product, .prepare = tl_onnx_check_setting},
    {"ReduceMax", 1, "x?c", reduce, AXES, .reduce = maximum, .prepare = check_signed_reduction},
    {"ReduceMin", 1, "x?c", reduce, AXES, .reduce = minimum, .prepare = check_signed_reduction},
    {"ReduceL1", 1, "x?c", reduce, AXES, .reduce = l1, .prepare = check_signed_reduction},
    {"ReduceL2", 1, "x?c", reduce, AXES, .reduce = l2, .prepare = tl_onnx_check_setting},
    {"ReduceSumSquare", 1, "x?c", reduce, AXES, .reduce = sum_of_squares,
     .prepare = check_signed_reduction},
    {"ReduceLogSum", 1, "x?c", reduce, AXES, .reduce = log_sum, .prepare = tl_onnx_check_setting},
    {"ReduceLogSumExp", 1, "x?c", reduce, AXES, .reduce = tl_logsumexp,
     .prepare = tl_onnx_check_setting},
    {"ArgMax", 1, "k", position_of_extreme, "axis:i keepdims:i select_last_index:i",
     .prepare = tl_onnx_check_signed},
    {"ArgMin", 1, "k", position_of_extreme, "axis:i keepdims:i select_last_index:i",
     .prepare = tl_onnx_check_signed},
    {"TopK", 10, "xc", top_k, "axis:i largest:i sorted:i", 1},
    {"CumSum", 11, "xc", running_sum, "exclusive:i reverse:i"},
    {"Softmax", 1, "x", softmax, "axis:i"},
    {"LogSoftmax", 1, "x", softmax, "axis:i"},
    {0},
};
