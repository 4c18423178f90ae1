/* Tables of vectors, looked up by integers. */
#ifndef TALLOW_EMBEDDING_H
#define TALLOW_EMBEDDING_H

#include <tallow/types.h>

/** Options of tl_embedding(). */
typedef struct {
    tl_optional_int padding_idx; /**< This row gets no gradient. */
    /** The rows that are used are first shrunk, in place, to at most this norm. */
    tl_optional_real max_norm;
    tl_optional_real norm_type; /**< Of that norm; else 2. */
    bool scale_grad_by_freq;    /**< A row's gradient is the mean over its uses, not the sum. */
    int64_t reserved[4];
} tl_embedding_options;

/** The rows of `weight` that the integers in `input` name.
 *
 * @python _embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False)
 */
TL_API tl_tensor *tl_embedding(tl_tensor *input, tl_tensor *weight,
                               const tl_embedding_options *options);

#endif
