/* RoI pooling and non-maximum suppression. Values have the call's dtype, TL_F32 or TL_F64.
 *
 * The first three pool x [N, C, 1, H, W] to y [K, C, 1, h, w]. A row of `boxes` [K, 5] is a
 * sample's index and (x1, y1, x2, y2). They fail with TL_ERR_INDEX for a sample that x lacks, and
 * with TL_ERR_VALUE for a coordinate that is not finite. The parameters are a tl_roi_params.
 *
 * TL_KERNEL_ROI_ALIGN       y; x, boxes
 * TL_KERNEL_ROI_ALIGN_GRAD  dx, which is added to; dy, boxes
 * TL_KERNEL_ROI_POOL        y, indices; x, boxes. Indices are TL_I64 with the shape of y: the index
 *                           (n H + row) W + column of each maximum, or -1 for an empty bin.
 * TL_KERNEL_NMS             kept, TL_BOOL [K]; boxes [K, 4], by descending score. The parameter
 *                           is the IoU threshold, a double.
 */
#ifndef TALLOW_KERNEL_REGION_H
#define TALLOW_KERNEL_REGION_H

#include "kernel/kernel.h"

/* The gradient has dx and dy in the positions of y and x. */
enum { TL_ROI_ALIGN_OUT, TL_ROI_ALIGN_IN, TL_ROI_ALIGN_BOXES };
enum { TL_ROI_POOL_Y, TL_ROI_POOL_INDICES, TL_ROI_POOL_X, TL_ROI_POOL_BOXES };
enum { TL_NMS_KEPT, TL_NMS_BOXES };

enum { TL_MAX_SAMPLING_RATIO = 1 << 16 };

typedef struct {
    double scale;
    int64_t sampling_ratio; /* 0 to follow the size of each box */
    bool is_aligned;
} tl_roi_params;

#endif
