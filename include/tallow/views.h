/* Other shapes for the same elements, and joining and splitting.
 *
 * A view shares memory with its input, so a write in place through either shows in both, in their
 * gradients too. Dimensions count from the end if negative. */
#ifndef TALLOW_VIEWS_H
#define TALLOW_VIEWS_H

#include <tallow/types.h>

/** One size may be -1. Fails if the strides cannot express the shape.
 *
 * @python Tensor.view(input, *size)
 */
TL_API tl_tensor *tl_view(tl_tensor *input, tl_ints size);

/** A view where there is one, else a copy.
 *
 * @python reshape(input, shape)
 * @python Tensor.reshape(input, *shape)
 */
TL_API tl_tensor *tl_reshape(tl_tensor *input, tl_ints shape);

/** @python Tensor.view_as(input, other) */
TL_API tl_tensor *tl_view_as(tl_tensor *input, tl_tensor *other);

/** @python Tensor.reshape_as(input, other) */
TL_API tl_tensor *tl_reshape_as(tl_tensor *input, tl_tensor *other);

/** @python flatten|Tensor.flatten(input, start_dim=0, end_dim=-1) */
TL_API tl_tensor *tl_flatten(tl_tensor *input, int64_t start_dim, int64_t end_dim);

/** @python unflatten|Tensor.unflatten(input, dim, sizes) */
TL_API tl_tensor *tl_unflatten(tl_tensor *input, int64_t dim, tl_ints sizes);

/** Drops those of the dimensions that have size 1; all such if the list is empty.
 *
 * @python squeeze|Tensor.squeeze(input, dim=None)
 */
TL_API tl_tensor *tl_squeeze(tl_tensor *input, tl_ints dim);

/** @python unsqueeze|Tensor.unsqueeze(input, dim) */
TL_API tl_tensor *tl_unsqueeze(tl_tensor *input, int64_t dim);

/** @python permute(input, dims)
 * @python Tensor.permute(input, *dims)
 */
TL_API tl_tensor *tl_permute(tl_tensor *input, tl_ints dims);

/** @python transpose|Tensor.transpose(input, dim0, dim1) */
TL_API tl_tensor *tl_transpose(tl_tensor *input, int64_t dim0, int64_t dim1);

/** Transposes a tensor of at most two dimensions.
 *
 * @python t|Tensor.t(input)
 */
TL_API tl_tensor *tl_t(tl_tensor *input);

/** @python movedim|Tensor.movedim(input, source, destination) */
TL_API tl_tensor *tl_movedim(tl_tensor *input, tl_ints source, tl_ints destination);

/** Repeats dimensions of size 1 through a stride of 0. A size of -1 keeps what is there.
 *
 * @python Tensor.expand(input, *size)
 * @python broadcast_to|Tensor.broadcast_to(input, size)
 */
TL_API tl_tensor *tl_expand(tl_tensor *input, tl_ints size);

/** @python Tensor.expand_as(input, other) */
TL_API tl_tensor *tl_expand_as(tl_tensor *input, tl_tensor *other);

/** @python select|Tensor.select(input, dim, index) */
TL_API tl_tensor *tl_select(tl_tensor *input, int64_t dim, int64_t index);

/** @python narrow|Tensor.narrow(input, dim, start, length) */
TL_API tl_tensor *tl_narrow(tl_tensor *input, int64_t dim, int64_t start, int64_t length);

/** As Python's start:stop:step, negative steps included. */
TL_API tl_tensor *tl_slice(tl_tensor *input, int64_t dim, tl_optional_int start,
                           tl_optional_int stop, int64_t step);

/** Every `step`th run of `size` elements along a dimension, the runs lying along a new last one.
 *
 * @python Tensor.unfold(input, dimension, size, step)
 */
TL_API tl_tensor *tl_windows(tl_tensor *input, int64_t dimension, int64_t size, int64_t step);

/** @python unbind|Tensor.unbind(input, dim=0) */
TL_API tl_tensors tl_unbind(tl_tensor *input, int64_t dim);

/** Pieces of `split_size`, and a shorter last one.
 *
 * @python split|Tensor.split(input, split_size, dim=0)
 */
TL_API tl_tensors tl_split(tl_tensor *input, int64_t split_size, int64_t dim);

/** @python split|Tensor.split|split_with_sizes|Tensor.split_with_sizes(input, split_sizes, dim=0) */
TL_API tl_tensors tl_split_with_sizes(tl_tensor *input, tl_ints split_sizes, int64_t dim);

/** @python chunk|Tensor.chunk(input, chunks, dim=0) */
TL_API tl_tensors tl_chunk(tl_tensor *input, int64_t chunks, int64_t dim);

/** This and the rest make copies.
 *
 * @python cat|concat(tensors, dim=0)
 */
TL_API tl_tensor *tl_cat(tl_tensors tensors, int64_t dim);

/** @python stack(tensors, dim=0) */
TL_API tl_tensor *tl_stack(tl_tensors tensors, int64_t dim);

/** @python flip(input, dims)
 * @python Tensor.flip(input, *dims)
 */
TL_API tl_tensor *tl_flip(tl_tensor *input, tl_ints dims);

/** @python Tensor.repeat(input, *repeats) */
TL_API tl_tensor *tl_repeat(tl_tensor *input, tl_ints repeats);

#endif
