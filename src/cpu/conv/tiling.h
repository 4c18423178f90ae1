/* The geometry of convolution in cache-sized spatial tiles.
 *
 * The forward pass and the input gradient are one computation: each position of a target image is
 * a sum over taps of a source image. A strided input gradient has phases: targets that are a stride
 * apart use the same few taps, on neighbouring sources. A spatial tile covers some steps along each
 * axis, a step being one position of every phase. The sources that it reads are packed in a buffer
 * with their padding, so that every tap is a fixed offset there.
 *
 * The batch is axis 0, and has one tap. */
#ifndef TALLOW_CPU_CONV_TILING_H
#define TALLOW_CPU_CONV_TILING_H

#include "cpu/support/blocking.h"
#include "kernel/conv.h"

enum { TL_TILE_AXES = 1 + TL_CONV_AXES, TL_MAX_PHASES = 64 };

typedef struct {
    void *data;
    int64_t size[TL_TILE_AXES], step[TL_TILE_AXES], channel_step;
} tl_image;

tl_image tl_image_of(const tl_array *array);

/* The array that a pass sums over, and the one at the other end of its filters. */
static inline const tl_array *tl_conv_source(const tl_conv_operands *o)
{
    return o->pass == TL_CONV_INPUT_GRAD ? o->y : o->x;
}

static inline const tl_array *tl_conv_target(const tl_conv_operands *o)
{
    return o->pass == TL_CONV_INPUT_GRAD ? o->x : o->y;
}

static inline int64_t tl_count_pixels(const tl_image *image)
{
    return image->size[0] * image->size[1] * image->size[2] * image->size[3];
}

/* The step between neighbours along the last axis that has any. */
int64_t tl_pixel_step(const tl_image *image);

typedef struct {
    int64_t taps, dilation, padding;
    bool is_transposed;
    int64_t target_stride, source_stride; /* of one step */
    int64_t period;                       /* taps this far apart belong to one phase */
    int64_t lowest, spread;               /* of the taps' offsets in the source */
    int64_t targets, first_target;
    tl_partition steps;  /* into spatial tiles */
    tl_partition phases; /* into those that a spatial tile makes together: all, or one */
    /* Whether each tap's sources are packed apart, since the span of them all is mostly gaps. */
    bool is_im2col;
    bool has_patches;
    int64_t packed_pitch, target_pitch; /* in pixels of the buffers */
} tl_axis;

typedef struct {
    tl_axis axes[TL_TILE_AXES];
    int64_t taps, tile_count;
    int64_t good_row;                     /* pixels in a row that is read efficiently */
    int64_t packed_pixels, target_pixels; /* of a whole spatial tile */
} tl_conv_tiling;

/* One spatial tile for everything. The target is x in the input gradient, else y. */
void tl_describe_tiling(tl_conv_tiling *tiling, const tl_conv_operands *operands);

/* Step i reads `sources` from first_source + i * source_stride, and makes `targets` from
 * first_target + i * targets. */
typedef struct {
    int64_t first_source, source_stride, sources;
    int64_t first_target, targets;
} tl_patching;

/* Gives axis `number` such steps. Its taps and phases can then no longer be listed. */
void tl_step_in_patches(tl_conv_tiling *tiling, int number, tl_patching patching);

/* Shrinks the spatial tiles to these limits, or to one step, keeping rows long and overlaps small.
 */
void tl_shrink_tiles(tl_conv_tiling *tiling, int64_t packed_pixels, int64_t target_pixels);

typedef struct {
    tl_range steps[TL_TILE_AXES], phases[TL_TILE_AXES];
} tl_spatial_tile;

/* Takes the spatial tile that the lowest digits of `*index` name, and drops them. */
tl_spatial_tile tl_take_tile(const tl_conv_tiling *tiling, int64_t *index);

/* The functions below count `unit` elements for each pixel of a buffer. */

/* The runs that pack a spatial tile's sources; true if some are padding, which the caller must
 * clear. Needs room for tl_max_source_runs(). */
bool tl_map_sources(tl_runs *runs, const tl_conv_tiling *tiling, const tl_spatial_tile *tile,
                    const tl_image *source, int64_t unit);
int64_t tl_max_source_runs(const tl_conv_tiling *tiling);

/* The runs between a spatial tile's targets and a buffer of them; true if some are outside the
 * image. */
bool tl_map_targets(tl_runs *runs, const tl_conv_tiling *tiling, const tl_spatial_tile *tile,
                    const tl_image *target, int64_t unit);
int64_t tl_max_target_runs(const tl_conv_tiling *tiling);

/* The runs between a whole image and a buffer with these steps, at most one for each pixel. */
void tl_map_image(tl_runs *runs, const tl_image *image, const int64_t pitches[TL_TILE_AXES]);

/* Taps are numbered so that those of a phase are together. */
typedef struct {
    int64_t number, packed_input; /* the latter in pixels */
    int64_t index[TL_TILE_AXES];
} tl_tap;

/* Tap `index` of the filter, in row-major order. */
tl_tap tl_tap_at(const tl_conv_tiling *tiling, int64_t index);

typedef struct {
    tl_range taps, pixels;
    int64_t row_taps, row_pixels; /* along the last axis */
} tl_phase;

/* Lists a spatial tile's pixels by phase, with each one's offset among the packed sources and among
 * the targets: in `target` if that is given, else in a buffer. Returns the count of phases. */
int tl_list_pixels(const tl_conv_tiling *tiling, const tl_spatial_tile *tile, int64_t packed_unit,
                   const tl_image *target, int64_t target_unit, tl_phase phases[TL_MAX_PHASES],
                   int64_t *packed_input, int64_t *targets);

#endif
