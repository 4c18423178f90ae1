/* Making, reshaping, joining, cutting and padding. */
#include "io/onnx/ops/operator.h"

static int64_t clamped(int64_t position, int64_t size)
{
    return position < -size  ? 0
           : position < 0    ? position + size
           : position < size ? position
                             : size;
}

static tl_tensor *shape(const onnx_call *c)
{
    tl_ints sizes = tl_shape(c->in[0]);
    int64_t start = clamped(tl_onnx_int(c->node, "start", 0), sizes.count);
    int64_t end = clamped(tl_onnx_int(c->node, "end", sizes.count), sizes.count);
    return tl_from_values(sizes.values + start, TL_I64, TL_INTS(end > start ? end - start : 0));
}

static tl_tensor *size(tl_tensor *x)
{
    return tl_from_values(&(int64_t){tl_numel(x)}, TL_I64, TL_NO_INTS);
}

static const char *check_filler(onnx_node *node)
{
    const onnx_attribute *value = tl_onnx_attribute(node, "value");
    return value && tl_numel(value->tensor) != 1 ? "has a value that is not one number" : NULL;
}

static tl_tensor *constant_of_shape(const onnx_call *c)
{
    const onnx_attribute *value = tl_onnx_attribute(c->node, "value");
    tl_ints sizes = tl_onnx_read_ints(c->in[0]);
    tl_tensor_options options = {value ? tl_dtype_of(value->tensor) : TL_F32};
    return sizes.count < 0
               ? NULL
               : tl_fill_(tl_empty(sizes, &options),
                          value ? tl_reshape(value->tensor, TL_NO_INTS) : tl_integer(0));
}

static tl_operand *number_in(tl_tensor *setting)
{
    double real = 0;
    int64_t integer = 0;
    if (tl_is_floating_point(setting))
        return tl_onnx_read_real(setting, &real) ? NULL : tl_number(real);
    return tl_onnx_read_int(setting, &integer) ? NULL : tl_integer(integer);
}

/* A step away from the limit gives nothing, where tl_arange() would fail. */
static tl_tensor *range(const onnx_call *c)
{
    double start = 0, limit = 0, step = 0;
    if (tl_onnx_read_real(c->in[0], &start) || tl_onnx_read_real(c->in[1], &limit) ||
        tl_onnx_read_real(c->in[2], &step))
        return NULL;
    tl_tensor_options options = {tl_dtype_of(c->in[0])};
    return (limit - start) * step < 0
               ? tl_empty(TL_INTS(0), &options)
               : tl_arange(number_in(c->in[0]), number_in(c->in[1]), number_in(c->in[2]), &options);
}

static tl_status check_rank(int rank)
{
    if (rank < 0)
        return tl_last_status();
    return rank <= TL_MAX_DIMS ? TL_OK
                               : tl_raise(TL_ERR_SHAPE, "got %d dimensions, but the limit is %d",
                                          rank, TL_MAX_DIMS);
}

tl_tensor *tl_onnx_reshape(const onnx_node *node, tl_tensor *x, tl_ints wanted)
{
    if (!x || check_rank(wanted.count))
        return NULL;
    int64_t sizes[TL_MAX_DIMS];
    bool copies = !tl_onnx_int(node, "allowzero", 0);
    for (int i = 0; i < wanted.count; i++)
        sizes[i] = copies && !wanted.values[i] && i < tl_ndim(x) ? tl_size(x, i) : wanted.values[i];
    return tl_reshape(x, (tl_ints){sizes, wanted.count});
}

static tl_tensor *reshape(const onnx_call *c)
{
    return tl_onnx_reshape(c->node, c->in[0], tl_onnx_read_ints(c->in[1]));
}

static tl_tensor *flatten(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    int64_t given = tl_onnx_int(c->node, "axis", 1);
    int rank = tl_ndim(x), axis = given == rank ? rank : tl_onnx_axis(given, rank);
    return axis < 0
               ? NULL
               : tl_reshape(x, TL_INTS(tl_onnx_extent(x, 0, axis), tl_onnx_extent(x, axis, rank)));
}

