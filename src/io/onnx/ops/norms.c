#include "io/onnx/ops/operator.h"

static double epsilon(const onnx_call *c)
{
    return tl_onnx_real(c->node, "epsilon", 1e-5);
}

/* Before opset 14, only its outputs told that it trains. */
static const char *prepare_batch_norm(onnx_node *node)
{
    node->was_training = tl_onnx_int(node, "training_mode", node->output_count > 1);
    return NULL;
}

/* The outputs after the first: the running mean and variance, and in old opsets the batch's. */
static void give_statistics(const onnx_call *c, bool trains, double rate)
{
    tl_tensor *mean = c->in[3], *variance = c->in[4];
    if (trains) {
        tl_tensor *rows = tl_flatten(tl_transpose(c->in[0], 0, 1), 1, -1);
        mean = tl_cast(tl_mean_over(rows, TL_INTS(1), false, TL_DTYPE_AUTO), tl_dtype_of(mean));
        variance = tl_cast(tl_var(rows, TL_INTS(1), 0, false), tl_dtype_of(variance));
    }
    c->out[1] = tl_lerp(c->in[3], mean, tl_number(rate));
    c->out[2] = tl_lerp(c->in[4], variance, tl_number(rate));
    c->out[3] = mean;
    c->out[4] = variance;
}

/* If its statistics are buffers, it follows their module's mode, and training updates them. */
static tl_tensor *batch_norm(const onnx_call *c)
{
    const onnx_value *mean = c->node->inputs[3], *variance = c->node->inputs[4];
    bool has_buffers = mean->kind == ONNX_BUFFER && variance->kind == ONNX_BUFFER;
    bool trains = has_buffers ? tl_onnx_trains(c, mean->owner) : c->node->was_training;
    double rate = 1 - tl_onnx_real(c->node, "momentum", 0.9);
    if (tl_onnx_wants(c, 1) || tl_onnx_wants(c, 2) || tl_onnx_wants(c, 3) || tl_onnx_wants(c, 4))
        give_statistics(c, trains, rate);
    bool uses_them = has_buffers || !trains;
    return tl_batch_norm(c->in[0], uses_them ? c->in[3] : TL_NONE, uses_them ? c->in[4] : TL_NONE,
                         c->in[1], c->in[2], trains, rate, epsilon(c));
}

/* Unlike tl_instance_norm(), ONNX takes a single pixel too. */
static tl_tensor *instance_norm(const onnx_call *c)
{
    int64_t channels = tl_size(c->in[0], 1);
    return channels < 0 ? NULL : tl_group_norm(c->in[0], channels, c->in[1], c->in[2], epsilon(c));
}

static tl_tensor *group_norm(const onnx_call *c)
{
    return tl_group_norm(c->in[0], tl_onnx_int(c->node, "num_groups", 1), c->in[1], c->in[2],
                         epsilon(c));
}

static bool has_shape(const tl_tensor *x, tl_ints shape)
{
    return tl_ndim(x) == shape.count &&
           (!shape.count ||
            memcmp(tl_shape(x).values, shape.values, (size_t)shape.count * sizeof(int64_t)) == 0);
}

/* Whether the scale and the bias are absent or have `shape`, and so can go to the norm's kernel. */
static bool is_affine_plain(const onnx_call *c, tl_ints shape)
{
    for (int i = 1; i <= 2; i++)
        if (c->in[i] != TL_NONE && !has_shape(c->in[i], shape))
            return false;
    return true;
}

static tl_tensor *with_affine(const onnx_call *c, tl_tensor *y)
{
    y = c->in[1] == TL_NONE ? y : tl_mul(y, c->in[1]);
    return c->in[2] == TL_NONE ? y : tl_add(y, c->in[2]);
}

static tl_tensor *as_vector(tl_tensor *x)
{
    return x == TL_NONE ? x : tl_ravel(x);
}

