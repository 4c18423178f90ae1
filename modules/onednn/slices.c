#include "slices.h"

#include <string.h>

#include "base/integers.h"

typedef enum { IMAGES, GROUPS, IN_CHANNELS, OUT_CHANNELS, AXES } slice_axis;

enum { WHOLE = -1, CHANNEL_BLOCK = 16 };

/* The dimension of each array that an axis runs along. */
static const int dims[AXES][ROLES] = {
    [IMAGES] = {0, WHOLE, 0, WHOLE},
    [GROUPS] = {1, 0, 1, 0},
    [IN_CHANNELS] = {1, 1, WHOLE, WHOLE},
    [OUT_CHANNELS] = {WHOLE, 0, 1, 0},
};

static int64_t *length_of(tl_conv *conv, slice_axis axis)
{
    int64_t *lengths[AXES] = {&conv->batch, &conv->groups, &conv->in_channels, &conv->out_channels};
    return lengths[axis];
}

static int64_t block_of(slice_axis axis)
{
    return axis == IMAGES ? 1 : CHANNEL_BLOCK;
}

static int64_t count_blocks(tl_conv conv, slice_axis axis)
{
    return tl_divide_up(*length_of(&conv, axis), block_of(axis));
}

/* Images keep the arrays dense, so channels are cut only where there are too few of those. */
static slice_axis choose_axis(const tl_conv_operands *o, int threads)
{
    const tl_conv *conv = o->conv;
    slice_axis channels = conv->groups > 1                ? GROUPS
                          : o->pass == TL_CONV_INPUT_GRAD ? IN_CHANNELS
                                                          : OUT_CHANNELS;
    bool has_enough_images = conv->batch >= tl_imin(threads, count_blocks(*conv, channels));
    return o->pass != TL_CONV_WEIGHT_GRAD && has_enough_images ? IMAGES : channels;
}

int count_slices(const tl_conv_operands *o, int threads)
{
    return (int)tl_imin(threads, count_blocks(*o->conv, choose_axis(o, threads)));
}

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
        array->data = (float *)array->data + begin * step * array->strides[dim];
        array->numel = array->numel / total * *length;
        shape[dim] = *length * step;
    }
}
