#include "tensor/layout.h"

#include "base/error.h"
#include "base/integers.h"

tl_status tl_check_list(tl_ints ints, const char *what)
{
    if (ints.count < 0 || (ints.count > 0 && !ints.values))
        return tl_fail(TL_ERR_TYPE, "%s is a list of %d integers without values", what, ints.count);
    return TL_OK;
}

tl_status tl_check_ints(tl_ints ints, const char *what)
{
    TL_TRY(tl_check_list(ints, what));
    if (ints.count > TL_MAX_DIMS)
        return tl_fail(TL_ERR_SHAPE, "%s has %d entries, but tensors have at most %d dimensions",
                       what, ints.count, TL_MAX_DIMS);
    return TL_OK;
}

tl_status tl_check_shape(tl_ints shape, int64_t *numel)
{
    TL_TRY(tl_check_ints(shape, "the shape"));
    /* Sizes of 0 count as 1, since the strides of an empty tensor must not overflow either. */
    int64_t widest_bytes = sizeof(double);
    bool overflow = false, is_empty = false;
    for (int i = 0; i < shape.count; i++) {
        if (shape.values[i] < 0)
            return tl_fail(TL_ERR_SHAPE, "shape %s has a negative size",
                           tl_ints_string(shape).text);
        is_empty |= shape.values[i] == 0;
        widest_bytes = tl_checked_mul(widest_bytes, tl_imax(shape.values[i], 1), &overflow);
    }
    if (overflow)
        return tl_fail(TL_ERR_SHAPE, "shape %s is too large: its size overflows 64 bits",
                       tl_ints_string(shape).text);
    *numel = is_empty ? 0 : widest_bytes / (int64_t)sizeof(double);
    return TL_OK;
}

tl_status tl_wrap_dim(int64_t dim, int ndim, int *wrapped)
{
    int count = ndim > 0 ? ndim : 1;
    *wrapped = 0;
    if (dim < -count || dim >= count)
        return tl_fail(TL_ERR_INDEX, "dimension %" PRId64 " is out of range: it must be %d to %d",
                       dim, -count, count - 1);
    *wrapped = (int)(dim < 0 ? dim + count : dim);
    return TL_OK;
}

tl_status tl_wrap_dims(tl_ints dims, int ndim, uint32_t *set)
{
    *set = 0;
    TL_TRY(tl_check_ints(dims, "the list of dimensions"));
    for (int i = 0; i < dims.count; i++) {
        int dim;
        TL_TRY(tl_wrap_dim(dims.values[i], ndim, &dim));
        if (*set >> dim & 1)
            return tl_fail(TL_ERR_ARGUMENT, "dimensions %s name dimension %d twice",
                           tl_ints_string(dims).text, dim);
        *set |= 1u << dim;
    }
    return TL_OK;
}

bool tl_broadcast_with(tl_dims *shape, tl_ints other)
{
    int added = other.count - shape->count;
    if (added > 0) {
        for (int i = other.count - 1; i >= 0; i--)
            shape->values[i] = i >= added ? shape->values[i - added] : 1;
        shape->count = other.count;
    }
    int64_t *aligned = shape->values + shape->count - other.count;
    for (int i = 0; i < other.count; i++) {
        if (aligned[i] == 1)
            aligned[i] = other.values[i];
        else if (other.values[i] != 1 && other.values[i] != aligned[i])
            return false;
    }
    return true;
}

bool tl_broadcasts_to(tl_ints shape, tl_ints target)
{
    int added = target.count - shape.count;
    for (int i = 0; added >= 0 && i < shape.count; i++)
        if (shape.values[i] != 1 && shape.values[i] != target.values[added + i])
            return false;
    return added >= 0;
}

tl_layout tl_broadcast_layout(const tl_layout *layout, tl_ints shape)
{
    tl_layout wide = {.ndim = shape.count, .offset = layout->offset};
    for (int i = 0, dim = layout->ndim - shape.count; i < shape.count; i++, dim++) {
        wide.shape[i] = shape.values[i];
        wide.strides[i] =
            dim >= 0 && layout->shape[dim] == wide.shape[i] ? layout->strides[dim] : 0;
    }
    return wide;
}

tl_order tl_channels_last_order(int ndim)
{
    tl_order order = tl_row_major_order();
    for (int i = 1; i < ndim; i++)
        order.dims[i] = (int8_t)(i + 1 < ndim ? i + 1 : 1);
    return order;
}

/* The stride of `layout`, broadcast to `shape`, along a dimension. 0 implies no order. */
static int64_t broadcast_step(const tl_layout *layout, tl_ints shape, int dim)
{
    int own = dim - (shape.count - layout->ndim);
    return own >= 0 && layout->shape[own] == shape.values[dim] ? tl_iabs(layout->strides[own]) : 0;
}

