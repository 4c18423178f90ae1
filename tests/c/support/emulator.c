#include "support/emulator.h"

#include <math.h>

bool emulator_misrounds_ties(tl_dtype dtype)
{
#ifdef __x86_64__
    enum { BITS_OF_2050 = 0x6801 };
    if (dtype == TL_F16 && is_small_run() && __builtin_cpu_supports("avx2")) {
        uint32_t halves;
        __asm__ volatile("vcvtps2ph $0, %1, %%xmm0; vmovd %%xmm0, %0"
                         : "=r"(halves)
                         : "x"(2049.0f)
                         : "xmm0");
        return (uint16_t)halves == BITS_OF_2050;
    }
#endif
    return false;
}

bool emulator_has_inexact_logl(void)
{
    volatile long double x = 1.4;
    return is_small_run() && fabsl(logl(x) - 0xA.C4616C899A4740Ap-5L) > 0x1p-60L;
}
