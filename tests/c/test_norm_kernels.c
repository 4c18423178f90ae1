#include "kernel/norm.h"
#include "support/emulator.h"
#include "support/images.h"

static tl_tensor *maybe(tl_dtype dtype, tl_ints shape, layout_kind layout)
{
    return any_between(0, 3) ? any_image(dtype, shape, layout, 0) : TL_NONE;
}

static tl_tensor *twin(tl_tensor *tensor)
{
    return tensor == TL_NONE ? TL_NONE
                             : tl_new_on_device_of(tensor, tensor->dtype, tl_shape(tensor));
}

static tl_tensor *copy_of(tl_tensor *tensor)
{
    tl_tensor *copy = twin(tensor);
    assert_ok(tl_copy_values(copy, tensor));
    return copy;
}

static void compare_gradients(tl_tensor *x, tl_tensor *weight, tl_tensor *mean, tl_tensor *variance,
                              const tl_norm_params *params, double tolerance)
{
    tl_dtype dtype = x->dtype;
    tl_ints channels = TL_INTS(tl_size(x, 1));
    bool is_in_place = any_between(0, 2) == 0;
    tl_tensor *dy = any_image(dtype, tl_shape(x), any_layout_kind(is_in_place), 0.25);
    tl_tensor *dx = is_in_place ? dy : maybe(dtype, tl_shape(x), any_layout_kind(true));
    tl_tensor *actual[] = {dx, maybe(dtype, channels, SCRAMBLED),
                           maybe(dtype, channels, SCRAMBLED)};
    tl_tensor *expected[] = {twin(actual[0]), twin(actual[1]), twin(actual[2])};
    tl_tensors inputs = TL_TENSORS(dy, x, weight, mean, variance);
    assert_ok(
        launch_reference(TL_KERNEL_NORM_GRAD, dtype, (tl_tensors){expected, 3}, inputs, params));
    assert_ok(tl_launch(TL_KERNEL_NORM_GRAD, dtype, (tl_tensors){actual, 3}, inputs, params));

    /* Some gradients are sums that cancel, so errors are measured against the terms. */
    for (int i = 0; i < 3; i++) {
        int64_t count = tl_numel(actual[i]);
        double *got = tl_scope_allocate((size_t)(2 * count + 1), sizeof *got),
               *wanted = got + count;
        if (count == 0)
            continue;
        assert_ok(tl_read(actual[i], TL_F64, got, count));
        assert_ok(tl_read(expected[i], TL_F64, wanted, count));
        double scale = i == 0 ? 1 / sqrt(params->eps) : sqrt((double)(x->numel / count));
        for (int64_t k = 0; k < count; k++)
            assert_true(fabs(got[k] - wanted[k]) <= tolerance * (scale + fabs(wanted[k])));
    }
}

static void compare(tl_tensor *x, const tl_norm_params *params)
{
    tl_dtype dtype = x->dtype;
    double tolerance = dtype == TL_F32 ? 4e-6 : 1e-10;
    int64_t channels = tl_size(x, 1),
            sets = params->groups ? tl_size(x, 0) * params->groups : channels;
    tl_tensor *weight = maybe(dtype, TL_INTS(channels), REPEATING),
              *bias = maybe(dtype, TL_INTS(channels), REPEATING);
    tl_tensor *mean = any_image(TL_F64, TL_INTS(sets), SCRAMBLED, 0), *true_mean = copy_of(mean);
    tl_tensor *variance = any_image(TL_F64, TL_INTS(sets), SCRAMBLED, 2),
              *true_variance = copy_of(variance);
    tl_tensor *y = any_image(dtype, tl_shape(x), any_layout_kind(true), 0), *true_y = twin(y);
    tl_tensors inputs = TL_TENSORS(x, weight, bias);
    if (params->is_frozen) {
        tl_tensors all = TL_TENSORS(x, weight, bias, mean, variance);
        assert_ok(tl_launch(TL_KERNEL_BN_APPLY, dtype, TL_TENSORS(y), all, params));
        assert_ok(launch_reference(TL_KERNEL_BN_APPLY, dtype, TL_TENSORS(true_y), all, params));
    } else {
        assert_ok(tl_launch(TL_KERNEL_NORM, dtype, TL_TENSORS(y, mean, variance), inputs, params));
        assert_ok(launch_reference(TL_KERNEL_NORM, dtype,
                                   TL_TENSORS(true_y, true_mean, true_variance), inputs, params));
    }
    assert_close(mean, true_mean, 10 * tolerance);
    assert_close(variance, true_variance, tolerance);
    assert_close(y, true_y, tolerance);
    compare_gradients(x, weight, mean, variance, params, tolerance);
}

