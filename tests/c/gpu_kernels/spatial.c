/* Pooling, resizing, grid sampling, boxes and convolution. */
#include "gpu_kernels/agreement.h"

static double rounding_of(tl_dtype dtype)
{
    return dtype == TL_F32 ? 1e-5 : 1e-12;
}

static int64_t any_channels(void)
{
    return one_time_in(2) ? 4 * any_between(1, 3) : any_between(1, 7);
}

static tl_dims volume(int64_t first, int64_t second, const int64_t sizes[3])
{
    return (tl_dims){.count = 5, .values = {first, second, sizes[0], sizes[1], sizes[2]}};
}

static tl_pool any_pool(bool dilates)
{
    tl_pool pool = {.is_adaptive = one_time_in(3), .counts_padding = one_time_in(2)};
    pool.divisor = !pool.is_adaptive && one_time_in(5) ? 3 : 0;
    bool is_global = pool.is_adaptive && one_time_in(3);
    for (int axis = 0, first = (int)any_between(0, 2); axis < 3; axis++) {
        int64_t most = axis < first ? 1 : 3;
        pool.kernel[axis] = any_between(1, axis == 2 ? 5 : most);
        pool.stride[axis] = any_between(1, most);
        pool.dilation[axis] = dilates ? any_between(1, most) : 1;
        pool.padding[axis] = any_between(0, pool.kernel[axis] / 2);
        int64_t reach = (pool.kernel[axis] - 1) * pool.dilation[axis] + 1;
        pool.input[axis] = tl_imax(any_between(1, most * most), reach - 2 * pool.padding[axis]);
        pool.output[axis] =
            (pool.input[axis] + 2 * pool.padding[axis] - reach) / pool.stride[axis] + 1;
        if (pool.is_adaptive)
            pool.output[axis] = is_global ? 1 : any_between(1, most * most);
        else if (pool.output[axis] * pool.stride[axis] < pool.input[axis] + pool.padding[axis])
            pool.output[axis] += one_time_in(2); /* as when the size rounds up */
    }
    return pool;
}

static void pool_case(void)
{
    tl_dtype stored = any_floating_dtype(), dtype = tl_compute_dtype(stored);
    bool is_max = one_time_in(2);
    tl_pool pool = any_pool(is_max && one_time_in(2));
    tl_dims in = volume(any_between(1, 3), one_time_in(2) ? 8 * any_between(1, 2) : any_channels(),
                        pool.input),
            out = volume(in.values[0], in.values[1], pool.output);
    tl_tensor *x = input(stored, tl_dims_ints(&in)), *y = operand(stored, tl_dims_ints(&out));
    tl_tensor *dx = operand(stored, tl_dims_ints(&in)), *dy = input(stored, tl_dims_ints(&out));
    if (!is_max) {
        assert_agrees_rounded(TL_KERNEL_AVG_POOL, dtype, TL_TENSORS(y), TL_TENSORS(x), &pool,
                              rounding_of(dtype));
        assert_agrees_rounded(TL_KERNEL_AVG_POOL_GRAD, dtype, TL_TENSORS(dx), TL_TENSORS(dy), &pool,
                              rounding_of(dtype));
        return;
    }
    plant(refilled(x, -3, 3, 1), one_time_in(2) ? NAN : -INFINITY);
    tl_tensor *indices = operand((tl_dtype)any_between(TL_I16, TL_I64), tl_dims_ints(&out));
    assert_agrees(TL_KERNEL_MAX_POOL, dtype, TL_TENSORS(y, sometimes(indices)), TL_TENSORS(x),
                  &pool);
    assert_ok(run_emulated(
        &(gpu_case){TL_KERNEL_MAX_POOL, dtype, TL_TENSORS(y, indices), TL_TENSORS(x), &pool}));
    assert_agrees_rounded(TL_KERNEL_MAX_POOL_GRAD, dtype, TL_TENSORS(dx), TL_TENSORS(dy, indices),
                          &pool, rounding_of(dtype));
}

