#include "tensor/iterator.h"

#include <string.h>

#include "base/integers.h"
#include "tensor/dtype.h"

static void gather_axes(tl_iterator *it, const tl_array *arrays)
{
    int max_dims = 0;
    int64_t element_bytes[TL_MAX_OPERANDS];
    for (int k = 0; k < it->count; k++) {
        it->data[k] = arrays[k].data;
        element_bytes[k] = (int64_t)tl_element_bytes(arrays[k].dtype);
        max_dims = (int)tl_imax(max_dims, arrays[k].ndim);
    }
    for (int from_end = 1; from_end <= max_dims; from_end++) {
        int64_t length = 1;
        for (int k = 0; k < it->count; k++) {
            int dim = arrays[k].ndim - from_end;
            bool moves = dim >= 0 && arrays[k].shape[dim] != 1;
            it->strides[it->ndim][k] = moves ? arrays[k].strides[dim] * element_bytes[k] : 0;
            length = moves ? arrays[k].shape[dim] : length;
        }
        it->shape[it->ndim] = length;
        it->total *= length;
        it->ndim += length != 1;
    }
}

/* Negative if axis `a` belongs inside axis `b`, positive if outside, zero if no array decides. */
static int compare_axes(const tl_iterator *it, int a, int b)
{
    for (int k = 0; k < it->count; k++) {
        int64_t step_a = tl_iabs(it->strides[a][k]), step_b = tl_iabs(it->strides[b][k]);
        if (step_a && step_b && step_a != step_b)
            return step_a < step_b ? -1 : 1;
    }
    return 0;
}

static void swap_with_inner_axis(tl_iterator *it, int axis)
{
    int64_t length = it->shape[axis];
    it->shape[axis] = it->shape[axis - 1];
    it->shape[axis - 1] = length;
    for (int k = 0; k < it->count; k++) {
        int64_t stride = it->strides[axis][k];
        it->strides[axis][k] = it->strides[axis - 1][k];
        it->strides[axis - 1][k] = stride;
    }
}

static void sort_axes(tl_iterator *it)
{
    for (int axis = 1; axis < it->ndim; axis++) {
        int place = axis;
        for (int inner = axis - 1; inner >= 0; inner--) {
            int verdict = compare_axes(it, axis, inner);
            if (verdict > 0)
                break;
            if (verdict < 0)
                place = inner;
        }
        for (int at = axis; at > place; at--)
            swap_with_inner_axis(it, at);
    }
}

static void merge_axes(tl_iterator *it)
{
    int last = 0;
    for (int axis = 1; axis < it->ndim; axis++) {
        bool continues = true;
        for (int k = 0; k < it->count; k++)
            continues &= it->strides[axis][k] == it->strides[last][k] * it->shape[last];
        if (continues) {
            it->shape[last] *= it->shape[axis];
        } else if (++last != axis) {
            it->shape[last] = it->shape[axis];
            memcpy(it->strides[last], it->strides[axis], sizeof it->strides[last]);
        }
    }
    it->ndim = last + 1;
}

void tl_iterator_init(tl_iterator *it, const tl_array *arrays, int count, tl_walk walk)
{
    it->count = count;
    it->ndim = 0;
    it->total = it->shape[0] = 1;
    memset(it->strides[0], 0, sizeof it->strides[0]);
    gather_axes(it, arrays);
    if (walk == TL_IN_MEMORY_ORDER)
        sort_axes(it);
    merge_axes(it);
}

static void move(tl_cursor *row, int axis, int64_t steps)
{
    row->index[axis] += steps;
    for (int k = 0; k < row->it->count; k++)
        if (row->data[k])
            row->data[k] += steps * row->it->strides[axis][k];
}

tl_cursor tl_cursor_over(const tl_iterator *it, int64_t begin, int64_t end)
{
    tl_cursor row = {.position = begin, .it = it, .end = end};
    for (int k = 0; k < it->count; k++)
        row.data[k] = it->data[k];
    for (int axis = 0; axis < it->ndim && begin > 0; begin /= it->shape[axis++])
        move(&row, axis, begin % it->shape[axis]);
    return row;
}

bool tl_cursor_next(tl_cursor *row)
{
    const tl_iterator *it = row->it;
    row->position += row->length;
    if (row->position >= row->end)
        return false;
    if (row->length > 0) {
        if (row->index[0] > 0)
            move(row, 0, -row->index[0]);
        int axis = 1;
        for (; row->index[axis] + 1 == it->shape[axis]; axis++)
            move(row, axis, -row->index[axis]);
        move(row, axis, 1);
    }
    row->length = tl_imin(it->shape[0] - row->index[0], row->end - row->position);
    return true;
}
