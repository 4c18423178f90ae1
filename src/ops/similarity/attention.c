/* Scaled dot-product attention, which keeps the whole matrix of weights. */
#include <tallow/similarity.h>

#include "ops/common/formula.h"

static const tl_attention_options defaults;

static tl_status check_sequence(const tl_tensor *query, tl_tensor *tensor, const char *role,
                                const tl_attention_options *options)
{
    if (!TL_PRESENT(tensor))
        return tl_failure();
    int lowest = options->enable_gqa ? 3 : 2;
    if (tl_ndim(tensor) < lowest)
        return tl_fail(TL_ERR_SHAPE, "%s %s needs at least %d dimensions", role,
                       tl_shape_string(tensor).text, lowest);
    TL_TRY(tl_check_kind(tensor, role, TL_FLOATING));
    return tl_check_same_dtype(query, tensor, role);
}

/* The keys or the values, widened, and with a head for each of the query's. */
static tl_tensor *for_each_head(const tl_tensor *query, tl_tensor *tensor, const char *role,
                                const tl_attention_options *options)
{
    if (check_sequence(query, tensor, role, options))
        return NULL;
    if (!options->enable_gqa || tl_size(tensor, -3) == tl_size(query, -3))
        return tl_widen(tensor);
    int64_t heads = tl_size(query, -3), shared = tl_size(tensor, -3);
    if (shared == 0 || heads % shared)
        return tl_fail_null(TL_ERR_SHAPE, "the heads of %s %s must divide those of query %s", role,
                            tl_shape_string(tensor).text, tl_shape_string(query).text);
    tl_tensor *owners = tl_floor_divide(tl_arange_on_device_of(query, heads),
                                        tl_integer(tl_imax(heads / shared, 1)));
    return tl_index_select(tl_widen(tensor), -3, owners);
}

static tl_tensor *masked_softmax(tl_tensor *scores, tl_tensor *mask)
{
    if (!TL_PRESENT(scores, mask) || tl_check_kind(mask, "attn_mask", TL_BOOLEAN | TL_FLOATING))
        return NULL;
    if (!tl_broadcasts_to(tl_shape_of(mask), tl_shape_of(scores)))
        return tl_fail_null(TL_ERR_SHAPE, "attn_mask %s does not broadcast to the weights, %s",
                            tl_shape_string(mask).text, tl_shape_string(scores).text);
    tl_tensor *hidden = tl_number(-INFINITY), *zero = tl_number(0);
    tl_tensor *bias =
        tl_cast(mask->dtype == TL_BOOL ? tl_where(mask, zero, hidden) : mask, scores->dtype);
    tl_tensor *sees_nothing = tl_all(tl_eq(bias, hidden), TL_INTS(-1), true);
    tl_tensor *biased = tl_add(scores, tl_where(sees_nothing, zero, bias));
    return tl_where(sees_nothing, zero, tl_softmax(biased, -1, TL_DTYPE_AUTO));
}

static tl_tensor *wide_weights(tl_tensor *query, tl_tensor *key, tl_tensor *mask,
                               const tl_attention_options *options)
{
    if (check_sequence(query, query, "query", options))
        return NULL;
    tl_tensor *keys = for_each_head(query, key, "key", options);
    if (!keys || !mask)
        return NULL;
    int64_t features = tl_size(query, -1);
    if (tl_size(key, -1) != features)
        return tl_fail_null(TL_ERR_SHAPE, "query %s and key %s must have one number of features",
                            tl_shape_string(query).text, tl_shape_string(key).text);
    if (options->is_causal && mask != TL_NONE)
        return tl_fail_null(TL_ERR_ARGUMENT, "got both attn_mask and is_causal, but takes one");
    if (options->is_causal)
        mask = tl_ge(tl_unsqueeze(tl_arange_on_device_of(query, tl_size(query, -2)), 1),
                     tl_arange_on_device_of(query, tl_size(key, -2)));

    double scale = tl_real_or(options->scale, 1 / sqrt((double)tl_imax(features, 1)));
    tl_tensor *scores = tl_matmul(tl_mul_number(tl_widen(query), scale),
                                  tl_transpose(tl_as_if_copied(keys), -2, -1));
    tl_tensor *weights =
        mask == TL_NONE ? tl_softmax(scores, -1, TL_DTYPE_AUTO) : masked_softmax(scores, mask);
    return tl_dropout(weights, options->dropout_p, true);
}

tl_tensor *tl_attention_weights(tl_tensor *query, tl_tensor *key, tl_tensor *attn_mask,
                                const tl_attention_options *options)
{
    TL_OPERATOR("attention_weights");
    TL_AUTOCAST_AS("bmm", &query, &key);
    tl_dtype dtype = TL_DTYPE_AUTO;
    TL_AUTOCAST_RESULT(query, &dtype);
    tl_tensor *weights = wide_weights(query, key, attn_mask, options ? options : &defaults);
    return weights ? TL_RESULT(tl_cast(weights, dtype ? dtype : query->dtype)) : NULL;
}

tl_tensor *tl_scaled_dot_product_attention(tl_tensor *query, tl_tensor *key, tl_tensor *value,
                                           tl_tensor *attn_mask,
                                           const tl_attention_options *options)
{
    TL_OPERATOR("scaled_dot_product_attention");
    TL_AUTOCAST(&query, &key, &value, &attn_mask);
    options = options ? options : &defaults;
    tl_tensor *weights = wide_weights(query, key, attn_mask, options);
    tl_tensor *values = weights ? for_each_head(query, value, "value", options) : NULL;
    if (!values)
        return NULL;
    if (tl_size(value, -2) != tl_size(key, -2))
        return tl_fail_null(TL_ERR_SHAPE, "key %s and value %s must have one length",
                            tl_shape_string(key).text, tl_shape_string(value).text);
    return TL_RESULT(tl_cast(tl_matmul(weights, values), query->dtype));
}
