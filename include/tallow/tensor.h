/* What a tensor is, and how its values get in and out.
 *
 * A tensor is a shape, strides and an offset into a storage on some device. Strides count
 * elements and may be zero, negative or overlapping. Given NULL or TL_NONE, the functions that
 * only describe a tensor answer zero. */
#ifndef TALLOW_TENSOR_H
#define TALLOW_TENSOR_H

#include <tallow/types.h>

/** Bytes in one element. */
TL_API size_t tl_dtype_size(tl_dtype dtype);

/** "float32", "int64" and so on. */
TL_API const char *tl_dtype_name(tl_dtype dtype);

/** The smallest dtype that holds both. For uint64 and a signed integer, that is float64.
 *
 * @python promote_types(type1, type2)
 */
TL_API tl_dtype tl_promote_types(tl_dtype type1, tl_dtype type2);

/** The dtype of new real tensors, and of real results computed from integers. Starts as float32.
 *
 * @python get_default_dtype()
 */
TL_API tl_dtype tl_default_dtype(void);

/** Sets the default dtype, which must be floating point, for every thread.
 *
 * @python set_default_dtype(d)
 */
TL_API tl_status tl_set_default_dtype(tl_dtype d);

/** The number of dimensions.
 *
 * @python Tensor.dim|Tensor.ndimension(input)
 */
TL_API int tl_ndim(const tl_tensor *input);

/** The number of elements.
 *
 * @python numel|Tensor.numel|Tensor.nelement(input)
 */
TL_API int64_t tl_numel(const tl_tensor *input);

/** The sizes, and the strides. Borrowed from the tensor, until a call changes its layout. */
TL_API tl_ints tl_shape(const tl_tensor *input);
TL_API tl_ints tl_strides(const tl_tensor *input);

/** The length of `dim`, which counts from the end if negative; -1 after a failure. */
TL_API int64_t tl_size(const tl_tensor *input, int64_t dim);

/** The offset of the first element in the storage, in elements.
 *
 * @python Tensor.storage_offset(input)
 */
TL_API int64_t tl_storage_offset(const tl_tensor *input);

/** The type of the elements, and where they live. */
TL_API tl_dtype tl_dtype_of(const tl_tensor *input);
TL_API const tl_device *tl_device_of(const tl_tensor *input);

/** Whether the dtype is floating point.
 *
 * @python is_floating_point|Tensor.is_floating_point(input)
 */
TL_API bool tl_is_floating_point(const tl_tensor *input);

/** Whether the elements are contiguous in the given order; row-major by default.
 *
 * @python Tensor.is_contiguous(input, memory_format=contiguous_format)
 */
TL_API bool tl_is_contiguous(const tl_tensor *input, tl_memory_format memory_format);

/** How many times the tensor's storage has been written in place. */
TL_API int64_t tl_write_count(const tl_tensor *input);

/** The address of the first element, on the tensor's device. Writes through it are not counted. */
TL_API void *tl_data(const tl_tensor *input);

/** Whether the memory was lent for reading only. */
TL_API bool tl_is_read_only(const tl_tensor *input);

/** A tensor without dimensions that promotes as a plain number does: it adopts the dtype of the
 * other operands, unless it is of a higher kind (bool, integer, real). */
TL_API tl_operand *tl_number(double value);
TL_API tl_operand *tl_integer(int64_t value);
TL_API tl_operand *tl_boolean(bool value);

/** A new CPU tensor holding a copy of row-major `values`. */
TL_API tl_tensor *tl_from_values(const void *values, tl_dtype dtype, tl_ints shape);

/** Options of tl_from_memory(). */
typedef struct {
    tl_ints strides;  /**< In elements; row-major if empty. */
    tl_payload owner; /**< Destroyed when the last tensor that uses the memory is gone. */
    bool read_only;   /**< Refuses writes in place. */
    int64_t reserved[4];
} tl_memory_options;

/** A CPU tensor over the caller's memory, without copying. `first` is the address of the element
 * whose indices are all zero, and must be aligned for `dtype`. */
TL_API tl_tensor *tl_from_memory(void *first, tl_dtype dtype, tl_ints shape,
                                 const tl_memory_options *options);

/** Copies the values of a tensor on any device to `values`, row-major and converted to `dtype`.
 * Fails unless `capacity` elements are enough. */
TL_API tl_status tl_read(tl_tensor *input, tl_dtype dtype, void *values, int64_t capacity);

/** The value of a tensor with one element; NaN after a failure. */
TL_API double tl_item(tl_tensor *input);

#endif
