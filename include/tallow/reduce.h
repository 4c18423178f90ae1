/* Reductions and sorting. An empty list of dimensions means all of them. Integers and bools are
 * summed and multiplied as int64. */
#ifndef TALLOW_REDUCE_H
#define TALLOW_REDUCE_H

#include <tallow/types.h>

/** The sum of all elements. */
TL_API tl_tensor *tl_sum(tl_tensor *input);

/** The mean of all elements. */
TL_API tl_tensor *tl_mean(tl_tensor *input);

/** @python sum|Tensor.sum(input, dim=None, keepdim=False, *, dtype=None, out=None) */
TL_API tl_tensor *tl_sum_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** @python mean|Tensor.mean(input, dim=None, keepdim=False, *, dtype=None) */
TL_API tl_tensor *tl_mean_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** @python prod|Tensor.prod(input, dim=None, keepdim=False, *, dtype=None) */
TL_API tl_tensor *tl_prod_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** Undoes broadcasting from `size`.
 *
 * @python Tensor.sum_to_size(input, *size)
 */
TL_API tl_tensor *tl_sum_to_size(tl_tensor *input, tl_ints size);

/** Equal maxima share the gradient.
 *
 * @python amax|Tensor.amax(input, dim=None, keepdim=False)
 * @python max|Tensor.max(input)
 */
TL_API tl_tensor *tl_amax(tl_tensor *input, tl_ints dim, bool keepdim);

/** @python amin|Tensor.amin(input, dim=None, keepdim=False)
 * @python min|Tensor.min(input)
 */
TL_API tl_tensor *tl_amin(tl_tensor *input, tl_ints dim, bool keepdim);

/** The first of equal maxima is chosen, and NaN before any number.
 *
 * @python max|Tensor.max(input, dim, keepdim=False, *, out=None)
 */
TL_API tl_selection tl_max(tl_tensor *input, int64_t dim, bool keepdim);

/** @python min|Tensor.min(input, dim, keepdim=False) */
TL_API tl_selection tl_min(tl_tensor *input, int64_t dim, bool keepdim);

/** @python argmax|Tensor.argmax(input, dim=None, keepdim=False) */
TL_API tl_tensor *tl_argmax(tl_tensor *input, tl_optional_int dim, bool keepdim);

/** @python argmin|Tensor.argmin(input, dim=None, keepdim=False) */
TL_API tl_tensor *tl_argmin(tl_tensor *input, tl_optional_int dim, bool keepdim);

/** @python any|Tensor.any(input, dim=None, keepdim=False) */
TL_API tl_tensor *tl_any(tl_tensor *input, tl_ints dim, bool keepdim);

/** @python all|Tensor.all(input, dim=None, keepdim=False) */
TL_API tl_tensor *tl_all(tl_tensor *input, tl_ints dim, bool keepdim);

/** @python count_nonzero|Tensor.count_nonzero(input, dim=None) */
TL_API tl_tensor *tl_count_nonzero(tl_tensor *input, tl_ints dim);

/** The vector p-norm, for any p, infinite ones too. Its gradient at zero is zero.
 *
 * @python _norm(input, p=2.0, dim=None, keepdim=False)
 */
TL_API tl_tensor *tl_norm(tl_tensor *input, double p, tl_ints dim, bool keepdim);

/** Divides by the count less `correction`.
 *
 * @python _var(input, dim=None, correction=1.0, keepdim=False)
 */
TL_API tl_tensor *tl_var(tl_tensor *input, tl_ints dim, double correction, bool keepdim);

/** @python _std(input, dim=None, correction=1.0, keepdim=False) */
TL_API tl_tensor *tl_std(tl_tensor *input, tl_ints dim, double correction, bool keepdim);

/** @python logsumexp|Tensor.logsumexp(input, dim, keepdim=False) */
TL_API tl_tensor *tl_logsumexp(tl_tensor *input, tl_ints dim, bool keepdim);

/** @python cumsum|Tensor.cumsum(input, dim, *, dtype=None) */
TL_API tl_tensor *tl_cumsum(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** NaN is the largest. Equal values keep their order, whatever `stable` says.
 *
 * @python sort|Tensor.sort(input, dim=-1, descending=False, *, stable=False)
 */
TL_API tl_selection tl_sort(tl_tensor *input, int64_t dim, bool descending, bool stable);

/** The results are in order, whatever `sorted` says.
 *
 * @python topk|Tensor.topk(input, k, dim=-1, largest=True, sorted=True)
 */
TL_API tl_selection tl_topk(tl_tensor *input, int64_t k, int64_t dim, bool largest, bool sorted);

#endif
