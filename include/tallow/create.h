/* Making, converting and overwriting tensors. */
#ifndef TALLOW_CREATE_H
#define TALLOW_CREATE_H

#include <tallow/types.h>

/** What kind of tensor to make, or to convert to. */
typedef struct {
    tl_dtype dtype;          /**< Else that of the input or the values, or the default dtype. */
    const tl_device *device; /**< Else that of the input, or the CPU. */
    tl_memory_format memory_format;
    bool requires_grad;
    bool non_blocking; /**< For tl_to(): a device may return before the copy is done. */
    bool copy;         /**< For tl_to(): makes a copy even where the input would do. */
    int64_t reserved[4];
} tl_tensor_options;

/** The values are whatever the memory held.
 *
 * @python empty(*size, dtype=None, device=None, requires_grad=False, memory_format=None, out=None)
 */
TL_API tl_tensor *tl_empty(tl_ints size, const tl_tensor_options *options);

/** Uninitialised, on a storage just large enough for the strides, which are not negative.
 *
 * @python empty_strided(size, stride, *, dtype=None, device=None, requires_grad=False)
 */
TL_API tl_tensor *tl_empty_strided(tl_ints size, tl_ints stride, const tl_tensor_options *options);

/** Without dimensions, and of the default dtype whatever the value.
 *
 * @python scalar_tensor(s, *, dtype=None, device=None, requires_grad=False)
 */
TL_API tl_tensor *tl_scalar_tensor(tl_operand *s, const tl_tensor_options *options);

/** Filled with 0.
 *
 * @python zeros(*size, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_zeros(tl_ints size, const tl_tensor_options *options);

/** Filled with 1.
 *
 * @python ones(*size, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_ones(tl_ints size, const tl_tensor_options *options);

/** Filled with `fill_value`, whose kind sets the dtype by default.
 *
 * @python full(size, fill_value, *, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_full(tl_ints size, tl_operand *fill_value, const tl_tensor_options *options);

/** Uninitialised, with the shape, dtype, device and memory order of `input`.
 *
 * @python empty_like(input, *, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_empty_like(tl_tensor *input, const tl_tensor_options *options);

/** Like `input`, and filled with 0.
 *
 * @python zeros_like(input, *, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_zeros_like(tl_tensor *input, const tl_tensor_options *options);

/** Like `input`, and filled with 1.
 *
 * @python ones_like(input, *, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_ones_like(tl_tensor *input, const tl_tensor_options *options);

/** Like `input`, and filled with `fill_value`.
 *
 * @python full_like(input, fill_value, *, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_full_like(tl_tensor *input, tl_operand *fill_value,
                               const tl_tensor_options *options);

/** Uninitialised, with the dtype and device of `input`.
 *
 * @python Tensor.new_empty(input, *size, dtype=None, device=None, requires_grad=False)
 */
TL_API tl_tensor *tl_new_empty(tl_tensor *input, tl_ints size, const tl_tensor_options *options);

/** Zeros with the dtype and device of `input`.
 *
 * @python Tensor.new_zeros(input, *size, dtype=None, device=None, requires_grad=False)
 */
TL_API tl_tensor *tl_new_zeros(tl_tensor *input, tl_ints size, const tl_tensor_options *options);

/** Ones with the dtype and device of `input`.
 *
 * @python Tensor.new_ones(input, *size, dtype=None, device=None, requires_grad=False)
 */
TL_API tl_tensor *tl_new_ones(tl_tensor *input, tl_ints size, const tl_tensor_options *options);

/** Filled with `fill_value`, with the dtype and device of `input`.
 *
 * @python Tensor.new_full(input, size, fill_value, *, dtype=None, device=None, requires_grad=False)
 */
TL_API tl_tensor *tl_new_full(tl_tensor *input, tl_ints size, tl_operand *fill_value,
                              const tl_tensor_options *options);

