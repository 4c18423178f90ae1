/* The native convolution algorithms, which install.simd.c lists. */
#ifndef TALLOW_CPU_CONV_ALGORITHMS_H
#define TALLOW_CPU_CONV_ALGORITHMS_H

#include "cpu/simd/simd.h"
#include "kernel/conv_algorithm.h"

extern const tl_conv_algorithm TL_TUNED(tl_gemm_conv);
extern const tl_conv_algorithm TL_TUNED(tl_depthwise_conv);
extern const tl_conv_algorithm TL_TUNED(tl_narrow_conv);
extern const tl_conv_algorithm TL_TUNED(tl_stencil_conv);
extern const tl_conv_algorithm TL_TUNED(tl_planar_conv);
extern const tl_conv_algorithm TL_TUNED(tl_tapwise_conv);
extern const tl_conv_algorithm TL_TUNED(tl_col2im_conv);
extern const tl_conv_algorithm TL_TUNED(tl_pointwise_conv);
extern const tl_conv_algorithm TL_TUNED(tl_winograd_conv);
extern const tl_conv_algorithm TL_TUNED(tl_nhwc_conv); /* float32 only */

#endif
