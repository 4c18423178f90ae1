/* Convolution and transposed convolution.
 *
 * An input is [batch, channels, spatial sizes...], or lacks the batch. `bias` may be TL_NONE. The
 * result has PyTorch's strides: over two axes, it is channels-last (NHWC) if the input or the
 * weight is. Integers are convolved exactly, and fail where a sum could pass 2^40. */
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

/** Convolution over the length. `weight` is [out channels, in channels / groups, kernel size].
 *
 * @python conv1d|nn.functional.conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
 * @python conv1d|nn.functional.conv1d(input, weight, bias=None, stride=1, padding:padding_rule="valid", dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                            const tl_conv_options *options);

/** Convolution over the height and width. `weight` is [out, in / groups, kH, kW].
 *
 * @python conv2d|nn.functional.conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
 * @python conv2d|nn.functional.conv2d(input, weight, bias=None, stride=1, padding:padding_rule="valid", dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                            const tl_conv_options *options);

/** Convolution over the depth, height and width. `weight` is [out, in / groups, kD, kH, kW].
 *
 * @python conv3d|nn.functional.conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)
 * @python conv3d|nn.functional.conv3d(input, weight, bias=None, stride=1, padding:padding_rule="valid", dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                            const tl_conv_options *options);

/** The adjoint of conv1d. `weight` is [in channels, out channels / groups, kernel size].
 *
 * @python conv_transpose1d|nn.functional.conv_transpose1d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
 */
TL_API tl_tensor *tl_conv_transpose1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                                      const tl_conv_options *options);

/** The adjoint of conv2d. `weight` is [in, out / groups, kH, kW].
 *
 * @python conv_transpose2d|nn.functional.conv_transpose2d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
 */
TL_API tl_tensor *tl_conv_transpose2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                                      const tl_conv_options *options);

/** The adjoint of conv3d. `weight` is [in, out / groups, kD, kH, kW].
 *
 * @python conv_transpose3d|nn.functional.conv_transpose3d(input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)
 */
TL_API tl_tensor *tl_conv_transpose3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                                      const tl_conv_options *options);

/** The gradient of a convolution for its input, whose shape is `input_size`, batch included.
 *
 * @python _conv_input_grad(input_size, weight, grad_output, stride=1, padding=0, dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv_input_grad(tl_ints input_size, tl_tensor *weight, tl_tensor *grad_output,
                                     const tl_conv_options *options);

/** The gradient of a convolution for its weight, whose shape is `weight_size`.
 *
 * @python _conv_weight_grad(input, weight_size, grad_output, stride=1, padding=0, dilation=1, groups=1)
 */
TL_API tl_tensor *tl_conv_weight_grad(tl_tensor *input, tl_ints weight_size, tl_tensor *grad_output,
                                      const tl_conv_options *options);

/** Splits the channels of [batch, channels, sizes...] into `groups` and interleaves them, so that
 * the next grouped convolution mixes the groups.
 *
 * @python channel_shuffle|nn.functional.channel_shuffle|nn.functional.native_channel_shuffle(input, groups)
 */
TL_API tl_tensor *tl_channel_shuffle(tl_tensor *input, int64_t groups);

#endif
