/* Operators that copy elements to new places without changing them. */
#ifndef TALLOW_REARRANGE_H
#define TALLOW_REARRANGE_H

#include <tallow/types.h>

/** `pad` holds pairs of amounts, before and after, starting with the last dimension. A negative
 * amount crops. `mode` is "constant" (or NULL), which fills with `value`, or "reflect", "replicate"
 * or "circular", which pad one to three dimensions that follow one or two others.
 *
 * @python nn.functional.pad(input, pad, mode="constant", value=None)
 */
TL_API tl_tensor *tl_pad(tl_tensor *input, tl_ints pad, const char *mode, double value);

/** [..., C r r, H, W] becomes [..., C, H r, W r].
 *
 * @python pixel_shuffle|nn.functional.pixel_shuffle(input, upscale_factor)
 */
TL_API tl_tensor *tl_pixel_shuffle(tl_tensor *input, int64_t upscale_factor);

/** @python pixel_unshuffle|nn.functional.pixel_unshuffle(input, downscale_factor) */
TL_API tl_tensor *tl_pixel_unshuffle(tl_tensor *input, int64_t downscale_factor);

/** Each list holds two values, or one for both axes, or is empty for the default. */
typedef struct {
    tl_ints dilation, padding, stride;
    int64_t reserved[4];
} tl_patch_options;

/** The patches that a convolution would see, as columns: [N, C, H, W] becomes
 * [N, C kH kW, patches]. The batch may be left out.
 *
 * @python nn.functional.unfold(input, kernel_size, dilation=1, padding=0, stride=1)
 */
TL_API tl_tensor *tl_unfold(tl_tensor *input, tl_ints kernel_size, const tl_patch_options *options);

/** Puts such columns back into an image of `output_size`, adding where patches overlap.
 *
 * @python nn.functional.fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1)
 */
TL_API tl_tensor *tl_fold(tl_tensor *input, tl_ints output_size, tl_ints kernel_size,
                          const tl_patch_options *options);

/** The rows of `weight` that the integers in `input` name. Row `padding_idx` gets no gradient.
 *
 * @python _embedding(input, weight, padding_idx=None)
 */
TL_API tl_tensor *tl_embedding(tl_tensor *input, tl_tensor *weight, tl_optional_int padding_idx);

#endif