TEST(pooling_agrees_both_ways)
{
    for_each_seed(3000, pool_case);
    assert_reached("GPU_MAX_POOL");
    assert_reached("GPU_AVG_POOL");
}

static void resample_case(void)
{
    tl_dtype stored = any_floating_dtype(), dtype = tl_compute_dtype(stored);
    tl_resample r = {(tl_interpolation)any_between(TL_NEAREST, TL_CUBIC), (int)any_between(1, 3)};
    r.aligns_corners = r.interpolation >= TL_LINEAR && one_time_in(2);
    r.antialiases = r.interpolation >= TL_LINEAR && one_time_in(3);
    for (int axis = 0; axis < 3; axis++) {
        int64_t most = axis < 3 - r.rank ? 1 : 24 / r.rank;
        double in = (double)(r.input[axis] = any_between(1, most)),
               out = (double)(r.output[axis] = any_between(1, most));
        r.step[axis] = r.aligns_corners ? (out > 1 ? (in - 1) / (out - 1) : 0)
                                        : in / (out + 0.3 * one_time_in(3));
    }
    tl_dims in = volume(any_between(1, 2), any_channels(), r.input),
            out = volume(in.values[0], in.values[1], r.output);
    tl_ints x = tl_dims_ints(&in), y = tl_dims_ints(&out);
    assert_agrees_rounded(TL_KERNEL_RESAMPLE, dtype, TL_TENSORS(operand(stored, y)),
                          TL_TENSORS(input(stored, x)), &r, rounding_of(dtype));
    assert_agrees_rounded(TL_KERNEL_RESAMPLE_GRAD, dtype, TL_TENSORS(operand(stored, x)),
                          TL_TENSORS(input(stored, y)), &r, rounding_of(dtype));
}

TEST(resizing_agrees_both_ways)
{
    for_each_seed(300, resample_case);
    assert_reached("GPU_RESAMPLE");
}

static void grid_case(void)
{
    tl_dtype dtype = any_real_dtype();
    tl_grid_params params = {(tl_grid_mode)any_between(0, TL_GRID_CUBIC),
                             (tl_grid_padding)any_between(0, TL_GRID_REFLECTION), one_time_in(2)};
    int64_t rank = params.mode == TL_GRID_CUBIC || one_time_in(2) ? 2 : 3,
            depth = rank == 3 ? 4 : 1;
    int64_t n = any_between(1, 3), c = any_channels(), d = any_between(1, depth),
            h = any_between(1, 9), w = any_between(1, 12);
    tl_ints in = TL_INTS(n, c, any_between(1, depth), any_between(1, 8), any_between(1, 8)),
            out = TL_INTS(n, c, d, h, w), points = TL_INTS(n, d, h, w, rank);
    tl_tensor *x = input(dtype, in), *grid = refilled(input(dtype, points), -150, 150, 100),
              *dx = sometimes(operand(dtype, in)), *dgrid = operand(dtype, points);
    if (one_time_in(4))
        plant(grid, one_time_in(2) ? NAN : 1e30);
    assert_agrees(TL_KERNEL_GRID_SAMPLE, dtype, TL_TENSORS(operand(dtype, out)),
                  TL_TENSORS(x, grid), &params, rounding_of(dtype));
    assert_agrees(TL_KERNEL_GRID_SAMPLE_GRAD, dtype,
                  TL_TENSORS(dx, dx == TL_NONE ? dgrid : sometimes(dgrid)),
                  TL_TENSORS(input(dtype, out), x, grid), &params, rounding_of(dtype), true);
}

TEST(grid_sampling_agrees_both_ways)
{
    for_each_seed(300, grid_case);
    assert_reached("GPU_GRID_SAMPLE");
    assert_reached("GPU_BILINEAR_SAMPLE");
}

