/* NEON on 64-bit Arm. Included by simd.h. */
#include <arm_neon.h>

#include "cpu/simd/generic.h"

enum { VECTOR_REGISTERS = 32 };

#if TL_PRECISION == 32
#define INTRINSIC(stem) stem##_f32
typedef float32x4_t native_vec;
#else
#define INTRINSIC(stem) stem##_f64
typedef float64x2_t native_vec;
#endif

TL_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return (vec)INTRINSIC(vfmaq)((native_vec)c, (native_vec)a, (native_vec)b);
}

TL_INLINE vec vec_sqrt(vec a)
{
    return (vec)INTRINSIC(vsqrtq)((native_vec)a);
}

TL_INLINE qvec vec_low_product(qvec a, qvec b)
{
    return (qvec)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}

TL_INLINE bool vec_any(ivec mask)
{
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

TL_INLINE unsigned vec_bits(ivec mask)
{
    const uint32x4_t bits = {1, LANES == 4 ? 2 : 0, LANES == 4 ? 4 : 2, LANES == 4 ? 8 : 0};
    return vaddvq_u32((uint32x4_t)mask & bits);
}
