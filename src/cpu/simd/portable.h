/* Whatever vectors the compiler can make for any CPU. Included by simd.h.
 * Built 64 bytes wide as "portable16", it runs AVX-512's blocking on CPUs that lack it. */
#include "cpu/simd/generic.h"

enum { VECTOR_REGISTERS = TL_VECTOR_BYTES == 64 ? 32 : 16 };

TL_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

TL_INLINE vec vec_sqrt(vec a)
{
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = (real)sqrt(a[lane]);
    return a;
}

TL_INLINE qvec vec_low_product(qvec a, qvec b)
{
    return (a & UINT32_MAX) * (b & UINT32_MAX);
}

TL_INLINE bool vec_any(ivec mask)
{
    real_bits any = 0;
    for (int lane = 0; lane < LANES; lane++)
        any |= mask[lane];
    return any != 0;
}

TL_INLINE unsigned vec_bits(ivec mask)
{
    unsigned bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= (unsigned)mask[lane] & 1u << lane;
    return bits;
}