static tl_tensor *squeeze(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    tl_ints axes = tl_onnx_list(c, "axes", 1);
    if (!axes.count)
        return tl_squeeze(x, TL_NO_INTS);
    axes = tl_onnx_axes(axes, tl_ndim(x));
    for (int i = 0; i < axes.count; i++)
        if (tl_size(x, axes.values[i]) != 1)
            return ONNX_FAIL(TL_ERR_SHAPE, "axis %" PRId64 " has size %" PRId64 ", not 1",
                             axes.values[i], tl_size(x, axes.values[i]));
    return axes.count < 0 ? NULL : tl_squeeze(x, axes);
}

static tl_tensor *unsqueeze(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    tl_ints axes = tl_onnx_list(c, "axes", 1);
    int rank = tl_ndim(x) + axes.count;
    if (!axes.count)
        return x;
    if (axes.count < 0 || check_rank(rank) || (axes = tl_onnx_axes(axes, rank)).count < 0)
        return NULL;
    for (int axis = 0; axis < rank; axis++)
        for (int i = 0; i < axes.count; i++)
            if (axes.values[i] == axis)
                x = tl_unsqueeze(x, axis);
    return x;
}

static tl_tensor *transpose(const onnx_call *c)
{
    int64_t reversed[TL_MAX_DIMS];
    int rank = tl_ndim(c->in[0]);
    for (int i = 0; i < rank; i++)
        reversed[i] = rank - 1 - i;
    tl_ints order = tl_onnx_ints(c->node, "perm");
    return tl_permute(c->in[0], order.count ? order : (tl_ints){reversed, rank});
}

/* The result is a copy, so that no tensor is larger than the memory that it takes. */
static tl_tensor *expand(const onnx_call *c)
{
    tl_ints wanted = tl_onnx_read_ints(c->in[1]), own = tl_shape(c->in[0]);
    if (check_rank(wanted.count))
        return NULL;
    int64_t sizes[TL_MAX_DIMS];
    int rank = wanted.count > own.count ? wanted.count : own.count;
    for (int back = 1; back <= rank; back++) {
        int64_t size = back <= wanted.count ? wanted.values[wanted.count - back] : 1;
        sizes[rank - back] = size == 1 && back <= own.count ? own.values[own.count - back] : size;
    }
    return tl_contiguous(tl_expand(c->in[0], (tl_ints){sizes, rank}), TL_CONTIGUOUS_FORMAT);
}

static tl_tensor *tile(const onnx_call *c)
{
    tl_ints repeats = tl_onnx_read_ints(c->in[1]);
    return repeats.count < 0 ? NULL : tl_repeat(c->in[0], repeats);
}

static tl_tensor *concat(const onnx_call *c)
{
    return tl_cat((tl_tensors){c->in, c->node->input_count}, tl_onnx_int(c->node, "axis", 0));
}

/* Without sizes, the parts are equal but for a shorter last one. */
static tl_tensor *split(const onnx_call *c)
{
    int count = c->node->output_count;
    int axis = tl_onnx_axis(tl_onnx_int(c->node, "axis", 0), tl_ndim(c->in[0]));
    tl_ints sizes = tl_onnx_list(c, "split", 1);
    if (axis < 0 || sizes.count < 0)
        return NULL;
    if (!sizes.count) {
        int64_t *equal = tl_scope_allocate((size_t)count, sizeof *equal);
        if (!equal)
            return NULL;
        int64_t left = tl_size(c->in[0], axis), each = (left + count - 1) / count;
        for (int i = 0; i < count; left -= equal[i++])
            equal[i] = each < left ? each : left;
        sizes = (tl_ints){equal, count};
    }
    if (sizes.count != count || tl_onnx_int(c->node, "num_outputs", count) != count)
        return ONNX_FAIL(TL_ERR_SHAPE, "has %d outputs, but another number of parts", count);
    tl_tensors parts = tl_split_with_sizes(c->in[0], sizes, axis);
    for (int i = 0; i < parts.count; i++)
        c->out[i] = parts.items[i];
    return parts.items ? c->out[0] : NULL;
}

