/* What the module and its cost model both need to know about bfloat16. */
#ifndef TALLOW_ONEDNN_BFLOAT16_H
#define TALLOW_ONEDNN_BFLOAT16_H

#include "kernel/conv.h"

/* For some weight gradients that are strided or three-dimensional, or whose filter outgrows the
 * input, oneDNN 2.6 and 3.13 report success with wrong numbers. */
static inline bool trusts_weight_grad(const tl_conv *conv)
{
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        if (conv->stride[axis] > 1 || tl_conv_window(conv, axis) > conv->input[axis])
            return false;
    return conv->rank < 3;
}

/* The CPU's instructions for multiplying it. */
typedef enum {
    NO_BFLOAT16 = 1,
    SLOW_VECTORS, /* Intel's AVX512-BF16, on fewer ports than float32 has */
    FAST_VECTORS, /* AMD's, at twice the rate of float32 */
    AMX_TILES,
} bfloat16_unit;

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux must offer the tiles' state, which a process then asks for, as oneDNN does. */
static inline bool kernel_offers_tiles(void)
{
    enum { GET_SUPPORTED_STATES = 0x1021, TILE_DATA = 18 };
    uint64_t states = 0;
    return syscall(SYS_arch_prctl, GET_SUPPORTED_STATES, &states) == 0 && states >> TILE_DATA & 1;
}

/* For a CPU that has AVX-512. Slow, since a virtual machine traps each query. */
static inline bfloat16_unit detect_bfloat16_unit(void)
{
    enum { AVX512_BF16_BIT = 5, AMX_BF16_BIT = 22 };
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) || !(eax >> AVX512_BF16_BIT & 1))
        return NO_BFLOAT16;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    if (edx >> AMX_BF16_BIT & 1 && kernel_offers_tiles())
        return AMX_TILES;
    __cpuid(0, eax, ebx, ecx, edx);
    return ebx == signature_AMD_ebx ? FAST_VECTORS : SLOW_VECTORS;
}
#else
static inline bfloat16_unit detect_bfloat16_unit(void)
{
    return NO_BFLOAT16;
}
#endif

#endif
