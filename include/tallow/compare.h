/* Comparisons, logic and choice, element by element, with broadcasting. NaN equals nothing, and
 * spreads through maximum, minimum and clamp. */
#ifndef TALLOW_COMPARE_H
#define TALLOW_COMPARE_H

#include <tallow/types.h>

/** Where input == other.
 *
 * @python eq|Tensor.eq|Tensor.__eq__(input, other, *, out=None)
 */
TL_API tl_tensor *tl_eq(tl_tensor *input, tl_operand *other);

/** @python Tensor.eq_(input, other) */
TL_API tl_tensor *tl_eq_(tl_tensor *input, tl_operand *other);

/** Where input != other.
 *
 * @python ne|Tensor.ne|not_equal|Tensor.not_equal|Tensor.__ne__(input, other, *, out=None)
 */
TL_API tl_tensor *tl_ne(tl_tensor *input, tl_operand *other);

/** @python Tensor.ne_|Tensor.not_equal_(input, other) */
TL_API tl_tensor *tl_ne_(tl_tensor *input, tl_operand *other);

/** Where input < other.
 *
 * @python lt|Tensor.lt|less|Tensor.less|Tensor.__lt__(input, other, *, out=None)
 */
TL_API tl_tensor *tl_lt(tl_tensor *input, tl_operand *other);

/** @python Tensor.lt_|Tensor.less_(input, other) */
TL_API tl_tensor *tl_lt_(tl_tensor *input, tl_operand *other);

/** Where input <= other.
 *
 * @python le|Tensor.le|less_equal|Tensor.less_equal|Tensor.__le__(input, other, *, out=None)
 */
TL_API tl_tensor *tl_le(tl_tensor *input, tl_operand *other);

/** @python Tensor.le_|Tensor.less_equal_(input, other) */
TL_API tl_tensor *tl_le_(tl_tensor *input, tl_operand *other);

/** Where input > other.
 *
 * @python gt|Tensor.gt|greater|Tensor.greater|Tensor.__gt__(input, other, *, out=None)
 */
TL_API tl_tensor *tl_gt(tl_tensor *input, tl_operand *other);

/** @python Tensor.gt_|Tensor.greater_(input, other) */
TL_API tl_tensor *tl_gt_(tl_tensor *input, tl_operand *other);

/** Where input >= other.
 *
 * @python ge|Tensor.ge|greater_equal|Tensor.greater_equal|Tensor.__ge__(input, other, *, out=None)
 */
TL_API tl_tensor *tl_ge(tl_tensor *input, tl_operand *other);

/** @python Tensor.ge_|Tensor.greater_equal_(input, other) */
TL_API tl_tensor *tl_ge_(tl_tensor *input, tl_operand *other);

/** Where an element is NaN.
 *
 * @python isnan|Tensor.isnan(input)
 */
TL_API tl_tensor *tl_isnan(tl_tensor *input);

/** Where an element is infinite.
 *
 * @python isinf|Tensor.isinf(input)
 */
TL_API tl_tensor *tl_isinf(tl_tensor *input);

/** Where an element is +Inf.
 *
 * @python isposinf|Tensor.isposinf(input, *, out=None)
 */
TL_API tl_tensor *tl_isposinf(tl_tensor *input);

/** Where an element is -Inf.
 *
 * @python isneginf|Tensor.isneginf(input, *, out=None)
 */
TL_API tl_tensor *tl_isneginf(tl_tensor *input);

/** Where an element is neither infinite nor NaN.
 *
 * @python isfinite|Tensor.isfinite(input)
 */
TL_API tl_tensor *tl_isfinite(tl_tensor *input);

/** Where the sign is negative, as it is for -0.
 *
 * @python signbit|Tensor.signbit(input, *, out=None)
 */
TL_API tl_tensor *tl_signbit(tl_tensor *input);