static void compare_in_shape(tl_dtype dtype, tl_ints shape)
{
    tl_norm_params params = {.eps = 0.01, .is_frozen = any_between(0, 3) == 0};
    if (any_between(0, 1) && !params.is_frozen)
        for (params.groups = any_between(1, shape.values[1]); shape.values[1] % params.groups;)
            params.groups--;
    double centre = params.is_frozen || any_between(0, 2) ? 2 : 1000;
    compare(any_image(dtype, shape, any_layout_kind(false), centre), &params);
}

static void compare_small(tl_dtype dtype)
{
    int64_t shape[] = {any_between(1, 4), any_between(1, 40), any_between(1, 19), any_between(1, 5),
                       any_between(1, 3)};
    compare_in_shape(dtype, (tl_ints){shape, (int)any_between(2, 5)});
}

TEST(tuned_norms_match_the_reference_in_any_layout)
{
    for_each_tuned_case(400, compare_small);
}

static void compare_large(tl_dtype dtype)
{
    static const int64_t shapes[][4] = {
        {2, 1, 150, 131}, {3, 19, 37, 29}, {2, 1100, 3, 7}, {130, 260, 1, 1}};
    compare_in_shape(dtype, (tl_ints){shapes[any_between(0, 3)], 4});
}

LARGE_TEST(tuned_norms_match_the_reference_across_blocks_chunks_and_threads)
{
    for_each_tuned_case(24, compare_large);
}

static void compare_rows(tl_dtype dtype)
{
    bool is_tall = any_between(0, 7) == 0, is_wide = !is_tall && any_between(0, 7) == 0;
    tl_ints shape =
        TL_INTS(is_tall ? usual_or_small(4200, 130) : any_between(1, 20),
                is_wide ? usual_or_small(2500, 300) : any_between(2, is_tall ? 20 : 70));
    tl_tensor *x = any_image(dtype, shape, any_layout_kind(false), any_between(0, 1) ? 2 : 1000);
    compare(x, &(tl_norm_params){1, 0.01, .is_rms = one_time_in(3)});
}

TEST(tuned_norms_match_the_reference_when_each_row_is_a_set)
{
    for_each_tuned_case(100, compare_rows);
}

static void compare_long_rows(tl_dtype dtype)
{
    tl_ints shape =
        TL_INTS(any_between(0, 15) ? any_between(1, 3) : 130, any_between(32768, 36000));
    tl_tensor *x = any_image(dtype, shape, any_layout_kind(false), any_between(0, 1) ? 2 : 1000);
    compare(x, &(tl_norm_params){1, 0.01, .is_rms = one_time_in(3)});
}

LARGE_TEST(tuned_norms_match_the_reference_when_threads_share_long_rows)
{
    for_each_tuned_case(16, compare_long_rows);
}

typedef struct {
    tl_tensor *y, *mean, *variance, *dx, *dweight, *dbias;
} batch_norm_results;

