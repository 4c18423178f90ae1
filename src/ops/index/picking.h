/* Advanced indexing, here called picking: the gather and the scatter behind all indexing by
 * tensors. Each is the derivative of the other. */
#ifndef TALLOW_OPS_INDEX_PICKING_H
#define TALLOW_OPS_INDEX_PICKING_H

#include "ops/common/operator.h"

typedef struct {
    tl_dims shape; /* of what is picked */
    /* For each dimension of the indexed tensor that has no indices: its axis in `shape`, which may
     * be shorter than the dimension. */
    int8_t axis_of[TL_MAX_DIMS];
    int ndim; /* of the indexed tensor */
    bool wraps, may_repeat, accumulates;
    bool keeps_order; /* the result follows the memory order of the tensor and indices */
} tl_pick_rule;

typedef struct {
    tl_pick_rule rule;
    /* For each dimension of the indexed tensor: integers that broadcast to `shape`, or TL_NONE. */
    tl_tensor *indices[TL_MAX_DIMS];
    /* For error messages: what to add to each dimension to get the user's numbering, if the tensor
     * is an internal view. */
    int8_t renumbering[TL_MAX_DIMS];
} tl_picking;

tl_tensor *tl_take_picked(tl_tensor *input, const tl_picking *picking);

/* Writes, or adds, `values` of the target's dtype, which broadcast to the picked shape. */
tl_tensor *tl_put_picked(tl_tensor *target, const tl_picking *picking, tl_tensor *values);

/* The leading part of `src` that a scatter with an index of `shape` reads. A number is cast to the
 * target's dtype. */
tl_tensor *tl_scattered_values(tl_tensor *src, const tl_tensor *target, tl_ints shape);

#endif
