/* Matrix products. One with a weight goes to tl_linear(), which keeps it packed and has an
 * epilogue. */
#include "io/onnx/ops/operator.h"

static bool is_bias_for(const tl_tensor *bias, int64_t outputs)
{
    return bias == TL_NONE || (tl_ndim(bias) == 1 && tl_numel(bias) == outputs);
}

/* It has a bias where a pattern gave it one. */
static tl_tensor *matmul(const onnx_call *c)
{
    tl_tensor *a = c->in[0], *b = c->in[1], *bias = c->in[2];
    if (c->node->inputs[1]->stored && tl_ndim(b) == 2 && is_bias_for(bias, tl_size(b, 1)))
        return tl_linear(a, tl_t(b), bias);
    return bias == TL_NONE ? tl_matmul(a, b) : tl_add(tl_matmul(a, b), bias);
}

/* Promotion would give integers float32, which cannot hold them all. */
static tl_tensor *scaled(tl_tensor *x, double factor)
{
    return factor == 1
               ? x
               : tl_mul(tl_is_floating_point(x) ? x : tl_cast(x, TL_F64), tl_number(factor));
}

static tl_tensor *gemm(const onnx_call *c)
{
    double alpha = tl_onnx_real(c->node, "alpha", 1), beta = tl_onnx_real(c->node, "beta", 1);
    bool transposes = tl_onnx_int(c->node, "transA", 0) && tl_ndim(c->in[0]) > 1;
    tl_tensor *a = transposes ? tl_transpose(c->in[0], -2, -1) : c->in[0];
    tl_tensor *weight = tl_onnx_int(c->node, "transB", 0) ? c->in[1] : tl_t(c->in[1]);
    tl_tensor *bias = c->in[2];
    if (alpha == 1 && beta == 1 && tl_ndim(weight) == 2 && is_bias_for(bias, tl_size(weight, 0)))
        return tl_linear(a, weight, bias);
    tl_tensor *y = scaled(tl_linear(a, weight, TL_NONE), alpha);
    if (bias != TL_NONE && beta != 0)
        y = tl_add(y, scaled(bias, beta));
    return tl_cast(y, tl_dtype_of(c->in[0]));
}

static tl_tensor *einsum(const onnx_call *c)
{
    return tl_cast(tl_einsum(tl_onnx_string(c->node, "equation", ""),
                             (tl_tensors){c->in, c->node->input_count}),
                   tl_dtype_of(c->in[0]));
}

/* [batch, length, heads * features] as [batch, heads, length, features]. */
static tl_tensor *by_head(const onnx_call *c, int index, const char *count)
{
    tl_tensor *x = c->in[index];
    return tl_ndim(x) != 3
               ? x
               : tl_transpose(tl_unflatten(x, 2, TL_INTS(tl_onnx_int(c->node, count, 1), -1)), 1,
                              2);
}

static tl_tensor *with_causal_mask(tl_tensor *mask, tl_tensor *query, tl_tensor *key)
{
    tl_tensor *all = tl_new_ones(mask, TL_INTS(tl_size(query, -2), tl_size(key, -2)),
                                 &(tl_tensor_options){TL_BOOL});
    return tl_dtype_of(mask) == TL_BOOL ? tl_logical_and(mask, tl_tril(all, 0))
                                        : tl_where(tl_tril(all, 0), mask, tl_number(-INFINITY));
}

static tl_tensor *attention(const onnx_call *c)
{
    tl_tensor *query = by_head(c, 0, "q_num_heads"), *key = by_head(c, 1, "kv_num_heads");
    tl_tensor *value = by_head(c, 2, "kv_num_heads"), *mask = c->in[3];
    if (!query || !key || !value)
        return NULL;
    tl_attention_options options = {.is_causal = tl_onnx_int(c->node, "is_causal", 0),
                                    .enable_gqa = true};
    if (tl_onnx_attribute(c->node, "scale"))
        options.scale = TL_REAL(tl_onnx_real(c->node, "scale", 1));
    if (options.is_causal && mask != TL_NONE) {
        mask = with_causal_mask(mask, query, key);
        options.is_causal = false;
    }
    tl_tensor *y = tl_scaled_dot_product_attention(query, key, value, mask, &options);
    return tl_ndim(c->in[0]) == 3 ? tl_flatten(tl_transpose(y, 1, 2), 2, 3) : y;
}

const onnx_operator tl_onnx_spelled_linear = {"", 1, "www", matmul};

const onnx_operator tl_onnx_products[] = {
    {"MatMul", 1, "ww", matmul},
    {"Gemm", 7, "ww?w", gemm, "alpha:f beta:f transA:i transB:i"},
    {"Einsum", 12, "x*", einsum, "equation:s!"},
    {"Attention", 23, "xxx?x", attention,
     "is_causal:i scale:f q_num_heads:i kv_num_heads:i softcap:f=0 qk_matmul_output_mode:i=0 "
     "softmax_precision:i=1 left_window_size:i=-1 right_window_size:i=-1"},
    {0},
};