static void roi_case(void)
{
    tl_dtype dtype = any_real_dtype();
    int64_t n = any_between(1, 3), c = any_channels(), k = any_between(1, 9);
    tl_ints in = TL_INTS(n, c, 1, any_between(1, 14), any_between(1, 14)),
            out = TL_INTS(k, c, 1, any_between(1, 4), any_between(1, 4));
    tl_tensor *boxes =
        refilled(operand(dtype, TL_INTS(k, 5)), -40, one_time_in(5) ? 4000 : 200, 10);
    refilled(tl_select(boxes, 1, 0), 0, n - 1, 1);
    tl_roi_params params = {one_time_in(2) ? 1 : 0.3, any_between(0, 2), one_time_in(2)};
    tl_tensor *x = input(dtype, in), *y = operand(dtype, out);
    assert_agrees(TL_KERNEL_ROI_ALIGN, dtype, TL_TENSORS(y), TL_TENSORS(x, boxes), &params,
                  rounding_of(dtype));
    assert_agrees(TL_KERNEL_ROI_ALIGN_GRAD, dtype, TL_TENSORS(operand(dtype, in)),
                  TL_TENSORS(input(dtype, out), boxes), &params, rounding_of(dtype), true);
    assert_agrees(TL_KERNEL_ROI_POOL, dtype, TL_TENSORS(y, operand(TL_I64, out)),
                  TL_TENSORS(x, boxes), &params);
}

TEST(pooling_over_boxes_agrees)
{
    for_each_seed(200, roi_case);
    assert_reached("GPU_ROI");
}

TEST(a_bad_box_is_reported_and_pools_to_zero)
{
    const struct {
        tl_tensor *box;
        tl_status kind;
        const char *text;
    } cases[] = {
        {VALUES(2, 0, 0, 1, 1), TL_ERR_INDEX, "box 0 names sample 2, but the batch has 2"},
        {VALUES(1, 0, NAN, 1, 1), TL_ERR_VALUE,
         "the scaled coordinates of box 0 must be finite and total less than 2^40"},
    };
    for (int i = 0; i < TL_COUNT_OF(cases); i++) {
        tl_tensor *y = scattered(TL_F64, TL_INTS(1, 1, 1, 1, 2)),
                  *x = scattered(TL_F64, TL_INTS(2, 1, 1, 3, 3));
        assert_ok(run_emulated(&(gpu_case){TL_KERNEL_ROI_ALIGN, TL_F64, TL_TENSORS(y),
                                           TL_TENSORS(x, tl_reshape(cases[i].box, TL_INTS(1, 5))),
                                           &(tl_roi_params){1}}));
        char text[128];
        assert_int_equal(take_fault(text, sizeof text), cases[i].kind);
        assert_string_equal(text, cases[i].text);
        assert_close(tl_reshape(y, TL_INTS(2)), VALUES(0, 0), 0);
    }
}

static void nms_case(void)
{
    tl_dtype dtype = any_real_dtype();
    int64_t count = any_between(1, 400);
    tl_tensor *boxes = operand(dtype, TL_INTS(count, 4));
    for (int column = 0; column < 4; column++)
        refilled(tl_select(boxes, 1, column), column < 2 ? 0 : 15, column < 2 ? 20 : 40, 1);
    double threshold = (double)any_between(0, 9) / 10;
    assert_agrees(TL_KERNEL_NMS, dtype, TL_TENSORS(operand(TL_BOOL, TL_INTS(count))),
                  TL_TENSORS(boxes), &threshold);
}

TEST(suppression_keeps_the_same_boxes)
{
    for_each_seed(60, nms_case);
    assert_reached("GPU_NMS");
}

/* The input may be longer or shorter than the windows reach. */
static void choose_sizes(tl_conv *conv, int axis, int64_t most)
{
    conv->padding[axis] = any_between(0, conv->kernel[axis]);
    conv->output[axis] = any_between(1, most);
    int64_t reach = (conv->output[axis] - 1) * conv->stride[axis] +
                    (conv->kernel[axis] - 1) * conv->dilation[axis];
    conv->input[axis] = tl_imax(reach - 2 * conv->padding[axis] + any_between(0, 2), 1);
}

