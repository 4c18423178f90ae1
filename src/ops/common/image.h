/* What the operators on images share. An image is [batch, channels, `rank` spatial sizes], or lacks
 * the batch. */
#ifndef TALLOW_OPS_COMMON_IMAGE_H
#define TALLOW_OPS_COMMON_IMAGE_H

#include "kernel/pool.h"
#include "kernel/region.h"
#include "kernel/resample.h"
#include "ops/common/operator.h"

/* Fails unless `input` is an image, and none of its spatial sizes is 0. */
tl_status tl_check_image(const tl_tensor *input, int rank);

/* The spatial sizes as [D, H, W], with 1 for the leading axes that a lower `rank` lacks. */
void tl_image_sizes(const tl_tensor *image, int rank, int64_t sizes[3]);

/* For messages: the last `rank` of three values. */
tl_short_string tl_axes_string(const int64_t values[3], int rank);

/* Uninitialised, with the device, the batch and the channels of `image`. */
tl_tensor *tl_new_resized(const tl_tensor *image, int rank, const int64_t sizes[3], tl_dtype dtype,
                          tl_order order);

/* The memory order of a pooled result. As in PyTorch, 1-D and 2-D results stay channels-last, and
 * 3-D ones mostly do not. */
tl_order tl_pooled_order(const tl_tensor *input, int rank);

/* tl_as_volume() for an image that may lack the batch. */
tl_tensor *tl_image_volume(tl_tensor *image, int rank);

/* A linear map between images. Its derivative is its transpose, whose derivative is the map. */
typedef struct {
    const tl_derivative *derivative; /* a name, and tl_image_map_grad */
    tl_kernel_id kernel, transpose;
    int rank;
    union {
        tl_pool pool;
        tl_resample resample;
        tl_roi_params roi;
    } params;
} tl_image_map;

/* Fills the new tensor `output` and records it. `boxes` is the kernels' second input, or TL_NONE.
 */
tl_tensor *tl_apply_image_map(const tl_image_map *map, tl_tensor *output, tl_tensor *input,
                              tl_tensor *boxes);

tl_tensor *tl_image_map_grad(const tl_backward_context *ctx, int input);

/* An uninitialised gradient for the first input, in the memory format of the incoming one. PyTorch
 * gives it that where the derivative reads nothing else. */
tl_tensor *tl_input_empty_as_grad(const tl_backward_context *ctx);

/* The index of `name` among `count` choices; NULL selects the first. Fails with `kind`. */
tl_status tl_choose_mode(const char *name, const char *role, const char *const *choices, int count,
                         tl_status kind, int *chosen);

/* A detached NCDHW alias of a tensor with up to three spatial dimensions, as kernels take it. */
tl_tensor *tl_as_volume(const tl_tensor *image);

#endif
