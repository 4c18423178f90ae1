/* A float32 as its bits, and back. */
#ifndef TALLOW_CPU_COMMON_FLOAT_BITS_H
#define TALLOW_CPU_COMMON_FLOAT_BITS_H

#include <stdint.h>
#include <string.h>

static inline uint32_t tl_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float tl_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
