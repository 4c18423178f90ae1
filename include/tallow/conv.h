/* Convolution and transposed convolution.
 *
 * An input is [batch, channels, spatial sizes...], or lacks the batch. `bias` may be TL_NONE. The
 * result is channels-last if the input or the weight is. */
#ifndef TALLOW_CONV_H
#define TALLOW_CONV_H

#include <tallow/types.h>

/** Each list holds one value for each spatial axis, or one for all, or is empty for the default. */
typedef struct {
    tl_ints stride, padding, dilation;
    tl_ints output_padding;   /**< Transposed only: added to the far end of the result. */
    const char *padding_rule; /**< Not for transposed: "same" or "valid", in place of `padding`. */
    tl_optional_int groups;
    int64_t reserved[4];
} tl_conv_options;

/** `weight` is [out channels, in channels / groups, kernel sizes...].
 *
 * @python conv1d|nn.functional.conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
 * @python conv1d|nn.functional.conv1d(input, weight, bias=None, stride=1, padding:padding_rule="valid", dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                            const tl_conv_options *options);

/** @python conv2d|nn.functional.conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
 * @python conv2d|nn.functional.conv2d(input, weight, bias=None, stride=1, padding:padding_rule="valid", dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                            const tl_conv_options *options);

/** @python conv3d|nn.functional.conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
 * @python conv3d|nn.functional.conv3d(input, weight, bias=None, stride=1, padding:padding_rule="valid", dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                            const tl_conv_options *options);

/** `weight` is [in channels, out channels / groups, kernel sizes...].
 *
 * @python conv_transpose1d|nn.functional.conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
 */
TL_API tl_tensor *tl_conv_transpose1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                                      const tl_conv_options *options);

/** @python conv_transpose2d|nn.functional.conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1) */
TL_API tl_tensor *tl_conv_transpose2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                                      const tl_conv_options *options);

/** @python conv_transpose3d|nn.functional.conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1) */
TL_API tl_tensor *tl_conv_transpose3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                                      const tl_conv_options *options);

#endif
