#include "ops/conv/geometry.h"

/* A limit that no real tensor reaches, and that lets kernels multiply positions by strides without
 * overflow. */
static const int64_t max_axis_length = INT64_C(1) << 40;

static tl_short_string axes_string(const tl_conv *conv, const int64_t axes[TL_CONV_AXES])
{
    return tl_ints_string((tl_ints){axes + TL_CONV_AXES - conv->rank, conv->rank});
}

static tl_status check_tensors(const tl_conv_request *request)
{
    const tl_tensor *input = request->input, *weight = request->weight;
    if (!TL_PRESENT(request->input, request->weight))
        return tl_failure();
    int rank = request->rank;
    if (input->layout.ndim != rank + 1 && input->layout.ndim != rank + 2)
        return tl_fail(TL_ERR_SHAPE, "input %s must have %d dimensions, or %d without a batch",
                       tl_shape_string(input).text, rank + 2, rank + 1);
    if (weight->layout.ndim != rank + 2)
        return tl_fail(TL_ERR_SHAPE, "weight %s must have %d dimensions",
                       tl_shape_string(weight).text, rank + 2);
    for (int dim = 0; dim < rank + 2; dim++)
        if (weight->layout.shape[dim] == 0 && (dim != 1 || request->is_transposed))
            return tl_fail(TL_ERR_SHAPE, "weight %s is empty in dimension %d",
                           tl_shape_string(weight).text, dim);
    TL_TRY(tl_check_kind(input, "input", TL_NUMERIC));
    TL_TRY(tl_check_same_dtype(input, weight, "weight"));
    return tl_check_same_dtype(input, request->bias, "bias");
}

static tl_status plan_channels(const tl_conv_request *request, tl_conv *conv)
{
    const tl_tensor *input = request->input, *weight = request->weight, *bias = request->bias;
    int64_t groups = conv->groups = tl_int_or(request->options.groups, 1);
    if (groups < 1)
        return tl_fail(TL_ERR_ARGUMENT, "groups is %" PRId64 ", but must be positive", groups);
    if (weight->layout.shape[0] % groups != 0)
        return tl_fail(TL_ERR_SHAPE,
                       "the first size of weight %s must be divisible by groups=%" PRId64,
                       tl_shape_string(weight).text, groups);
    conv->out_channels = weight->layout.shape[0] / groups;
    conv->in_channels = weight->layout.shape[1];
    int channel_dim = input->layout.ndim - request->rank - 1;
    conv->batch = channel_dim ? input->layout.shape[0] : 1;

    int64_t taken = groups * (request->is_transposed ? conv->out_channels : conv->in_channels);
    int64_t made = groups * (request->is_transposed ? conv->in_channels : conv->out_channels);
    if (input->layout.shape[channel_dim] != taken)
        return tl_fail(TL_ERR_SHAPE,
                       "input %s has %" PRId64 " channels, but weight %s with groups=%" PRId64
                       " needs %" PRId64,
                       tl_shape_string(input).text, input->layout.shape[channel_dim],
                       tl_shape_string(weight).text, groups, taken);
    if (bias != TL_NONE && !tl_ints_equal(tl_shape_of(bias), TL_INTS(made)))
        return tl_fail(TL_ERR_SHAPE,
                       "bias is %s, but weight %s with groups=%" PRId64 " needs [%" PRId64 "]",
                       tl_shape_string(bias).text, tl_shape_string(weight).text, groups, made);
    return TL_OK;
}

static tl_status read_padding_rule(const tl_conv_request *request, const tl_conv *conv,
                                   bool *is_same)
{
    const char *rule = request->options.padding_rule;
    *is_same = rule && strcmp(rule, "same") == 0;
    if (!rule)
        return TL_OK;
    if (request->is_transposed || request->options.padding.count > 0)
        return tl_fail(
            TL_ERR_ARGUMENT,
            "padding=\"%s\" cannot go with numbers for padding, or with a transposed convolution",
            rule);
    if (!*is_same && strcmp(rule, "valid") != 0)
        return tl_fail(TL_ERR_ARGUMENT,
                       "padding is \"%s\", but must be \"same\", \"valid\" or numbers", rule);
    if (*is_same && (conv->stride[0] != 1 || conv->stride[1] != 1 || conv->stride[2] != 1))
        return tl_fail(TL_ERR_ARGUMENT, "padding=\"same\" needs a stride of 1, but got %s",
                       axes_string(conv, conv->stride).text);
    return TL_OK;
}

static tl_status refuse_extent(const tl_conv_request *request, const tl_conv *conv,
                               const char *fault)
{
    return tl_fail(TL_ERR_SHAPE,
                   "input %s with kernel %s, stride %s, padding %s and dilation %s %s",
                   tl_shape_string(request->input).text, axes_string(conv, conv->kernel).text,
                   axes_string(conv, conv->stride).text, axes_string(conv, conv->padding).text,
                   axes_string(conv, conv->dilation).text, fault);
}

