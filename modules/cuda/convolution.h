/* Convolution's three passes, by cuDNN where it can and by tallow's own kernels elsewhere. */
#ifndef TALLOW_CUDA_CONVOLUTION_H
#define TALLOW_CUDA_CONVOLUTION_H

#include "gpu.h"

tl_status gpu_convolve(const tl_device *device, gpu_work *work, const tl_kernel_call *call);

bool gpu_conv_prefers_channels_last(const tl_cuda_settings *settings, tl_dtype dtype,
                                    const tl_conv *conv);

#endif
