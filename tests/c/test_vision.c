/* The operators of vision.h from C. The Python operator table checks their values. */
#include "support/gradients.h"

static tl_status run_regions(void)
{
    tl_tensor *x = varied_leaf(TL_INTS(1, 2, 4, 4));
    tl_tensor *boxes = tl_view(VALUES(0, 0, 0, 3, 2, 0, 1, 0.5, 2, 3), TL_INTS(2, 5));
    tl_tensor *corners = tl_narrow(boxes, 1, 1, 4);
    boxes = tl_index_select(boxes, 0,
                            tl_nms(corners, tl_select(tl_box_iou(corners, corners), 0, 0), 0.5));
    return differentiate_twice(
        tl_add(tl_roi_align(x, boxes, TL_INTS(2), NULL), tl_roi_pool(x, boxes, TL_INTS(2), NULL)),
        x);
}

TEST(regions_survive_a_failure_of_any_allocation)
{
    sweep_allocation_faults(run_regions);
}
