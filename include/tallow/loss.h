/* Losses. `reduction` is "mean", which NULL also means, "sum", or "none" for one loss for each
 * element. Every `weight` may be TL_NONE. Half precision is computed in float32. */
#ifndef TALLOW_LOSS_H
#define TALLOW_LOSS_H

#include <tallow/similarity.h>

/** Options of tl_cross_entropy() and tl_nll_loss(). */
typedef struct {
    const char *reduction;
    tl_optional_int ignore_index; /**< A target that counts for nothing; else -100. */
    double label_smoothing; /**< Cross entropy only: the probability spread over all classes. */
    int64_t reserved[4];
} tl_class_loss_options;

/** `input` holds logits: [classes], or [batch, classes, any sizes...]. `target` holds int64 classes
 * and lacks that dimension, or holds probabilities and has the input's shape. `weight` is
 * [classes]. With classes as targets, the mean divides by the total weight of those that count, and
 * one out of range fails with TL_ERR_INDEX.
 *
 * @python _cross_entropy(input, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0)
 */
TL_API tl_tensor *tl_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                   const tl_class_loss_options *options);

/** tl_cross_entropy() for an `input` of log-probabilities and a `target` of classes.
 *
 * @python _nll_loss(input, target, weight=None, ignore_index=-100, reduction="mean")
 */
TL_API tl_tensor *tl_nll_loss(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                              const tl_class_loss_options *options);

/** (input - target)^2. The two broadcast, here and in the three that follow.
 *
 * @python _mse_loss(input, target, reduction="mean")
 */
TL_API tl_tensor *tl_mse_loss(tl_tensor *input, tl_tensor *target, const char *reduction);

/** |input - target|.
 *
 * @python _l1_loss(input, target, reduction="mean")
 */
TL_API tl_tensor *tl_l1_loss(tl_tensor *input, tl_tensor *target, const char *reduction);

/** For a difference d: d^2 / 2 up to |d| = delta, and a straight line beyond.
 *
 * @python _huber_loss(input, target, reduction="mean", delta=1.0)
 */
TL_API tl_tensor *tl_huber_loss(tl_tensor *input, tl_tensor *target, double delta,
                                const char *reduction);

/** The Huber loss divided by `beta`, which is the L1 loss for a `beta` of zero.
 *
 * @python _smooth_l1_loss(input, target, reduction="mean", beta=1.0)
 */
TL_API tl_tensor *tl_smooth_l1_loss(tl_tensor *input, tl_tensor *target, double beta,
                                    const char *reduction);

/** `input` and `target` are probabilities of one shape, to which `weight` broadcasts. Logarithms
 * stop at -100, so the loss is always finite.
 *
 * @python _binary_cross_entropy(input, target, weight=None, reduction="mean")
 */
TL_API tl_tensor *tl_binary_cross_entropy(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                          const char *reduction);

/** The same for sigmoid(input), and accurate for any logit. `pos_weight`, which may be TL_NONE,
 * scales the term of the positive class.
 *
 * @python _binary_cross_entropy_with_logits(input, target, weight=None, reduction="mean", pos_weight=None)
 */
TL_API tl_tensor *tl_binary_cross_entropy_with_logits(tl_tensor *input, tl_tensor *target,
                                                      tl_tensor *weight, tl_tensor *pos_weight,
                                                      const char *reduction);

/** Reduces `losses` times `weight`, which has their shape. The mean divides by the total weight if
 * `divides_by_weight`, and else by the count.
 *
 * @python _reduce_weighted(losses, weight, reduction, divides_by_weight)
 */
TL_API tl_tensor *tl_reduce_weighted(tl_tensor *losses, tl_tensor *weight, const char *reduction,
                                     bool divides_by_weight);

/** The Kullback-Leibler divergence, target * (log(target) - input), where `input` holds
 * log-probabilities, as does `target` if `log_target`. A class that the target rules out adds
 * nothing and has no gradient. `reduction` may also be "batchmean": the sum over the batch's size.
 *
 * @python _kl_div(input, target, reduction, log_target)
 */
TL_API tl_tensor *tl_kl_div(tl_tensor *input, tl_tensor *target, bool log_target,
                            const char *reduction);

/** The negative log-likelihood of the counts `target`, for Poisson rates of exp(input) if
 * `log_input` and else of input + eps. `full` adds Stirling's approximation of log(target!).
 *
 * @python _poisson_nll_loss(input, target, log_input, full, eps, reduction)
 */
TL_API tl_tensor *tl_poisson_nll_loss(tl_tensor *input, tl_tensor *target, bool log_input,
                                      bool full, double eps, const char *reduction);

