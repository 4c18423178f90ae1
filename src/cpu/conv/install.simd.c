#include "cpu/install.h"
#include "base/integers.h"
#include "cpu/conv/algorithms.h"
#include "cpu/conv/epilogue.h"

void TL_TUNED(tl_install_conv)(tl_cpu_kernels *kernels)
{
    static const tl_conv_algorithm *const algorithms[] = {
        &TL_TUNED(tl_gemm_conv),    &TL_TUNED(tl_depthwise_conv), &TL_TUNED(tl_narrow_conv),
        &TL_TUNED(tl_col2im_conv),  &TL_TUNED(tl_pointwise_conv), &TL_TUNED(tl_winograd_conv),
        &TL_TUNED(tl_stencil_conv), &TL_TUNED(tl_planar_conv),    &TL_TUNED(tl_tapwise_conv),
    };
    tl_conv_algorithms *list = &kernels->conv[REAL_DTYPE];
    for (int i = 0; i < TL_COUNT_OF(algorithms); i++)
        list->items[list->count++] = algorithms[i];
#if TL_PRECISION == 32
    list->items[list->count++] = &TL_TUNED(tl_nhwc_conv);
#endif
    kernels->find_coefficients[REAL_DTYPE] = tl_find_coefficients;
    for (int pass = 0; pass < TL_CONV_PASSES; pass++)
        kernels->takes_half[TL_KERNEL_CONV_FORWARD + pass] = true;
}
