/* Overlap of boxes, and non-maximum suppression. */
#include "ops/vision/boxes.h"
#include "kernel/region.h"
#include "ops/common/image.h"

tl_status tl_check_box_rows(const tl_tensor *boxes, const char *role, int64_t columns)
{
    if (boxes->layout.ndim == 2 && tl_size(boxes, 1) == columns)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "%s has shape %s, but needs [count, %" PRId64 "]", role,
                   tl_shape_string(boxes).text, columns);
}

tl_tensor *tl_nms(tl_tensor *boxes, tl_tensor *scores, double iou_threshold)
{
    TL_OPERATOR("nms");
    if (!TL_PRESENT(boxes, scores) || tl_check_kind(boxes, "boxes", TL_FLOATING) ||
        tl_check_box_rows(boxes, "boxes", 4))
        return NULL;
    if (!tl_ints_equal(tl_shape_of(scores), TL_INTS(tl_size(boxes, 0))))
        return tl_fail_null(TL_ERR_SHAPE, "scores has shape %s, but boxes %s need [%" PRId64 "]",
                            tl_shape_string(scores).text, tl_shape_string(boxes).text,
                            tl_size(boxes, 0));
    tl_tensor *order = tl_sort(tl_detach(scores), 0, true, true).indices;
    tl_tensor *best_first = tl_index_select(tl_detach(boxes), 0, order),
              *kept = tl_new_like(order, TL_BOOL);
    if (tl_launch_named(TL_KERNEL_NMS, tl_compute_dtype(boxes->dtype),
                        TL_TENSORS([TL_NMS_KEPT] = kept, [TL_NMS_BOXES] = best_first),
                        &iou_threshold))
        return NULL;
    return TL_RESULT(tl_masked_select(order, kept));
}

/* The two corners of each box, [..., 2], in a dtype that has room for areas. */
typedef struct {
    tl_tensor *low, *high;
} corners;

static corners corners_of(tl_tensor *boxes, int64_t new_dim)
{
    tl_tensor *wide = tl_unsqueeze(tl_cast(boxes, tl_compute_dtype(boxes->dtype)), new_dim);
    return (corners){tl_narrow(wide, -1, 0, 2), tl_narrow(wide, -1, 2, 2)};
}

static tl_tensor *area_of(tl_tensor *sides)
{
    return tl_mul(tl_select(sides, -1, 0), tl_select(sides, -1, 1));
}

tl_tensor *tl_box_iou(tl_tensor *boxes1, tl_tensor *boxes2)
{
    TL_OPERATOR("box_iou");
    if (!TL_PRESENT(boxes1, boxes2))
        return NULL;
    if (boxes1->layout.ndim < 2 || boxes2->layout.ndim < 2 || tl_size(boxes1, -1) != 4 ||
        tl_size(boxes2, -1) != 4)
        return tl_fail_null(TL_ERR_SHAPE,
                            "boxes1 has shape %s and boxes2 %s, but each needs [..., count, 4]",
                            tl_shape_string(boxes1).text, tl_shape_string(boxes2).text);
    corners a = corners_of(boxes1, -2), b = corners_of(boxes2, -3);
    tl_tensor *sides = tl_sub(tl_minimum(a.high, b.high), tl_maximum(a.low, b.low));
    tl_tensor *shared = area_of(tl_clamp(sides, tl_integer(0), TL_NONE));
    tl_tensor *total = tl_add(area_of(tl_sub(a.high, a.low)), area_of(tl_sub(b.high, b.low)));
    return TL_RESULT(tl_div(shared, tl_sub(total, shared)));
}
