/* Sampling of x [N, C, D, H, W] at the points of grid [N, d, h, w, rank], giving y [N, C, d, h, w].
 * A point is (x, y) or (x, y, z), and with two coordinates D and d are 1. Every array has the
 * call's dtype, TL_F32 or TL_F64, and the parameters are a tl_grid_params.
 *
 * TL_KERNEL_GRID_SAMPLE       y; x, grid
 * TL_KERNEL_GRID_SAMPLE_GRAD  dx, which is added to, and dgrid, either of them absent; dy, x, grid
 */
#ifndef TALLOW_KERNEL_GRID_H
#define TALLOW_KERNEL_GRID_H

#include "kernel/kernel.h"

enum { TL_GRID_SAMPLE_Y, TL_GRID_SAMPLE_X, TL_GRID_SAMPLE_GRID };
enum { TL_GRID_GRAD_DX, TL_GRID_GRAD_DGRID, TL_GRID_GRAD_DY, TL_GRID_GRAD_X, TL_GRID_GRAD_GRID };

typedef enum {
    TL_GRID_LINEAR,
    TL_GRID_NEAREST, /* halves go to even */
    TL_GRID_CUBIC,   /* with two coordinates only */
} tl_grid_mode;

/* Linear and nearest sampling apply the padding to the point; cubic sampling, to each tap. */
typedef enum {
    TL_GRID_ZEROS,
    TL_GRID_BORDER,
    TL_GRID_REFLECTION,
} tl_grid_padding;

typedef struct {
    tl_grid_mode mode;
    tl_grid_padding padding;
    bool aligns_corners;
} tl_grid_params;

/* Coordinates are clamped to this: far outside any input, yet finite in float32 once scaled. */
#define TL_GRID_MAX_COORDINATE 0x1p60

#endif
