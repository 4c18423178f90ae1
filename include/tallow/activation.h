/* Activation functions. Where a name ends in `_`, the result replaces `input`. */
#ifndef TALLOW_ACTIVATION_H
#define TALLOW_ACTIVATION_H

#include <tallow/types.h>

/** max(input, 0).
 *
 * @python relu|Tensor.relu(input)
 */
TL_API tl_tensor *tl_relu(tl_tensor *input);

/** max(input, 0), in place.
 *
 * @python relu_|Tensor.relu_|nn.functional.relu_(input)
 */
TL_API tl_tensor *tl_relu_(tl_tensor *input);

/** 1 / (1 + exp(-input)).
 *
 * @python sigmoid|special.expit|Tensor.sigmoid(input, *, out=None)
 * @python nn.functional.sigmoid(input)
 */
TL_API tl_tensor *tl_sigmoid(tl_tensor *input);

/** 1 / (1 + exp(-input)), in place.
 *
 * @python sigmoid_|Tensor.sigmoid_(input)
 */
TL_API tl_tensor *tl_sigmoid_(tl_tensor *input);

/** The hyperbolic tangent.
 *
 * @python tanh|Tensor.tanh(input, *, out=None)
 * @python nn.functional.tanh(input)
 */
TL_API tl_tensor *tl_tanh(tl_tensor *input);

/** The hyperbolic tangent, in place.
 *
 * @python tanh_|Tensor.tanh_(input)
 */
TL_API tl_tensor *tl_tanh_(tl_tensor *input);

/** The input above zero, and negative_slope * input below.
 *
 * @python nn.functional.leaky_relu(input, negative_slope=0.01, inplace=False)
 */
TL_API tl_tensor *tl_leaky_relu(tl_tensor *input, double negative_slope);
TL_API tl_tensor *tl_leaky_relu_(tl_tensor *input, double negative_slope);

/** Clamps; no gradient passes at the bounds.
 *
 * @python nn.functional.hardtanh(input, min_val=-1.0, max_val=1.0, inplace=False)
 */
TL_API tl_tensor *tl_hardtanh(tl_tensor *input, double min_val, double max_val);
TL_API tl_tensor *tl_hardtanh_(tl_tensor *input, double min_val, double max_val);

/** Clamps between 0 and 6.
 *
 * @python nn.functional.relu6(input, inplace=False)
 */
TL_API tl_tensor *tl_relu6(tl_tensor *input);
TL_API tl_tensor *tl_relu6_(tl_tensor *input);

/** The input above zero, and alpha * (exp(input) - 1) below.
 *
 * @python nn.functional.elu(input, alpha=1.0, inplace=False)
 */
TL_API tl_tensor *tl_elu(tl_tensor *input, double alpha);
TL_API tl_tensor *tl_elu_(tl_tensor *input, double alpha);

/** input * sigmoid(input).
 *
 * @python nn.functional.silu(input, inplace=False)
 */
TL_API tl_tensor *tl_silu(tl_tensor *input);
TL_API tl_tensor *tl_silu_(tl_tensor *input);

/** input / 6 + 1 / 2, clamped between 0 and 1.
 *
 * @python nn.functional.hardsigmoid(input, inplace=False)
 */
TL_API tl_tensor *tl_hardsigmoid(tl_tensor *input);
TL_API tl_tensor *tl_hardsigmoid_(tl_tensor *input);

/** input * hardsigmoid(input).
 *
 * @python nn.functional.hardswish(input, inplace=False)
 */
TL_API tl_tensor *tl_hardswish(tl_tensor *input);
TL_API tl_tensor *tl_hardswish_(tl_tensor *input);

/** The input times the standard normal CDF of the input. `approximate` is "none", which NULL also
 * means, or "tanh".
 *
 * @python nn.functional.gelu(input, approximate="none", *, out=None)
 */
TL_API tl_tensor *tl_gelu(tl_tensor *input, const char *approximate);

/** A smooth ReLU: log(1 + exp(beta * input)) / beta. Where beta * input exceeds `threshold` the
 * result is the input itself, which avoids overflow.
 *
 * @python nn.functional.softplus(input, beta=1.0, threshold=20.0, *, out=None)
 */
TL_API tl_tensor *tl_softplus(tl_tensor *input, double beta, double threshold);

/** log(sigmoid(input)), accurate for any input.
 *
 * @python nn.functional.logsigmoid(input, *, out=None)
 */
TL_API tl_tensor *tl_logsigmoid(tl_tensor *input);

/** The ELU, scaled so that it keeps a mean of 0 and a variance of 1.
 *
 * @python selu|nn.functional.selu(input, inplace=False)
 */