static tl_tensor *slice(const onnx_call *c)
{
    enum { STARTS, ENDS, AXES, STEPS, LISTS };
    tl_ints lists[LISTS];
    for (int i = 0; i < LISTS; i++) {
        if ((lists[i] = tl_onnx_read_ints(c->in[1 + i])).count < 0)
            return NULL;
        if (lists[i].count != lists[STARTS].count && (i == ENDS || lists[i].count))
            return ONNX_FAIL(TL_ERR_SHAPE, "starts, ends, axes and steps differ in length");
    }
    tl_tensor *x = c->in[0];
    for (int i = 0; x && i < lists[STARTS].count; i++) {
        int axis = tl_onnx_axis(lists[AXES].count ? lists[AXES].values[i] : i, tl_ndim(x));
        if (axis < 0)
            return NULL;
        /* Unlike Python, ONNX moves a start before the front to the front in both directions. */
        int64_t start = lists[STARTS].values[i] < -tl_size(x, axis) ? 0 : lists[STARTS].values[i];
        x = tl_slice(x, axis, TL_INT(start), TL_INT(lists[ENDS].values[i]),
                     lists[STEPS].count ? lists[STEPS].values[i] : 1);
    }
    return x;
}

/* Where a position outside 0..size-1 reads from. */
static int64_t padded_source(const onnx_node *node, int64_t position, int64_t size)
{
    if (size == 1 || tl_onnx_says(node, "mode", "edge"))
        return position < 0 ? 0 : position < size ? position : size - 1;
    int64_t period = tl_onnx_says(node, "mode", "wrap") ? size : 2 * (size - 1);
    int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

/* Any axis, by any amounts. Negative ones crop first. */
static tl_tensor *pad_by_index(const onnx_node *node, tl_tensor *x, int axis, int64_t before,
                               int64_t after)
{
    int64_t start = before < 0 ? -before : 0;
    int64_t size = tl_size(x, axis) - start + (after < 0 ? after : 0);
    int64_t length = tl_size(x, axis) + before + after;
    if (size < 1)
        return ONNX_FAIL(TL_ERR_SHAPE, "axis %d has no elements to repeat", axis);
    int64_t *sources = tl_scope_allocate((size_t)length, sizeof *sources);
    for (int64_t i = 0; sources && i < length; i++)
        sources[i] = start + padded_source(node, i - (before > 0 ? before : 0), size);
    return sources ? tl_index_select(x, axis, tl_onnx_upload(sources, TL_I64, TL_INTS(length), x))
                   : NULL;
}

/* `amounts` is in the order of tl_pad(), which repeats pixels of images only, and only once. */
static tl_tensor *pad_with_copies(const onnx_node *node, tl_tensor *x, const int64_t *amounts)
{
    int rank = tl_ndim(x);
    bool is_image = rank >= 3 && rank <= 5 && tl_numel(x) > 0;
    for (int i = 0; is_image && i < 2 * rank; i++)
        is_image = !amounts[i] ||
                   (i < 2 * (rank - 2) && amounts[i] > 0 && amounts[i] < tl_size(x, -1 - i / 2));
    if (is_image)
        return tl_pad(x, (tl_ints){amounts, 2 * (rank - 2)},
                      tl_onnx_says(node, "mode", "edge")   ? "replicate"
                      : tl_onnx_says(node, "mode", "wrap") ? "circular"
                                                           : "reflect",
                      0);
    for (int axis = rank - 1; x && axis >= 0; axis--, amounts += 2)
        if (amounts[0] || amounts[1])
            x = pad_by_index(node, x, axis, amounts[0], amounts[1]);
    return x;
}

/* It pads before it crops, so a crop may reach into the other end's padding. */
static tl_tensor *pad_with_value(tl_tensor *x, const int64_t *amounts, double value)
{
    int count = 2 * tl_ndim(x);
    for (int crops = 0; crops < 2; crops++) {
        int64_t part[2 * TL_MAX_DIMS];
        bool changes = false;
        for (int i = 0; i < count; i++)
            changes |= (part[i] = (amounts[i] < 0) == crops ? amounts[i] : 0) != 0;
        x = changes ? tl_pad(x, (tl_ints){part, count}, "constant", value) : x;
    }
    return x;
}

static tl_tensor *pad(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    int rank = tl_ndim(x);
    double value = 0;
    tl_ints pads = tl_onnx_read_ints(c->in[1]),
            axes = tl_onnx_axes(tl_onnx_read_ints(c->in[3]), rank);
    if (pads.count < 0 || axes.count < 0 || tl_onnx_read_real(c->in[2], &value))
        return NULL;
    if (pads.count != 2 * axes.count)
        return ONNX_FAIL(TL_ERR_SHAPE, "got %d pads for %d axes", pads.count, axes.count);
    int64_t amounts[2 * TL_MAX_DIMS] = {0};
    for (int i = 0; i < pads.count; i++) {
        if (pads.values[i] < -ONNX_MAX_SIZE || pads.values[i] > ONNX_MAX_SIZE)
            return ONNX_FAIL(TL_ERR_SHAPE, "pads by %" PRId64 ", but the limit is 2^40",
                             pads.values[i]);
        amounts[2 * (rank - 1 - axes.values[i % axes.count]) + i / axes.count] = pads.values[i];
    }
    if (strcmp(tl_onnx_string(c->node, "mode", "constant"), "constant") != 0)
        return pad_with_copies(c->node, x, amounts);
    if (tl_is_floating_point(x) || fabs(value) < 0x1p53)
        return pad_with_value(x, amounts, value);
    /* tl_pad() takes a double, which would round this integer. */
    tl_tensor *is_inside =
        pad_with_value(tl_ones_like(x, &(tl_tensor_options){TL_BOOL}), amounts, 0);
    tl_tensor *filler =
        tl_to(tl_reshape(c->in[2], TL_NO_INTS), &(tl_tensor_options){.device = tl_device_of(x)});
    return tl_where(is_inside, pad_with_value(x, amounts, 0), filler);
}

/* In mode "CRD", the pixels of a block are adjacent channels, as they are for tl_pixel_shuffle().
 * Else the channels of a pixel are. */
static tl_tensor *depth_to_space(const onnx_call *c)
{
    int64_t block = tl_onnx_int(c->node, "blocksize", 1);
    tl_tensor *x = c->in[0];
    return tl_pixel_shuffle(
        tl_onnx_says(c->node, "mode", "CRD") ? x : tl_channel_shuffle(x, block * block), block);
}

static tl_tensor *space_to_depth(const onnx_call *c)
{
    tl_tensor *y = tl_pixel_unshuffle(c->in[0], tl_onnx_int(c->node, "blocksize", 1));
    return !y || tl_onnx_says(c->node, "mode", "CRD") ? y
                                                      : tl_channel_shuffle(y, tl_size(c->in[0], 1));
}

static const char *check_block(onnx_node *node)
{
    int64_t block = tl_onnx_int(node, "blocksize", 1);
    return block < 1 || block > ONNX_MAX_STEP ? "has a blocksize that is not from 1 to 2^20" : NULL;
}

static tl_tensor *triangle(const onnx_call *c)
{
    int64_t diagonal = 0;
    return tl_onnx_read_int(c->in[1], &diagonal)
               ? NULL
               : (tl_onnx_int(c->node, "upper", 1) ? tl_triu : tl_tril)(c->in[0], diagonal);
}

const onnx_operator tl_onnx_shapes[] = {
    {"Shape", 1, "c", shape, "start:i end:i"},
    {"Size", 1, "c", .unary = size},
    {"ConstantOfShape", 9, "c", constant_of_shape, "value:t", .prepare = check_filler},
    {"Range", 11, "ccc", range, "stash_type:i=1"},
    {"Reshape", 5, "vc", reshape, "allowzero:i"},
    {"Flatten", 1, "v", flatten, "axis:i"},
    {"Squeeze", 1, "v?c", squeeze, "axes:I", .prepare = tl_onnx_check_setting},
    {"Unsqueeze", 1, "v?c", unsqueeze, "axes:I", .prepare = tl_onnx_check_setting},
    {"Transpose", 1, "v", transpose, "perm:I"},
    {"Expand", 8, "vc", expand},
    {"Tile", 6, "vc", tile},
    {"Concat", 4, "v*", concat, "axis:i!"},
    {"Split", 2, "v?c", split, "axis:i split:I num_outputs:i", INT_MAX,
     .prepare = tl_onnx_check_setting},
    {"Slice", 10, "vcc?cc", slice},
    {"Pad", 11, "vc?cc", pad, "mode:s=constant|reflect|edge|wrap"},
    {"DepthToSpace", 1, "v", depth_to_space, "blocksize:i! mode:s=DCR|CRD", 0, check_block},
    {"SpaceToDepth", 1, "v", space_to_depth, "blocksize:i! mode:s=DCR|CRD", 0, check_block},
    {"Trilu", 14, "v?c", triangle, "upper:i"},
    {0},
};