/* Positive if dimension `inner` belongs outside `outer`, negative if not, zero if no layout
 * decides. */
static int compare_dims(int inner, int outer, tl_ints shape, const tl_layout *const layouts[],
                        int count)
{
    for (int k = 0; k < count; k++) {
        int64_t inner_step = broadcast_step(layouts[k], shape, inner),
                outer_step = broadcast_step(layouts[k], shape, outer);
        if (!inner_step || !outer_step)
            continue;
        if (inner_step != outer_step)
            return inner_step > outer_step ? 1 : -1;
        if (shape.values[inner] > shape.values[outer])
            return 1;
    }
    return 0;
}

tl_order tl_order_following(tl_ints shape, const tl_layout *const layouts[], int count)
{
    tl_order order = tl_row_major_order();
    for (int i = shape.count - 2; i >= 0; i--) {
        /* An insertion sort by swaps, which leaves the undecided dimensions in place. */
        int8_t moving = order.dims[i];
        for (int place = i, j = i + 1; j < shape.count; j++) {
            int verdict = compare_dims(order.dims[j], moving, shape, layouts, count);
            if (verdict < 0)
                break;
            if (verdict > 0) {
                order.dims[place] = order.dims[j];
                order.dims[place = j] = moving;
            }
        }
    }
    return order;
}

tl_order tl_order_like(const tl_layout *layout)
{
    return tl_order_following((tl_ints){layout->shape, layout->ndim}, &layout, 1);
}

void tl_set_dense_strides(tl_layout *layout, const tl_order *order)
{
    int64_t stride = 1;
    for (int i = layout->ndim - 1; i >= 0; i--) {
        layout->strides[order->dims[i]] = stride;
        stride *= tl_imax(layout->shape[order->dims[i]], 1);
    }
}

bool tl_is_dense_in_order(const tl_layout *layout, const tl_order *order)
{
    int64_t stride = 1;
    bool is_dense = true;
    for (int i = layout->ndim - 1; i >= 0; i--) {
        int dim = order->dims[i];
        is_dense &= layout->shape[dim] == 1 || layout->strides[dim] == stride;
        stride *= layout->shape[dim];
    }
    return is_dense || stride == 0;
}

bool tl_is_dense(const tl_layout *layout)
{
    tl_order order = tl_row_major_order();
    if (tl_is_dense_in_order(layout, &order))
        return true;
    order = tl_order_like(layout);
    return tl_is_dense_in_order(layout, &order);
}

static void copy_strides(tl_layout *layout, const tl_layout *model)
{
    for (int i = 0; i < layout->ndim; i++)
        layout->strides[i] = tl_iabs(model->strides[i]);
}

void tl_set_strides_like(tl_layout *layout, const tl_layout *model)
{
    if (tl_is_dense(model)) {
        copy_strides(layout, model);
        return;
    }
    tl_order order = tl_order_like(model);
    tl_set_dense_strides(layout, &order);
}

static bool all_dense_in_order(const tl_layout *const layouts[], int count, const tl_order *order)
{
    for (int k = 0; k < count; k++)
        if (!tl_is_dense_in_order(layouts[k], order))
            return false;
    return true;
}

void tl_set_elementwise_strides(tl_layout *layout, const tl_layout *const operands[], int count)
{
    tl_ints shape = {layout->shape, layout->ndim};
    bool share_shape = true, share_strides = true;
    for (int k = 0; k < count; k++) {
        share_shape &= tl_ints_equal((tl_ints){operands[k]->shape, operands[k]->ndim}, shape);
        share_strides &= tl_ints_equal((tl_ints){operands[k]->strides, operands[k]->ndim},
                                       (tl_ints){operands[0]->strides, operands[0]->ndim});
    }
    tl_order order = tl_row_major_order();
    if (!share_shape) {
        order = tl_order_following(shape, operands, count);
    } else if (!all_dense_in_order(operands, count, &order)) {
        order = tl_channels_last_order(shape.count);
        if (shape.count != 4 || !all_dense_in_order(operands, count, &order)) {
            if (share_strides && tl_is_dense(operands[0])) {
                copy_strides(layout, operands[0]);
                return;
            }
            order = tl_order_following(shape, operands, count);
        }
    }
    tl_set_dense_strides(layout, &order);
}

bool tl_resembles_channels_last(const tl_layout *layout)
{
    if (layout->ndim < 4 || layout->ndim > 5 || layout->strides[1] == 0)
        return false;
    /* With one channel or one pixel both orders fit, and the strides of the size-1 dimensions
     * decide. */
    tl_order order = tl_channels_last_order(layout->ndim);
    int64_t inner_extent = 0, channel_step = tl_iabs(layout->strides[1]);
    bool overflow = false;
    for (int i = layout->ndim - 1; i >= 0; i--) {
        int dim = order.dims[i];
        int64_t step = tl_iabs(layout->strides[dim]);
        if (layout->shape[dim] == 0 || step < inner_extent)
            return false;
        if (dim == 0 && inner_extent == channel_step)
            return false;
        inner_extent = tl_checked_mul(step, layout->shape[dim], &overflow);
    }
    return !overflow;
}

