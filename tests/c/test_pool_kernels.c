/* Pooling and resampling, which share their tiling. */
#include "cpu/support/block_sizes.h"
#include "kernel/conv.h"
#include "kernel/pool.h"
#include "kernel/resample.h"
#include "support/images.h"

typedef struct {
    int64_t x[5], y[5];
    int rank;
} shapes;

/* One case in sixteen needs several tiles and threads. */
static shapes draw_input_shape(void)
{
    static const int64_t small[] = {40, 14, 6}, large[] = {2600, 60, 17};
    shapes s = {{any_between(1, 2), 1, 1, 1, 1}, .rank = (int)any_between(1, 3)};
    bool is_large = any_between(0, 15) == 0 && !is_small_run();
    s.x[1] = any_between(1, is_large ? 18 : 40);
    for (int dim = 5 - s.rank; dim < 5; dim++)
        s.x[dim] =
            is_large ? large[s.rank - 1] - any_between(0, 3) : any_between(1, small[s.rank - 1]);
    memcpy(s.y, s.x, sizeof s.y);
    return s;
}

static tl_pool draw_pool(shapes *s, bool dilates)
{
    tl_pool pool = {.is_adaptive = any_between(0, 4) == 0, .counts_padding = any_between(0, 1)};
    pool.divisor = pool.is_adaptive || any_between(0, 4) ? 0 : -3;
    int64_t usual_kernel = any_between(0, 3);
    for (int axis = 0; axis < 3; axis++) {
        bool is_used = axis >= 3 - s->rank;
        int64_t input = pool.input[axis] = s->x[2 + axis];
        int64_t kernel = !is_used            ? 1
                         : usual_kernel >= 2 ? usual_kernel
                         : usual_kernel      ? input
                                             : any_between(1, 4);
        int64_t padding = kernel == input ? 0 : any_between(0, kernel / 2),
                stride = any_between(1, 3);
        int64_t dilation = dilates && any_between(0, 3) == 0 ? 2 : 1;
        int64_t room = input + 2 * padding - dilation * (kernel - 1) - 1;
        pool.kernel[axis] = kernel;
        pool.stride[axis] = stride;
        pool.padding[axis] = padding;
        pool.dilation[axis] = dilation;
        pool.output[axis] = tl_imax(room, 0) / stride + 1;
        if (pool.is_adaptive && is_used)
            pool.output[axis] = any_between(1, input + 2);
        s->y[2 + axis] = pool.output[axis];
    }
    return pool;
}

static tl_tensor *draw_volume(tl_dtype dtype, const int64_t shape[5], bool is_output)
{
    return any_image(dtype, (tl_ints){shape, 5}, any_layout_kind(is_output), 1);
}

static void assert_rounded_once(tl_tensor *half, tl_tensor *wide)
{
    const float *got = tl_data(tl_contiguous(tl_cast(half, TL_F32), TL_CONTIGUOUS_FORMAT));
    const float *right = tl_data(tl_contiguous(wide, TL_CONTIGUOUS_FORMAT));
    for (int64_t i = 0; i < half->numel; i++) {
        double size = fabsf(right[i]), limit = 2e-5 * fmax(size, 1);
        limit += tl_rounding_error(half->dtype, size + limit);
        if (isfinite(size) ? !(fabsf(got[i] - right[i]) <= limit)
                           : got[i] != right[i] && !(isnan(got[i]) && isnan(right[i])))
            fail_msg("element %" PRId64 " is %g, expected %g", i, got[i], right[i]);
    }
}

static void compare(tl_kernel_id id, const int64_t shape[5], tl_tensors inputs, const void *params)
{
    tl_dtype dtype = inputs.items[0]->dtype, wide = tl_compute_dtype(dtype);
    tl_tensor *actual = draw_volume(dtype, shape, true), *expected = tl_new_like(actual, wide);
    assert_ok(tl_launch(id, wide, TL_TENSORS(actual), inputs, params));
    assert_ok(launch_reference(id, wide, TL_TENSORS(expected), inputs, params));
    if (tl_is_half(dtype))
        assert_rounded_once(actual, expected);
    else
        assert_close(actual, expected, dtype == TL_F32 ? 2e-5 : 1e-13);
}

