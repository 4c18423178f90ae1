/* Single elements of arrays of any dtype and strides, for the reference kernels. */
#ifndef TALLOW_CPU_SUPPORT_ELEMENTS_H
#define TALLOW_CPU_SUPPORT_ELEMENTS_H

#include "tensor/array.h"
#include "tensor/dtype.h"

/* The offset of element `number`, counting in row-major order. */
static inline int64_t tl_offset_of(const tl_array *array, int64_t number)
{
    int64_t offset = 0;
    for (int dim = array->ndim - 1; number > 0; number /= array->shape[dim--])
        offset += number % array->shape[dim] * array->strides[dim];
    return offset;
}

static inline void *tl_element(const tl_array *array, int64_t offset)
{
    return (char *)array->data + offset * (int64_t)tl_dtype_size(array->dtype);
}

static inline double tl_get(const tl_array *array, int64_t offset)
{
    if (array->dtype == TL_F32)
        return ((const float *)array->data)[offset];
    return tl_load_real(tl_element(array, offset), array->dtype);
}

static inline void tl_set(const tl_array *array, int64_t offset, double value)
{
    if (array->dtype == TL_F32)
        ((float *)array->data)[offset] = (float)value;
    else
        tl_store_real(tl_element(array, offset), array->dtype, value);
}

static inline void tl_add_to(const tl_array *array, int64_t offset, double value)
{
    tl_set(array, offset, tl_get(array, offset) + value);
}

static inline void tl_set_zeros(const tl_array *array)
{
    for (int64_t i = 0; i < array->numel; i++)
        tl_set(array, tl_offset_of(array, i), 0);
}

/* An element of [N, C, D, H, W]. */
typedef struct {
    int64_t sample, channel, at[3];
} tl_voxel;

static inline tl_voxel tl_voxel_numbered(const tl_array *volume, int64_t number)
{
    tl_voxel voxel;
    for (int axis = 2; axis >= 0; number /= volume->shape[2 + axis--])
        voxel.at[axis] = number % volume->shape[2 + axis];
    voxel.channel = number % volume->shape[1];
    voxel.sample = number / volume->shape[1];
    return voxel;
}

static inline int64_t tl_voxel_offset(const tl_array *volume, tl_voxel voxel)
{
    const int64_t *strides = volume->strides;
    return voxel.sample * strides[0] + voxel.channel * strides[1] + voxel.at[0] * strides[2] +
           voxel.at[1] * strides[3] + voxel.at[2] * strides[4];
}

#endif
