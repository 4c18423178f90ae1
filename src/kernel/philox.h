/* Philox4x32-10, and the ways its words become numbers.
 *
 * The reference, tuned and GPU kernels share these functions, which is why they agree bit for bit.
 * The float32 ones have no branch, library call or fused operation, so a loop over them vectorises
 * and rounds alike on every instruction set. */
#ifndef TALLOW_KERNEL_PHILOX_H
#define TALLOW_KERNEL_PHILOX_H

#include <math.h>

#include "kernel/random.h"
#include "tensor/element.h"

enum { TL_PHILOX_WORDS = 4, TL_PHILOX_ROUNDS = 10 };

#define TL_PHILOX_MULTIPLIER_0 0xD2511F53u
#define TL_PHILOX_MULTIPLIER_1 0xCD9E8D57u
#define TL_PHILOX_KEY_STEP_0 0x9E3779B9u
#define TL_PHILOX_KEY_STEP_1 0xBB67AE85u

TL_INLINED_FORMULA void tl_philox(uint32_t words[TL_PHILOX_WORDS], uint64_t seed, uint64_t draw,
                                  uint64_t block)
{
    uint32_t a = (uint32_t)block, b = (uint32_t)(block >> 32);
    uint32_t c = (uint32_t)draw, d = (uint32_t)(draw >> 32);
    TL_UNROLL(10)
    for (uint32_t round = 0; round < TL_PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)a * TL_PHILOX_MULTIPLIER_0;
        uint64_t second = (uint64_t)c * TL_PHILOX_MULTIPLIER_1;
        a = (uint32_t)(second >> 32) ^ b ^ ((uint32_t)seed + round * TL_PHILOX_KEY_STEP_0);
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ ((uint32_t)(seed >> 32) + round * TL_PHILOX_KEY_STEP_1);
        d = (uint32_t)first;
    }
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
}

/* In [0, 1), evenly spaced. */
TL_INLINED_FORMULA float tl_unit_float(uint32_t word)
{
    return (float)(int32_t)(word >> 8) * 0x1p-24f;
}

TL_INLINED_FORMULA double tl_unit_double(const uint32_t words[2])
{
    return (double)(int64_t)(((uint64_t)words[1] << 32 | words[0]) >> 11) * 0x1p-53;
}

/* Scales a 128-bit fraction, so that no value is favoured by more than one part in 2^64. */
TL_INLINED_FORMULA int64_t tl_integer_between(const uint32_t words[4], int64_t lowest,
                                              int64_t highest)
{
    uint64_t low = (uint64_t)words[1] << 32 | words[0], high = (uint64_t)words[3] << 32 | words[2];
    __uint128_t count = (__uint128_t)((uint64_t)highest - (uint64_t)lowest) + 1;
    return (int64_t)((uint64_t)lowest + (uint64_t)((high * count + (low * count >> 64)) >> 64));
}

/* A word is below this with the given probability. */
TL_INLINED_FORMULA uint64_t tl_word_threshold(double probability)
{
    return (uint64_t)(probability * 0x1p32 + 0.5);
}

/* sqrt(-2 log u) for a u in (0, 1], by the series of log((1 + s) / (1 - s)). */
TL_INLINED_FORMULA float tl_normal_radius(uint32_t word)
{
    const uint32_t root_of_half = 0x3F3504F3;
    uint32_t bits = tl_bits_of_float((float)(int32_t)(word >> 1) + 0.5f) - root_of_half;
    float halvings = (float)(31 - ((int32_t)bits >> 23));
    float mantissa = tl_float_of_bits((bits & 0x7FFFFF) + root_of_half);
    float s = (mantissa - 1) / (mantissa + 1), ss = s * s;
    float series = 4 + ss * (4.0f / 3 + ss * (4.0f / 5 + ss * (4.0f / 7 + ss * (4.0f / 9))));
    return sqrtf(halvings * (float)(2 * M_LN2) - s * series);
}

/* Box and Muller's two standard normal values from two words. The second word gives an angle
 * within an eighth of a turn of zero, and its lowest bits move that to one of the four quarters. */
TL_INLINED_FORMULA void tl_normal_floats(uint32_t for_radius, uint32_t for_angle, float *first,
                                         float *second)
{
    float x = (float)((int32_t)for_angle >> 8) * (float)(M_PI_4 * 0x1p-23), xx = x * x;
    float sine =
        x + x * xx * (-1.0f / 6 + xx * (1.0f / 120 + xx * (-1.0f / 5040 + xx * (1.0f / 362880))));
    float cosine = 1 + xx * (-0.5f + xx * (1.0f / 24 + xx * (-1.0f / 720 + xx * (1.0f / 40320))));
    float radius = tl_normal_radius(for_radius);
    uint32_t across = tl_bits_of_float(radius * cosine), up = tl_bits_of_float(radius * sine);
    uint32_t swap = (across ^ up) & (0 - (for_angle & 1)), sign = for_angle >> 1 << 31;
    *first = tl_float_of_bits(across ^ swap ^ sign);
    *second = tl_float_of_bits(up ^ swap ^ sign);
}

TL_INLINED_FORMULA void tl_normal_doubles(const uint32_t words[4], double *first, double *second)
{
    double radius = sqrt(-2 * log(1 - tl_unit_double(words)));
    double angle = 2 * M_PI * tl_unit_double(words + 2);
    *first = radius * cos(angle);
    *second = radius * sin(angle);
}

#endif