/* The last input is the shape of the result, which is nearly always that of the first. */
static tl_tensor *spelled_group_norm(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    tl_ints shape = tl_onnx_read_ints(c->in[3]);
    int64_t groups = tl_onnx_int(c->node, "num_groups", 1);
    int rank = tl_ndim(x);
    if (shape.count < 0)
        return NULL;
    if (rank >= 2 && rank <= 5 && has_shape(x, shape) && tl_size(x, 1) % groups == 0 &&
        is_affine_plain(c, (tl_ints){(int64_t[]){tl_size(x, 1), 1, 1, 1}, rank - 1}))
        return tl_group_norm(x, groups, as_vector(c->in[1]), as_vector(c->in[2]), epsilon(c));
    x = tl_onnx_reshape(c->node, x, TL_INTS(0, groups, -1));
    x = tl_group_norm(x, groups, TL_NONE, TL_NONE, epsilon(c));
    return with_affine(c, tl_onnx_reshape(c->node, x, shape));
}

/* The sizes from the node's axis on. The count is negative after a failure. */
static tl_ints normalised_shape(const onnx_call *c)
{
    tl_ints shape = tl_shape(c->in[0]);
    int axis = tl_onnx_axis(tl_onnx_int(c->node, "axis", -1), shape.count);
    return axis < 0 ? (tl_ints){NULL, -1} : (tl_ints){shape.values + axis, shape.count - axis};
}

static tl_tensor *layer_norm(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    tl_ints shape = normalised_shape(c);
    if (shape.count < 0)
        return NULL;
    if (tl_onnx_wants(c, 1) || tl_onnx_wants(c, 2)) {
        int64_t last[TL_MAX_DIMS];
        for (int i = 0; i < shape.count; i++)
            last[i] = -1 - i;
        tl_ints axes = {last, shape.count};
        tl_tensor *single = tl_cast(x, TL_F32);
        c->out[1] = tl_mean_over(single, axes, true, TL_DTYPE_AUTO);
        c->out[2] = tl_rsqrt(tl_add(tl_var(single, axes, 0, true), tl_number(epsilon(c))));
    }
    return is_affine_plain(c, shape)
               ? tl_layer_norm(x, shape, c->in[1], c->in[2], epsilon(c))
               : with_affine(c, tl_layer_norm(x, shape, TL_NONE, TL_NONE, epsilon(c)));
}

static tl_tensor *rms_norm(const onnx_call *c)
{
    tl_ints shape = normalised_shape(c);
    return shape.count < 0
               ? NULL
               : with_affine(c, tl_rms_norm(c->in[0], shape, TL_NONE, TL_REAL(epsilon(c))));
}

/* A window of even size leans the other way than in tl_local_response_norm(). */
static tl_tensor *local_response_norm(const onnx_call *c)
{
    int64_t size = tl_onnx_int(c->node, "size", 1);
    tl_tensor *y = tl_local_response_norm(
        size % 2 ? c->in[0] : tl_fliplr(c->in[0]), size, tl_onnx_real(c->node, "alpha", 1e-4),
        tl_onnx_real(c->node, "beta", 0.75), tl_onnx_real(c->node, "bias", 1));
    return size % 2 ? y : tl_fliplr(y);
}

static tl_tensor *lp_normalize(const onnx_call *c)
{
    tl_tensor *norm = tl_norm(c->in[0], (double)tl_onnx_int(c->node, "p", 2),
                              TL_INTS(tl_onnx_int(c->node, "axis", -1)), true);
    return tl_div(c->in[0], tl_masked_fill(norm, tl_eq(norm, tl_integer(0)), tl_integer(1)));
}

const onnx_operator tl_onnx_spelled_layer_norm = {"", 1, "x?ww", layer_norm};
const onnx_operator tl_onnx_spelled_group_norm = {"", 1, "x?wwc", spelled_group_norm};

const onnx_operator tl_onnx_norms[] = {
    {"BatchNormalization", 9, "xwwss", batch_norm, "epsilon:f momentum:f training_mode:i", 4,
     prepare_batch_norm},
    {"InstanceNormalization", 6, "xww", instance_norm, "epsilon:f"},
    {"GroupNormalization", 21, "xww", group_norm, "num_groups:i! epsilon:f stash_type:i=1"},
    {"LayerNormalization", 17, "xw?w", layer_norm, "axis:i epsilon:f stash_type:i=1", 2},
    {"RMSNormalization", 23, "xw", rms_norm, "axis:i epsilon:f stash_type:i=1"},
    {"LRN", 1, "x", local_response_norm, "size:i! alpha:f beta:f bias:f"},
    {"LpNormalization", 1, "x", lp_normalize, "axis:i p:i=1|2"},
    {0},
};
