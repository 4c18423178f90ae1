/* Shapes and strides, apart from any memory. */
#ifndef TALLOW_TENSOR_LAYOUT_H
#define TALLOW_TENSOR_LAYOUT_H

#include <tallow/types.h>

typedef struct {
    int ndim;
    int64_t offset; /* of the first element from the start of the storage, in elements */
    int64_t shape[TL_MAX_DIMS], strides[TL_MAX_DIMS];
} tl_layout;

/* A list of up to TL_MAX_DIMS integers that is held by value. */
typedef struct {
    int count;
    int64_t values[TL_MAX_DIMS];
} tl_dims;

static inline tl_ints tl_dims_ints(const tl_dims *dims)
{
    return (tl_ints){dims->values, dims->count};
}

/* `ints` is known to be short enough. */
static inline tl_dims tl_dims_of(tl_ints ints)
{
    tl_dims dims = {.count = ints.count};
    for (int i = 0; i < ints.count; i++)
        dims.values[i] = ints.values[i];
    return dims;
}

static inline bool tl_ints_equal(tl_ints a, tl_ints b)
{
    for (int i = 0; i < a.count && a.count == b.count; i++)
        if (a.values[i] != b.values[i])
            return false;
    return a.count == b.count;
}

/* Fails unless the list, which may have any length, is well formed. */
tl_status tl_check_list(tl_ints ints, const char *what);

/* The same for a list with an entry for each dimension, which has at most TL_MAX_DIMS. */
tl_status tl_check_ints(tl_ints ints, const char *what);

/* Fails for too many dimensions, a negative size, or more bytes than 63 bits can count. */
tl_status tl_check_shape(tl_ints shape, int64_t *numel);

/* Turns a dimension that may count from the end into one in [0, ndim). A tensor without
 * dimensions is treated as having one. */
tl_status tl_wrap_dim(int64_t dim, int ndim, int *wrapped);

/* The same for several, as a set of bits. Refuses repeats. */
tl_status tl_wrap_dims(tl_ints dims, int ndim, uint32_t *set);

/* Widens `shape` so that `other` broadcasts to it. False, with no error set, if it cannot. */
bool tl_broadcast_with(tl_dims *shape, tl_ints other);

/* Whether `shape` broadcasts to exactly `target`. */
bool tl_broadcasts_to(tl_ints shape, tl_ints target);

/* `layout` repeated to a shape that it broadcasts to, through strides of 0. */
tl_layout tl_broadcast_layout(const tl_layout *layout, tl_ints shape);

/* An order lists dimensions from the outermost in memory to the innermost. */
typedef struct {
    int8_t dims[TL_MAX_DIMS];
} tl_order;

static inline tl_order tl_row_major_order(void)
{
    return (tl_order){{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
}

tl_order tl_channels_last_order(int ndim);

/* The order that the layouts, broadcast to `shape`, agree on. The first layout that orders two
 * dimensions decides, and row-major breaks ties. Dimensions of size 1 count like any other: their
 * strides decide whether a later operator treats a tensor as channels-last. */
tl_order tl_order_following(tl_ints shape, const tl_layout *const layouts[], int count);

/* The order of one layout. */
tl_order tl_order_like(const tl_layout *layout);

/* Gives `layout`, whose shape is set, strides without gaps. */
void tl_set_dense_strides(tl_layout *layout, const tl_order *order);

bool tl_is_dense_in_order(const tl_layout *layout, const tl_order *order);

/* Whether there is an order in which the layout is dense. */
bool tl_is_dense(const tl_layout *layout);

/* Gives `layout`, which has the shape of `model`, the strides of a copy of it: the model's own if
 * it is dense, and else dense ones in its order. */
void tl_set_strides_like(tl_layout *layout, const tl_layout *model);

/* Gives `layout`, whose shape is set, the strides of an elementwise result. Operands of its shape
 * that are all row-major, or all channels-last, give that format, and dense ones that share their
 * strides give those. Any others give tl_order_following(). */
void tl_set_elementwise_strides(tl_layout *layout, const tl_layout *const operands[], int count);

/* Whether the strides are nearer to channels-last than to row-major, gaps or not. */
bool tl_resembles_channels_last(const tl_layout *layout);

/* The same for [N, C, L], as pictures of one row. */
bool tl_lines_resemble_channels_last(const tl_layout *lines);

/* Channels-last for a layout that resembles it, and else row-major. */
tl_order tl_image_order(const tl_layout *layout);

/* Whether the two step alike along every dimension longer than 1. The shapes are equal. */
bool tl_same_strides(const tl_layout *a, const tl_layout *b);

/* The lowest and highest element that a layout with elements reaches, from the start of the
 * storage. False if that overflows. */
bool tl_reach(const tl_layout *layout, int64_t *lowest, int64_t *highest);

/* Whether two indices address one element. Strides that are too costly to decide count as
 * overlapping. */
bool tl_overlaps_itself(const tl_layout *layout);

/* Fills in the strides and offset that show `from` in the shape of `to`, if there are any. */
bool tl_reshape_strides(const tl_layout *from, tl_layout *to);

#endif