/** The negative log-likelihood of `target`, for normal distributions with the mean `input` and the
 * variance `var`. That broadcasts to the input, or lacks its last dimension. A variance below `eps`
 * counts as `eps`, and still gets its gradient. If `full`, the constant term is included.
 *
 * @python nn.functional.gaussian_nll_loss(input, target, var, full=False, eps=1e-06, reduction="mean")
 */
TL_API tl_tensor *tl_gaussian_nll_loss(tl_tensor *input, tl_tensor *target, tl_operand *var,
                                       bool full, double eps, const char *reduction);

/** log(1 + exp(-target * input)), for targets of 1 and -1.
 *
 * @python _soft_margin_loss(input, target, reduction)
 */
TL_API tl_tensor *tl_soft_margin_loss(tl_tensor *input, tl_tensor *target, const char *reduction);

/** The binary cross entropy of logits, averaged over the classes, which are the last dimension.
 *
 * @python _multilabel_soft_margin_loss(input, target, weight=None, reduction="mean")
 */
TL_API tl_tensor *tl_multilabel_soft_margin_loss(tl_tensor *input, tl_tensor *target,
                                                 tl_tensor *weight, const char *reduction);

/** max(0, margin - target * (input1 - input2)). A target of 1 ranks `input1` higher, and -1 lower.
 *
 * @python _margin_ranking_loss(input1, input2, target, margin, reduction)
 */
TL_API tl_tensor *tl_margin_ranking_loss(tl_tensor *input1, tl_tensor *input2, tl_tensor *target,
                                         double margin, const char *reduction);

/** For distances `input`: the distance where the target is 1, and max(0, margin - distance) where
 * it is -1.
 *
 * @python _hinge_embedding_loss(input, target, margin, reduction)
 */
TL_API tl_tensor *tl_hinge_embedding_loss(tl_tensor *input, tl_tensor *target, double margin,
                                          const char *reduction);

/** For the cosine of each pair of rows: 1 - cosine where the target is 1, and
 * max(0, cosine - margin) where it is -1. The batch may be left out.
 *
 * @python _cosine_embedding_loss(input1, input2, target, margin, reduction)
 */
TL_API tl_tensor *tl_cosine_embedding_loss(tl_tensor *input1, tl_tensor *input2, tl_tensor *target,
                                           double margin, const char *reduction);

/** Options of tl_triplet_margin_loss(). */
typedef struct {
    const char *reduction;
    tl_optional_real margin, p, eps; /**< Else 1, 2 and 1e-6. */
    bool swap; /**< The negative's distance is to the nearer of the anchor and the positive. */
    int64_t reserved[4];
} tl_triplet_options;

/** max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is tl_pairwise_distance().
 *
 * @python _triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, reduction)
 */
TL_API tl_tensor *tl_triplet_margin_loss(tl_tensor *anchor, tl_tensor *positive,
                                         tl_tensor *negative, const tl_triplet_options *options);

/** For scores [batch, classes] and int64 classes: max(0, margin - the target's score + another's)
 * to the power `p`, which is 1 or 2, summed over the others and divided by the number of classes.
 * The batch may be left out. `weight` is [classes].
 *
 * @python _multi_margin_loss(input, target, p, margin, weight=None, reduction="mean")
 */
TL_API tl_tensor *tl_multi_margin_loss(tl_tensor *input, tl_tensor *target, tl_tensor *weight,
                                       int64_t p, double margin, const char *reduction);

/** The same, with a margin and a power of 1, for several right classes. `target` has the input's
 * shape, and each row lists its classes up to the first -1.
 *
 * @python _multilabel_margin_loss(input, target, reduction)
 */
TL_API tl_tensor *tl_multilabel_margin_loss(tl_tensor *input, tl_tensor *target,
                                            const char *reduction);

/** Connectionist temporal classification: the negative log of the total probability of the
 * alignments of each target, once repeats are merged and `blank` is dropped.
 *
 * `log_probs` is [steps, batch, classes], or lacks the batch. `targets` is [batch, longest], or all
 * the targets end to end. The mean first divides each loss by its target's length. A target with no
 * alignment has no gradient, and a loss of infinity, or of 0 if `zero_infinity`.
 *
 * @python _ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)
 */
TL_API tl_tensor *tl_ctc_loss(tl_tensor *log_probs, tl_tensor *targets, tl_ints input_lengths,
                              tl_ints target_lengths, int64_t blank, bool zero_infinity,
                              const char *reduction);

#endif
