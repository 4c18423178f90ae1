/* Writing a result into a tensor that the user holds. */
#ifndef TALLOW_OPS_COMMON_IN_PLACE_H
#define TALLOW_OPS_COMMON_IN_PLACE_H

#include "autograd/record.h"

/* `source`, or a differentiable copy if writing `target` element by element could change it before
 * it is read. */
tl_tensor *tl_copy_if_overlapping(tl_tensor *source, const tl_tensor *target);

/* In-place forms of operators that are built from others compute their result from
 * tl_old_value(input, operands), which a derivative may save, then tl_overwrite() the input. That
 * fails unless the result has the input's shape, and a kind that fits its dtype. */
tl_tensor *tl_old_value(tl_tensor *input, tl_tensors operands);
tl_tensor *tl_overwrite(tl_tensor *input, tl_tensor *result);
tl_status tl_check_fits_in_place(tl_ints shape, tl_dtype dtype, const tl_tensor *target);

/* Records `values`, computed without history, as the result of one node. If `target` is not
 * TL_NONE, they are copied into it and it is returned instead. */
tl_tensor *tl_record_or_write(tl_tensor *values, tl_tensor *target, const tl_node_spec *spec);

#endif
