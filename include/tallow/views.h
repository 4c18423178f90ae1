/* Other shapes for the same elements, and joining and splitting.
 *
 * A view shares memory with its input, so a write in place through either shows in both, in their
 * gradients too. Dimensions count from the end if negative. */
#ifndef TALLOW_VIEWS_H
#define TALLOW_VIEWS_H

#include <tallow/types.h>

/** The same elements in another shape, if the strides can express it. One size may be -1.
 *
 * @python Tensor.view(input, *size)
 */
TL_API tl_tensor *tl_view(tl_tensor *input, tl_ints size);

/** The same bytes as elements of another dtype, with no gradient. If their size differs, so does
 * that of the last dimension, whose stride must be 1. Borrowed memory that does not start at an
 * address aligned for the dtype, such as a part of a mapped file, is copied.
 *
 * @python Tensor.view(input, dtype)
 */
TL_API tl_tensor *tl_view_dtype(tl_tensor *input, tl_dtype dtype);

/** A view where there is one, else a copy.
 *
 * @python reshape(input, shape)
 * @python Tensor.reshape(input, *shape)
 */
TL_API tl_tensor *tl_reshape(tl_tensor *input, tl_ints shape);

/** A view in the shape of `other`.
 *
 * @python Tensor.view_as(input, other)
 */
TL_API tl_tensor *tl_view_as(tl_tensor *input, tl_tensor *other);

/** A view, or else a copy, in the shape of `other`.
 *
 * @python Tensor.reshape_as(input, other)
 */
TL_API tl_tensor *tl_reshape_as(tl_tensor *input, tl_tensor *other);

/** Merges the dimensions from `start_dim` to `end_dim`: a view where there is one.
 *
 * @python flatten|Tensor.flatten(input, start_dim=0, end_dim=-1)
 */
TL_API tl_tensor *tl_flatten(tl_tensor *input, int64_t start_dim, int64_t end_dim);

/** Row-major and of one dimension: a view where there is one, else a copy.
 *
 * @python ravel|Tensor.ravel(input)
 */
TL_API tl_tensor *tl_ravel(tl_tensor *input);

/** Splits a dimension into several. One size may be -1.
 *
 * @python unflatten|Tensor.unflatten(input, dim, sizes)
 */
TL_API tl_tensor *tl_unflatten(tl_tensor *input, int64_t dim, tl_ints sizes);

/** Drops those of the dimensions that have size 1; all such for TL_NO_INTS, and none for any other
 * empty list.
 *
 * @python squeeze|Tensor.squeeze(input, dim=None)
 * @python Tensor.squeeze(input, *dim)
 */
TL_API tl_tensor *tl_squeeze(tl_tensor *input, tl_ints dim);

/** Inserts a dimension of size 1.
 *
 * @python unsqueeze|Tensor.unsqueeze(input, dim)
 */
TL_API tl_tensor *tl_unsqueeze(tl_tensor *input, int64_t dim);

/** Dimension i of the view is `dims[i]` of the input.
 *
 * @python permute(input, dims)
 * @python Tensor.permute(input, *dims)
 */
TL_API tl_tensor *tl_permute(tl_tensor *input, tl_ints dims);

/** Exchanges two dimensions.
 *
 * @python transpose|Tensor.transpose|swapdims|Tensor.swapdims(input, dim0, dim1)
 * @python swapaxes|Tensor.swapaxes(input, axis0:dim0, axis1:dim1)
 */
TL_API tl_tensor *tl_transpose(tl_tensor *input, int64_t dim0, int64_t dim1);

/** Transposes a tensor of at most two dimensions.
 *
 * @python t|Tensor.t(input)
 */
TL_API tl_tensor *tl_t(tl_tensor *input);

/** Moves dimensions to other places. The rest keep their order.
 *
 * @python movedim|Tensor.movedim|moveaxis|Tensor.moveaxis(input, source, destination)
 */
TL_API tl_tensor *tl_movedim(tl_tensor *input, tl_ints source, tl_ints destination);

/** Repeats dimensions of size 1 through a stride of 0. A size of -1 keeps what is there.
 *
 * @python Tensor.expand(input, *size)
 * @python broadcast_to|Tensor.broadcast_to(input, size)
 */
TL_API tl_tensor *tl_expand(tl_tensor *input, tl_ints size);

