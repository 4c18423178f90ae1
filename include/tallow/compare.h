/* Comparisons, logic and choice, element by element, with broadcasting. NaN equals nothing, and
 * spreads through maximum, minimum and clamp. */
#ifndef TALLOW_COMPARE_H
#define TALLOW_COMPARE_H

#include <tallow/types.h>

/** @python eq|Tensor.eq|Tensor.__eq__(input, other) */
TL_API tl_tensor *tl_eq(tl_operand *input, tl_operand *other);

/** @python ne|Tensor.ne|Tensor.__ne__(input, other) */
TL_API tl_tensor *tl_ne(tl_operand *input, tl_operand *other);

/** @python lt|Tensor.lt|Tensor.__lt__(input, other) */
TL_API tl_tensor *tl_lt(tl_operand *input, tl_operand *other);

/** @python le|Tensor.le|Tensor.__le__(input, other) */
TL_API tl_tensor *tl_le(tl_operand *input, tl_operand *other);

/** @python gt|Tensor.gt|Tensor.__gt__(input, other) */
TL_API tl_tensor *tl_gt(tl_operand *input, tl_operand *other);

/** @python ge|Tensor.ge|Tensor.__ge__(input, other) */
TL_API tl_tensor *tl_ge(tl_operand *input, tl_operand *other);

/** @python isnan|Tensor.isnan(input) */
TL_API tl_tensor *tl_isnan(tl_tensor *input);

/** @python isinf|Tensor.isinf(input) */
TL_API tl_tensor *tl_isinf(tl_tensor *input);

/** @python isfinite|Tensor.isfinite(input) */
TL_API tl_tensor *tl_isfinite(tl_tensor *input);

/** @python logical_not|Tensor.logical_not(input) */
TL_API tl_tensor *tl_logical_not(tl_tensor *input);

/** @python logical_and|Tensor.logical_and(input, other) */
TL_API tl_tensor *tl_logical_and(tl_operand *input, tl_operand *other);

/** @python logical_or|Tensor.logical_or(input, other) */
TL_API tl_tensor *tl_logical_or(tl_operand *input, tl_operand *other);

/** @python logical_xor|Tensor.logical_xor(input, other) */
TL_API tl_tensor *tl_logical_xor(tl_operand *input, tl_operand *other);

/** @python bitwise_and|Tensor.bitwise_and|Tensor.__and__(input, other)
 * @python Tensor.__rand__(other, input)
 */
TL_API tl_tensor *tl_bitwise_and(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_and_|Tensor.__iand__(input, other) */
TL_API tl_tensor *tl_bitwise_and_(tl_tensor *input, tl_operand *other);

/** @python bitwise_or|Tensor.bitwise_or|Tensor.__or__(input, other)
 * @python Tensor.__ror__(other, input)
 */
TL_API tl_tensor *tl_bitwise_or(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_or_|Tensor.__ior__(input, other) */
TL_API tl_tensor *tl_bitwise_or_(tl_tensor *input, tl_operand *other);

/** @python bitwise_xor|Tensor.bitwise_xor|Tensor.__xor__(input, other)
 * @python Tensor.__rxor__(other, input)
 */
TL_API tl_tensor *tl_bitwise_xor(tl_operand *input, tl_operand *other);

/** @python Tensor.bitwise_xor_|Tensor.__ixor__(input, other) */
TL_API tl_tensor *tl_bitwise_xor_(tl_tensor *input, tl_operand *other);

/** @python bitwise_not|Tensor.bitwise_not|Tensor.__invert__(input) */
TL_API tl_tensor *tl_bitwise_not(tl_tensor *input);

/** Equal operands share the gradient.
 *
 * @python maximum|Tensor.maximum|max|Tensor.max(input, other)
 */
TL_API tl_tensor *tl_maximum(tl_tensor *input, tl_tensor *other);

/** @python minimum|Tensor.minimum|min|Tensor.min(input, other) */
TL_API tl_tensor *tl_minimum(tl_tensor *input, tl_tensor *other);

/** One bound may be TL_NONE. At a bound, the gradient goes to `input`.
 *
 * @python clamp|Tensor.clamp|clip|Tensor.clip(input, min=None, max=None)
 * @python clamp_min|Tensor.clamp_min(input, min)
 * @python clamp_max|Tensor.clamp_max(input, max)
 */
TL_API tl_tensor *tl_clamp(tl_tensor *input, tl_operand *min, tl_operand *max);

/** @python Tensor.clamp_|Tensor.clip_(input, min=None, max=None)
 * @python Tensor.clamp_min_(input, min)
 * @python Tensor.clamp_max_(input, max)
 */
TL_API tl_tensor *tl_clamp_(tl_tensor *input, tl_operand *min, tl_operand *max);

/** `input` where the bool tensor `condition` holds, and `other` elsewhere.
 *
 * @python _where(condition, input, other)
 * @python Tensor.where(input, condition, other)
 */
TL_API tl_tensor *tl_where(tl_tensor *condition, tl_operand *input, tl_operand *other);

/** @python masked_fill|Tensor.masked_fill(input, mask, value) */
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
