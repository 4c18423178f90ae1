/* Convolution and pooling. ONNX may pad each end of an axis by its own amount, which takes a padded
 * copy here. */
#include "io/onnx/ops/operator.h"

enum { MAX_AXES = 3, MIN_CHANNELS_LAST = 8 };

typedef struct {
    int rank;
    int64_t input[MAX_AXES], kernel[MAX_AXES], stride[MAX_AXES], dilation[MAX_AXES];
    int64_t before[MAX_AXES], after[MAX_AXES];
} window;

#define EACH_AXIS(w, list) ((tl_ints){list, (w)->rank})

static const char *check_window(onnx_node *node)
{
    static const char *const lists[] = {"kernel_shape", "strides",        "dilations",
                                        "pads",         "output_padding", "output_shape"};
    for (size_t k = 0; k < sizeof lists / sizeof *lists; k++) {
        tl_ints list = tl_onnx_ints(node, lists[k]);
        if (list.count > (strcmp(lists[k], "pads") == 0 ? 2 * MAX_AXES : MAX_AXES))
            return "has more than three spatial axes";
        for (int i = 0; i < list.count; i++)
            if (list.values[i] < !strstr(lists[k], "pad") || list.values[i] > ONNX_MAX_STEP)
                return "has a size, stride, dilation or padding that is too small, or over 2^20";
    }
    tl_ints pads = tl_onnx_ints(node, "pads");
    for (int i = 0; i < pads.count; i++)
        if (pads.values[i] && strcmp(tl_onnx_string(node, "auto_pad", "NOTSET"), "NOTSET") != 0)
            return "has both pads and auto_pad";
    return NULL;
}

/* ONNX's reference then counts what runs off the padding's end, and ONNX Runtime does not. */
static const char *check_average(onnx_node *node)
{
    tl_ints dilations = tl_onnx_ints(node, "dilations");
    for (int i = 0; i < dilations.count; i++)
        if (dilations.values[i] > 1 && tl_onnx_int(node, "ceil_mode", 0) &&
            tl_onnx_int(node, "count_include_pad", 0))
            return "has dilations, ceil_mode and count_include_pad, whose divisor is ambiguous";
    return check_window(node);
}

/* Copies `count` values, or else `otherwise` for each. */
static tl_status read_list(const onnx_node *node, const char *name, int count, int64_t otherwise,
                           int64_t *to)
{
    tl_ints list = tl_onnx_ints(node, name);
    if (list.count && list.count != count)
        return tl_raise(TL_ERR_SHAPE, "%s has %d values, but the input needs %d", name, list.count,
                        count);
    for (int i = 0; i < count; i++)
        to[i] = list.count ? list.values[i] : otherwise;
    return TL_OK;
}

