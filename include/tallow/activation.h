/* Activation functions. With `inplace`, or a name that ends in `_`, the result replaces `input`. */
#ifndef TALLOW_ACTIVATION_H
#define TALLOW_ACTIVATION_H

#include <tallow/types.h>

/** @python relu|Tensor.relu(input) */
TL_API tl_tensor *tl_relu(tl_tensor *input);

/** @python relu_|Tensor.relu_|nn.functional.relu_(input) */
TL_API tl_tensor *tl_relu_(tl_tensor *input);

/** @python sigmoid|Tensor.sigmoid|nn.functional.sigmoid(input) */
TL_API tl_tensor *tl_sigmoid(tl_tensor *input);

/** @python sigmoid_|Tensor.sigmoid_(input) */
TL_API tl_tensor *tl_sigmoid_(tl_tensor *input);

/** @python tanh|Tensor.tanh|nn.functional.tanh(input) */
TL_API tl_tensor *tl_tanh(tl_tensor *input);

/** @python tanh_|Tensor.tanh_(input) */
TL_API tl_tensor *tl_tanh_(tl_tensor *input);

/** @python nn.functional.leaky_relu(input, negative_slope=0.01, inplace=False) */
TL_API tl_tensor *tl_leaky_relu(tl_tensor *input, double negative_slope, bool inplace);

/** Clamps; no gradient passes at the bounds.
 *
 * @python nn.functional.hardtanh(input, min_val=-1.0, max_val=1.0, inplace=False)
 */
TL_API tl_tensor *tl_hardtanh(tl_tensor *input, double min_val, double max_val, bool inplace);

/** @python nn.functional.relu6(input, inplace=False) */
TL_API tl_tensor *tl_relu6(tl_tensor *input, bool inplace);

/** @python nn.functional.elu(input, alpha=1.0, inplace=False) */
TL_API tl_tensor *tl_elu(tl_tensor *input, double alpha, bool inplace);

/** @python nn.functional.silu(input, inplace=False) */
TL_API tl_tensor *tl_silu(tl_tensor *input, bool inplace);

/** @python nn.functional.hardsigmoid(input, inplace=False) */
TL_API tl_tensor *tl_hardsigmoid(tl_tensor *input, bool inplace);

/** @python nn.functional.hardswish(input, inplace=False) */
TL_API tl_tensor *tl_hardswish(tl_tensor *input, bool inplace);

/** `approximate` is "none", which NULL also means, or "tanh".
 *
 * @python nn.functional.gelu(input, approximate="none")
 */
TL_API tl_tensor *tl_gelu(tl_tensor *input, const char *approximate);

/** Smooth rectifier: log(1 + exp(beta * input)) / beta. Where beta * input exceeds `threshold`
 * the result is the input itself, which avoids overflow.
 *
 * @python nn.functional.softplus(input, beta=1.0, threshold=20.0)
 */
TL_API tl_tensor *tl_softplus(tl_tensor *input, double beta, double threshold);

/** @python nn.functional.logsigmoid(input) */
TL_API tl_tensor *tl_logsigmoid(tl_tensor *input);

#endif
