/* Filling and assigning to a tensor whose elements share memory, as after expand or unfold. Kernels
 * and autograd need distinct elements, so these write by address to a flat view of that memory. */
#ifndef TALLOW_OPS_INDEX_OVERLAPPING_H
#define TALLOW_OPS_INDEX_OVERLAPPING_H

#include "ops/index/picking.h"

/* Fills the elements that `mask` marks, or all for TL_NONE. */
tl_tensor *tl_fill_overlapping(tl_tensor *target, tl_tensor *mask, tl_operand *value);

/* tl_put_picked() for a target that may overlap itself. */
tl_tensor *tl_assign_picked(tl_tensor *target, const tl_picking *picking, tl_tensor *values);

#endif
