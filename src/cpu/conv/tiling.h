/* The geometry of convolution in cache-sized spatial tiles, for the direct and Winograd algorithms.
 *
 * The forward pass and the input gradient are one computation: each pixel of a target image is a
 * sum over taps, the positions of a filter, of pixels of a source image.
 *
 *     pass              source   target
 *     forward           x        y
 *     input gradient    dy       dx
 *     weight gradient   x        dy, which it reads
 *
 * With a stride of s, the input gradient has s phases along an axis: targets that are s apart use
 * the same subset of the taps, on consecutive sources. Computing each phase as a convolution of
 * stride 1 multiplies no inserted zeros. A step is one target of every phase, so in the other
 * passes it is simply one pixel.
 *
 * A spatial tile is a range of steps along each axis. Its sources are packed into a buffer together
 * with their halo and zero padding, so that every tap is a fixed offset there and inner loops test
 * no bounds. The batch is axis 0, and has one tap. */
#ifndef TALLOW_CPU_CONV_TILING_H
#define TALLOW_CPU_CONV_TILING_H

#include "cpu/support/blocking.h"
#include "kernel/conv.h"

enum { TL_TILE_AXES = 1 + TL_CONV_AXES, TL_MAX_PHASES = 64 };

/* An array as [batch, depth, height, width], with its channels apart. Steps are in elements. */
typedef struct {
    void *data;
    int64_t size[TL_TILE_AXES], step[TL_TILE_AXES], channel_step;
    tl_dtype dtype;
} tl_image;

tl_image tl_image_of(const tl_array *array);

static inline tl_address tl_image_address(const tl_image *image, int64_t offset)
{
    return tl_advance((tl_address){image->data, image->dtype}, offset);
}

/* The source and the target of the table above. */
static inline const tl_array *tl_conv_source(const tl_conv_operands *o)
{
    return o->pass == TL_CONV_INPUT_GRAD ? o->y : o->x;
}

static inline const tl_array *tl_conv_target(const tl_conv_operands *o)
{
    return o->pass == TL_CONV_INPUT_GRAD ? o->x : o->y;
}

/* For one core, from beyond its L2, as in inference. Every algorithm pays it, so it is no part of
 * an estimate, but it makes a second thread worth waking. */
static inline double tl_cycles_to_fetch(const tl_conv_operands *o)
{
    return (double)o->x->numel + (double)o->w->numel + (double)o->y->numel;
}

static inline int64_t tl_count_pixels(const tl_image *image)
{
    return image->size[0] * image->size[1] * image->size[2] * image->size[3];
}

/* The step between neighbours along the last axis that has any. */
int64_t tl_pixel_step(const tl_image *image);

/* Whether that step leads through all the pixels, from axis `first` on. */
bool tl_is_evenly_spaced(const tl_image *image, int first);

typedef struct {
    int64_t taps, dilation, padding;
    bool is_transposed;                   /* in the input gradient */
    int64_t target_stride, source_stride; /* of one step */
    int64_t period;                       /* taps this far apart belong to one phase */
    int64_t lowest, spread; /* the taps' least offset in the source, and their range */
    int64_t targets, first_target;
    tl_partition steps;  /* into spatial tiles */
    tl_partition phases; /* into those that a spatial tile makes together: all, or one */
    /* Whether each tap's sources are packed separately, as in im2col, because a large stride or
     * dilation would leave a dense copy mostly unread. */
    bool is_im2col;
    bool has_patches;                   /* see tl_step_in_patches() */
    int64_t packed_pitch, target_pitch; /* in pixels of the buffers */
} tl_axis;

typedef struct {
    tl_axis axes[TL_TILE_AXES];
    int64_t taps, tile_count;
    int64_t good_row;                     /* pixels in a row that is read efficiently */
    int64_t packed_pixels, target_pixels; /* of a whole spatial tile */
} tl_conv_tiling;

/* Starts with the whole target as one spatial tile. */
void tl_describe_tiling(tl_conv_tiling *tiling, const tl_conv_operands *operands);

/* Step i reads `sources` from first_source + i * source_stride, and makes `targets` from
 * first_target + i * targets. */
typedef struct {
    int64_t first_source, source_stride, sources;
    int64_t first_target, targets;
} tl_patching;

/* Makes each step of axis `number` a Winograd patch. Its taps and phases can then not be listed. */
void tl_step_in_patches(tl_conv_tiling *tiling, int number, tl_patching patching);

/* Shrinks the spatial tiles to these limits, or to one step, keeping rows long and overlaps small.
 */
void tl_shrink_tiles(tl_conv_tiling *tiling, int64_t packed_pixels, int64_t target_pixels);

typedef struct {
    tl_range steps[TL_TILE_AXES], phases[TL_TILE_AXES];
} tl_spatial_tile;

/* `*index` is a mixed-radix number. Takes the spatial tile from its lowest digits, and drops them.
 */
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

/* Taps are renumbered so that those of a phase are consecutive. */
typedef struct {
    int64_t number, packed_input; /* the latter is its offset among the packed sources, in pixels */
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
