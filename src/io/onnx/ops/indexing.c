/* Gathering and scattering. A negative index counts from the end. */
#include "io/onnx/ops/operator.h"

static tl_tensor *from_the_front(tl_tensor *indices, int64_t size)
{
    indices = tl_cast(indices, TL_I64);
    return tl_where(tl_lt(indices, tl_integer(0)), tl_add(indices, tl_integer(size)), indices);
}

static int axis_of(const onnx_call *c)
{
    return tl_onnx_axis(tl_onnx_int(c->node, "axis", 0), tl_ndim(c->in[0]));
}

static tl_tensor *gather(const onnx_call *c)
{
    int axis = axis_of(c);
    int64_t index = 0;
    if (axis < 0)
        return NULL;
    if (tl_ndim(c->in[1]) == 0)
        return tl_onnx_read_int(c->in[1], &index) ? NULL : tl_select(c->in[0], axis, index);
    tl_subscript subscripts[TL_MAX_DIMS] = {0};
    subscripts[axis] = (tl_subscript){TL_SUBSCRIPT_TENSOR, .tensor = tl_cast(c->in[1], TL_I64)};
    return subscripts[axis].tensor ? tl_index(c->in[0], subscripts, axis + 1) : NULL;
}

static tl_tensor *gather_elements(const onnx_call *c)
{
    int axis = axis_of(c);
    return axis < 0 ? NULL
                    : tl_gather(c->in[0], axis, from_the_front(c->in[1], tl_size(c->in[0], axis)));
}

static tl_tensor *scatter_along(const onnx_node *node, tl_tensor *x, int axis, tl_tensor *indices,
                                tl_tensor *updates)
{
    static const char *const reductions[][2] = {
        {"add", "sum"}, {"mul", "prod"}, {"max", "amax"}, {"min", "amin"}};
    for (size_t i = 0; i < sizeof reductions / sizeof *reductions; i++)
        if (tl_onnx_says(node, "reduction", reductions[i][0]))
            return tl_scatter_reduce(x, axis, indices, updates, reductions[i][1], true);
    return tl_scatter(x, axis, indices, updates);
}

static const char *check_scatter(onnx_node *node)
{
    return tl_onnx_says(node, "reduction", "max") || tl_onnx_says(node, "reduction", "min")
               ? tl_onnx_check_signed(node)
               : NULL;
}

static tl_tensor *scatter_elements(const onnx_call *c)
{
    int axis = axis_of(c);
    return axis < 0 ? NULL
                    : scatter_along(c->node, c->in[0], axis,
                                    from_the_front(c->in[1], tl_size(c->in[0], axis)), c->in[2]);
}

/* The last dimension of the indices names elements of the dimensions after `batches`. This gives
 * one subscript for each of all those, and returns their number, or -1. */
static int subscripts_of(const onnx_call *c, int64_t batches, tl_subscript *subscripts)
{
    tl_tensor *x = c->in[0], *indices = tl_cast(c->in[1], TL_I64);
    int rank = tl_ndim(indices);
    if (!indices)
        return -1;
    if (batches < 0 || batches >= rank || tl_size(indices, -1) < 1 ||
        batches + tl_size(indices, -1) > tl_ndim(x)) {
        tl_raise(TL_ERR_SHAPE, "the indices do not fit data of %d dimensions", tl_ndim(x));
        return -1;
    }
    int count = (int)(batches + tl_size(indices, -1));
    tl_tensor_options options = {TL_I64, tl_device_of(indices)};
    for (int i = 0; i < count; i++) {
        tl_tensor *index = i < batches
                               ? tl_arange(TL_NONE, tl_integer(tl_size(x, i)), TL_NONE, &options)
                               : tl_select(indices, -1, i - batches);
        while (index && i < batches && i + tl_ndim(index) < rank - 1)
            index = tl_unsqueeze(index, -1);
        if (!index)
            return -1;
        subscripts[i] = (tl_subscript){TL_SUBSCRIPT_TENSOR, .tensor = index};
    }
    return count;
}

static tl_tensor *gather_nd(const onnx_call *c)
{
    tl_subscript subscripts[TL_MAX_DIMS];
    int count = subscripts_of(c, tl_onnx_int(c->node, "batch_dims", 0), subscripts);
    return count < 0 ? NULL : tl_index(c->in[0], subscripts, count);
}

/* To reduce, it finds the position of each update by gathering from the positions themselves. */
static tl_tensor *scatter_nd(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    tl_subscript subscripts[TL_MAX_DIMS];
    int count = subscripts_of(c, 0, subscripts);
    if (count < 0)
        return NULL;
    if (strcmp(tl_onnx_string(c->node, "reduction", "none"), "none") == 0)
        return tl_assign(tl_clone(x, TL_PRESERVE_FORMAT), subscripts, count, c->in[2]);
    tl_tensor_options options = {TL_I64, tl_device_of(x)};
    tl_tensor *all = tl_arange(TL_NONE, tl_integer(tl_numel(x)), TL_NONE, &options);
    tl_tensor *positions = tl_ravel(tl_index(tl_view_as(all, x), subscripts, count));
    return tl_reshape_as(scatter_along(c->node, tl_ravel(x), 0, positions, tl_ravel(c->in[2])), x);
}

static tl_tensor *nonzero(tl_tensor *x)
{
    return tl_t(tl_nonzero(x));
}

#define REDUCTIONS "reduction:s=none|add|mul|max|min"

const onnx_operator tl_onnx_indexing[] = {
    {"Gather", 1, "vc", gather, "axis:i"},
    {"GatherElements", 11, "vk", gather_elements, "axis:i"},
    {"GatherND", 11, "vk", gather_nd, "batch_dims:i"},
    {"ScatterElements", 11, "xkx", scatter_elements, "axis:i " REDUCTIONS,
     .prepare = check_scatter},
    {"ScatterND", 11, "xkx", scatter_nd, REDUCTIONS, .prepare = check_scatter},
    {"NonZero", 9, "k", .unary = nonzero},
    {0},
};