TL_API tl_tensor *tl_selu(tl_tensor *input);
TL_API tl_tensor *tl_selu_(tl_tensor *input);

/** The input above zero, and alpha * (exp(input / alpha) - 1) below.
 *
 * @python celu|nn.functional.celu(input, alpha=1.0, inplace=False)
 */
TL_API tl_tensor *tl_celu(tl_tensor *input, double alpha);
TL_API tl_tensor *tl_celu_(tl_tensor *input, double alpha);

/** input * tanh(softplus(input)).
 *
 * @python nn.functional.mish(input, inplace=False)
 */
TL_API tl_tensor *tl_mish(tl_tensor *input);
TL_API tl_tensor *tl_mish_(tl_tensor *input);

/** A leaky ReLU whose slopes are a tensor. It holds one slope for all channels, or one for each
 * channel (dimension 1).
 *
 * @python prelu|Tensor.prelu|nn.functional.prelu(input, weight)
 */
TL_API tl_tensor *tl_prelu(tl_tensor *input, tl_tensor *weight);

/** A leaky ReLU. While `training`, each element draws its slope from between `lower` and `upper`,
 * with the default generator. Otherwise the slope is their mean.
 *
 * @python rrelu|nn.functional.rrelu(input, lower=0.125, upper=0.3333333333333333, training=False, inplace=False)
 */
TL_API tl_tensor *tl_rrelu(tl_tensor *input, double lower, double upper, bool training);
TL_API tl_tensor *tl_rrelu_(tl_tensor *input, double lower, double upper, bool training);

/** `value` where the input is at most `threshold`, and the input elsewhere.
 *
 * @python threshold|nn.functional.threshold(input, threshold, value, inplace=False)
 */
TL_API tl_tensor *tl_threshold(tl_tensor *input, tl_operand *threshold, tl_operand *value);
TL_API tl_tensor *tl_threshold_(tl_tensor *input, tl_operand *threshold, tl_operand *value);

/** Zero within `lambd` of zero, and the input elsewhere.
 *
 * @python hardshrink|Tensor.hardshrink|nn.functional.hardshrink(input, lambd=0.5, *, out=None)
 */
TL_API tl_tensor *tl_hardshrink(tl_tensor *input, double lambd);

/** Moves the input towards zero by `lambd`, but not past it.
 *
 * @python nn.functional.softshrink(input, lambd=0.5, *, out=None)
 */
TL_API tl_tensor *tl_softshrink(tl_tensor *input, double lambd);

/** input - tanh(input), accurate near zero too.
 *
 * @python nn.functional.tanhshrink(input)
 */
TL_API tl_tensor *tl_tanhshrink(tl_tensor *input);

/** input / (1 + |input|).
 *
 * @python nn.functional.softsign(input)
 */
TL_API tl_tensor *tl_softsign(tl_tensor *input);

/** The gated linear unit: the first half along `dim`, times the sigmoid of the second.
 *
 * @python nn.functional.glu(input, dim=-1)
 */
TL_API tl_tensor *tl_glu(tl_tensor *input, int64_t dim);

/** The softmax of -input.
 *
 * @python _softmin(input, dim, dtype=None)
 */
TL_API tl_tensor *tl_softmin(tl_tensor *input, int64_t dim, tl_dtype dtype);

/** A differentiable draw of a class: the softmax of (logits + Gumbel noise) / tau. If `hard`, the
 * result is one-hot, and has that softmax's gradient.
 *
 * @python _gumbel_softmax(logits, tau, hard, dim)
 */
TL_API tl_tensor *tl_gumbel_softmax(tl_tensor *logits, double tau, bool hard, int64_t dim);

/** Dropout for SELU networks. While `training`, sets each element to the SELU's lower limit with
 * probability `p`, then scales and shifts all of them to keep a mean of 0 and a variance of 1.
 *
 * @python nn.functional.alpha_dropout(input, p=0.5, training=False, inplace=False)
 */
TL_API tl_tensor *tl_alpha_dropout(tl_tensor *input, double p, bool training);
TL_API tl_tensor *tl_alpha_dropout_(tl_tensor *input, double p, bool training);

/** Alpha dropout of whole channels of [batch, channels, any sizes...].
 *
 * @python nn.functional.feature_alpha_dropout(input, p=0.5, training=False, inplace=False)
 */
TL_API tl_tensor *tl_feature_alpha_dropout(tl_tensor *input, double p, bool training);
TL_API tl_tensor *tl_feature_alpha_dropout_(tl_tensor *input, double p, bool training);

#endif
