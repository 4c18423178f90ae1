/* Softmax and its logarithm. Both are exact for logits of any size, and a logit of -Inf masks its
 * class. The input is first converted to `dtype`, if one is given. The result is row-major. */
#ifndef TALLOW_SOFTMAX_H
#define TALLOW_SOFTMAX_H

#include <tallow/types.h>

/** exp(input), scaled to sum to 1 along `dim`.
 *
 * @python softmax|Tensor.softmax|special.softmax(input, dim, dtype=None, *, out=None)
 */
TL_API tl_tensor *tl_softmax(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** The logarithm of softmax().
 *
 * @python log_softmax|Tensor.log_softmax|special.log_softmax(input, dim, dtype=None, *, out=None)
 */
TL_API tl_tensor *tl_log_softmax(tl_tensor *input, int64_t dim, tl_dtype dtype);

#endif
