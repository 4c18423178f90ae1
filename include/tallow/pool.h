/* Pooling over one, two or three spatial axes.
 *
 * An input is [batch, channels, spatial sizes...], or lacks the batch. A list holds one value for
 * each spatial axis, or one for all. Over two axes, the result is channels-last if the input is. */
#ifndef TALLOW_POOL_H
#define TALLOW_POOL_H

#include <tallow/types.h>

/** Options of a pooling window. */
typedef struct {
    tl_ints stride;   /**< The kernel's size if empty. */
    tl_ints padding;  /**< On both sides; at most half a window. */
    tl_ints dilation; /**< Max pooling only. */
    bool ceil_mode;   /**< Keeps a last window that runs off the end, if it starts in the input. */
    bool excludes_padding;            /**< Average pooling only: padding does not count as zeros. */
    tl_optional_int divisor_override; /**< Average pooling only: divides every sum. */
    int64_t reserved[4];
} tl_pool_options;

/** The largest value of each window. NaN propagates, and the first of equal values gets the
 * gradient. A dilated window that meets only padding gives -inf, or 0 for integers.
 *
 * @python max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
 */
TL_API tl_tensor *tl_max_pool1d(tl_tensor *input, tl_ints kernel_size,
                                const tl_pool_options *options);

/** The largest value of each window over the height and width.
 *
 * @python max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
 */
TL_API tl_tensor *tl_max_pool2d(tl_tensor *input, tl_ints kernel_size,
                                const tl_pool_options *options);

/** The largest value of each window over the depth, height and width.
 *
 * @python max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
 */
TL_API tl_tensor *tl_max_pool3d(tl_tensor *input, tl_ints kernel_size,
                                const tl_pool_options *options);

/** Also gives where each maximum lies: int64, counting a channel's positions in row-major order,
 * and -1 for a window that meets only padding.
 *
 * @python _max_pool1d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
 */
TL_API tl_selection tl_max_pool1d_with_indices(tl_tensor *input, tl_ints kernel_size,
                                               const tl_pool_options *options);

/** tl_max_pool2d(), and where each maximum lies.
 *
 * @python _max_pool2d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
 */
TL_API tl_selection tl_max_pool2d_with_indices(tl_tensor *input, tl_ints kernel_size,
                                               const tl_pool_options *options);

/** tl_max_pool3d(), and where each maximum lies.
 *
 * @python _max_pool3d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)
 */
TL_API tl_selection tl_max_pool3d_with_indices(tl_tensor *input, tl_ints kernel_size,
                                               const tl_pool_options *options);

/** The mean of each window. For integers it is rounded towards zero.
 *
 * @python avg_pool1d|nn.functional.avg_pool1d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad:!excludes_padding=True)
 */
TL_API tl_tensor *tl_avg_pool1d(tl_tensor *input, tl_ints kernel_size,
                                const tl_pool_options *options);

/** The mean of each window over the height and width.
 *
 * @python nn.functional.avg_pool2d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad:!excludes_padding=True, divisor_override=None, *, out=None)
 */
TL_API tl_tensor *tl_avg_pool2d(tl_tensor *input, tl_ints kernel_size,
                                const tl_pool_options *options);

/** The mean of each window over the depth, height and width.
 *
 * @python nn.functional.avg_pool3d(input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad:!excludes_padding=True, divisor_override=None, *, out=None)
 */
TL_API tl_tensor *tl_avg_pool3d(tl_tensor *input, tl_ints kernel_size,
                                const tl_pool_options *options);

/** Window i of n, along an axis of length m, runs from floor(i m / n) up to ceil((i + 1) m / n).
 *
 * @python _adaptive_avg_pool1d(input, output_size)
 */
TL_API tl_tensor *tl_adaptive_avg_pool1d(tl_tensor *input, tl_ints output_size);

/** The means of such windows over the height and width.
 *
 * @python _adaptive_avg_pool2d(input, output_size)
 */
TL_API tl_tensor *tl_adaptive_avg_pool2d(tl_tensor *input, tl_ints output_size);

/** The means of such windows over the depth, height and width.
 *
 * @python _adaptive_avg_pool3d(input, output_size)
 */
TL_API tl_tensor *tl_adaptive_avg_pool3d(tl_tensor *input, tl_ints output_size);

/** The largest value of each such window over the length, and where it lies.
 *
 * @python _adaptive_max_pool1d(input, output_size)
 */
TL_API tl_selection tl_adaptive_max_pool1d(tl_tensor *input, tl_ints output_size);

/** The same over the height and width.
 *
 * @python _adaptive_max_pool2d(input, output_size)
 */
TL_API tl_selection tl_adaptive_max_pool2d(tl_tensor *input, tl_ints output_size);

/** The same over the depth, height and width.
 *
 * @python _adaptive_max_pool3d(input, output_size)
 */
TL_API tl_selection tl_adaptive_max_pool3d(tl_tensor *input, tl_ints output_size);

/** Zeros, with each value of `input` at the position that `indices` gives. `output_size` may be
 * empty, for the smallest size that pools to the input's.
 *
 * @python nn.functional.max_unpool1d(input, indices, kernel_size, stride=None, padding=0, output_size=None)
 */
TL_API tl_tensor *tl_max_unpool1d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                                  tl_ints output_size, const tl_pool_options *options);

/** Puts maxima back in their places, among zeros, over the height and width.
 *
 * @python nn.functional.max_unpool2d(input, indices, kernel_size, stride=None, padding=0, output_size=None)
 */
TL_API tl_tensor *tl_max_unpool2d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                                  tl_ints output_size, const tl_pool_options *options);

/** Puts maxima back in their places, among zeros, over the depth, height and width.
 *
 * @python nn.functional.max_unpool3d(input, indices, kernel_size, stride=None, padding=0, output_size=None)
 */
TL_API tl_tensor *tl_max_unpool3d(tl_tensor *input, tl_tensor *indices, tl_ints kernel_size,
                                  tl_ints output_size, const tl_pool_options *options);

/** The `norm_type`-th root of the sum of each window's values to that power. A window cut off by
 * the edge is scaled up to the whole kernel. Infinity gives the largest magnitude.
 *
 * @python nn.functional.lp_pool1d(input, norm_type, kernel_size, stride=None, ceil_mode=False)
 */
TL_API tl_tensor *tl_lp_pool1d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                               const tl_pool_options *options);

/** The `norm_type`-norm of each window over the height and width.
 *
 * @python nn.functional.lp_pool2d(input, norm_type, kernel_size, stride=None, ceil_mode=False)
 */
TL_API tl_tensor *tl_lp_pool2d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                               const tl_pool_options *options);

/** The `norm_type`-norm of each window over the depth, height and width.
 *
 * @python nn.functional.lp_pool3d(input, norm_type, kernel_size, stride=None, ceil_mode=False)
 */
TL_API tl_tensor *tl_lp_pool3d(tl_tensor *input, double norm_type, tl_ints kernel_size,
                               const tl_pool_options *options);

/** Max pooling to `output_size`, which has a value for each of two or three axes, with windows at
 * uneven steps. `samples` is [batch, channels, axes], usually from 0 to 1, and decides where the
 * longer steps fall; with two axes the width comes first. TL_NONE draws them from the default
 * generator.
 *
 * @python _fractional_max_pool(input, kernel_size, output_size, samples=None)
 */
TL_API tl_selection tl_fractional_max_pool(tl_tensor *input, tl_ints kernel_size,
                                           tl_ints output_size, tl_tensor *samples);

#endif