tl_order tl_image_order(const tl_layout *layout)
{
    return tl_resembles_channels_last(layout) ? tl_channels_last_order(layout->ndim)
                                              : tl_row_major_order();
}

bool tl_lines_resemble_channels_last(const tl_layout *lines)
{
    const int64_t *sizes = lines->shape, *steps = lines->strides;
    bool overflow = false;
    int64_t line_step = lines->ndim == 3 ? tl_checked_mul(sizes[2], steps[2], &overflow) : 0;
    return lines->ndim == 3 && !overflow &&
           tl_resembles_channels_last(
               &(tl_layout){.ndim = 4,
                            .shape = {sizes[0], sizes[1], 1, sizes[2]},
                            .strides = {steps[0], steps[1], line_step, steps[2]}});
}

bool tl_same_strides(const tl_layout *a, const tl_layout *b)
{
    for (int i = 0; i < a->ndim; i++)
        if (a->shape[i] > 1 && a->strides[i] != b->strides[i])
            return false;
    return true;
}

bool tl_reach(const tl_layout *layout, int64_t *lowest, int64_t *highest)
{
    bool overflow = false;
    *lowest = *highest = layout->offset;
    for (int i = 0; i < layout->ndim; i++) {
        int64_t span = tl_checked_mul(layout->shape[i] - 1, layout->strides[i], &overflow);
        int64_t *end = span < 0 ? lowest : highest;
        *end = tl_checked_add(*end, span, &overflow);
    }
    return !overflow;
}

typedef struct {
    int count;
    int64_t step[TL_MAX_DIMS], max_count[TL_MAX_DIMS]; /* largest step first */
    int64_t span[TL_MAX_DIMS + 1];                     /* of the dimensions from this one on */
    int64_t budget;
} collision_search;

/* Whether the dimensions from `first` on can move by `distance`, some by a nonzero count. */
static bool can_cancel(collision_search *search, int first, int64_t distance, bool has_moved)
{
    if (first == search->count)
        return has_moved && distance == 0;
    int64_t step = search->step[first], slack = search->span[first + 1];
    int64_t low = tl_imax((distance - slack) / step, has_moved ? -search->max_count[first] : 0);
    int64_t high = tl_imin((distance + slack) / step, search->max_count[first]);
    for (int64_t moves = low; moves <= high; moves++)
        if (--search->budget < 0 ||
            can_cancel(search, first + 1, distance - moves * step, has_moved || moves != 0))
            return true;
    return false;
}

bool tl_overlaps_itself(const tl_layout *layout)
{
    tl_order order = tl_row_major_order();
    if (tl_is_dense_in_order(layout, &order))
        return false;
    order = tl_order_like(layout);
    collision_search search = {.budget = 1 << 20};
    for (int i = 0; i < layout->ndim; i++) {
        int dim = order.dims[i];
        if (layout->shape[dim] == 1)
            continue;
        if (layout->strides[dim] == 0)
            return true;
        search.step[search.count] = tl_iabs(layout->strides[dim]);
        search.max_count[search.count++] = layout->shape[dim] - 1;
    }
    for (int i = search.count - 1; i >= 0; i--)
        search.span[i] = search.span[i + 1] + search.step[i] * search.max_count[i];
    return can_cancel(&search, 0, 0, false);
}

bool tl_reshape_strides(const tl_layout *from, tl_layout *to)
{
    to->offset = from->offset;
    bool is_empty = false;
    for (int i = 0; i < to->ndim; i++)
        is_empty |= to->shape[i] == 0;
    if (is_empty || from->ndim == 0) {
        tl_order row_major = tl_row_major_order();
        tl_set_dense_strides(to, &row_major);
        return true;
    }
    /* From the inside out, each run of evenly spaced elements is cut into new dimensions. One of
     * size 1 goes with the run inside it. */
    for (int source = from->ndim - 1, dim = to->ndim - 1; source >= 0;) {
        int64_t stride = from->strides[source], run = from->shape[source--], covered = 1;
        while (source >= 0 && (from->shape[source] == 1 || from->strides[source] == stride * run))
            run *= from->shape[source--];
        for (; dim >= 0 && (covered < run || to->shape[dim] == 1); covered *= to->shape[dim--])
            to->strides[dim] = stride * covered;
        if (covered != run)
            return false;
    }
    return true;
}
