/* Reductions, running totals, sorting and counting. An empty list of dimensions means all of them.
 * Integers and bools are summed and multiplied as int64. */
#ifndef TALLOW_REDUCE_H
#define TALLOW_REDUCE_H

#include <tallow/types.h>

/** The sum of all elements. */
TL_API tl_tensor *tl_sum(tl_tensor *input);

/** The mean of all elements. */
TL_API tl_tensor *tl_mean(tl_tensor *input);

/** The sum over `dim`, of the elements converted to `dtype`.
 *
 * @python sum|Tensor.sum(input, dim=None, keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_sum_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** The mean over `dim`, of the elements converted to `dtype`.
 *
 * @python mean|Tensor.mean(input, dim=None, keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_mean_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** The product over `dim`, of the elements converted to `dtype`.
 *
 * @python prod|Tensor.prod(input, dim=None, keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_prod_over(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** The sum of the elements that are not NaN.
 *
 * @python nansum|Tensor.nansum(input, dim=None, keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_nansum(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** The mean of the elements that are not NaN.
 *
 * @python nanmean|Tensor.nanmean(input, dim=None, keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_nanmean(tl_tensor *input, tl_ints dim, bool keepdim, tl_dtype dtype);

/** Undoes broadcasting from `size`.
 *
 * @python Tensor.sum_to_size(input, *size)
 */
TL_API tl_tensor *tl_sum_to_size(tl_tensor *input, tl_ints size);

/** The largest value. Equal ones share the gradient.
 *
 * @python amax|Tensor.amax(input, dim=None, keepdim=False, *, out=None)
 * @python max|Tensor.max(input, *, out=None)
 */
TL_API tl_tensor *tl_amax(tl_tensor *input, tl_ints dim, bool keepdim);

/** The smallest value. Equal ones share the gradient.
 *
 * @python amin|Tensor.amin(input, dim=None, keepdim=False, *, out=None)
 * @python min|Tensor.min(input, *, out=None)
 */
TL_API tl_tensor *tl_amin(tl_tensor *input, tl_ints dim, bool keepdim);

/** amin() and amax().
 *
 * @python aminmax|Tensor.aminmax(input, *, dim=None, keepdim=False, out=None) -> (min, max)
 */
TL_API tl_tensors tl_aminmax(tl_tensor *input, tl_optional_int dim, bool keepdim);

/** The largest value along `dim`, and its index. The first of equals is chosen, and NaN before any
 * number.
 *
 * @python max|Tensor.max(input, dim, keepdim=False, *, out=None)
 */
TL_API tl_selection tl_max(tl_tensor *input, int64_t dim, bool keepdim);

/** The smallest value along `dim`, and its index. The first of equals is chosen, and NaN before any
 * number.
 *
 * @python min|Tensor.min(input, dim, keepdim=False, *, out=None)
 */
TL_API tl_selection tl_min(tl_tensor *input, int64_t dim, bool keepdim);

/** The index that max() gives; without `dim`, into the flattened input.
 *
 * @python argmax|Tensor.argmax(input, dim=None, keepdim=False, *, out=None)
 */
TL_API tl_tensor *tl_argmax(tl_tensor *input, tl_optional_int dim, bool keepdim);

/** The index that min() gives; without `dim`, into the flattened input.
 *
 * @python argmin|Tensor.argmin(input, dim=None, keepdim=False, *, out=None)
 */
TL_API tl_tensor *tl_argmin(tl_tensor *input, tl_optional_int dim, bool keepdim);

/** Whether some element is nonzero. With no `dim` (TL_NO_INTS) it reduces all dimensions, and with
 * any other empty list none.
 *
 * @python any|Tensor.any(input, dim=None, keepdim=False, *, out=None)
 */
TL_API tl_tensor *tl_any(tl_tensor *input, tl_ints dim, bool keepdim);

/** Whether every element is nonzero. With no `dim` (TL_NO_INTS) it reduces all dimensions, and with
 * any other empty list none.
 *
 * @python all|Tensor.all(input, dim=None, keepdim=False, *, out=None)
 */
TL_API tl_tensor *tl_all(tl_tensor *input, tl_ints dim, bool keepdim);

/** How many elements are nonzero.
 *
 * @python count_nonzero|Tensor.count_nonzero(input, dim=None)
 */
TL_API tl_tensor *tl_count_nonzero(tl_tensor *input, tl_ints dim);

/** The vector p-norm, for any p, infinite ones too. Its gradient at zero is zero. */
TL_API tl_tensor *tl_norm(tl_tensor *input, double p, tl_ints dim, bool keepdim);

