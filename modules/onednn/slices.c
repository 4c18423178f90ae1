#include "slices.h"

#include <string.h>

enum { WHOLE = -1 };

/* The dimension of each array that an axis runs along. */
static const int dims[AXES][ROLES] = {
    [IMAGES] = {0, WHOLE, 0, WHOLE},   [PIXELS] = {4, WHOLE, 4, WHOLE},
    [GROUPS] = {1, 0, 1, 0},           [IN_CHANNELS] = {1, 1, WHOLE, WHOLE},
    [OUT_CHANNELS] = {WHOLE, 0, 1, 0},
};

void cut_slice(conv_slice *slice, const tl_conv_operands *o, int threads, int index)
{
    slice->pass = o->pass;
    slice->conv = *o->conv;
    slice->roles = o->pass == TL_CONV_FORWARD && o->bias ? ROLES : BIAS;

    slice_axis axis = choose_axis(o, threads);
    int64_t blocks = count_blocks(*o->conv, axis), count = count_slices(o, threads);
    int64_t *length = length_of(&slice->conv, axis), total = *length;
    int64_t begin = blocks * index / count * block_of(axis);
    *length = tl_imin(blocks * (index + 1) / count * block_of(axis), total) - begin;
    slice->conv.input[2] = axis == PIXELS ? *length : slice->conv.input[2];

    const tl_array *whole[ROLES] = {o->x, o->w, o->y, o->bias};
    for (int role = 0; role < slice->roles; role++) {
        tl_array *array = &slice->arrays[role];
        int64_t *shape = slice->shapes[role];
        *array = *whole[role];
        array->shape = memcpy(shape, array->shape, (size_t)array->ndim * sizeof *shape);
        int dim = dims[axis][role];
        if (dim == WHOLE)
            continue;
        int64_t step = shape[dim] / total; /* a group has several channels */
        array->data = (char *)array->data +
                      begin * step * array->strides[dim] * (array->dtype == TL_F32 ? 4 : 2);
        array->numel = array->numel / total * *length;
        shape[dim] = *length * step;
    }
}