/** Where an element is zero.
 *
 * @python logical_not|Tensor.logical_not(input, *, out=None)
 */
TL_API tl_tensor *tl_logical_not(tl_tensor *input);

/** @python Tensor.logical_not_(input) */
TL_API tl_tensor *tl_logical_not_(tl_tensor *input);

/** Where both are nonzero.
 *
 * @python logical_and|Tensor.logical_and(input, other, *, out=None)
 */
TL_API tl_tensor *tl_logical_and(tl_tensor *input, tl_tensor *other);

/** @python Tensor.logical_and_(input, other) */
TL_API tl_tensor *tl_logical_and_(tl_tensor *input, tl_tensor *other);

/** Where either is nonzero.
 *
 * @python logical_or|Tensor.logical_or(input, other, *, out=None)
 */
TL_API tl_tensor *tl_logical_or(tl_tensor *input, tl_tensor *other);

/** @python Tensor.logical_or_(input, other) */
TL_API tl_tensor *tl_logical_or_(tl_tensor *input, tl_tensor *other);

/** Where exactly one is nonzero.
 *
 * @python logical_xor|Tensor.logical_xor(input, other, *, out=None)
 */
TL_API tl_tensor *tl_logical_xor(tl_tensor *input, tl_tensor *other);

/** @python Tensor.logical_xor_(input, other) */
TL_API tl_tensor *tl_logical_xor_(tl_tensor *input, tl_tensor *other);

/** The bits that are set in both.
 *
 * @python bitwise_and|Tensor.bitwise_and|Tensor.__and__(input, other, *, out=None)
 * @python Tensor.__rand__(other, input)
 */