/** The vector norm of any order, of the elements widened to `dtype`. Its gradient at zero is zero.
 *
 * @python linalg.vector_norm(x, ord=2, dim=None, keepdim=False, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_vector_norm(tl_tensor *x, double ord, tl_ints dim, bool keepdim,
                                 tl_dtype dtype);

/** The p-norm of input - other.
 *
 * @python dist|Tensor.dist(input, other, p=2)
 */
TL_API tl_tensor *tl_dist(tl_tensor *input, tl_tensor *other, double p);

/** Scales down each slice along `dim` whose p-norm exceeds `maxnorm`.
 *
 * @python renorm|Tensor.renorm(input, p, dim, maxnorm, *, out=None)
 */
TL_API tl_tensor *tl_renorm(tl_tensor *input, double p, int64_t dim, double maxnorm);

/** @python Tensor.renorm_(input, p, dim, maxnorm) */
TL_API tl_tensor *tl_renorm_(tl_tensor *input, double p, int64_t dim, double maxnorm);

/** The variance: the squared deviations, divided by their count minus `correction`.
 *
 * @python _var(input, dim=None, correction=1.0, keepdim=False)
 */
TL_API tl_tensor *tl_var(tl_tensor *input, tl_ints dim, double correction, bool keepdim);

/** The square root of the variance.
 *
 * @python _std(input, dim=None, correction=1.0, keepdim=False)
 */
TL_API tl_tensor *tl_std(tl_tensor *input, tl_ints dim, double correction, bool keepdim);

/** log(sum(exp(input))), without overflow.
 *
 * @python logsumexp|Tensor.logsumexp|special.logsumexp(input, dim, keepdim=False, *, out=None)
 */
TL_API tl_tensor *tl_logsumexp(tl_tensor *input, tl_ints dim, bool keepdim);

/** The running sums along `dim`.
 *
 * @python cumsum|Tensor.cumsum(input, dim, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_cumsum(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** @python Tensor.cumsum_(input, dim, *, dtype=None) */