static batch_norm_results blank_results(tl_tensor *x, tl_dtype sums_dtype)
{
    tl_ints channels = TL_INTS(tl_size(x, 1));
    return (batch_norm_results){tl_new_like(x, x->dtype),
                                any_image(TL_F64, channels, SCRAMBLED, 0),
                                any_image(TL_F64, channels, SCRAMBLED, 0),
                                tl_new_like(x, x->dtype),
                                any_image(sums_dtype, channels, SCRAMBLED, 0),
                                any_image(sums_dtype, channels, SCRAMBLED, 0)};
}

static batch_norm_results run_joined(tl_tensor *x, tl_tensor *weight, tl_tensor *bias,
                                     tl_tensor *dy)
{
    batch_norm_results r = blank_results(x, x->dtype);
    tl_norm_params params = {.eps = 0.01};
    assert_ok(tl_launch(TL_KERNEL_NORM, x->dtype, TL_TENSORS(r.y, r.mean, r.variance),
                        TL_TENSORS(x, weight, bias), &params));
    assert_ok(tl_launch(TL_KERNEL_NORM_GRAD, x->dtype, TL_TENSORS(r.dx, r.dweight, r.dbias),
                        TL_TENSORS(dy, x, weight, r.mean, r.variance), &params));
    return r;
}

/* The sums are doubled along with their count, as if a second rank held the same data. */
static batch_norm_results run_split(tl_tensor *x, tl_tensor *weight, tl_tensor *bias, tl_tensor *dy)
{
    batch_norm_results r = blank_results(x, TL_F64);
    tl_norm_params params = {.eps = 0.01, .count = 2 * (double)(x->numel / tl_size(x, 1))};
    assert_ok(tl_launch(TL_KERNEL_BN_STATS, x->dtype, TL_TENSORS(r.mean, r.variance), TL_TENSORS(x),
                        &params));
    assert_ok(tl_launch(TL_KERNEL_BN_APPLY, x->dtype, TL_TENSORS(r.y),
                        TL_TENSORS(x, weight, bias, r.mean, r.variance), &params));
    assert_ok(tl_launch(TL_KERNEL_BN_GRAD_REDUCE, x->dtype, TL_TENSORS(r.dweight, r.dbias),
                        TL_TENSORS(dy, x, r.mean, r.variance), &params));
    assert_ok(tl_launch(TL_KERNEL_BN_GRAD_APPLY, x->dtype, TL_TENSORS(r.dx),
                        TL_TENSORS(dy, x, weight, r.mean, r.variance, tl_add(r.dweight, r.dweight),
                                   tl_add(r.dbias, r.dbias)),
                        &params));
    return r;
}

static void compare_split_with_joined(tl_tensor *x, double tolerance)
{
    tl_ints channels = TL_INTS(tl_size(x, 1));
    tl_tensor *weight = maybe(x->dtype, channels, REPEATING),
              *bias = maybe(x->dtype, channels, REPEATING);
    tl_tensor *dy = any_image(x->dtype, tl_shape(x), any_layout_kind(false), 0.25);
    batch_norm_results joined = run_joined(x, weight, bias, dy),
                       split = run_split(x, weight, bias, dy);
    assert_close(split.mean, joined.mean, 0);
    assert_close(split.variance, joined.variance, 0);
    assert_close(split.y, joined.y, 0);
    assert_close(tl_cast(split.dweight, x->dtype), joined.dweight, 0);
    assert_close(tl_cast(split.dbias, x->dtype), joined.dbias, 0);
    assert_close(split.dx, joined.dx, tolerance);
}

static void compare_split_bit_for_bit(tl_dtype dtype)
{
    int64_t side = any_between(0, 7) ? 9 : usual_or_small(60, 20);
    tl_ints shape =
        TL_INTS(any_between(2, 4), any_between(1, 40), any_between(1, side), any_between(1, side));
    tl_tensor *x = any_image(dtype, shape, ROW_MAJOR, any_between(0, 1) ? 2 : 1000);
    compare_split_with_joined(any_between(0, 1) ? x : tl_contiguous(x, TL_CHANNELS_LAST), 0);
}