/** From `start` (0 if TL_NONE) up to but excluding `end`, by `step` (1 if TL_NONE). int64 if all
 * three are integers; asked for int64, it counts the steps and then truncates `start` and `step`.
 *
 * @python arange(end, *, dtype=None, device=None, requires_grad=False, out=None)
 * @python arange(start, end, step=None, *, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_arange(tl_operand *start, tl_operand *end, tl_operand *step,
                            const tl_tensor_options *options);

/** `steps` evenly spaced values that include both ends, truncated first for an integer dtype.
 *
 * @python linspace(start, end, steps, *, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_linspace(double start, double end, int64_t steps,
                              const tl_tensor_options *options);

/** `base` to the powers that linspace gives.
 *
 * @python logspace(start, end, steps, base=10.0, *, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_logspace(double start, double end, int64_t steps, double base,
                              const tl_tensor_options *options);

/** [2, count]: the rows and the columns of the elements that tril keeps, in row-major order.
 *
 * @python tril_indices(row, col, offset=0, *, dtype=None, device=None)
 */
TL_API tl_tensor *tl_tril_indices(int64_t row, int64_t col, int64_t offset,
                                  const tl_tensor_options *options);

/** [2, count]: the rows and the columns of the elements that triu keeps.
 *
 * @python triu_indices(row, col, offset=0, *, dtype=None, device=None)
 */
TL_API tl_tensor *tl_triu_indices(int64_t row, int64_t col, int64_t offset,
                                  const tl_tensor_options *options);

/** An n by m matrix, square by default, with ones on its diagonal and zeros elsewhere.
 *
 * @python eye(n, m=None, *, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_eye(int64_t n, tl_optional_int m, const tl_tensor_options *options);

/** A copy, through which gradients flow.
 *
 * @python clone|Tensor.clone(input, *, memory_format=None)
 */
TL_API tl_tensor *tl_clone(tl_tensor *input, tl_memory_format memory_format);

/** `input` itself if it is already dense in that format, else a copy that is.
 *
 * @python Tensor.contiguous(input, memory_format=contiguous_format)
 */
TL_API tl_tensor *tl_contiguous(tl_tensor *input, tl_memory_format memory_format);

/** `input` itself if it already has the dtype, device and format and `copy` is false, else a
 * converted copy. A tensor has the format that its strides are nearest to, even if it is not dense:
 * use tl_contiguous() for that. Ignores `requires_grad`.
 *
 * @python _to(input, dtype=None, device=None, memory_format=None, copy=False)
 */
TL_API tl_tensor *tl_to(tl_tensor *input, const tl_tensor_options *options);

/** tl_to(), to the dtype and device of `other` unless that is TL_NONE.
 *
 * @python Tensor.to(input, dtype, non_blocking=False, copy=False, *, memory_format=None)
 * @python Tensor.to(input, device=None, dtype=None, non_blocking=False, copy=False, *, memory_format=None)
 * @python Tensor.to(input, tensor:other, non_blocking=False, copy=False, *, memory_format=None)
 * @python Tensor.type_as(input, other)
 */
TL_API tl_tensor *tl_to_like(tl_tensor *input, tl_tensor *other, const tl_tensor_options *options);

/** tl_to() for a dtype alone. */
TL_API tl_tensor *tl_cast(tl_tensor *input, tl_dtype dtype);

/** Overwrites `input` with `src`, broadcast, converted and from any device. `non_blocking`
 * permits a device to return before the copy is done.
 *
 * @python Tensor.copy_(input, src, non_blocking=False)
 */
TL_API tl_tensor *tl_copy_(tl_tensor *input, tl_operand *src, bool non_blocking);

/** Sets every element of `input` to `value`.
 *
 * @python Tensor.fill_(input, value)
 */
TL_API tl_tensor *tl_fill_(tl_tensor *input, tl_operand *value);

/** Sets every element of `input` to 0.
 *
 * @python Tensor.zero_(input)
 */
TL_API tl_tensor *tl_zero_(tl_tensor *input);

#endif
