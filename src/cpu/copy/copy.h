/* Rectangles of elements, moved between any layouts and dtypes. */
#ifndef TALLOW_CPU_COPY_COPY_H
#define TALLOW_CPU_COPY_COPY_H

#include "cpu/simd/simd.h"

typedef struct {
    char *data;
    int64_t stride, pitch; /* bytes between elements and between rows */
    tl_dtype dtype;
} tl_plane;

TL_INLINE char *tl_plane_at(tl_plane plane, int64_t row, int64_t i)
{
    return plane.data + row * plane.pitch + i * plane.stride;
}

TL_INLINE tl_plane tl_transposed_plane(tl_plane plane)
{
    return (tl_plane){plane.data, plane.pitch, plane.stride, plane.dtype};
}

/* Whether this precision, of the two that are compiled, is the one that copies `dtype`. */
static inline bool tl_moves_as_real(tl_dtype dtype)
{
    return (dtype == TL_I64 || dtype == TL_U64 || dtype == TL_F64) == (TL_PRECISION == 64);
}

/* The planes are disjoint, or alias exactly. */
void TL_TUNED(tl_copy_plane)(tl_plane to, tl_plane from, int64_t length, int64_t rows);

#endif