static int64_t span_of(const window *w, int axis)
{
    return (w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

static bool pads_to_same(const onnx_node *node)
{
    return strncmp(tl_onnx_string(node, "auto_pad", ""), "SAME", strlen("SAME")) == 0;
}

static void share_padding(const onnx_node *node, window *w, int axis, int64_t total)
{
    w->before[axis] = total < 0                                      ? 0
                      : tl_onnx_says(node, "auto_pad", "SAME_UPPER") ? total / 2
                                                                     : total - total / 2;
    w->after[axis] = total - w->before[axis];
}

/* `weight` gives the kernel's sizes, unless it is TL_NONE. */
static tl_status read_window(const onnx_node *node, const tl_tensor *x, const tl_tensor *weight,
                             window *w)
{
    int rank = tl_ndim(x) - 2;
    int64_t pads[2 * MAX_AXES] = {0};
    *w = (window){rank};
    if (rank < 1 || rank > MAX_AXES || (weight != TL_NONE && tl_ndim(weight) != rank + 2))
        return tl_raise(
            TL_ERR_SHAPE,
            "the input has %d dimensions, but needs 3, 4 or 5, and as many as any weight",
            rank + 2);
    if (read_list(node, "kernel_shape", rank, 1, w->kernel) ||
        read_list(node, "strides", rank, 1, w->stride) ||
        read_list(node, "dilations", rank, 1, w->dilation) ||
        read_list(node, "pads", 2 * rank, 0, pads))
        return tl_last_status();
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = w->input[axis] = tl_size(x, 2 + axis), stride = w->stride[axis];
        int64_t kernel = weight == TL_NONE ? w->kernel[axis] : tl_size(weight, 2 + axis);
        if (kernel != w->kernel[axis] && tl_onnx_ints(node, "kernel_shape").count)
            return tl_raise(TL_ERR_SHAPE,
                            "kernel_shape has %" PRId64 ", but the weight has %" PRId64,
                            w->kernel[axis], kernel);
        w->kernel[axis] = kernel;
        w->before[axis] = pads[axis];
        w->after[axis] = pads[rank + axis];
        int64_t missing = ((size + stride - 1) / stride - 1) * stride + span_of(w, axis) - size;
        if (pads_to_same(node))
            share_padding(node, w, axis, missing > 0 ? missing : 0);
    }
    return TL_OK;
}

static bool is_symmetric(const window *w)
{
    return memcmp(w->before, w->after, sizeof w->before) == 0;
}

/* By `sign` times the window's amounts. */
static tl_tensor *padded(tl_tensor *x, const window *w, int sign, double value)
{
    int64_t amounts[MAX_AXES][2];
    for (int axis = 0; axis < w->rank; axis++) {
        amounts[w->rank - 1 - axis][0] = sign * w->before[axis];
        amounts[w->rank - 1 - axis][1] = sign * w->after[axis];
    }
    return tl_pad(x, (tl_ints){(int64_t *)amounts, 2 * w->rank}, "constant", value);
}

static tl_tensor *convolve(tl_tensor *x, tl_tensor *weight, tl_tensor *bias, const window *w,
                           tl_conv_options options)
{
    options.stride = EACH_AXIS(w, w->stride);
    options.dilation = EACH_AXIS(w, w->dilation);
    return (w->rank == 1   ? tl_conv1d
            : w->rank == 2 ? tl_conv2d
                           : tl_conv3d)(x, weight, bias, &options);
}

/* In inference, images rest channels-last from the first batch norm on. Exporters fold those into
 * the convolutions, so the layout is asked for here. Later results keep it. */
static tl_tensor *laid_out_for_inference(tl_tensor *x, const tl_tensor *weight)
{
    bool records = tl_is_grad_enabled() && (tl_requires_grad(x) || tl_requires_grad(weight));
    if (records || tl_ndim(x) != 4 || tl_strides(x).values[1] == 1 ||
        tl_size(weight, 0) < MIN_CHANNELS_LAST || tl_device_of(x) != tl_device_named("cpu"))
        return x;
    return tl_contiguous(x, TL_CHANNELS_LAST);
}

static tl_tensor *conv(const onnx_call *c)
{
    window w;
    if (read_window(c->node, c->in[0], c->in[1], &w))
        return NULL;
    tl_tensor *x = laid_out_for_inference(c->in[0], c->in[1]);
    tl_conv_options options = {.groups = TL_INT(tl_onnx_int(c->node, "group", 1))};
    if (is_symmetric(&w))
        options.padding = EACH_AXIS(&w, w.before);
    else
        x = padded(x, &w, 1, 0);
    return convolve(x, c->in[1], c->in[2], &w, options);
}

/* Its padding is cut from the result. */
static tl_tensor *conv_transpose(const onnx_call *c)
{
    window w;
    int64_t extra[MAX_AXES] = {0}, output[MAX_AXES] = {0};
    if (read_window(c->node, c->in[0], c->in[1], &w) ||
        read_list(c->node, "output_padding", w.rank, 0, extra) ||
        read_list(c->node, "output_shape", w.rank, 0, output))
        return NULL;
    bool is_direct = true;
    for (int axis = 0; axis < w.rank; axis++) {
        int64_t whole = w.stride[axis] * (w.input[axis] - 1) + span_of(&w, axis) + extra[axis];
        if (output[axis] || pads_to_same(c->node))
            share_padding(c->node, &w, axis,
                          whole - (output[axis] ? output[axis] : w.input[axis] * w.stride[axis]));
        is_direct &= w.before[axis] == w.after[axis] && extra[axis] < w.stride[axis];
    }
    tl_conv_options options = {.stride = EACH_AXIS(&w, w.stride),
                               .dilation = EACH_AXIS(&w, w.dilation),
                               .padding = is_direct ? EACH_AXIS(&w, w.before) : TL_NO_INTS,
                               .output_padding = is_direct ? EACH_AXIS(&w, extra) : TL_NO_INTS,
                               .groups = TL_INT(tl_onnx_int(c->node, "group", 1))};
    tl_tensor *bias = c->in[2];
    tl_tensor *y = (w.rank == 1   ? tl_conv_transpose1d
                    : w.rank == 2 ? tl_conv_transpose2d
                                  : tl_conv_transpose3d)(c->in[0], c->in[1],
                                                         is_direct ? bias : TL_NONE, &options);
    if (is_direct)
        return y;
    for (int axis = 0; axis < w.rank; axis++)
        w.after[axis] -= extra[axis];
    y = padded(y, &w, -1, 0);
    return bias == TL_NONE
               ? y
               : tl_add(y, tl_reshape(bias, (tl_ints){(int64_t[]){-1, 1, 1, 1}, 1 + w.rank}));
}

/* Whether tallow's pooling takes this padding. If so, fills in its options. */
static bool pools_directly(const onnx_node *node, const window *w, tl_pool_options *options)
{
    *options = (tl_pool_options){EACH_AXIS(w, w->stride), .dilation = EACH_AXIS(w, w->dilation)};
    for (int axis = 0; axis < w->rank; axis++)
        if (w->before[axis] != w->after[axis] || w->before[axis] > w->kernel[axis] / 2)
            return false;
    options->padding = EACH_AXIS(w, w->before);
    options->ceil_mode = tl_onnx_int(node, "ceil_mode", 0);
    return true;
}

/* The same windows, with the padding at the far end made to reach just as far as the last one. */
static window fitted(const onnx_node *node, window w)
{
    bool rounds_up = tl_onnx_int(node, "ceil_mode", 0);
    for (int axis = 0; axis < w.rank; axis++) {
        int64_t stride = w.stride[axis], end = w.before[axis] + w.input[axis];
        int64_t room = end + w.after[axis] - span_of(&w, axis) + (rounds_up ? stride - 1 : 0);
        int64_t start = room / stride * stride;
        if (rounds_up && start >= end)
            start -= stride;
        if (room >= 0)
            w.after[axis] = start + span_of(&w, axis) - end;
    }
    return w;
}

/* ONNX counts positions through the whole input, and tallow through each padded channel. */
static tl_tensor *whole_positions(tl_tensor *x, const window *padding, tl_tensor *indices)
{
    tl_tensor_options options = {TL_I64, tl_device_of(x)};
    tl_tensor *all = tl_view_as(tl_arange(TL_NONE, tl_integer(tl_numel(x)), TL_NONE, &options), x);
    tl_tensor *positions = tl_flatten(padding ? padded(all, padding, 1, -1) : all, 2, -1);
    return tl_reshape_as(tl_gather(positions, 2, tl_flatten(indices, 2, -1)), indices);
}

static tl_tensor *max_pool(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    window w;
    tl_pool_options options;
    if (read_window(c->node, x, TL_NONE, &w))
        return NULL;
    bool is_direct = pools_directly(c->node, &w, &options);
    if (!is_direct) {
        w = fitted(c->node, w);
        x = padded(x, &w, 1,
                   tl_is_floating_point(x)   ? -INFINITY
                   : tl_dtype_of(x) == TL_U8 ? 0
                                             : INT8_MIN);
    }
    if (!tl_onnx_wants(c, 1))
        return (w.rank == 1   ? tl_max_pool1d
                : w.rank == 2 ? tl_max_pool2d
                              : tl_max_pool3d)(x, EACH_AXIS(&w, w.kernel), &options);
    tl_selection found =
        (w.rank == 1   ? tl_max_pool1d_with_indices
         : w.rank == 2 ? tl_max_pool2d_with_indices
                       : tl_max_pool3d_with_indices)(x, EACH_AXIS(&w, w.kernel), &options);
    c->out[1] = whole_positions(c->in[0], is_direct ? NULL : &w, found.indices);
    return found.values;
}

/* The sum of each window, as a convolution of each channel with ones. */
static tl_tensor *window_sums(tl_tensor *x, const window *w)
{
    int64_t shape[2 + MAX_AXES] = {tl_size(x, 1), 1};
    memcpy(shape + 2, w->kernel, sizeof w->kernel);
    tl_tensor *ones = tl_new_ones(x, (tl_ints){shape, 2 + w->rank}, NULL);
    return convolve(padded(x, w, 1, 0), ones, TL_NONE, w,
                    (tl_conv_options){.groups = TL_INT(shape[0])});
}

static tl_tensor *average_pool(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    window w;
    tl_pool_options options;
    if (read_window(c->node, x, TL_NONE, &w))
        return NULL;
    bool is_direct = pools_directly(c->node, &w, &options);
    for (int axis = 0; axis < w.rank; axis++)
        is_direct &= w.dilation[axis] == 1;
    options.dilation = TL_NO_INTS;
    options.excludes_padding = !tl_onnx_int(c->node, "count_include_pad", 0);
    if (is_direct)
        return (w.rank == 1   ? tl_avg_pool1d
                : w.rank == 2 ? tl_avg_pool2d
                              : tl_avg_pool3d)(x, EACH_AXIS(&w, w.kernel), &options);

    /* The divisors are the sums over an image of ones, which may cover the padding. */
    window sums = fitted(c->node, w), counts = sums;
    int64_t shape[2 + MAX_AXES] = {1, 1};
    for (int axis = 0; axis < w.rank; axis++) {
        shape[2 + axis] = w.input[axis];
        if (options.excludes_padding)
            continue;
        shape[2 + axis] += w.before[axis] + w.after[axis];
        counts.before[axis] = 0;
        counts.after[axis] -= w.after[axis];
    }
    tl_tensor *ones = tl_new_ones(x, (tl_ints){shape, 2 + w.rank}, NULL);
    return ones ? tl_div(window_sums(x, &sums), window_sums(ones, &counts)) : NULL;
}

static tl_tensor *global_pool(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    int rank = tl_ndim(x) - 2;
    bool averages = tl_onnx_is(c->node, "GlobalAveragePool");
    if (averages && rank == 2)
        return tl_adaptive_avg_pool2d(x, TL_INTS(1));
    if (rank < 1)
        return x;
    int64_t axes[TL_MAX_DIMS];
    for (int i = 0; i < rank; i++)
        axes[i] = 2 + i;
    return averages ? tl_mean_over(x, (tl_ints){axes, rank}, true, TL_DTYPE_AUTO)
                    : tl_amax(x, (tl_ints){axes, rank}, true);
}

static const char *check_col2im(onnx_node *node)
{
    for (int i = 1; i <= 2; i++) {
        const onnx_value *sizes = node->inputs[i];
        int64_t count = sizes->stored                           ? tl_numel(sizes->stored)
                        : sizes->port && sizes->port->rank == 1 ? sizes->port->sizes[0]
                                                                : -1;
        if (count >= 0 && count != 2)
            return "does not have two spatial axes, and no other number is supported";
    }
    return check_window(node);
}

/* tl_fold(), over two axes. Its padding is cut from the result. */
static tl_tensor *col2im(const onnx_call *c)
{
    window w = {2};
    int64_t pads[4] = {0};
    tl_ints image = tl_onnx_read_ints(c->in[1]), block = tl_onnx_read_ints(c->in[2]);
    if (image.count < 0 || block.count < 0)
        return NULL;
    if (image.count != 2)
        return ONNX_FAIL(TL_ERR_UNSUPPORTED, "has %d spatial axes, but only 2 are supported",
                         image.count);
    if (read_list(c->node, "pads", 4, 0, pads))
        return NULL;
    for (int axis = 0; axis < 2; axis++) {
        w.before[axis] = pads[axis];
        w.after[axis] = pads[2 + axis];
        if (__builtin_add_overflow(image.values[axis], pads[axis] + pads[2 + axis], &w.input[axis]))
            return ONNX_FAIL(TL_ERR_SHAPE, "the padded image is too large");
    }
    tl_patch_options options = {.dilation = tl_onnx_ints(c->node, "dilations"),
                                .stride = tl_onnx_ints(c->node, "strides")};
    return padded(tl_fold(c->in[0], EACH_AXIS(&w, w.input), block, &options), &w, -1, 0);
}

static tl_tensor *deform_conv(const onnx_call *c)
{
    window w;
    if (read_window(c->node, c->in[0], c->in[1], &w))
        return NULL;
    int64_t groups = tl_onnx_int(c->node, "offset_group", 1),
            offsets = tl_ndim(c->in[2]) == 4 ? tl_size(c->in[2], 1) : 0;
    if (w.rank == 2 && tl_numel(c->in[1]) && offsets / w.kernel[0] / w.kernel[1] / 2 != groups)
        return ONNX_FAIL(TL_ERR_SHAPE, "the offsets do not fit offset_group=%" PRId64, groups);
    tl_conv_options options = {EACH_AXIS(&w, w.stride), .dilation = EACH_AXIS(&w, w.dilation),
                               .groups = TL_INT(tl_onnx_int(c->node, "group", 1))};
    return tl_deform_conv2d(padded(c->in[0], &w, 1, 0), c->in[2], c->in[1], c->in[3], c->in[4],
                            &options);
}

#define STEPS "strides:I dilations:I pads:I "
#define WINDOW STEPS "auto_pad:s=NOTSET|SAME_UPPER|SAME_LOWER|VALID kernel_shape:I"

const onnx_operator tl_onnx_windows[] = {
    {"Conv", 1, "xw?w", conv, WINDOW " group:i", 0, check_window},
    {"ConvTranspose", 11, "xw?w", conv_transpose, WINDOW " group:i output_padding:I output_shape:I",
     0, check_window},
    {"DeformConv", 19, "xwx?wx", deform_conv, STEPS "kernel_shape:I group:i offset_group:i", 0,
     check_window},
    {"MaxPool", 1, "x", max_pool, WINDOW "! ceil_mode:i storage_order:i=0", 1, check_window},
    {"AveragePool", 7, "x", average_pool, WINDOW "! ceil_mode:i count_include_pad:i", 0,
     check_average},
    {"GlobalAveragePool", 1, "x", global_pool},
    {"GlobalMaxPool", 1, "x", global_pool},
    {"Col2Im", 18, "xcc", col2im, STEPS, 0, check_col2im},
    {0},
};
