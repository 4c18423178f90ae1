/* Losses. `reduction` is "mean", which NULL also means, "sum", or "none" for one loss for each
 * element. Every `weight` may be TL_NONE. Half precision is computed in float32. */
#ifndef TALLOW_LOSS_H
#define TALLOW_LOSS_H

#include <tallow/types.h>

typedef struct {
    const char *reduction;
    tl_optional_int ignore_index; /**< A target that counts for nothing; else -100. */
    double label_smoothing;       /**< Cross entropy only: the share spread over all classes. */
    int64_t reserved[4];
} tl_class_loss_options;

/** `input` holds logits: [classes], or [batch, classes, any sizes...]. `target` holds int64 classes
 * and lacks that dimension, or holds probabilities and has the input's shape. `weight` is
 * [classes]. With classes as targets, the mean divides by the total weight of those that count, and
 * one out of range fails with TL_ERR_INDEX.
 *
 * @python nn.functional.cross_entropy(input, target, weight=None, *, ignore_index=-100, reduction="mean", label_smoothing=0.0)
 */
TL_API tl_tensor *tl_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                   const tl_class_loss_options *options);

/** tl_cross_entropy() for an `input` of log-probabilities and a `target` of classes.
 *
 * @python nn.functional.nll_loss(input, target, weight=None, *, ignore_index=-100, reduction="mean")
 */
TL_API tl_tensor *tl_nll_loss(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                              const tl_class_loss_options *options);

/** (input - target)^2. The two broadcast, here and in the three that follow.
 *
 * @python nn.functional.mse_loss(input, target, *, reduction="mean")
 */
TL_API tl_tensor *tl_mse_loss(tl_tensor *input, tl_tensor *target, const char *reduction);

/** @python nn.functional.l1_loss(input, target, *, reduction="mean") */
TL_API tl_tensor *tl_l1_loss(tl_tensor *input, tl_tensor *target, const char *reduction);

/** For a difference d: d^2 / 2 up to |d| = delta, and a straight line beyond.
 *
 * @python nn.functional.huber_loss(input, target, reduction="mean", delta=1.0)
 */
TL_API tl_tensor *tl_huber_loss(tl_tensor *input, tl_tensor *target, double delta,
                                const char *reduction);

/** The Huber loss divided by `beta`, which is the L1 loss for a `beta` of zero.
 *
 * @python nn.functional.smooth_l1_loss(input, target, *, reduction="mean", beta=1.0)
 */
TL_API tl_tensor *tl_smooth_l1_loss(tl_tensor *input, tl_tensor *target, double beta,
                                    const char *reduction);

/** `input` and `target` are probabilities of one shape, to which `weight` broadcasts. Logarithms
 * stop at -100, so the loss is always finite.
 *
 * @python nn.functional.binary_cross_entropy(input, target, weight=None, *, reduction="mean")
 */
TL_API tl_tensor *tl_binary_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                          const char *reduction);

/** The same for sigmoid(input), and accurate for any logit. `pos_weight`, which may be TL_NONE,
 * scales the term of the positive class.
 *
 * @python nn.functional.binary_cross_entropy_with_logits(input, target, weight=None, *, reduction="mean", pos_weight=None)
 */
TL_API tl_tensor *tl_binary_cross_entropy_with_logits(tl_tensor *input, tl_tensor *target,
                                                      tl_tensor *weight, tl_tensor *pos_weight,
                                                      const char *reduction);

#endif
