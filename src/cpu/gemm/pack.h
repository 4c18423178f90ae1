/* Moving data between arrays with any strides and the one layout that the kernels compute in.
 *
 * A plane is a sequence of vectors, one for each item: a pixel, a tap, a row. Its lanes hold LANES
 * neighbouring channels, or columns, and further channels go in further planes. */
#ifndef TALLOW_CPU_GEMM_PACK_H
#define TALLOW_CPU_GEMM_PACK_H

#include "cpu/simd/simd.h"
#include "cpu/support/blocking.h"

#define tl_pack_planes TL_TUNED(tl_pack_planes)
#define tl_unpack_planes TL_TUNED(tl_unpack_planes)
#define tl_unpack_planes_non_temporal TL_TUNED(tl_unpack_planes_non_temporal)
#define tl_pack_elements TL_TUNED(tl_pack_elements)
#define tl_pack_broadcast TL_TUNED(tl_pack_broadcast)
#define tl_unpack_lane_sums TL_TUNED(tl_unpack_lane_sums)
#define tl_clear_gaps TL_TUNED(tl_clear_gaps)
#define tl_reduce_split_k TL_TUNED(tl_reduce_split_k)

/* The channels of an array that go in the lanes, and the planes that hold them. */
typedef struct {
    real *array;
    int64_t channels, channel_step;
    real *buffer;
    int64_t plane_step;
    /* If over 1, each channel is the first of this many neighbours, which have planes of their own.
     */
    int64_t members, member_step;
} planes;

static inline int64_t vectors_for(int64_t channels)
{
    return (channels + LANES - 1) / LANES;
}

/* At least `elements`, and an odd number of cache lines, so that planes fall in different sets. */
static inline int64_t staggered(int64_t elements)
{
    int64_t line = TL_CACHE_LINE / sizeof(real);
    return ((elements + line - 1) / line | 1) * line;
}

/* Cycles to gather or scatter one vector, by the array's steps. */
static inline double move_cost(int64_t channel_step, int64_t item_step)
{
    return channel_step == 1 ? 2 : item_step == 1 ? 0.45 * LANES : 1.2 * LANES;
}

/* Further cycles for each pixel of a group whose channels are so few that it shares its cache lines
 * with the next, and so moves them again. */
static inline double sharing_cost(int64_t groups, int64_t channels, int64_t channel_step)
{
    return groups > 1 && channel_step == 1 && channels * sizeof(real) < 2 * TL_CACHE_LINE ? 8 : 0;
}

/* From the array to the buffer. Lanes past the last channel become zero. */
void tl_pack_planes(const tl_runs *runs, planes p);

/* From the buffer to the array. */
void tl_unpack_planes(const tl_runs *runs, planes p);

/* The same with non-temporal stores, for channels that are neighbours and make whole, aligned
 * vectors. */
void tl_unpack_planes_non_temporal(const tl_runs *runs, planes p);

/* These three take one plane for each channel. The first copies an element to an element, the
 * second to all the lanes of a vector; the third stores the sum of a vector's lanes. */
void tl_pack_elements(const tl_runs *runs, planes p);
void tl_pack_broadcast(const tl_runs *runs, planes p);
void tl_unpack_lane_sums(const tl_runs *runs, planes p);

/* Zeroes what ascending runs of whole vectors leave out of `count` planes of `size` elements. */
void tl_clear_gaps(const tl_runs *runs, real *buffer, int64_t size, int64_t count, int64_t step);

/* Adds to the `count` elements of `first` those of `others` more buffers, `step` apart, in order.
 * The count is a multiple of LANES. */
void tl_reduce_split_k(real *first, int64_t count, int64_t others, int64_t step);

#endif
