/* Applies a window table to [N, C, D, H, W] a tile at a time, vectorised over channels.
 *
 * Every window then has the same shape in all lanes, whatever its stride, padding or size. An array
 * that is not channels-last (NHWC) is transposed through a packed buffer, tile by tile. Half
 * precision is converted through one. */
#ifndef TALLOW_CPU_POOL_WINDOW_TILES_H
#define TALLOW_CPU_POOL_WINDOW_TILES_H

#include "cpu/kernels.h"
#include "cpu/pool/windows.h"
#include "cpu/simd/simd.h"

/* A block of positions with contiguous channels. `data` is its first position. */
typedef struct {
    real *data;
    int64_t first[3], count[3], strides[3];
} tl_tile_view;

typedef struct {
    const tl_window_table *windows;
    const int64_t *input_sizes; /* of the three whole axes */
    int64_t channels;           /* at least LANES */
    tl_tile_view in, out;
    real_bits *indices; /* [out's positions][channels], or NULL if they are not wanted */
} tl_window_tile;

/* The offset of a position that is given along the whole axis. */
TL_INLINE int64_t tl_tile_view_offset(const tl_tile_view *view, int axis, int64_t position)
{
    return (position - view->first[axis]) * view->strides[axis];
}

/* For a rare case. The reference kernels add in their outputs, so a call that has halves is left to
 * the launcher to widen. */
static inline tl_status tl_run_reference_unless_half(const tl_kernel_call *call)
{
    return tl_has_half(call) ? TL_ERR_UNSUPPORTED : tl_cpu_run_reference(call);
}

/* For any call that tl_window_table_of() takes. `compute` fills one tile's outputs. */
tl_status TL_TUNED(tl_run_windows)(const tl_kernel_call *call,
                                   void (*compute)(const tl_window_tile *tile));

/* The same for windows that have weights: average pooling and resampling. */
tl_status TL_TUNED(tl_run_weighted_windows)(const tl_kernel_call *call);

#endif