static void check_three_passes(const tl_conv *conv, tl_dtype stored)
{
    tl_dtype dtype = tl_compute_dtype(stored);
    int64_t channels = conv->groups * conv->in_channels,
            filters = conv->groups * conv->out_channels;
    tl_dims dims[] = {volume(conv->batch, channels, conv->input),
                      volume(filters, conv->in_channels, conv->kernel),
                      volume(conv->batch, filters, conv->output)};
    tl_ints x = tl_dims_ints(&dims[0]), w = tl_dims_ints(&dims[1]), y = tl_dims_ints(&dims[2]);
    assert_agrees_rounded(
        TL_KERNEL_CONV_FORWARD, dtype, TL_TENSORS(operand(stored, y)),
        TL_TENSORS(input(stored, x), input(stored, w), sometimes(input(stored, TL_INTS(filters)))),
        conv, rounding_of(dtype));
    assert_agrees_rounded(
        TL_KERNEL_CONV_INPUT_GRAD, dtype, TL_TENSORS(operand(stored, x)),
        TL_TENSORS(input(stored, y), input(stored, w), sometimes(input(stored, TL_INTS(channels)))),
        conv, rounding_of(dtype));
    assert_agrees_rounded(TL_KERNEL_CONV_WEIGHT_GRAD, dtype, TL_TENSORS(operand(stored, w)),
                          TL_TENSORS(input(stored, x), input(stored, y)), conv, rounding_of(dtype));
}

static const tl_conv smallest_conv = {1,         1,         1,         1,         1,
                                      {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}};

static void conv_case(void)
{
    tl_conv conv = smallest_conv;
    bool is_broad = one_time_in(8), is_long = !is_broad && one_time_in(4);
    conv.rank = is_broad || is_long ? 1 : (int)any_between(1, 3);
    conv.batch = any_between(1, 3);
    conv.groups = any_between(1, is_broad ? 2 : 3);
    conv.in_channels = any_between(1, is_broad ? 80 : 7);
    conv.out_channels = any_between(1, is_broad ? 80 : 7);
    for (int axis = TL_CONV_AXES - conv.rank; axis < TL_CONV_AXES; axis++) {
        conv.kernel[axis] = any_between(1, conv.rank == 3 ? 2 : 3);
        conv.stride[axis] = any_between(1, conv.rank == 3 ? 2 : 3);
        conv.dilation[axis] = any_between(1, 2);
        choose_sizes(&conv, axis, is_long ? 400 : 12 / conv.rank);
    }
    if (is_long && one_time_in(2)) { /* so few weights that blocks share each */
        conv.in_channels = conv.out_channels = 2;
        choose_sizes(&conv, TL_CONV_AXES - 1, 4000);
    }
    check_three_passes(&conv, any_floating_dtype());
}

TEST(convolutions_agree_in_all_three_passes)
{
    for_each_seed(200, conv_case);
    assert_reached("GPU_CONV");
}

static void depthwise_case(void)
{
    tl_conv conv = smallest_conv;
    bool is_large = one_time_in(40);
    int64_t size = is_large || one_time_in(3) ? 3 : 3 + 2 * any_between(0, 2),
            stride = any_between(1, 2);
    conv.rank = 2;
    conv.batch = is_large ? 6 : any_between(1, 2);
    conv.groups = is_large ? 8 : one_time_in(20) ? 4 * any_between(30, 70) : any_channels();
    for (int axis = 1; axis < TL_CONV_AXES; axis++) {
        conv.kernel[axis] = size;
        conv.stride[axis] = stride;
        choose_sizes(&conv, axis, is_large ? 40 : 9);
    }
    check_three_passes(&conv, (tl_dtype)any_between(TL_F16, TL_F32));
}

TEST(depthwise_convolutions_agree_in_all_three_passes)
{
    for_each_seed(700, depthwise_case);
    assert_reached("GPU_DEPTHWISE");
}