TEST(batch_norm_as_separate_kernels_gives_the_bits_of_the_joined_ones)
{
    for_each_tuned_case(200, compare_split_bit_for_bit);
}

TEST(the_separate_reference_kernels_match_the_joined_ones)
{
    const char *isa = tl_isa();
    assert_ok(tl_set_isa("reference"));
    for (int round = 0; round < fewer_if_small(20); round++)
        compare_split_with_joined(any_image(TL_F64, TL_INTS(3, 5, 7), any_layout_kind(false), 2),
                                  1e-12);
    assert_ok(tl_set_isa(isa));
}

static const tl_map_function activations[][2] = {{TL_MAP_RELU, TL_MAP_RELU_GRAD},
                                                 {TL_MAP_HARDTANH, TL_MAP_HARDTANH_GRAD},
                                                 {TL_MAP_LEAKY_RELU, TL_MAP_LEAKY_RELU_GRAD},
                                                 {TL_MAP_HARDSWISH, TL_MAP_HARDSWISH_GRAD},
                                                 {TL_MAP_SILU, TL_MAP_SILU_GRAD},
                                                 {TL_MAP_GELU, TL_MAP_GELU_GRAD}};

static tl_dtype any_stored_dtype(tl_dtype dtype)
{
    return dtype == TL_F64 || one_time_in(3) ? dtype : one_time_in(2) ? TL_F16 : TL_BF16;
}

static tl_tensor *mapped(tl_map_params params, tl_tensors inputs)
{
    tl_tensor *first = inputs.items[0], *result = tl_new_like(first, first->dtype);
    assert_ok(tl_launch(TL_KERNEL_MAP, tl_compute_dtype(first->dtype), TL_TENSORS(result), inputs,
                        &params));
    return result;
}

static void compare_fused_with_sequence(tl_dtype dtype)
{
    int64_t side = one_time_in(8) ? usual_or_small(70, 20) : 9;
    int64_t sizes[] = {any_between(2, 4), any_between(1, 40), any_between(1, side),
                       any_between(1, side)};
    tl_ints shape = {sizes, 4}, channels = TL_INTS(sizes[1]);
    tl_dtype stored = any_stored_dtype(dtype);
    layout_kind layout = one_time_in(2) ? ROW_MAJOR : CHANNELS_INNERMOST;
    tl_tensor *x = any_image(stored, shape, layout, 2),
              *dy = any_image(stored, shape, layout, 0.25);
    tl_tensor *residual = maybe(stored, shape, layout);
    tl_tensor *addend = residual == TL_NONE ? TL_NONE : maybe(stored, shape, layout);
    tl_tensor *weight = maybe(one_time_in(2) ? dtype : stored, channels, REPEATING);
    tl_tensor *bias = maybe(dtype, channels, REPEATING);
    const tl_map_function *functions = activations[any_between(0, TL_COUNT_OF(activations) - 1)];
    tl_norm_params plain = {.eps = 0.01, .is_frozen = one_time_in(4)}, fused = plain;
    fused.activates = true;
    fused.activation = (tl_map_params){functions[0], 0.125, 0.75};
    batch_norm_results want = blank_results(x, dtype), got = blank_results(x, dtype);
    tl_tensor *mean = want.mean, *variance = want.variance;

    assert_ok(tl_launch(TL_KERNEL_NORM, dtype, TL_TENSORS(want.y, mean, variance),
                        TL_TENSORS(x, weight, bias), &plain));
    tl_tensor *saved = residual == TL_NONE
                           ? want.y
                           : mapped((tl_map_params){TL_MAP_ADD}, TL_TENSORS(want.y, residual));
    assert_ok(tl_launch(TL_KERNEL_BN_FUSED_APPLY, dtype, TL_TENSORS(got.y),
                        TL_TENSORS(x, weight, bias, mean, variance, residual), &fused));
    assert_close(got.y, mapped(fused.activation, TL_TENSORS(saved)), 0);

    fused.activation.function = functions[1];
    tl_tensor *sum =
        addend == TL_NONE ? dy : mapped((tl_map_params){TL_MAP_ADD}, TL_TENSORS(dy, addend));
    tl_tensor *wanted_g = mapped(fused.activation, TL_TENSORS(sum, saved));
    assert_ok(tl_launch(TL_KERNEL_NORM_GRAD, dtype, TL_TENSORS(want.dx, want.dweight, want.dbias),
                        TL_TENSORS(wanted_g, x, weight, mean, variance), &plain));
    tl_tensor *first = one_time_in(2) ? dy : tl_new_like(x, stored);
    tl_tensor *g = residual == TL_NONE ? TL_NONE : first,
              *dx = residual == TL_NONE ? first : got.dx;
    assert_ok(tl_launch(
        TL_KERNEL_BN_FUSED_GRAD, dtype, TL_TENSORS(dx, got.dweight, got.dbias, g),
        TL_TENSORS(dy, x, weight, mean, variance, bias, g == TL_NONE ? TL_NONE : saved, addend),
        &fused));
    assert_close(dx, want.dx, 0);
    assert_close(got.dweight, want.dweight, 0);
    assert_close(got.dbias, want.dbias, 0);
    if (g != TL_NONE)
        assert_close(g, wanted_g, 0);
}

