#include "ops/index/overlapping.h"

typedef struct {
    tl_tensor *flat;      /* all the memory that a tensor spans */
    tl_tensor *addresses; /* of the tensor's shape: each element's index in `flat` */
} flat_memory;

static flat_memory memory_of(tl_tensor *tensor)
{
    const tl_layout *layout = &tensor->layout;
    int64_t lowest, highest;
    tl_reach(layout, &lowest, &highest);
    tl_tensor_options indices = {TL_I64, tensor->storage->device};
    tl_tensor *addresses = tl_full(TL_NO_INTS, tl_integer(layout->offset - lowest), &indices);
    for (int dim = 0; dim < layout->ndim; dim++) {
        tl_tensor *steps = tl_arange(TL_NONE, tl_integer(layout->shape[dim]), TL_NONE, &indices);
        addresses =
            tl_add(tl_unsqueeze(addresses, -1), tl_mul(steps, tl_integer(layout->strides[dim])));
    }
    tl_tensor *flat =
        tl_as_strided(tensor, TL_INTS(highest - lowest + 1), TL_INTS(1), TL_INT(lowest));
    return (flat_memory){flat, addresses};
}

static tl_tensor *put_at(tl_tensor *flat, tl_tensor *addresses, tl_tensor *values, bool accumulates)
{
    if (!TL_PRESENT(flat, addresses))
        return NULL;
    tl_picking picking = {.rule = {tl_dims_of(tl_shape_of(addresses)), .ndim = 1,
                                   .may_repeat = true, .accumulates = accumulates},
                          .indices = {addresses}};
    return tl_put_picked(flat, &picking, values);
}

tl_tensor *tl_fill_overlapping(tl_tensor *target, tl_tensor *mask, tl_operand *value)
{
    if (!TL_PRESENT(target, value) || !mask)
        return NULL;
    flat_memory memory = memory_of(target);
    tl_tensor *addresses = memory.addresses;
    if (mask != TL_NONE)
        addresses = tl_masked_select(addresses, tl_expand(mask, tl_shape_of(target)));
    value = tl_to(value, &(tl_tensor_options){target->dtype, target->storage->device});
    return put_at(memory.flat, addresses, value, false) ? target : NULL;
}

tl_tensor *tl_assign_picked(tl_tensor *target, const tl_picking *picking, tl_tensor *values)
{
    if (!tl_exists(target) || !tl_overlaps_itself(&target->layout))
        return tl_put_picked(target, picking, values);
    flat_memory memory = memory_of(target);
    tl_tensor *addresses = tl_take_picked(memory.addresses, picking);
    return put_at(memory.flat, addresses, values, picking->rule.accumulates) ? target : NULL;
}
