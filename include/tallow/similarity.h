/* Operators that compare vectors: distances, bilinear forms and attention. */
#ifndef TALLOW_SIMILARITY_H
#define TALLOW_SIMILARITY_H

#include <tallow/types.h>

/** The cosine of the angle between vectors along `dim`. The two broadcast, and a length below `eps`
 * counts as `eps`.
 *
 * @python cosine_similarity|nn.functional.cosine_similarity(x1, x2, dim=1, eps=1e-08)
 */
TL_API tl_tensor *tl_cosine_similarity(tl_tensor *x1, tl_tensor *x2, int64_t dim, double eps);

/** The `p`-norm of x1 - x2 + eps along the last dimension.
 *
 * @python pairwise_distance|nn.functional.pairwise_distance(x1, x2, p=2.0, eps=1e-06, keepdim=False)
 */
TL_API tl_tensor *tl_pairwise_distance(tl_tensor *x1, tl_tensor *x2, double p, double eps,
                                       bool keepdim);

/** The `p`-norm of row i minus row j of a matrix, for each i < j, in row-major order.
 *
 * @python pdist|nn.functional.pdist(input, p=2.0)
 */
TL_API tl_tensor *tl_pdist(tl_tensor *input, double p);

/** input1^T weight[k] input2 + bias[k] for each k, along the last dimensions. `weight` is
 * [out features, in1 features, in2 features], and `bias` may be TL_NONE.
 *
 * @python bilinear|nn.functional.bilinear(input1, input2, weight, bias=None)
 */
TL_API tl_tensor *tl_bilinear(tl_tensor *input1, tl_tensor *input2, tl_tensor *weight,
                              tl_tensor *bias);

/** Options of tl_scaled_dot_product_attention(). */
typedef struct {
    double dropout_p;       /**< Of the weights, with the default generator. */
    bool is_causal;         /**< In place of a mask: query i sees the keys up to i. */
    tl_optional_real scale; /**< Else 1 / sqrt(features). */
    bool enable_gqa;        /**< Groups of query heads (dimension -3) share a key and value head. */
    int64_t reserved[4];
} tl_attention_options;

/** softmax(scale * query key^T + mask) value, for `query` [..., L, E], `key` [..., S, E] and
 * `value` [..., S, V]. `attn_mask` is TL_NONE or broadcasts to [..., L, S]: bool, where true lets a
 * query see a key, or numbers to add. A query that sees no key gives zeros.
 *
 * @python nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None, enable_gqa=False)
 */
TL_API tl_tensor *tl_scaled_dot_product_attention(tl_tensor *query, tl_tensor *key,
                                                  tl_tensor *value, tl_tensor *attn_mask,
                                                  const tl_attention_options *options);

/** The attention weights [..., L, S] alone.
 *
 * @python _attention_weights(query, key, attn_mask=None, dropout_p=0.0, is_causal=False)
 */
TL_API tl_tensor *tl_attention_weights(tl_tensor *query, tl_tensor *key, tl_tensor *attn_mask,
                                       const tl_attention_options *options);

#endif