TL_API tl_tensor *tl_bitwise_and(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_and_|Tensor.__iand__(input, other) */
TL_API tl_tensor *tl_bitwise_and_(tl_tensor *input, tl_operand *other);

/** The bits that are set in either.
 *
 * @python bitwise_or|Tensor.bitwise_or|Tensor.__or__(input, other, *, out=None)
 * @python Tensor.__ror__(other, input)
 */
TL_API tl_tensor *tl_bitwise_or(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_or_|Tensor.__ior__(input, other) */
TL_API tl_tensor *tl_bitwise_or_(tl_tensor *input, tl_operand *other);

/** The bits that are set in exactly one.
 *
 * @python bitwise_xor|Tensor.bitwise_xor|Tensor.__xor__(input, other, *, out=None)
 * @python Tensor.__rxor__(other, input)
 */
TL_API tl_tensor *tl_bitwise_xor(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_xor_|Tensor.__ixor__(input, other) */
TL_API tl_tensor *tl_bitwise_xor_(tl_tensor *input, tl_operand *other);

/** Inverts each bit, or a bool.
 *
 * @python bitwise_not|Tensor.bitwise_not|Tensor.__invert__(input, *, out=None)
 */
TL_API tl_tensor *tl_bitwise_not(tl_tensor *input);

/** @python Tensor.bitwise_not_(input) */
TL_API tl_tensor *tl_bitwise_not_(tl_tensor *input);

/** input << other. A negative count shifts out every bit.
 *
 * @python bitwise_left_shift|Tensor.bitwise_left_shift|Tensor.__lshift__(input, other, *, out=None)
 * @python Tensor.__rlshift__(other, input)
 */
TL_API tl_tensor *tl_bitwise_left_shift(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_left_shift_|Tensor.__ilshift__(input, other) */
TL_API tl_tensor *tl_bitwise_left_shift_(tl_tensor *input, tl_operand *other);

/** input >> other, keeping the sign. A negative count shifts out every bit.
 *
 * @python bitwise_right_shift|Tensor.bitwise_right_shift|Tensor.__rshift__(input, other, *, out=None)
 * @python Tensor.__rrshift__(other, input)
 */
TL_API tl_tensor *tl_bitwise_right_shift(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_right_shift_|Tensor.__irshift__(input, other) */
TL_API tl_tensor *tl_bitwise_right_shift_(tl_tensor *input, tl_operand *other);

/** The elementwise maximum. Equal operands share the gradient.
 *
 * @python maximum|Tensor.maximum|max|Tensor.max(input, other, *, out=None)
 */
TL_API tl_tensor *tl_maximum(tl_tensor *input, tl_tensor *other);

/** The elementwise minimum. Equal operands share the gradient.
 *
 * @python minimum|Tensor.minimum|min|Tensor.min(input, other, *, out=None)
 */
TL_API tl_tensor *tl_minimum(tl_tensor *input, tl_tensor *other);

/** The maximum, or the operand that is not NaN. In a tie, they share the gradient.
 *
 * @python fmax|Tensor.fmax(input, other, *, out=None)
 */
TL_API tl_tensor *tl_fmax(tl_tensor *input, tl_tensor *other);

/** The minimum, or the operand that is not NaN. In a tie, they share the gradient.
 *
 * @python fmin|Tensor.fmin(input, other, *, out=None)
 */
TL_API tl_tensor *tl_fmin(tl_tensor *input, tl_tensor *other);

/** Limits each element to [min, max]. One bound may be TL_NONE. At a bound that is a number the
 * gradient is zero, and one that is a tensor shares it with `input`.
 *
 * @python clamp|Tensor.clamp|clip|Tensor.clip(input, min=None, max=None, *, out=None)
 * @python clamp_min|Tensor.clamp_min(input, min, *, out=None)
 * @python clamp_max|Tensor.clamp_max(input, max, *, out=None)
 */
TL_API tl_tensor *tl_clamp(tl_tensor *input, tl_operand *min, tl_operand *max);

/** @python clamp_|Tensor.clamp_|clip_|Tensor.clip_(input, min=None, max=None)
 * @python clamp_min_|Tensor.clamp_min_(input, min)
 * @python clamp_max_|Tensor.clamp_max_(input, max)
 */
TL_API tl_tensor *tl_clamp_(tl_tensor *input, tl_operand *min, tl_operand *max);

/** Replaces NaN and the infinities, by default with 0 and the ends of the dtype's range.
 *
 * @python nan_to_num|Tensor.nan_to_num(input, nan=None, posinf=None, neginf=None, *, out=None)
 */
TL_API tl_tensor *tl_nan_to_num(tl_tensor *input, tl_optional_real nan, tl_optional_real posinf,
                                tl_optional_real neginf);

/** @python nan_to_num_|Tensor.nan_to_num_(input, nan=None, posinf=None, neginf=None) */
TL_API tl_tensor *tl_nan_to_num_(tl_tensor *input, tl_optional_real nan, tl_optional_real posinf,
                                 tl_optional_real neginf);

/** `input` where the bool tensor `condition` holds, and `other` elsewhere.
 *
 * @python _where(condition, input, other)
 * @python Tensor.where(input, condition, other)
 */
TL_API tl_tensor *tl_where(tl_tensor *condition, tl_operand *input, tl_operand *other);

/** `value` where the bool tensor `mask` holds, and `input` elsewhere.
 *
 * @python masked_fill|Tensor.masked_fill(input, mask, value)
 */
TL_API tl_tensor *tl_masked_fill(tl_tensor *input, tl_tensor *mask, tl_operand *value);

/** @python Tensor.masked_fill_(input, mask, value) */
TL_API tl_tensor *tl_masked_fill_(tl_tensor *input, tl_tensor *mask, tl_operand *value);

/** Where the two are equal, or finite with |input - other| <= atol + rtol * |other|.
 *
 * @python isclose|Tensor.isclose(input, other, rtol=1e-05, atol=1e-08, equal_nan=False)
 */
TL_API tl_tensor *tl_isclose(tl_tensor *input, tl_tensor *other, double rtol, double atol,
                             bool equal_nan);

#endif
