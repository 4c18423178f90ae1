/* Normalisation: (input - mean) / sqrt(variance + eps) * weight + bias.
 *
 * The operators differ in which elements share a mean and a variance. Every tensor but `input` may
 * be TL_NONE. Batch, group and RMS norm keep a channels-last input channels-last. */
#ifndef TALLOW_NORM_H
#define TALLOW_NORM_H

#include <tallow/types.h>

/** Each channel of `input`, which is [batch, channels, ...], is normalised across the batch.
 *
 * In training the batch gives the statistics, and the running ones move towards them, in place, by
 * the fraction `momentum` (usually 0.1). Otherwise the running ones are used, and backward sees
 * them as they were at this call. `eps` is usually 1e-5.
 *
 * @python nn.functional.batch_norm(input, running_mean=None, running_var=None, weight=None, bias=None, training=False, momentum=0.1, eps=1e-05)
 */
TL_API tl_tensor *tl_batch_norm(tl_tensor *input, tl_tensor *running_mean, tl_tensor *running_var,
                                tl_tensor *weight, tl_tensor *bias, bool training, double momentum,
                                double eps);

/** tl_batch_norm() in training, which also adds 1 to `num_batches_tracked`, in the same kernel.
 *
 * @python _counted_batch_norm(input, running_mean, running_var, num_batches_tracked, weight=None, bias=None, momentum=0.1, eps=1e-05)
 */
TL_API tl_tensor *tl_counted_batch_norm(tl_tensor *input, tl_tensor *running_mean,
                                        tl_tensor *running_var, tl_tensor *num_batches_tracked,
                                        tl_tensor *weight, tl_tensor *bias, double momentum,
                                        double eps);

/** Each channel of each sample is normalised alone. The running statistics move towards the
 * batch's average, and are used in place of the input's unless `use_input_stats`.
 *
 * @python nn.functional.instance_norm(input, running_mean=None, running_var=None, weight=None, bias=None, use_input_stats=True, momentum=0.1, eps=1e-05)
 */
TL_API tl_tensor *tl_instance_norm(tl_tensor *input, tl_tensor *running_mean,
                                   tl_tensor *running_var, tl_tensor *weight, tl_tensor *bias,
                                   bool use_input_stats, double momentum, double eps);

/** Each sample's channels are normalised in `num_groups` groups of equal size.
 *
 * @python group_norm(input, num_groups, weight=None, bias=None, eps=1e-05, cudnn_enabled=True)
 * @python nn.functional.group_norm(input, num_groups, weight=None, bias=None, eps=1e-05)
 */
TL_API tl_tensor *tl_group_norm(tl_tensor *input, int64_t num_groups, tl_tensor *weight,
                                tl_tensor *bias, double eps);

/** Normalises over the last dimensions, whose sizes are `normalized_shape`, as are those of
 * `weight` and `bias`. The result is row-major.
 *
 * @python layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05, cudnn_enable=True)
 * @python nn.functional.layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)
 */
TL_API tl_tensor *tl_layer_norm(tl_tensor *input, tl_ints normalized_shape, tl_tensor *weight,
                                tl_tensor *bias, double eps);

/** input / sqrt(mean(input^2) + eps) * weight, over the last dimensions, whose sizes are
 * `normalized_shape`. Without `eps`, it is the precision of float32, or of a float64 input.
 *
 * @python rms_norm|nn.functional.rms_norm(input, normalized_shape, weight=None, eps=None)
 */
TL_API tl_tensor *tl_rms_norm(tl_tensor *input, tl_ints normalized_shape, tl_tensor *weight,
                              tl_optional_real eps);

/** input / (k + alpha * m)^beta, where m is the mean square over `size` neighbouring channels of
 * [batch, channels, sizes...], with zeros beyond the first and the last.
 *
 * @python nn.functional.local_response_norm(input, size, alpha=0.0001, beta=0.75, k=1.0)
 */
TL_API tl_tensor *tl_local_response_norm(tl_tensor *input, int64_t size, double alpha, double beta,
                                         double k);

/** The input over its `p`-norm along `dim`, or over `eps` if that is greater.
 *
 * @python _normalize(input, p, dim=None, eps=1e-12)
 */
TL_API tl_tensor *tl_normalize(tl_tensor *input, double p, tl_ints dim, double eps);

/** The `pow`-norm of each slice along `dim`, shaped to broadcast against `v`. As in PyTorch, a
 * `dim` of -1 stands for one norm of the whole tensor.
 *
 * @python norm_except_dim(v, pow=2, dim=0)
 */
TL_API tl_tensor *tl_norm_except_dim(tl_tensor *v, double pow, int64_t dim);

/** The weight whose slices along `dim` have the directions of `v` and the lengths `g`, which is
 * shaped like the result of tl_norm_except_dim().
 *
 * @python _weight_norm(v, g, dim=0)
 */
TL_API tl_tensor *tl_weight_norm(tl_tensor *v, tl_tensor *g, int64_t dim);

#endif
