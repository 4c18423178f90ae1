/* Vectors for kernels that are written once and compiled for each instruction set and precision.
 *
 * The build defines TL_ISA, TL_ISA_HEADER and TL_PRECISION. A kernel uses `real` and `vec`, C's
 * operators on them, and the functions here. No load or store needs alignment. */
#ifndef TALLOW_CPU_SIMD_SIMD_H
#define TALLOW_CPU_SIMD_SIMD_H

#include <math.h>
#include <string.h>

#include <tallow/types.h>

#include "base/inline.h"

/* Gives an external name its own symbol in each compilation: name_avx2_f32. */
#define TL_TUNED(name) TL_TUNED_EXPANDED(name, TL_ISA, TL_PRECISION)
#define TL_TUNED_EXPANDED(name, isa, precision) TL_TUNED_JOINED(name, isa, precision)
#define TL_TUNED_JOINED(name, isa, precision) name##_##isa##_f##precision

#if TL_PRECISION == 32
typedef float real;
typedef int32_t real_bits;
#define REAL_DTYPE TL_F32
#define INTEGER_DTYPE TL_I32
#else
typedef double real;
typedef int64_t real_bits;
#define REAL_DTYPE TL_F64
#define INTEGER_DTYPE TL_I64
#endif

#define LANES (TL_VECTOR_BYTES * 8 / TL_PRECISION)

typedef real vec __attribute__((vector_size(TL_VECTOR_BYTES)));

/* Integers as wide as the lanes. A comparison gives all ones where it holds. */
typedef real_bits ivec __attribute__((vector_size(TL_VECTOR_BYTES)));

/* 64-bit lanes, whatever the precision. */
typedef uint64_t qvec __attribute__((vector_size(TL_VECTOR_BYTES)));

/* Defines VECTOR_REGISTERS and:
 *   vec_fma(a, b, c)            a * b + c, rounded once where the hardware can
 *   vec_sqrt(a)
 *   vec_max(a, b)               a > b ? a : b, which is b if either is NaN
 *   vec_min(a, b)               a < b ? a : b, likewise
 *   vec_low_product(a, b)       of two qvecs: the whole product of each lane's low 32 bits
 *   vec_any(mask)
 *   vec_bits(mask)              bit i is set if lane i is
 *   vec_load_first(p, n)        n lanes, 0 <= n <= LANES, and zero in the rest
 *   vec_store_first(p, a, n)    neither touches memory past those lanes
 */
#include TL_ISA_HEADER

TL_INLINE vec vec_load(const real *from)
{
    vec loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

TL_INLINE void vec_store(real *to, vec value)
{
    memcpy(to, &value, sizeof value);
}

TL_INLINE vec vec_splat(real value)
{
    return value - (vec){0}; /* adding would lose the sign of -0 */
}

/* The bits at `element` in every lane, whatever they mean. */
TL_INLINE vec vec_splat_bits(const void *element)
{
    real_bits bits;
    memcpy(&bits, element, sizeof bits);
    return (vec)((ivec){0} + bits);
}

TL_INLINE vec vec_select(ivec mask, vec if_set, vec if_clear)
{
    return (vec)((mask & (ivec)if_set) | (~mask & (ivec)if_clear));
}

#if LANES == 2
#define LANES_ZIP_LOW 0, 2
#define LANES_ZIP_HIGH 1, 3
#define LANES_EVEN 0, 2
#define LANES_ODD 1, 3
#elif LANES == 4
#define LANES_ZIP_LOW 0, 4, 1, 5
#define LANES_ZIP_HIGH 2, 6, 3, 7
#define LANES_EVEN 0, 2, 4, 6
#define LANES_ODD 1, 3, 5, 7
#elif LANES == 8
#define LANES_ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define LANES_ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define LANES_EVEN 0, 2, 4, 6, 8, 10, 12, 14
#define LANES_ODD 1, 3, 5, 7, 9, 11, 13, 15
#else
#define LANES_ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define LANES_ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define LANES_EVEN 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define LANES_ODD 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#endif

#ifdef __clang__
#define VEC_SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define VEC_SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (ivec){lanes})
#endif

/* a0 b0 a1 b1 ... from the low or the high halves. */
TL_INLINE vec vec_zip_low(vec a, vec b)
{
    return VEC_SHUFFLE(a, b, LANES_ZIP_LOW);
}

TL_INLINE vec vec_zip_high(vec a, vec b)
{
    return VEC_SHUFFLE(a, b, LANES_ZIP_HIGH);
}

/* Every second lane of a, then of b. */
TL_INLINE vec vec_even(vec a, vec b)
{
    return VEC_SHUFFLE(a, b, LANES_EVEN);
}

TL_INLINE vec vec_odd(vec a, vec b)
{
    return VEC_SHUFFLE(a, b, LANES_ODD);
}

TL_INLINE real vec_sum(vec a)
{
#pragma GCC unroll 4
    for (int live = LANES; live > 1; live /= 2)
        a = vec_even(a, a) + vec_odd(a, a);
    return a[0];
}

TL_INLINE void vec_transpose(vec rows[LANES])
{
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
        vec zipped[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = vec_zip_low(rows[i], rows[i + LANES / 2]);
            zipped[2 * i + 1] = vec_zip_high(rows[i], rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}

#endif
