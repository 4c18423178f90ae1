/* Reading an image at other positions than its own. */
#ifndef TALLOW_RESAMPLE_H
#define TALLOW_RESAMPLE_H

#include <tallow/types.h>

/** Give either `size`, or a scale for every spatial axis. */
typedef struct {
    tl_ints size;                  /**< One value for each spatial axis, or one for all. */
    tl_optional_real scale_factor; /**< For each axis that has no scale of its own below. */
    tl_optional_real depth_scale, height_scale, width_scale;
    /** "nearest" (the default), "nearest-exact", "area", "linear" (one spatial axis), "bilinear" or
     * "bicubic" (two), or "trilinear" (three). */
    const char *mode;
    bool align_corners;          /**< The first and last pixels' centres meet, not their edges. */
    bool recompute_scale_factor; /**< Scales only choose the size, which then sets the positions. */
    bool antialias;              /**< Widens a bilinear or bicubic filter when shrinking. */
    int64_t reserved[4];
} tl_interpolate_options;

/** Resizes `input`, which is [batch, channels, one to three spatial sizes], and is floating
 * point or uint8. The result is channels-last if the input is.
 *
 * @python _interpolate(input, size=None, scale_factor=None, depth_scale=None, height_scale=None, width_scale=None, mode="nearest", align_corners=False, recompute_scale_factor=False, antialias=False)
 */
TL_API tl_tensor *tl_interpolate(tl_tensor *input, const tl_interpolate_options *options);

/** Options of tl_grid_sample(). */
typedef struct {
    const char *mode; /**< "bilinear" (the default), "nearest", or in 2-D "bicubic". */
    /** Outside the input: "zeros" (the default), "border" or "reflection". */
    const char *padding_mode;
    bool align_corners; /**< -1 and 1 are the outer pixels' centres, not their edges. */
    int64_t reserved[4];
} tl_grid_sample_options;

/** Reads `input` [N, C, H, W] at the points of `grid` [N, h, w, 2], giving [N, C, h, w]; likewise
 * with three spatial axes. A point is (x, y) or (x, y, z), and -1 to 1 spans the input.
 *
 * @python nn.functional.grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=None)
 */
TL_API tl_tensor *tl_grid_sample(tl_tensor *input, tl_tensor *grid,
                                 const tl_grid_sample_options *options);

/** The grid that applies the affine maps `theta`, [N, 2, 3] or [N, 3, 4], to the pixels of a result
 * whose shape is `size`.
 *
 * @python nn.functional.affine_grid(theta, size, align_corners=None)
 */
TL_API tl_tensor *tl_affine_grid(tl_tensor *theta, tl_ints size, bool align_corners);

#endif
