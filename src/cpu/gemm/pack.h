/* Packing: copying between arrays with any strides and the blocked layout that kernels compute in.
 *
 * That layout is [channels / LANES][items][LANES], as in oneDNN's nChw16c. An item is a pixel, a
 * tap or a row of a matrix, and a "channel" is whatever goes in the lanes. Each [items][LANES] slab
 * is called a plane.
 *
 * A copy is described in two halves, so that one list of items serves many channels. `tl_runs`
 * lists the items, as evenly spaced runs in the array and in a plane, and leaves padding out.
 * `planes` gives the channels. Contiguous channels (NHWC) move as whole vectors. Contiguous items
 * (NCHW) are transposed in registers. Anything else moves an element at a time.
 *
 * A buffer always holds `real`. An array may hold half precision, which is widened as it is packed
 * and rounded as it is unpacked, so only an array of `real` is ever read or written in place. */
#ifndef TALLOW_CPU_GEMM_PACK_H
#define TALLOW_CPU_GEMM_PACK_H

#include "cpu/simd/half.h"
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
    tl_address array;
    int64_t channels, channel_step;
    real *buffer;
    int64_t plane_step;
    /* If over 1, each lane is a group with this many contiguous channels, its members. Member m has
     * its own planes, m * member_step into the buffer. */
    int64_t members, member_step;
} planes;

TL_INLINE real load_at(tl_address first, int64_t offset)
{
    return real_load_as(element_as(first.data, offset, first.dtype), first.dtype);
}

TL_INLINE void store_at(tl_address first, int64_t offset, real value)
{
    real_store_as(element_as(first.data, offset, first.dtype), value, first.dtype);
}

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

/* Cycles to pack or unpack one vector, by the array's steps. */
static inline double move_cost(int64_t channel_step, int64_t item_step)
{
    return channel_step == 1 ? 2 : item_step == 1 ? 0.45 * LANES : 1.2 * LANES;
}

/* Extra cycles for each pixel of an NHWC group so narrow that it shares cache lines with the next,
 * which then loads them again. */
static inline double sharing_cost(int64_t groups, int64_t channels, int64_t channel_step)
{
    return groups > 1 && channel_step == 1 && channels * sizeof(real) < 2 * TL_CACHE_LINE ? 8 : 0;
}

/* From the array to the buffer. Lanes past the last channel become zero. */
void tl_pack_planes(const tl_runs *runs, planes p);

/* From the buffer to the array. */
void tl_unpack_planes(const tl_runs *runs, planes p);

/* The same with non-temporal stores, for channels of `real` that are contiguous and make whole,
 * aligned vectors. */
void tl_unpack_planes_non_temporal(const tl_runs *runs, planes p);

/* These three have a plane for each channel. The first packs elements as they are, the second
 * broadcasts each to a vector, and the third unpacks the sum of each vector's lanes. */
void tl_pack_elements(const tl_runs *runs, planes p);
void tl_pack_broadcast(const tl_runs *runs, planes p);
void tl_unpack_lane_sums(const tl_runs *runs, planes p);

/* Zeroes the padding: whatever `runs`, which must ascend and hold whole vectors, leave out of
 * `count` planes of `size` elements, `step` apart. */
void tl_clear_gaps(const tl_runs *runs, real *buffer, int64_t size, int64_t count, int64_t step);

/* Adds to the `count` elements of `first` those of `others` more buffers, `step` apart, in order.
 * The count is a multiple of LANES. */
void tl_reduce_split_k(real *first, int64_t count, int64_t others, int64_t step);

#endif
