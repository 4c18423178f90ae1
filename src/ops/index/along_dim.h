/* Indexing along one dimension: by a vector of slices, or element by element. */
#ifndef TALLOW_OPS_INDEX_ALONG_DIM_H
#define TALLOW_OPS_INDEX_ALONG_DIM_H

#include "ops/index/picking.h"

tl_status tl_pick_slices(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking);

tl_status tl_pick_elements(tl_tensor *input, int64_t dim, tl_tensor *index, tl_picking *picking);

/* gather and scatter report a bad index as they do a bad shape. */
tl_tensor *tl_with_shape_errors(tl_tensor *result);

#endif
