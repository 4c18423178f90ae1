#include "ops/common/image.h"

tl_status tl_check_image(const tl_tensor *input, int rank)
{
    int ndim = input->layout.ndim;
    if (ndim != rank + 1 && ndim != rank + 2)
        return tl_fail(TL_ERR_SHAPE,
                       "input %s has %d dimensions, but needs %d, or %d without a batch",
                       tl_shape_string(input).text, ndim, rank + 2, rank + 1);
    for (int dim = ndim - rank; dim < ndim; dim++)
        if (input->layout.shape[dim] == 0)
            return tl_fail(
                TL_ERR_SHAPE,
                "input %s is empty along dimension %d, but spatial sizes must be positive",
                tl_shape_string(input).text, dim);
    return TL_OK;
}

void tl_image_sizes(const tl_tensor *image, int rank, int64_t sizes[3])
{
    for (int axis = 0; axis < 3; axis++)
        sizes[axis] = axis < 3 - rank ? 1 : image->layout.shape[image->layout.ndim - 3 + axis];
}

tl_short_string tl_axes_string(const int64_t values[3], int rank)
{
    return tl_ints_string((tl_ints){values + 3 - rank, rank});
}

tl_tensor *tl_new_resized(const tl_tensor *image, int rank, const int64_t sizes[3], tl_dtype dtype,
                          tl_order order)
{
    if (!image)
        return NULL;
    tl_dims shape = tl_dims_of(tl_shape_of(image));
    for (int axis = 3 - rank; axis < 3; axis++)
        shape.values[shape.count - 3 + axis] = sizes[axis];
    return tl_new_tensor(image->storage->device, dtype, tl_dims_ints(&shape), &order);
}

tl_order tl_pooled_order(const tl_tensor *input, int rank)
{
    const tl_layout *layout = &input->layout;
    if (rank == 1 && tl_lines_resemble_channels_last(layout))
        return tl_channels_last_order(3);
    return rank == 2 ? tl_image_order(layout) : tl_row_major_order();
}

tl_tensor *tl_image_volume(tl_tensor *image, int rank)
{
    bool lacks_batch = tl_exists(image) && image->layout.ndim == rank + 1;
    return tl_as_volume(lacks_batch ? tl_unsqueeze(tl_detach(image), 0) : image);
}

tl_tensor *tl_apply_image_map(const tl_image_map *map, tl_tensor *output, tl_tensor *input,
                              tl_tensor *boxes)
{
    if (!TL_PRESENT(output, input))
        return NULL;
    if (input->numel == 0 || tl_kernel_traits_of(map->kernel)->reads_outputs)
        output = tl_fill_new(output, 0);
    tl_tensor *sources[] = {tl_image_volume(input, map->rank), boxes};
    if (input->numel > 0 &&
        tl_launch(map->kernel, tl_compute_dtype(input->dtype),
                  TL_TENSORS(tl_image_volume(output, map->rank)),
                  (tl_tensors){sources, boxes == TL_NONE ? 1 : 2}, &map->params))
        return NULL;
    return tl_record(output, &(tl_node_spec){map->derivative, .inputs = TL_TENSORS(input),
                                             .saved = TL_TENSORS(boxes), TL_ARGS(*map)});
}

tl_tensor *tl_image_map_grad(const tl_backward_context *ctx, int input)
{
    const tl_image_map *map = ctx->args;
    tl_image_map transposed = {map->derivative, map->transpose, map->kernel, map->rank,
                               map->params};
    return tl_apply_image_map(&transposed, tl_input_empty(ctx, 0), ctx->grad, ctx->saved[0]);
}

tl_tensor *tl_input_empty_as_grad(const tl_backward_context *ctx)
{
    const tl_tensor *grad = ctx->grad;
    tl_order order = tl_image_order(&grad->layout);
    return tl_new_tensor(grad->storage->device, grad->dtype, tl_input_shape(ctx, 0), &order);
}

tl_status tl_choose_mode(const char *name, const char *role, const char *const *choices, int count,
                         tl_status kind, int *chosen)
{
    for (*chosen = 0; *chosen < count; ++*chosen)
        if (!name || strcmp(name, choices[*chosen]) == 0)
            return TL_OK;
    tl_text list = {0};
    for (int i = 0; i < count; i++)
        tl_text_add(&list, "%s\"%s\"", i ? ", " : "", choices[i]);
    const char *all = tl_text_finish(&list);
    return all ? tl_fail(kind, "%s is \"%s\", but must be one of %s", role, name, all)
               : tl_failure();
}

tl_tensor *tl_as_volume(const tl_tensor *image)
{
    if (!tl_exists(image))
        return (tl_tensor *)image;
    const tl_layout *from = &image->layout;
    tl_layout volume = {.ndim = 5, .offset = from->offset};
    int added = 5 - from->ndim;
    /* An added axis gets the stride that it would have in a dense layout, so that one stays
     * dense. */
    int64_t added_stride = from->ndim > 2 ? from->shape[2] * from->strides[2] : 1;
    for (int dim = 0; dim < 5; dim++) {
        bool is_added = dim >= 2 && dim < 2 + added;
        int source = dim < 2 ? dim : dim - added;
        volume.shape[dim] = is_added ? 1 : from->shape[source];
        volume.strides[dim] = is_added ? added_stride : from->strides[source];
    }
    return tl_alias(image, &volume);
}
