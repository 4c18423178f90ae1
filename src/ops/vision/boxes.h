/* Overlap of boxes, and non-maximum suppression. */
#ifndef TALLOW_OPS_VISION_BOXES_H
#define TALLOW_OPS_VISION_BOXES_H

#include "ops/common/operator.h"

tl_status tl_check_box_rows(const tl_tensor *boxes, const char *role, int64_t columns);

#endif
