/* From the words of one of Philox's blocks to the elements of TL_KERNEL_RANDOM. */
#ifndef TALLOW_KERNEL_RANDOM_FORMULAS_H
#define TALLOW_KERNEL_RANDOM_FORMULAS_H

#include "kernel/philox.h"

/* How many elements a block gives. `dtype` is the call's. */
TL_FORMULA int tl_elements_per_block(tl_distribution distribution, tl_dtype dtype)
{
    if (distribution == TL_RANDOM_INTEGER)
        return 1;
    return dtype == TL_F64 && distribution != TL_RANDOM_BERNOULLI ? 2 : TL_PHILOX_WORDS;
}

/* Element `i` of a block, for any distribution but that of integers, before tl_within_range(). */
TL_INLINED_FORMULA double tl_random_real(const tl_random_params *params,
                                         const uint32_t words[TL_PHILOX_WORDS], int i,
                                         tl_dtype dtype)
{
    double a = params->a, b = params->b;
    if (params->distribution == TL_RANDOM_BERNOULLI)
        return words[i] < tl_word_threshold(a) ? b : 0;
    if (params->distribution == TL_RANDOM_UNIFORM)
        return dtype == TL_F64 ? a + (b - a) * tl_unit_double(words + i % 2 * 2)
                               : (float)a + (float)(b - a) * tl_unit_float(words[i]);
    if (dtype == TL_F64) {
        double first, second;
        tl_normal_doubles(words, &first, &second);
        return a + b * (i % 2 ? second : first);
    }
    float first, second;
    tl_normal_floats(words[i / 2 * 2], words[i / 2 * 2 + 1], &first, &second);
    return (float)a + (float)b * (i % 2 ? second : first);
}

TL_FORMULA double tl_as_stored(double value, tl_dtype dtype)
{
    tl_any_element element = {0};
    tl_store_real(&element, dtype, value);
    return tl_load_real(&element, dtype);
}

/* A uniform value that would round to the upper bound in the output's dtype becomes the lower. */
TL_FORMULA double tl_within_range(const tl_random_params *params, double value, tl_dtype stored)
{
    bool is_too_high = params->distribution == TL_RANDOM_UNIFORM &&
                       tl_as_stored(value, stored) >= tl_as_stored(params->b, stored);
    return is_too_high ? params->a : value;
}

#endif