/** Expands to the shape of `other`.
 *
 * @python Tensor.expand_as(input, other)
 */
TL_API tl_tensor *tl_expand_as(tl_tensor *input, tl_tensor *other);

/** Each tensor, expanded to the shape that they broadcast to; itself if it has that shape.
 *
 * @python _broadcast_tensors(tensors)
 */
TL_API tl_tensors tl_broadcast_tensors(tl_tensors tensors);

/** Each vector, laid along a dimension of its own and repeated along the others. `indexing` is "ij"
 * (or NULL), or "xy", for which the first two exchange their dimensions.
 *
 * @python _meshgrid(tensors, indexing=None)
 */
TL_API tl_tensors tl_meshgrid(tl_tensors tensors, const char *indexing);

/** `input`, or a view of shape [1] if it has no dimensions.
 *
 * @python _atleast_1d(input)
 */
TL_API tl_tensor *tl_atleast_1d(tl_tensor *input);

/** `input`, or a view with dimensions of size 1 added in front, up to two.
 *
 * @python _atleast_2d(input)
 */
TL_API tl_tensor *tl_atleast_2d(tl_tensor *input);

/** `input`, or a view with dimensions of size 1 added: [n] becomes [1, n, 1], and [m, n] [m, n, 1].
 *
 * @python _atleast_3d(input)
 */
TL_API tl_tensor *tl_atleast_3d(tl_tensor *input);

/** The diagonal of the two dimensions, as a new last one. A positive `offset` is above the main.
 *
 * @python diagonal|Tensor.diagonal(input, offset=0, dim1=0, dim2=1)
 */
TL_API tl_tensor *tl_diagonal(tl_tensor *input, int64_t offset, int64_t dim1, int64_t dim2);

/** The slice at `index` along a dimension, which is dropped.
 *
 * @python select|Tensor.select(input, dim, index)
 */
TL_API tl_tensor *tl_select(tl_tensor *input, int64_t dim, int64_t index);

/** `length` slices from `start` along a dimension.
 *
 * @python narrow|Tensor.narrow(input, dim, start, length)
 */
TL_API tl_tensor *tl_narrow(tl_tensor *input, int64_t dim, int64_t start, int64_t length);

/** As Python's start:stop:step, negative steps included. */
TL_API tl_tensor *tl_slice(tl_tensor *input, int64_t dim, tl_optional_int start,
                           tl_optional_int stop, int64_t step);

/** Sliding windows of `size` elements, `step` apart along a dimension, in a new last dimension.
 *
 * @python Tensor.unfold(input, dimension, size, step)
 */
TL_API tl_tensor *tl_windows(tl_tensor *input, int64_t dimension, int64_t size, int64_t step);

/** Each slice along a dimension, which is dropped.
 *
 * @python unbind|Tensor.unbind(input, dim=0)
 */
TL_API tl_tensors tl_unbind(tl_tensor *input, int64_t dim);

/** Pieces of `split_size`, and a shorter last one.
 *
 * @python split(tensor:input, split_size_or_sections:split_size, dim=0)
 * @python Tensor.split(input, split_size, dim=0)
 */
TL_API tl_tensors tl_split(tl_tensor *input, int64_t split_size, int64_t dim);

/** Pieces of the given sizes, which add up to the dimension.
 *
 * @python split(tensor:input, split_size_or_sections:split_sizes, dim=0)
 * @python Tensor.split(input, split_size:split_sizes, dim=0)
 * @python split_with_sizes|Tensor.split_with_sizes(input, split_sizes, dim=0)
 */
TL_API tl_tensors tl_split_with_sizes(tl_tensor *input, tl_ints split_sizes, int64_t dim);

/** At most `chunks` pieces of one size, and a shorter last one.
 *
 * @python chunk|Tensor.chunk(input, chunks, dim=0)
 */
TL_API tl_tensors tl_chunk(tl_tensor *input, int64_t chunks, int64_t dim);

/** Exactly `sections` pieces, of which the first may be longer by one.
 *
 * @python _split_evenly(input, sections, dim)
 */
TL_API tl_tensors tl_split_evenly(tl_tensor *input, int64_t sections, int64_t dim);

/** The slices before, between and after the indices.
 *
 * @python _split_at(input, indices, dim)
 */
