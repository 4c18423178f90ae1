/* Sampling at given points, and boxes. */
#include "io/onnx/ops/operator.h"

static tl_tensor *grid_sample(const onnx_call *c)
{
    const char *mode = tl_onnx_string(c->node, "mode", "linear");
    tl_grid_sample_options options = {
        .mode = strstr(mode, "linear")  ? "bilinear"
                : strstr(mode, "cubic") ? "bicubic"
                                        : mode,
        .padding_mode = tl_onnx_string(c->node, "padding_mode", "zeros"),
        .align_corners = tl_onnx_int(c->node, "align_corners", 0),
    };
    tl_dtype own = tl_dtype_of(c->in[0]), common = tl_promote_types(own, tl_dtype_of(c->in[1]));
    return tl_cast(tl_grid_sample(tl_cast(c->in[0], common), tl_cast(c->in[1], common), &options),
                   own);
}

static tl_tensor *affine_grid(const onnx_call *c)
{
    tl_ints size = tl_onnx_read_ints(c->in[1]);
    return size.count < 0
               ? NULL
               : tl_affine_grid(c->in[0], size, tl_onnx_int(c->node, "align_corners", 0));
}

static tl_tensor *roi_align(const onnx_call *c)
{
    const char *coordinates = tl_onnx_string(c->node, "coordinate_transformation_mode",
                                             c->model->opset >= 16 ? "half_pixel" : "");
    tl_roi_options options = {TL_REAL(tl_onnx_real(c->node, "spatial_scale", 1)),
                              tl_onnx_int(c->node, "sampling_ratio", 0),
                              strcmp(coordinates, "half_pixel") == 0};
    tl_tensor *images = tl_unsqueeze(tl_cast(c->in[2], tl_dtype_of(c->in[1])), 1);
    return tl_roi_align(
        c->in[0], tl_cat(TL_TENSORS(images, c->in[1]), 1),
        TL_INTS(tl_onnx_int(c->node, "output_height", 1), tl_onnx_int(c->node, "output_width", 1)),
        &options);
}

/* A box is a centre and a size, or any two opposite corners. */
static tl_tensor *as_corners(const onnx_call *c)
{
    tl_tensor *a = tl_narrow(c->in[0], 2, 0, 2), *b = tl_narrow(c->in[0], 2, 2, 2);
    tl_tensor *half = tl_number(0.5);
    return tl_onnx_int(c->node, "center_point_box", 0)
               ? tl_cat(TL_TENSORS(tl_sub_scaled(a, b, half), tl_add_scaled(a, b, half)), 2)
               : tl_cat(TL_TENSORS(tl_minimum(a, b), tl_maximum(a, b)), 2);
}

typedef struct {
    int64_t most;
    double overlap, score;
} limits;

/* A row of (image, class, box) for each box that is kept. */
static tl_tensor *suppress(tl_tensor *boxes, tl_tensor *scores, int64_t image, int64_t category,
                           limits limit)
{
    scores = tl_select(tl_select(scores, 0, image), 0, category);
    tl_tensor *candidates = tl_ravel(tl_nonzero(tl_gt(scores, tl_number(limit.score))));
    tl_tensor *order = tl_nms(tl_index_select(tl_select(boxes, 0, image), 0, candidates),
                              tl_index_select(scores, 0, candidates), limit.overlap);
    tl_tensor *kept = tl_index_select(
        candidates, 0, tl_slice(order, 0, TL_NO_INT, TL_INT(limit.most > 0 ? limit.most : 0), 1));
    return tl_stack(TL_TENSORS(tl_full_like(kept, tl_integer(image), NULL),
                               tl_full_like(kept, tl_integer(category), NULL), kept),
                    1);
}

static tl_tensor *non_max_suppression(const onnx_call *c)
{
    tl_tensor *boxes = as_corners(c), *scores = c->in[1];
    limits limit = {0, 0, -INFINITY};
    if (!boxes || tl_onnx_read_int(c->in[2], &limit.most) ||
        tl_onnx_read_real(c->in[3], &limit.overlap) || tl_onnx_read_real(c->in[4], &limit.score))
        return NULL;
    if (tl_ndim(scores) != 3 || tl_onnx_extent(scores, 0, 2) > ONNX_MAX_STEP)
        return ONNX_FAIL(TL_ERR_SHAPE,
                         "the scores must be [batch, classes, boxes], with up to 2^20 "
                         "classes in all");
    if (!tl_numel(scores))
        return tl_new_empty(scores, TL_INTS(0, 3), &(tl_tensor_options){TL_I64});
    int count = (int)tl_onnx_extent(scores, 0, 2);
    int64_t classes = tl_size(scores, 1);
    tl_tensor **rows = tl_scope_allocate((size_t)count, sizeof(void *));
    for (int i = 0; rows && i < count; i++) {
        tl_scope scope = tl_scope_open();
        rows[i] = tl_scope_return(scope, suppress(boxes, scores, i / classes, i % classes, limit));
        if (!rows[i])
            return NULL;
    }
    return rows ? tl_cat((tl_tensors){rows, count}, 0) : NULL;
}

const onnx_operator tl_onnx_vision[] = {
    {"GridSample", 16, "xx", grid_sample,
     "mode:s=linear|bilinear|nearest|cubic|bicubic padding_mode:s=zeros|border|reflection "
     "align_corners:i",
     0, tl_onnx_check_floating},
    {"AffineGrid", 20, "xc", affine_grid, "align_corners:i"},
    {"RoiAlign", 10, "xkk", roi_align,
     "mode:s=avg output_height:i output_width:i sampling_ratio:i spatial_scale:f "
     "coordinate_transformation_mode:s=half_pixel|output_half_pixel"},
    {"NonMaxSuppression", 10, "kk?ccc", non_max_suppression, "center_point_box:i"},
    {0},
};
