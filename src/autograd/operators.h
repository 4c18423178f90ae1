/* The operators that autograd calls.
 *
 * Operators record themselves through autograd, and autograd computes on gradients with operators,
 * so the two layers form a cycle. These are all the calls in the upward direction: `make lint`
 * checks the objects' symbols against this list. The public headers document them. */
#ifndef TALLOW_AUTOGRAD_OPERATORS_H
#define TALLOW_AUTOGRAD_OPERATORS_H

#include <tallow/tallow.h>

/* NOLINTBEGIN(readability-redundant-declaration) */

/* Making, converting and summing gradients. */
tl_tensor *tl_ones_like(tl_tensor *input, const tl_tensor_options *options);
tl_tensor *tl_zeros_like(tl_tensor *input, const tl_tensor_options *options);
tl_tensor *tl_new_ones(tl_tensor *input, tl_ints size, const tl_tensor_options *options);
tl_tensor *tl_new_zeros(tl_tensor *input, tl_ints size, const tl_tensor_options *options);
tl_tensor *tl_zero_(tl_tensor *input);
tl_tensor *tl_clone(tl_tensor *input, tl_memory_format memory_format);
tl_tensor *tl_contiguous(tl_tensor *input, tl_memory_format memory_format);
tl_tensor *tl_copy_(tl_tensor *input, tl_operand *src, bool non_blocking);
tl_tensor *tl_to(tl_tensor *input, const tl_tensor_options *options);
tl_tensor *tl_cast(tl_tensor *input, tl_dtype dtype);
tl_tensor *tl_add(tl_operand *input, tl_operand *other);
tl_tensor *tl_add_(tl_tensor *input, tl_operand *other);
tl_tensor *tl_sum_to_size(tl_tensor *input, tl_ints size);

/* Detecting anomalies. */
tl_tensor *tl_isnan(tl_tensor *input);
tl_tensor *tl_isinf(tl_tensor *input);
tl_tensor *tl_any(tl_tensor *input, tl_ints dim, bool keepdim);

/* Gradients of views, and of writes through them. */
tl_tensor *tl_arange(tl_operand *start, tl_operand *end, tl_operand *step,
                     const tl_tensor_options *options);
tl_tensor *tl_cat(tl_tensors tensors, int64_t dim);
tl_tensor *tl_flatten(tl_tensor *input, int64_t start_dim, int64_t end_dim);
tl_tensor *tl_narrow(tl_tensor *input, int64_t dim, int64_t start, int64_t length);
tl_tensor *tl_reshape(tl_tensor *input, tl_ints shape);
tl_tensor *tl_reshape_as(tl_tensor *input, tl_tensor *other);
tl_tensor *tl_view_as(tl_tensor *input, tl_tensor *other);
tl_tensor *tl_index_put_(tl_tensor *input, tl_tensors indices, tl_tensor *values, bool accumulate);
tl_tensor *tl_index_select(tl_tensor *input, int64_t dim, tl_tensor *index);
tl_tensor *tl_clamp(tl_tensor *input, tl_operand *min, tl_operand *max);
tl_tensor *tl_div(tl_operand *input, tl_operand *other);
tl_tensor *tl_gt(tl_tensor *input, tl_operand *other);
tl_tensor *tl_where(tl_tensor *condition, tl_operand *input, tl_operand *other);

/* NOLINTEND(readability-redundant-declaration) */

#endif