TEST(fused_kernels_give_the_bits_of_the_sequences_that_they_replace)
{
    for_each_tuned_case(300, compare_fused_with_sequence);
    const char *isa = tl_isa();
    assert_ok(tl_set_isa("reference"));
    for (int round = 0; round < fewer_if_small(12); round++)
        compare_fused_with_sequence(TL_F64);
    assert_ok(tl_set_isa(isa));
}

static batch_norm_results run_in_groups(tl_tensor *x, tl_tensor *weight, tl_tensor *dy,
                                        int64_t groups)
{
    batch_norm_results r = blank_results(x, weight->dtype);
    r.mean =
        tl_new_on_device_of(x, TL_F64, TL_INTS(groups ? tl_size(x, 0) * groups : tl_size(x, 1)));
    r.variance = tl_new_like(r.mean, TL_F64);
    tl_norm_params params = {groups, 0.01};
    assert_ok(tl_launch(TL_KERNEL_NORM, TL_F32, TL_TENSORS(r.y, r.mean, r.variance),
                        TL_TENSORS(x, weight, weight), &params));
    assert_ok(tl_launch(TL_KERNEL_NORM_GRAD, TL_F32, TL_TENSORS(r.dx, r.dweight, r.dbias),
                        TL_TENSORS(dy, x, weight, r.mean, r.variance), &params));
    return r;
}

static void compare_half_with_float32(tl_dtype unused)
{
    tl_dtype half = one_time_in(2) ? TL_F16 : TL_BF16;
    bool is_by_rows = one_time_in(3);
    int64_t sizes[] = {any_between(2, 4), any_between(1, is_by_rows ? 300 : 40), any_between(1, 19),
                       any_between(1, 5)};
    tl_ints shape = {sizes, is_by_rows ? 2 : 4};
    int64_t groups = is_by_rows || one_time_in(3) ? 1 : one_time_in(2) ? sizes[1] : 0;
    tl_tensor *x = any_image(half, shape, one_time_in(2) ? ROW_MAJOR : CHANNELS_INNERMOST, 2);
    tl_tensor *dy = any_image(half, shape, one_time_in(2) ? ROW_MAJOR : CHANNELS_INNERMOST, 0.25);
    bool has_half_weight = one_time_in(2) && !emulator_misrounds_ties(half);
    tl_tensor *weight = any_image(has_half_weight ? half : TL_F32, TL_INTS(sizes[1]), SCRAMBLED, 1);
    batch_norm_results got = run_in_groups(x, weight, dy, groups),
                       want = run_in_groups(tl_cast(x, TL_F32), tl_cast(weight, TL_F32),
                                            tl_cast(dy, TL_F32), groups);
    assert_close(got.variance, want.variance, 0);
    assert_close(got.y, tl_cast(want.y, half), 0);
    assert_close(got.dx, tl_cast(want.dx, half), 0);
    assert_close(got.dweight, tl_cast(want.dweight, weight->dtype), 0);
    assert_close(got.dbias, tl_cast(want.dbias, weight->dtype), 0);
}

