/* Arithmetic, element by element.
 *
 * Operands broadcast, and their dtypes promote as in PyTorch. A name that ends in `_` writes into
 * `input` and returns it: the operands must broadcast to its shape, the result's kind must fit its
 * dtype, and an operand that overlaps it is read as it was before the write. */
#ifndef TALLOW_ARITHMETIC_H
#define TALLOW_ARITHMETIC_H

#include <tallow/types.h>

/** @python add|Tensor.add|Tensor.__add__(input, other, *, out=None)
 * @python Tensor.__radd__(other, input)
 */
TL_API tl_tensor *tl_add(tl_operand *input, tl_operand *other);

/** @python Tensor.add_|Tensor.__iadd__(input, other) */
TL_API tl_tensor *tl_add_(tl_tensor *input, tl_operand *other);

/** @python sub|Tensor.sub|Tensor.__sub__(input, other)
 * @python Tensor.__rsub__(other, input)
 */
TL_API tl_tensor *tl_sub(tl_operand *input, tl_operand *other);

/** @python Tensor.sub_|Tensor.__isub__(input, other) */
TL_API tl_tensor *tl_sub_(tl_tensor *input, tl_operand *other);

/** input + alpha * other.
 *
 * @python add|Tensor.add(input, other, *, alpha)
 */
TL_API tl_tensor *tl_add_scaled(tl_operand *input, tl_operand *other, tl_operand *alpha);

/** @python Tensor.add_(input, other, *, alpha) */
TL_API tl_tensor *tl_add_scaled_(tl_tensor *input, tl_operand *other, tl_operand *alpha);

/** input - alpha * other.
 *
 * @python sub|Tensor.sub(input, other, *, alpha)
 */
TL_API tl_tensor *tl_sub_scaled(tl_operand *input, tl_operand *other, tl_operand *alpha);

/** @python Tensor.sub_(input, other, *, alpha) */
TL_API tl_tensor *tl_sub_scaled_(tl_tensor *input, tl_operand *other, tl_operand *alpha);

/** @python mul|Tensor.mul|Tensor.__mul__(input, other)
 * @python Tensor.__rmul__(other, input)
 */
TL_API tl_tensor *tl_mul(tl_operand *input, tl_operand *other);

/** @python Tensor.mul_|Tensor.__imul__(input, other) */
TL_API tl_tensor *tl_mul_(tl_tensor *input, tl_operand *other);

/** True division: integers give a real result.
 *
 * @python div|Tensor.div|true_divide|Tensor.true_divide|Tensor.__truediv__(input, other)
 * @python Tensor.__rtruediv__(other, input)
 */
TL_API tl_tensor *tl_div(tl_operand *input, tl_operand *other);

/** @python Tensor.div_|Tensor.__itruediv__(input, other) */
TL_API tl_tensor *tl_div_(tl_tensor *input, tl_operand *other);

/** Division rounded as "floor" or "trunc" says; true division for NULL. Integer division by zero
 * is an error.
 *
 * @python div|Tensor.div(input, other, *, rounding_mode=None)
 */
TL_API tl_tensor *tl_div_rounded(tl_operand *input, tl_operand *other, const char *rounding_mode);

/** @python floor_divide|Tensor.floor_divide|Tensor.__floordiv__(input, other)
 * @python Tensor.__rfloordiv__(other, input)
 */
TL_API tl_tensor *tl_floor_divide(tl_operand *input, tl_operand *other);

/** Has the sign of `other`.
 *
 * @python remainder|Tensor.remainder|Tensor.__mod__(input, other)
 * @python Tensor.__rmod__(other, input)
 */
TL_API tl_tensor *tl_remainder(tl_operand *input, tl_operand *other);

/** @python pow|Tensor.pow|Tensor.__pow__(input, exponent)
 * @python Tensor.__rpow__(exponent, input)
 */
TL_API tl_tensor *tl_pow(tl_operand *input, tl_operand *exponent);

/** @python Tensor.pow_|Tensor.__ipow__(input, exponent) */
TL_API tl_tensor *tl_pow_(tl_tensor *input, tl_operand *exponent);

/** @python neg|Tensor.neg|Tensor.__neg__(input) */
TL_API tl_tensor *tl_neg(tl_tensor *input);

/** @python Tensor.neg_(input) */
TL_API tl_tensor *tl_neg_(tl_tensor *input);

/** @python abs|Tensor.abs|Tensor.__abs__(input) */
TL_API tl_tensor *tl_abs(tl_tensor *input);

/** @python Tensor.abs_(input) */
TL_API tl_tensor *tl_abs_(tl_tensor *input);

/** @python square|Tensor.square(input) */
TL_API tl_tensor *tl_square(tl_tensor *input);

/** @python reciprocal|Tensor.reciprocal(input) */
TL_API tl_tensor *tl_reciprocal(tl_tensor *input);

/** @python Tensor.reciprocal_(input) */
TL_API tl_tensor *tl_reciprocal_(tl_tensor *input);

/** input + weight * (end - input).
 *
 * @python lerp|Tensor.lerp(input, end, weight)
 */
TL_API tl_tensor *tl_lerp(tl_tensor *input, tl_tensor *end, tl_operand *weight);

/** @python Tensor.lerp_(input, end, weight) */
TL_API tl_tensor *tl_lerp_(tl_tensor *input, tl_tensor *end, tl_operand *weight);

/** input + value * tensor1 * tensor2.
 *
 * @python addcmul|Tensor.addcmul(input, tensor1, tensor2, *, value=1.0)
 */
TL_API tl_tensor *tl_addcmul(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                             double value);

/** @python Tensor.addcmul_(input, tensor1, tensor2, *, value=1.0) */
TL_API tl_tensor *tl_addcmul_(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                              double value);

/** input + value * tensor1 / tensor2.
 *
 * @python addcdiv|Tensor.addcdiv(input, tensor1, tensor2, *, value=1.0)
 */
TL_API tl_tensor *tl_addcdiv(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                             double value);

/** @python Tensor.addcdiv_(input, tensor1, tensor2, *, value=1.0) */
TL_API tl_tensor *tl_addcdiv_(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                              double value);

/** Copies each of an operator's results to the tensor of `outs` at its place, which is resized if
 * its shape differs. The result's kind must fit its dtype, and neither may need a gradient. Checks
 * all before it writes any. Errors are credited to the operator `name`. */
TL_API tl_status tl_write_results(const char *name, tl_tensors outs, tl_tensors results);

#endif
