/* Boxes, and the features inside them. A box is (x1, y1, x2, y2). */
#ifndef TALLOW_VISION_H
#define TALLOW_VISION_H

#include <tallow/conv.h>

/** Options of tl_roi_align() and tl_roi_pool(). */
typedef struct {
    tl_optional_real spatial_scale; /**< From the boxes' units to the input's pixels; else 1. */
    /** Align only: samples along each side of a bin. Unless positive, about one for each pixel. */
    int64_t sampling_ratio;
    bool aligned; /**< Align only: pixel i has its centre at i + 0.5, not at i. */
    int64_t reserved[4];
} tl_roi_options;

/** Cuts each box into `output_size` bins and averages bilinear samples of `input` [N, C, H, W] in
 * each, giving [K, C, h, w]. A row of `boxes` [K, 5] is an index into the batch, then a box. The
 * boxes get no gradient.
 *
 * @python _roi_align(input, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False)
 */
TL_API tl_tensor *tl_roi_align(tl_tensor *input, tl_tensor *boxes, tl_ints output_size,
                               const tl_roi_options *options);

/** The same with boxes rounded to whole pixels, and the maximum of each bin; 0 for an empty one.
 *
 * @python _roi_pool(input, boxes, output_size, spatial_scale=1.0)
 */
TL_API tl_tensor *tl_roi_pool(tl_tensor *input, tl_tensor *boxes, tl_ints output_size,
                              const tl_roi_options *options);

/** Non-maximum suppression. Takes `boxes` [K, 4] by falling score, and drops each whose
 * intersection over union with one already kept exceeds the threshold. Gives the indices kept.
 *
 * @python _nms(boxes, scores, iou_threshold)
 */
TL_API tl_tensor *tl_nms(tl_tensor *boxes, tl_tensor *scores, double iou_threshold);

/** Intersection over union of each of `boxes1` [..., K, 4] with each of `boxes2` [..., M, 4].
 *
 * @python _box_iou(boxes1, boxes2)
 */
TL_API tl_tensor *tl_box_iou(tl_tensor *boxes1, tl_tensor *boxes2);

/** A convolution of `input` [N, C, H, W] in which each tap of each window is moved, and samples the
 * input bilinearly, with zeros outside it. `offset` [N, G kH kW 2, oH, oW] holds the moves down and
 * across, for each of G equal groups of channels. `mask` [N, G kH kW, oH, oW] scales the samples.
 * It and `bias` may be TL_NONE.
 *
 * @python _deform_conv2d(input, offset, weight, bias=None, mask=None, stride=1, padding=0, dilation=1, groups=1)
 */
TL_API tl_tensor *tl_deform_conv2d(tl_tensor *input, tl_tensor *offset, tl_tensor *weight,
                                   tl_tensor *bias, tl_tensor *mask,
                                   const tl_conv_options *options);

#endif