TL_API tl_tensors tl_split_at(tl_tensor *input, tl_ints indices, int64_t dim);

/** Any view of the storage behind `input`, checked against its bounds. The offset counts from the
 * start of the storage, and is that of `input` by default. Strides may be negative.
 *
 * @python as_strided|Tensor.as_strided(input, size, stride, storage_offset=None)
 */
TL_API tl_tensor *tl_as_strided(tl_tensor *input, tl_ints size, tl_ints stride,
                                tl_optional_int storage_offset);

/** Turns `input` itself into that view, as do the four that follow. No element is written.
 *
 * @python as_strided_|Tensor.as_strided_(input, size, stride, storage_offset=None)
 */
TL_API tl_tensor *tl_as_strided_(tl_tensor *input, tl_ints size, tl_ints stride,
                                 tl_optional_int storage_offset);

/** @python Tensor.squeeze_(input, dim=None)
 * @python Tensor.squeeze_(input, *dim)
 */
TL_API tl_tensor *tl_squeeze_(tl_tensor *input, tl_ints dim);

/** @python Tensor.unsqueeze_(input, dim) */
TL_API tl_tensor *tl_unsqueeze_(tl_tensor *input, int64_t dim);

/** @python Tensor.transpose_|Tensor.swapdims_(input, dim0, dim1)
 * @python Tensor.swapaxes_(input, axis0:dim0, axis1:dim1)
 */
TL_API tl_tensor *tl_transpose_(tl_tensor *input, int64_t dim0, int64_t dim1);

/** @python Tensor.t_(input) */
TL_API tl_tensor *tl_t_(tl_tensor *input);

/** Makes `input`, which does not require grad, a dense tensor of `size` from its present offset.
 * One of that size already is left alone, unless a format is named. A storage that is too small is
 * exchanged for a larger copy, whose new elements are uninitialised; other tensors keep the old.
 *
 * @python Tensor.resize_(input, *size, memory_format=None)
 */
TL_API tl_tensor *tl_resize_(tl_tensor *input, tl_ints size, tl_memory_format memory_format);

/** tl_resize_() to the shape of `the_template`.
 *
 * @python resize_as_|Tensor.resize_as_(input, the_template, *, memory_format=contiguous_format)
 */
TL_API tl_tensor *tl_resize_as_(tl_tensor *input, tl_tensor *the_template,
                                tl_memory_format memory_format);

/** Gives `input` the memory and layout of `source`, which has its dtype and device.
 *
 * @python _set_(input, source)
 */
TL_API tl_tensor *tl_set_(tl_tensor *input, tl_tensor *source);

/** Joins tensors along a dimension that they have. This and the rest make copies.
 *
 * @python cat|concat|concatenate(tensors, dim=0, *, out=None)
 */
TL_API tl_tensor *tl_cat(tl_tensors tensors, int64_t dim);

/** Joins tensors of one shape along a new dimension.
 *
 * @python stack(tensors, dim=0, *, out=None)
 */
TL_API tl_tensor *tl_stack(tl_tensors tensors, int64_t dim);

/** Joins along the second dimension; vectors, along their only one.
 *
 * @python hstack(tensors, *, out=None)
 */
TL_API tl_tensor *tl_hstack(tl_tensors tensors);

/** Joins along the first dimension, taking vectors as rows.
 *
 * @python vstack|row_stack(tensors, *, out=None)
 */
TL_API tl_tensor *tl_vstack(tl_tensors tensors);

/** Joins along the third dimension, after tl_atleast_3d().
 *
 * @python dstack(tensors, *, out=None)
 */
TL_API tl_tensor *tl_dstack(tl_tensors tensors);

/** Joins along the second dimension, taking vectors as columns.
 *
 * @python column_stack(tensors, *, out=None)
 */
TL_API tl_tensor *tl_column_stack(tl_tensors tensors);

/** Reverses the order along each of `dims`.
 *
 * @python flip(input, dims)
 * @python Tensor.flip(input, *dims)
 */
TL_API tl_tensor *tl_flip(tl_tensor *input, tl_ints dims);

/** Tiles the input, with a count for each dimension. Extra counts add dimensions in front.
 *
 * @python Tensor.repeat(input, *repeats)
 */
TL_API tl_tensor *tl_repeat(tl_tensor *input, tl_ints repeats);

#endif