static tl_status plan_axis(const tl_conv_request *request, tl_conv *conv, int axis, int64_t given,
                           int64_t extra, bool is_same)
{
    bool overflow = false;
    int64_t span = tl_checked_mul(conv->kernel[axis] - 1, conv->dilation[axis], &overflow);
    int64_t border = is_same ? span : tl_checked_mul(conv->padding[axis], 2, &overflow);
    int64_t padded =
        request->is_transposed
            ? tl_checked_add(tl_checked_mul(given - 1, conv->stride[axis], &overflow),
                             tl_checked_add(tl_checked_add(span, extra, &overflow), 1, &overflow),
                             &overflow)
            : tl_checked_add(given, border, &overflow);
    if (overflow || padded > max_axis_length)
        return refuse_extent(request, conv,
                             "is too large: a padded axis overflows its limit of 2^40");
    if (given == 0 && (request->is_transposed || conv->batch * conv->in_channels != 0))
        return refuse_extent(request, conv, "has no elements along a spatial axis");
    if (padded <= (request->is_transposed ? border : span))
        return refuse_extent(request, conv,
                             request->is_transposed
                                 ? "leaves no output"
                                 : "is smaller than the kernel, even when padded");
    conv->padding[axis] = border / 2;
    conv->input[axis] = padded - border;
    conv->output[axis] =
        request->is_transposed ? given : (padded - span - 1) / conv->stride[axis] + 1;
    return TL_OK;
}

tl_status tl_plan_conv(const tl_conv_request *request, tl_conv *conv)
{
    const tl_conv_options *options = &request->options;
    int rank = request->rank;
    int64_t extra[TL_CONV_AXES], given[TL_CONV_AXES];
    bool is_same;
    *conv = (tl_conv){.rank = rank};
    TL_TRY(check_tensors(request));
    TL_TRY(plan_channels(request, conv));
    TL_TRY(tl_spatial_option(options->stride, "stride", rank, 1, 1, conv->stride));
    TL_TRY(tl_spatial_option(options->padding, "padding", rank, 0, 0, conv->padding));
    TL_TRY(tl_spatial_option(options->dilation, "dilation", rank, 1, 1, conv->dilation));
    TL_TRY(tl_spatial_option(options->output_padding, "output_padding", rank, 0, 0, extra));
    TL_TRY(read_padding_rule(request, conv, &is_same));

    const tl_layout *input = &request->input->layout, *weight = &request->weight->layout;
    for (int axis = 0, from_end = TL_CONV_AXES; axis < TL_CONV_AXES; axis++, from_end--) {
        given[axis] = from_end <= rank ? input->shape[input->ndim - from_end] : 1;
        conv->kernel[axis] = from_end <= rank ? weight->shape[weight->ndim - from_end] : 1;
        int64_t limit =
            request->is_transposed ? tl_imax(conv->stride[axis], conv->dilation[axis]) : 1;
        if (extra[axis] >= limit)
            return tl_fail(TL_ERR_ARGUMENT,
                           "output_padding is %s, but is only for a transposed convolution, and "
                           "must be less than "
                           "stride %s or dilation %s",
                           axes_string(conv, extra).text, axes_string(conv, conv->stride).text,
                           axes_string(conv, conv->dilation).text);
    }
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        TL_TRY(plan_axis(request, conv, axis, given[axis], extra[axis], is_same));

    /* An unused stride or dilation may be huge. Set it to 1, so that kernels' arithmetic cannot
     * overflow. */
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        conv->stride[axis] = conv->output[axis] > 1 ? conv->stride[axis] : 1;
        conv->dilation[axis] = conv->kernel[axis] > 1 ? conv->dilation[axis] : 1;
    }
    return TL_OK;
}

/* For conv1d, PyTorch makes the input contiguous first. That keeps the strides of a single-channel
 * input, unless asymmetric padding copies it. */
static bool is_conv1d_channels_last(const tl_conv_request *request, const tl_conv *conv,
                                    const tl_layout *x)
{
    const char *rule = request->options.padding_rule;
    bool is_uneven =
        rule && strcmp(rule, "same") == 0 && conv->kernel[2] % 2 == 0 && conv->dilation[2] % 2;
    tl_order row_major = tl_row_major_order();
    return tl_lines_resemble_channels_last(&request->weight->layout) ||
           (!is_uneven && tl_is_dense_in_order(x, &row_major) &&
            tl_lines_resemble_channels_last(x));
}

/* PyTorch's conv3d gives channels-last results only through oneDNN. These are the problems that it
 * sends there. */
static bool may_conv3d_be_channels_last(const tl_conv_request *request, const tl_conv *conv,
                                        const tl_tensor *input)
{
    enum { SMALL_KERNEL = 3, SMALL_INPUT = 20480 };
    tl_ints extra = request->options.output_padding;
    for (int axis = 0; axis < TL_CONV_AXES && extra.count; axis++)
        if (extra.values[extra.count == 1 ? 0 : axis] >= conv->stride[axis])
            return false;
    const int64_t *sizes = input->layout.shape;
    bool is_small = conv->groups == 1 && conv->batch == 1 &&
                    tl_imin(conv->kernel[1], conv->kernel[2]) <= SMALL_KERNEL &&
                    sizes[1] * sizes[2] * sizes[3] <= SMALL_INPUT;
    return input->dtype == TL_F32 && !is_small;
}

tl_order tl_conv_result_order(const tl_conv_request *request, const tl_conv *conv,
                              const tl_tensor *input)
{
    const tl_layout *x = &input->layout;
    bool is_channels_last =
        conv->rank == 1
            ? is_conv1d_channels_last(request, conv, x)
            : tl_resembles_channels_last(x) || tl_resembles_channels_last(&request->weight->layout);
    if (is_channels_last && conv->rank == 3)
        is_channels_last = may_conv3d_be_channels_last(request, conv, input);
    return is_channels_last ? tl_channels_last_order(x->ndim) : tl_row_major_order();
}
