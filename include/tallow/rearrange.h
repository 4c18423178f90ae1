/* Operators that copy elements to new places without changing them. */
#ifndef TALLOW_REARRANGE_H
#define TALLOW_REARRANGE_H

#include <tallow/types.h>

/** Reverses the second dimension.
 *
 * @python fliplr|Tensor.fliplr(input)
 */
TL_API tl_tensor *tl_fliplr(tl_tensor *input);

/** Reverses the first dimension.
 *
 * @python flipud|Tensor.flipud(input)
 */
TL_API tl_tensor *tl_flipud(tl_tensor *input);

/** `k` quarter turns from the first of `dims` towards the second; 0 and 1 for TL_NO_INTS.
 *
 * @python rot90|Tensor.rot90(input, k=1, dims=None)
 */
TL_API tl_tensor *tl_rot90(tl_tensor *input, int64_t k, tl_ints dims);

/** Shifts towards the end, and wraps around to the start. Without `dims`, over all the elements in
 * row-major order.
 *
 * @python roll|Tensor.roll(input, shifts, dims=None)
 */
TL_API tl_tensor *tl_roll(tl_tensor *input, tl_ints shifts, tl_ints dims);

/** tl_repeat(), with ones before a list that is too short.
 *
 * @python tile(input, dims)
 * @python Tensor.tile(input, *dims)
 */
TL_API tl_tensor *tl_tile(tl_tensor *input, tl_ints dims);

/** Repeats each slice along `dim`, or each element, where it stands. `repeats` holds one count, or
 * one for each. `output_size` is checked against the length of the result.
 *
 * @python repeat_interleave|Tensor.repeat_interleave(input, repeats, dim=None, *, output_size=None)
 */
TL_API tl_tensor *tl_repeat_interleave(tl_tensor *input, tl_operand *repeats, tl_optional_int dim,
                                       tl_optional_int output_size);

/** The same for 0, 1, 2 and so on.
 *
 * @python repeat_interleave(repeats, *, output_size=None)
 */
TL_API tl_tensor *tl_repeated_indices(tl_tensor *repeats, tl_optional_int output_size);

/** For a vector, the matrix with that diagonal; for a matrix, a copy of its diagonal.
 *
 * @python diag|Tensor.diag(input, diagonal=0, *, out=None)
 */
TL_API tl_tensor *tl_diag(tl_tensor *input, int64_t diagonal);

/** A matrix with the tensors along its diagonal, and zeros elsewhere. A vector counts as a row.
 *
 * @python _block_diag(tensors)
 */
TL_API tl_tensor *tl_block_diag(tl_tensors tensors);

/** Zeros whose tl_diagonal() is `input`.
 *
 * @python diag_embed|Tensor.diag_embed(input, offset=0, dim1=-2, dim2=-1)
 */
TL_API tl_tensor *tl_diag_embed(tl_tensor *input, int64_t offset, int64_t dim1, int64_t dim2);

/** The matrix with all the elements of `input` on a diagonal.
 *
 * @python diagflat|Tensor.diagflat(input, offset=0)
 */
TL_API tl_tensor *tl_diagflat(tl_tensor *input, int64_t offset);

/** With `wrap`, the diagonal of a tall matrix starts again after a gap of one row.
 *
 * @python Tensor.fill_diagonal_(input, fill_value, wrap=False)
 */
TL_API tl_tensor *tl_fill_diagonal_(tl_tensor *input, tl_operand *fill_value, bool wrap);

/** Zeroes what lies above a diagonal of the last two dimensions.
 *
 * @python tril|Tensor.tril(input, diagonal=0, *, out=None)
 */
TL_API tl_tensor *tl_tril(tl_tensor *input, int64_t diagonal);

/** @python Tensor.tril_(input, diagonal=0) */
TL_API tl_tensor *tl_tril_(tl_tensor *input, int64_t diagonal);

/** Zeroes what lies below it.
 *
 * @python triu|Tensor.triu(input, diagonal=0, *, out=None)
 */
TL_API tl_tensor *tl_triu(tl_tensor *input, int64_t diagonal);

/** @python Tensor.triu_(input, diagonal=0) */
TL_API tl_tensor *tl_triu_(tl_tensor *input, int64_t diagonal);

/** int64, with a new last dimension that is 1 at each class. -1 classes means as many as needed.
 *
 * @python nn.functional.one_hot(input, num_classes=-1)
 */
TL_API tl_tensor *tl_one_hot(tl_tensor *input, int64_t num_classes);

/** `pad` holds pairs of amounts, before and after, starting with the last dimension. A negative
 * amount crops. `mode` is "constant" (or NULL), which fills with `value`, or "reflect", "replicate"
 * or "circular", which pad one to three dimensions that follow one or two others.
 *
 * @python nn.functional.pad(input, pad, mode="constant", value=None)
 * @python constant_pad_nd(input, pad, value=0.0)
 */
TL_API tl_tensor *tl_pad(tl_tensor *input, tl_ints pad, const char *mode, double value);

/** [..., C r r, H, W] becomes [..., C, H r, W r].
 *
 * @python pixel_shuffle|nn.functional.pixel_shuffle(input, upscale_factor)
 */
TL_API tl_tensor *tl_pixel_shuffle(tl_tensor *input, int64_t upscale_factor);

/** The inverse of pixel_shuffle.
 *
 * @python pixel_unshuffle|nn.functional.pixel_unshuffle(input, downscale_factor)
 */
TL_API tl_tensor *tl_pixel_unshuffle(tl_tensor *input, int64_t downscale_factor);

/** Each list holds two values, or one for both axes, or is empty for the default. */
typedef struct {
    tl_ints dilation, padding, stride;
    int64_t reserved[4];
} tl_patch_options;

/** im2col. The patches of a convolution, as columns: [N, C, H, W] becomes [N, C kH kW, patches].
 * The batch may be left out.
 *
 * @python nn.functional.unfold(input, kernel_size, dilation=1, padding=0, stride=1)
 */
TL_API tl_tensor *tl_unfold(tl_tensor *input, tl_ints kernel_size, const tl_patch_options *options);

/** col2im. Puts columns back into an image of `output_size`, adding where patches overlap.
 *
 * @python nn.functional.fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1)
 */
TL_API tl_tensor *tl_fold(tl_tensor *input, tl_ints output_size, tl_ints kernel_size,
                          const tl_patch_options *options);

#endif