static void compare_max_pool(tl_dtype dtype)
{
    shapes s = draw_input_shape();
    tl_pool pool = draw_pool(&s, true);
    tl_tensor *x = draw_volume(dtype, s.x, false), *y = draw_volume(dtype, s.y, true);
    sprinkle(x, -INFINITY, any_between(0, 1) * x->numel);
    sprinkle(x, NAN, any_between(0, 1) * x->numel / 10);
    tl_tensor *indices = draw_volume((tl_dtype)any_between(TL_I16, TL_I64), s.y, true);
    tl_tensor *true_y = tl_new_like(y, dtype), *true_indices = tl_new_like(y, TL_I64);
    bool wants_indices = any_between(0, 4);
    assert_ok(tl_launch(TL_KERNEL_MAX_POOL, tl_compute_dtype(dtype),
                        TL_TENSORS(y, wants_indices ? indices : TL_NONE), TL_TENSORS(x), &pool));
    assert_ok(launch_reference(TL_KERNEL_MAX_POOL, tl_compute_dtype(dtype),
                               TL_TENSORS(true_y, true_indices), TL_TENSORS(x), &pool));
    assert_close(y, true_y, 0);
    if (wants_indices) {
        assert_close(indices, true_indices, 0);
        compare(TL_KERNEL_MAX_POOL_GRAD, s.x, TL_TENSORS(draw_volume(dtype, s.y, false), indices),
                &pool);
    }
}

TEST(tuned_max_pooling_matches_the_reference_in_any_layout)
{
    for_each_tuned_case(300, compare_max_pool);
}

static void compare_avg_pool(tl_dtype dtype)
{
    shapes s = draw_input_shape();
    tl_pool pool = draw_pool(&s, false);
    tl_tensor *x = draw_volume(dtype, s.x, false), *dy = draw_volume(dtype, s.y, false);
    sprinkle(x, INFINITY, any_between(0, 1));
    sprinkle(dy, NAN, any_between(0, 1));
    compare(TL_KERNEL_AVG_POOL, s.y, TL_TENSORS(x), &pool);
    compare(TL_KERNEL_AVG_POOL_GRAD, s.x, TL_TENSORS(dy), &pool);
}

TEST(tuned_average_pooling_matches_the_reference_in_any_layout)
{
    for_each_tuned_case(200, compare_avg_pool);
}

static void compare_resample(tl_dtype dtype)
{
    shapes s = draw_input_shape();
    tl_resample resample = {(tl_interpolation)any_between(0, s.rank == 3 ? TL_LINEAR : TL_CUBIC),
                            s.rank};
    resample.aligns_corners = resample.interpolation >= TL_LINEAR && any_between(0, 1);
    resample.antialiases = resample.interpolation >= TL_LINEAR && any_between(0, 3) == 0;
    for (int axis = 0; axis < 3; axis++) {
        int64_t input = s.x[2 + axis],
                output = axis < 3 - s.rank ? 1 : any_between(1, tl_imin(3 * input, input + 9));
        resample.input[axis] = input;
        resample.output[axis] = s.y[2 + axis] = output;
        resample.step[axis] = resample.aligns_corners
                                  ? (double)(input - 1) / (double)tl_imax(output - 1, 1)
                                  : (double)input / (double)output;
    }
    compare(TL_KERNEL_RESAMPLE, s.y, TL_TENSORS(draw_volume(dtype, s.x, false)), &resample);
    compare(TL_KERNEL_RESAMPLE_GRAD, s.x, TL_TENSORS(draw_volume(dtype, s.y, false)), &resample);
}

TEST(tuned_resampling_matches_the_reference_in_any_layout)
{
    for_each_tuned_case(150, compare_resample);
}

static void compare_in_half(tl_dtype turn)
{
    tl_dtype dtype = turn == TL_F32 ? TL_BF16 : TL_F16;
    compare_max_pool(dtype);
    compare_avg_pool(dtype);
    if (one_time_in(3))
        compare_resample(dtype);
}

TEST(half_precision_is_rounded_once)
{
    for_each_tuned_case(100, compare_in_half);
}

static void compare_bands(tl_dtype unused)
{
    for (int i = 0; i < 8; i++) {
        shapes s = {{1, 40, 1, 90, 24}, {1, 40}, 2};
        tl_pool pool = draw_pool(&s, true);
        tl_tensor *x = draw_volume(TL_BF16, s.x, false), *indices = draw_volume(TL_I16, s.y, true);
        assert_ok(tl_launch(TL_KERNEL_MAX_POOL, TL_F32,
                            TL_TENSORS(draw_volume(TL_BF16, s.y, true), indices), TL_TENSORS(x),
                            &pool));
        compare(TL_KERNEL_MAX_POOL_GRAD, s.x, TL_TENSORS(draw_volume(TL_BF16, s.y, false), indices),
                &pool);
    }
}

/* With so small a cache, the gradient of max pooling has bands of only a few windows. */
LARGE_TEST(half_precision_is_rounded_once_where_bands_meet)
{
    tl_fit_block_sizes((tl_cache_sizes){1, 1, 1});
    for_each_tuned_case(4, compare_bands);
    tl_fit_block_sizes(tl_detect_cache_sizes());
}