TEST(half_precision_gives_the_float32_results_rounded_once)
{
    for_each_tuned_case(200, compare_half_with_float32);
}

static tl_tensor *normalised(tl_tensor *x, tl_status *status)
{
    tl_tensor *y = tl_new_like(x, x->dtype),
              *mean = tl_new_on_device_of(x, TL_F64, TL_INTS(tl_size(x, 1)));
    *status = tl_launch(TL_KERNEL_NORM, x->dtype, TL_TENSORS(y, mean, tl_new_like(mean, TL_F64)),
                        TL_TENSORS(x, TL_NONE, TL_NONE), &(tl_norm_params){.eps = 1e-5});
    return y;
}

static void compare_thread_counts(tl_dtype dtype)
{
    tl_tensor *x =
        any_image(dtype, TL_INTS(4, any_between(1, 9), 90, 90), any_layout_kind(true), 0);
    tl_status status;
    tl_tensor *y = normalised(x, &status);
    assert_ok(tl_set_num_threads(4));
    assert_close(normalised(x, &status), y, 0);
    assert_ok(status);
}

LARGE_TEST(the_number_of_threads_changes_no_bit)
{
    for_each_tuned_case(9, compare_thread_counts);
}

/* The first channel has an outlier where its mean is probed. */
static void compare_beside_a_sparse_channel(tl_dtype dtype)
{
    tl_tensor *x = any_image(dtype, TL_INTS(1, 3, 1 << 16), ROW_MAJOR, 0);
    int64_t probed = (int64_t)(0.6180339887 * (1 << 16));
    assert_non_null(tl_add_(tl_narrow(tl_narrow(x, 1, 0, 1), 2, probed, 1), tl_number(1e4)));
    tl_status status;
    assert_ok(tl_set_num_threads(1));
    tl_tensor *y = normalised(x, &status);
    assert_ok(tl_set_num_threads(2));
    assert_close(normalised(x, &status), y, 0);
    assert_ok(status);
}

LARGE_TEST(a_channel_that_is_summed_twice_changes_no_bit_of_its_neighbours)
{
    for_each_tuned_case(4, compare_beside_a_sparse_channel);
}

LARGE_TEST(results_large_enough_to_bypass_the_caches_are_right)
{
    tl_tensor *planar = tl_randn(TL_INTS(2, 16, 368, 368), NULL, NULL);
    tl_tensor *images[] = {planar, tl_contiguous(planar, TL_CHANNELS_LAST)};
    const char *isa = tl_isa();
    tl_status status;
    assert_ok(tl_set_isa("reference"));
    tl_tensor *expected = normalised(planar, &status);
    assert_ok(tl_set_isa(isa));
    for (int i = 0; i < TL_COUNT_OF(images); i++)
        assert_close(normalised(images[i], &status), expected, 4e-6);
}

static void compare_with_outliers(tl_dtype dtype)
{
    tl_tensor *x = any_image(dtype, TL_INTS(2, 9, 300), any_layout_kind(true), 0);
    sprinkle(x, any_between(0, 1) ? 1e6 : 1e22, 100);
    tl_status status;
    tl_tensor *y = normalised(x, &status);
    const char *isa = tl_isa();
    assert_ok(tl_set_isa("reference"));
    assert_close(y, normalised(x, &status), 4e-6);
    assert_ok(tl_set_isa(isa));
}

TEST(outliers_cost_no_precision_even_if_their_squares_overflow)
{
    for_each_tuned_case(16, compare_with_outliers);
}
