/* The negative log likelihood of given classes, and its gradient.
 *
 * `classes`, of an integer dtype, has the shape of `scores` without the dimension `dim`. `weight`
 * is [classes] or absent. `total` is TL_F64 with no dimensions; the other arrays have the call's
 * dtype, TL_F32 or TL_F64. The parameters are a tl_nll_params.
 *
 * TL_KERNEL_NLL       loss, total (optional); classes, weight, scores. A position's loss is
 *                     -weight[class] * scores[class], or 0 if its class is ignored. The loss has
 *                     the shape of `classes`, or no dimensions if it is summed. With `total`, which
 *                     gets the sum of the positions' weights, it is divided by that. A class out of
 *                     range is TL_ERR_INDEX.
 * TL_KERNEL_NLL_GRAD  the scores' gradient, which starts as zeros; classes, weight, the loss's
 *                     gradient, total (optional). Skips a class out of range.
 */
#ifndef TALLOW_KERNEL_LIKELIHOOD_H
#define TALLOW_KERNEL_LIKELIHOOD_H

#include <math.h>

#include "base/formula.h"
#include "kernel/kernel.h"

enum { TL_NLL_LOSS, TL_NLL_TOTAL, TL_NLL_CLASSES, TL_NLL_WEIGHT, TL_NLL_SCORES };
enum {
    TL_NLL_GRAD_DSCORES,
    TL_NLL_GRAD_CLASSES,
    TL_NLL_GRAD_WEIGHT,
    TL_NLL_GRAD_DLOSS,
    TL_NLL_GRAD_TOTAL,
};

typedef struct {
    int dim;
    int64_t ignored;
    bool sums;
} tl_nll_params;

/* Takes the class, the number of classes and the ignored one, each as a long long. */
#define TL_BAD_CLASS_FORMAT                                                                      \
    "target %lld is out of bounds: there are %lld classes, counted from 0, and ignore_index is " \
    "%lld"

/* A class of weight 0 adds nothing, even if its score is infinite. */
TL_FORMULA double tl_class_loss(double weight, double score)
{
    return weight == 0 && isinf(score) ? 0 : -weight * score;
}

/* The arrays that have an element for each position. The scores are those of class 0. */
enum { TL_NLL_WALK_CLASSES, TL_NLL_WALK_SCORES, TL_NLL_WALK_LOSS, TL_NLL_WALKED };

/* The arrays of either kernel. For the gradient, the scores and the loss are their gradients. */
typedef struct {
    tl_array walked[TL_NLL_WALKED], weight, total;
    int64_t class_count, class_stride, strides[TL_MAX_DIMS];
} tl_nll_operands;

static inline void tl_find_nll_operands(tl_nll_operands *o, const tl_kernel_call *call)
{
    bool is_grad = call->id == TL_KERNEL_NLL_GRAD;
    const tl_array *a = call->arrays;
    const tl_array *classes = &a[is_grad ? (int)TL_NLL_GRAD_CLASSES : TL_NLL_CLASSES];
    const tl_array *scores = &a[is_grad ? (int)TL_NLL_GRAD_DSCORES : TL_NLL_SCORES];
    int dim = ((const tl_nll_params *)call->params)->dim;
    for (int d = 0; d < classes->ndim; d++)
        o->strides[d] = scores->strides[d + (d >= dim)];
    o->walked[TL_NLL_WALK_CLASSES] = o->walked[TL_NLL_WALK_SCORES] = *classes;
    o->walked[TL_NLL_WALK_SCORES].data = scores->data;
    o->walked[TL_NLL_WALK_SCORES].dtype = scores->dtype;
    o->walked[TL_NLL_WALK_SCORES].strides = o->strides;
    o->walked[TL_NLL_WALK_LOSS] = a[is_grad ? (int)TL_NLL_GRAD_DLOSS : TL_NLL_LOSS];
    o->weight = a[is_grad ? (int)TL_NLL_GRAD_WEIGHT : TL_NLL_WEIGHT];
    o->total = a[is_grad ? (int)TL_NLL_GRAD_TOTAL : TL_NLL_TOTAL];
    o->class_count = scores->shape[dim];
    o->class_stride = scores->strides[dim];
}

#endif
