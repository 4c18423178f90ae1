/* Writing a large result with non-temporal stores, which saves reading each of its lines first. */
#ifndef TALLOW_CPU_SIMD_STREAMING_H
#define TALLOW_CPU_SIMD_STREAMING_H

#include "cpu/simd/simd.h"
#include "cpu/support/block_sizes.h"
#include "tensor/array.h"

/* Whether a result of this many elements would leave the caches before anything reads it. */
static inline bool is_worth_streaming(int64_t elements)
{
    return elements >= tl_block_items(TL_BLOCK_NON_TEMPORAL, sizeof(real));
}

/* vec_stream(to, value)   an aligned store that bypasses the caches
 * finish_streaming()      orders those before later stores
 */
#if defined(__AVX2__) && defined(INTRINSIC)

#if TL_VECTOR_BYTES == 64
#define vec_stream INTRINSIC(_mm512_stream)
#else
#define vec_stream INTRINSIC(_mm256_stream)
#endif
#define finish_streaming _mm_sfence

#else

/* Typed, so that the sanitizers hold every instruction set to the alignment. */
TL_INLINE void vec_stream(real *to, vec value)
{
    *(vec *)to = value;
}

TL_INLINE void finish_streaming(void)
{
}

#endif

/* Whether every vector along the dimensions that are dense together is whole and aligned. */
static inline bool has_aligned_vectors(const tl_array *array, int64_t dense_length)
{
    for (int dim = 0; dim < array->ndim; dim++) {
        int64_t stride = array->strides[dim];
        if (array->shape[dim] > 1 && (stride < 0 || stride >= dense_length) && stride % LANES != 0)
            return false;
    }
    return dense_length % LANES == 0 && (uintptr_t)array->data % sizeof(vec) == 0;
}

#endif
