/* What the view operators share. */
#ifndef TALLOW_OPS_VIEWS_VIEW_H
#define TALLOW_OPS_VIEWS_VIEW_H

#include "ops/common/operator.h"

/* A view of `input` with `layout`, linked to its base and recorded. */
static inline tl_tensor *tl_make_view(tl_tensor *input, const tl_layout *layout,
                                      const tl_view_step *step, const void *args, size_t args_size)
{
    tl_tensor *view = tl_link_view(tl_alias(input, layout), input, step, args, args_size);
    return tl_record(view, &(tl_node_spec){&step->derivative, TL_TENSORS(input), .args = args,
                                           .args_size = args_size});
}

/* A view with exactly the layout of `input`; tl_view() would recompute the strides. */
tl_tensor *tl_whole_view(tl_tensor *input);

static inline void tl_remove_dim(tl_layout *layout, int dim)
{
    layout->ndim--;
    for (int i = dim; i < layout->ndim; i++) {
        layout->shape[i] = layout->shape[i + 1];
        layout->strides[i] = layout->strides[i + 1];
    }
}

/* Fails if `input` has no room for `added` more dimensions. */
static inline tl_status tl_check_room_for_dims(const tl_tensor *input, int added)
{
    if (input->layout.ndim + added <= TL_MAX_DIMS)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "the result would have %d dimensions, but tensors have at most %d",
                   input->layout.ndim + added, TL_MAX_DIMS);
}

/* `index` may count from the end. */
static inline tl_status tl_check_index(int64_t index, int dim, int64_t size)
{
    if (index >= -size && index < size)
        return TL_OK;
    return tl_fail(TL_ERR_INDEX,
                   "index %" PRId64 " is out of bounds for dimension %d with size %" PRId64, index,
                   dim, size);
}

/* tl_wrap_dim() for an operator that refuses tensors with no dimensions. */
static inline tl_status tl_wrap_existing_dim(tl_tensor *input, int64_t dim, int *wrapped)
{
    *wrapped = 0;
    if (!TL_PRESENT(input))
        return tl_failure();
    if (input->layout.ndim == 0)
        return tl_fail(TL_ERR_INDEX, "asked for dimension %" PRId64 " of a tensor that has none",
                       dim);
    return tl_wrap_dim(dim, input->layout.ndim, wrapped);
}

static inline tl_status tl_check_nonempty_list(tl_tensors tensors)
{
    if (!tl_list_present(tensors))
        return tl_failure();
    return tensors.count ? TL_OK : tl_fail(TL_ERR_ARGUMENT, "needs at least one tensor");
}

#endif