TL_API tl_tensor *tl_cumsum_(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** The running products along `dim`.
 *
 * @python cumprod|Tensor.cumprod(input, dim, *, dtype=None, out=None)
 */
TL_API tl_tensor *tl_cumprod(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** @python Tensor.cumprod_(input, dim, *, dtype=None) */
TL_API tl_tensor *tl_cumprod_(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** The largest value so far along `dim`, and the last index at which it was seen.
 *
 * @python cummax|Tensor.cummax(input, dim, *, out=None)
 */
TL_API tl_selection tl_cummax(tl_tensor *input, int64_t dim);

/** The smallest value so far along `dim`, and the last index at which it was seen.
 *
 * @python cummin|Tensor.cummin(input, dim, *, out=None)
 */
TL_API tl_selection tl_cummin(tl_tensor *input, int64_t dim);

/** log(cumsum(exp(input))), without overflow.
 *
 * @python logcumsumexp|Tensor.logcumsumexp(input, dim, *, out=None)
 */
TL_API tl_tensor *tl_logcumsumexp(tl_tensor *input, int64_t dim);

/** The integral of `y` along `dim` by the trapezoid rule, for samples at `x` or, if that is
 * TL_NONE, `dx` apart. `x` is a vector, or broadcasts with `y`.
 *
 * @python trapezoid|trapz(y, x, *, dim=-1)
 * @python trapezoid|trapz(y, *, dx=1.0, dim=-1)
 */
TL_API tl_tensor *tl_trapezoid(tl_tensor *y, tl_tensor *x, double dx, int64_t dim);

/** Differences of neighbours along `dim`, taken `n` times, after `prepend` and `append` are joined
 * on.
 *
 * @python diff|Tensor.diff(input, n=1, dim=-1, prepend=None, append=None, *, out=None)
 */
TL_API tl_tensor *tl_diff(tl_tensor *input, int64_t n, int64_t dim, tl_tensor *prepend,
                          tl_tensor *append);

/** The values in order, and where each came from. NaN is the largest. Equal values keep their
 * order, whatever `stable` says.
 *
 * @python sort|Tensor.sort(input, dim=-1, descending=False, *, stable=None, out=None)
 */
TL_API tl_selection tl_sort(tl_tensor *input, int64_t dim, bool descending, bool stable);

/** The indices that sort() gives.
 *
 * @python argsort|Tensor.argsort(input, dim=-1, descending=False, *, stable=False, out=None)
 */
TL_API tl_tensor *tl_argsort(tl_tensor *input, int64_t dim, bool descending, bool stable);

/** The values in order along the first dimension.
 *
 * @python msort|Tensor.msort(input, *, out=None)
 */
TL_API tl_tensor *tl_msort(tl_tensor *input);

/** The first `k` that sort() gives. They are in order, whatever `sorted` says.
 *
 * @python topk|Tensor.topk(input, k, dim=-1, largest=True, sorted=True, *, out=None)
 */
TL_API tl_selection tl_topk(tl_tensor *input, int64_t k, int64_t dim, bool largest, bool sorted);

/** The `k`th smallest value, counting from 1, and its index.
 *
 * @python kthvalue|Tensor.kthvalue(input, k, dim=-1, keepdim=False, *, out=None)
 */
TL_API tl_selection tl_kthvalue(tl_tensor *input, int64_t k, int64_t dim, bool keepdim);

/** The lower median of all elements; NaN if any is. Equal ones share the gradient.
 *
 * @python median|Tensor.median(input)
 */
TL_API tl_tensor *tl_median(tl_tensor *input);

/** The same along `dim`, and its index.
 *
 * @python median|Tensor.median(input, dim, keepdim=False, *, out=None)
 */
TL_API tl_selection tl_median_along(tl_tensor *input, int64_t dim, bool keepdim);

/** The lower median of all elements that are not NaN. Equal ones share the gradient.
 *
 * @python nanmedian|Tensor.nanmedian(input)
 */
TL_API tl_tensor *tl_nanmedian(tl_tensor *input);

/** The same along `dim`, and its index.
 *
 * @python nanmedian|Tensor.nanmedian(input, dim, keepdim=False, *, out=None)
 */
TL_API tl_selection tl_nanmedian_along(tl_tensor *input, int64_t dim, bool keepdim);

/** The quantiles `q` of the input, where `q` is a number or a vector with values from 0 to 1.
 * Between two elements, `interpolation` is "linear" (or NULL), "lower", "higher", "nearest" or
 * "midpoint".
 *
 * @python quantile|Tensor.quantile(input, q, dim=None, keepdim=False, *, interpolation="linear", out=None)
 */
TL_API tl_tensor *tl_quantile(tl_tensor *input, tl_operand *q, tl_optional_int dim, bool keepdim,
                              const char *interpolation);

/** quantile() of the elements that are not NaN.
 *
 * @python nanquantile|Tensor.nanquantile(input, q, dim=None, keepdim=False, *, interpolation="linear", out=None)
 */
TL_API tl_tensor *tl_nanquantile(tl_tensor *input, tl_operand *q, tl_optional_int dim, bool keepdim,
                                 const char *interpolation);

/** Three tensors: the distinct elements, or slices along `dim`, in order; the place among them of
 * each of the input; and their counts. With `consecutive`, only neighbours are merged.
 *
 * @python _unique(input, dim=None, consecutive=False)
 */
TL_API tl_tensors tl_unique(tl_tensor *input, tl_optional_int dim, bool consecutive);

/** How often each of 0, 1, 2... occurs in a vector of integers, or the sum of its `weights`.
 *
 * @python bincount|Tensor.bincount(input, weights=None, minlength=0)
 */
TL_API tl_tensor *tl_bincount(tl_tensor *input, tl_tensor *weights, int64_t minlength);

/** Counts in equal bins from `min` to `max`; if those are equal, over the range of the input.
 *
 * @python histc|Tensor.histc(input, bins=100, min=0, max=0, *, out=None)
 */
TL_API tl_tensor *tl_histc(tl_tensor *input, int64_t bins, double min, double max);

/** Options of tl_searchsorted() and tl_bucketize(). */
typedef struct {
    bool out_int32;    /**< Gives int32 in place of int64. */
    bool right;        /**< Gives the place after equal elements. */
    const char *side;  /**< "left" or "right": another way to say the same. */
    tl_tensor *sorter; /**< The indices that sort the sequence; NULL or TL_NONE if it is sorted. */
    int64_t reserved[4];
} tl_search_options;

/** Where each element of `input` belongs along the last dimension of a sorted sequence. That is one
 * vector, or has the leading dimensions of `input`.
 *
 * @python searchsorted(sorted_sequence, input, *, out_int32=False, right=False, side=None, sorter=None, out=None)
 */
TL_API tl_tensor *tl_searchsorted(tl_tensor *sorted_sequence, tl_operand *input,
                                  const tl_search_options *options);

/** searchsorted() in one vector of `boundaries`.
 *
 * @python bucketize(input, boundaries, *, out_int32=False, right=False, out=None)
 */
TL_API tl_tensor *tl_bucketize(tl_operand *input, tl_tensor *boundaries,
                               const tl_search_options *options);

/** Where each of `elements` equals one of `test_elements` or, with `invert`, none. The result is
 * right whatever `assume_unique` says.
 *
 * @python isin(elements, test_elements, *, assume_unique=False, invert=False, out=None)
 */
TL_API tl_tensor *tl_isin(tl_operand *elements, tl_operand *test_elements, bool assume_unique,
                          bool invert);

#endif
