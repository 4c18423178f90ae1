/* What most operators share. Every tensor result belongs to the innermost scope. */
#ifndef TALLOW_OPS_SUPPORT_H
#define TALLOW_OPS_SUPPORT_H

#include <tallow/tallow.h>

#include "autograd/record.h"
#include "device/launch.h"

/* In these checks `role` is the argument's name, NULL passes a failure on and TL_NONE passes. */
tl_status tl_check_kind(const tl_tensor *tensor, const char *role, tl_kind kinds);

/* Fails unless `tensor` has the dtype of `input`. */
tl_status tl_check_same_dtype(const tl_tensor *input, const tl_tensor *tensor, const char *role);

/* Fails unless `value` has no dimensions and, if it is a number, lies in the range of `dtype`. */
tl_status tl_check_fill_value(tl_tensor *value, tl_dtype dtype);

/* Spreads a list that holds one value, one for each of `rank` axes, or none (then `fallback`)
 * over the last `rank` of three axes; the others get `fallback`. Fails below `least`. */
tl_status tl_spatial_option(tl_ints given, const char *role, int rank, int64_t fallback,
                            int64_t least, int64_t axes[3]);

/* A float32 copy of a half-precision tensor, differentiable; anything else as it is. */
tl_tensor *tl_widen(tl_tensor *tensor);

/* The same with no history in the copy, for an operator that records `tensor` itself. */
tl_tensor *tl_wide_values(tl_tensor *tensor);

/* A floating point tensor as `dtype`, if one is given. Fails if that would lose digits. */
tl_tensor *tl_widen_to(tl_tensor *tensor, tl_dtype dtype);

/* An alias with no history of [N, C, up to three spatial sizes] as [N, C, D, H, W], for kernels. */
tl_tensor *tl_as_volume(const tl_tensor *image);

/* A reshaped result that is nobody's view, when `temporary` is the operator's own. */
tl_tensor *tl_reshape_result(tl_tensor *temporary, tl_ints shape);

/* tl_masked_fill() for formulas: its result is not made row-major. */
tl_tensor *tl_fill_where(tl_tensor *input, tl_tensor *mask, tl_operand *value);

/* The same for tl_logsigmoid(). */
tl_tensor *tl_log_of_sigmoid(tl_tensor *input);

/* Sets every element, with no checks, no history and no count of the write. Returns `tensor`. */
tl_tensor *tl_fill_new(tl_tensor *tensor, double value);

/* Applies creation options: an uninitialised tensor that takes what they leave open from `model`,
 * or, if that is TL_NONE, is `dtype` on the CPU. */
tl_tensor *tl_new_with_options(tl_ints shape, const tl_tensor *model, tl_dtype dtype,
                               const tl_tensor_options *options);

/* The last step of a creation function, once the values are in: applies `requires_grad`. */
tl_tensor *tl_finish_creation(tl_tensor *tensor, const tl_tensor_options *options);

/* `source`, or a differentiable copy if writing `target` element by element could change it before
 * it is read. */
tl_tensor *tl_safe_source(tl_tensor *source, const tl_tensor *target);

/* In-place forms of operators that are built from others compute their result from
 * tl_old_value(input, operands), which a derivative may save, then tl_overwrite() the input. That
 * fails unless the result has the input's shape, and a kind that fits its dtype. */
tl_tensor *tl_old_value(tl_tensor *input, tl_tensors operands);
tl_tensor *tl_overwrite(tl_tensor *input, tl_tensor *result);
tl_status tl_check_fits_in_place(tl_ints shape, tl_dtype dtype, const tl_tensor *target);

/* Records `values`, which were computed without history, as the result of one node. Unless `target`
 * is TL_NONE, they are written there, and it is the result. */
tl_tensor *tl_deliver(tl_tensor *values, tl_tensor *target, const tl_recipe *recipe);

/* A list for TL_LIST_RESULT with these items. */
tl_tensor **tl_list_of(tl_tensors items);

/* The value of a verdict with one element. */
tl_status tl_read_truth(tl_tensor *verdict, bool *truth);

/* The result of a failure, for functions that return a tensor: `return tl_unless(status, t)`. */
static inline tl_tensor *tl_unless(tl_status failure, tl_tensor *result)
{
    return failure ? NULL : result;
}

#endif
