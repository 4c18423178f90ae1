/* Copies, maps, sequences, random values, optimiser steps and matrix products. */
#include "gpu_kernels/agreement.h"
#include "kernels/plan.h"

TEST(every_kernel_that_has_no_other_way_to_run_has_a_planner)
{
    for (tl_kernel_id id = 0; id < TL_KERNEL_COUNT; id++)
        if (!tl_cuda_kernel_for(id) && !tl_kernel_traits_of(id)->is_fused &&
            id != TL_KERNEL_SPECIAL && !(id >= TL_KERNEL_QR && id <= TL_KERNEL_DETERMINANT))
            fail_msg("none for %s", tl_kernel_name(id));
}

static tl_dtype common_dtype(void)
{
    return one_time_in(2)   ? TL_F32
           : one_time_in(2) ? (tl_dtype)any_between(TL_F16, TL_F64)
                            : any_dtype();
}

static tl_tensor *broadcasting(tl_dtype dtype, tl_ints shape)
{
    return one_time_in(8)   ? scattered(dtype, TL_NO_INTS)
           : one_time_in(4) ? scattered_within(dtype, shape)
                            : input(dtype, shape);
}

static void copy_case(void)
{
    tl_dims dims = any_shape();
    tl_ints shape = tl_dims_ints(&dims);
    tl_dtype to = one_time_in(12) ? TL_U64 : any_dtype(),
             from = one_time_in(12) ? TL_U64 : any_dtype();
    tl_tensor *in = broadcasting(one_time_in(2) ? to : from, shape);
    plant(in, tl_is_floating(in->dtype) ? (one_time_in(2) ? NAN : 1e30) : 0x1p31 - 1);
    plant(in, 16777217.5);
    assert_agrees(TL_KERNEL_COPY, to, TL_TENSORS(operand(to, shape)), TL_TENSORS(in));
}

TEST(copies_convert_exactly_between_any_dtypes_and_layouts)
{
    for_each_seed(1500, copy_case);
    assert_reached("GPU_MOVE");
}

static void cast_case(void)
{
    tl_dtype half = one_time_in(2) ? TL_F16 : TL_BF16, to = one_time_in(2) ? half : TL_F32;
    tl_ints shape = TL_INTS(any_between(1, 3), 4 * any_between(1, 9), 4 * any_between(1, 40));
    tl_tensor *in = input(to == half ? TL_F32 : half, shape);
    plant(in, one_time_in(2) ? NAN : 1e30);
    assert_agrees(TL_KERNEL_COPY, to, TL_TENSORS(operand(to, shape)), TL_TENSORS(in));
}

TEST(casts_to_and_from_half_precision_are_exact)
{
    for_each_seed(60, cast_case);
    assert_reached("GPU_CAST");
}

/* Each side of the matrix is as thin as an image's colours, or spans several tiles. */
static void transposition_case(void)
{
    int64_t rows = any_between(2, one_time_in(2) ? 12 : 300),
            columns = any_between(2, one_time_in(2) ? 12 : 300), batch = any_between(1, 2);
    tl_dtype to = common_dtype(), from = one_time_in(2) ? to : common_dtype();
    tl_tensor *in = tl_transpose(operand(from, TL_INTS(batch, columns, rows)), 1, 2);
    assert_agrees(TL_KERNEL_COPY, to, TL_TENSORS(operand(to, TL_INTS(batch, rows, columns))),
                  TL_TENSORS(in));
}

TEST(transposing_copies_convert_exactly)
{
    for_each_seed(300, transposition_case);
    assert_reached("GPU_TRANSPOSE");
}

static double rounding_of(tl_dtype stored, tl_dtype computed)
{
    return stored == TL_BF16                        ? 8e-3
           : stored == TL_F16                       ? 1e-3
           : stored == TL_F32 || computed == TL_F32 ? 2e-6
                                                    : 1e-14;
}

static void map_case(void)
{
    tl_dims dims = any_shape();
    tl_ints shape = tl_dims_ints(&dims);
    tl_map_params params = {(tl_map_function)any_between(0, TL_MAP_COUNT - 1), 0.75, 2.5};
    tl_dtype stored = common_dtype(), dtype = tl_compute_dtype(stored);
    bool is_mixed = one_time_in(3), compares = tl_is_comparison(params.function);
    tl_tensor *out = operand(compares ? TL_BOOL : stored, shape), *in[3];
    for (int k = 0; k < 3; k++)
        in[k] = broadcasting(is_mixed ? any_dtype() : stored, shape);
    if (one_time_in(4))
        in[0] = out;
    if (one_time_in(4))
        plant(in[0], NAN);
    assert_agrees(TL_KERNEL_MAP, dtype, TL_TENSORS(out), {in, 3}, &params,
                  4 * rounding_of(stored, dtype));
}

static void dense_maps_case(void)
{
    tl_dtype stored = (tl_dtype)any_between(TL_F16, TL_F64), dtype = tl_compute_dtype(stored);
    tl_ints shape = TL_INTS(2, 8, 4);
    tl_tensors in =
        TL_TENSORS(operand(stored, shape), operand(stored, shape), operand(stored, shape));
    for (tl_map_params params = {0, 0.75, 2.5}; params.function < TL_MAP_COUNT; params.function++)
        assert_agrees(TL_KERNEL_MAP, dtype, TL_TENSORS(operand(stored, shape)), in, &params,
                      4 * rounding_of(stored, dtype));
}

TEST(every_map_function_agrees_in_every_floating_dtype)
{
    for_each_seed(40, dense_maps_case);
}

TEST(maps_agree_in_any_layout_and_mix_of_dtypes)
{
    for_each_seed(2000, map_case);
    assert_reached("GPU_MAP");
}

static void sequence_case(void)
{
    tl_dtype stored = any_dtype(), dtype = one_time_in(2) ? TL_I64 : TL_F64;
    assert_agrees(
        TL_KERNEL_SEQUENCE, dtype, TL_TENSORS(operand(stored, TL_INTS(any_between(1, 700)))),
        TL_TENSORS(scattered(any_dtype(), TL_NO_INTS), scattered(any_dtype(), TL_NO_INTS)));
}

TEST(sequences_are_exact)
{
    for_each_seed(100, sequence_case);
    assert_reached("GPU_INTEGER_SEQUENCE");
    assert_reached("GPU_REAL_SEQUENCE");
}

static void random_case(void)
{
    tl_dims dims = any_shape();
    tl_random_params params = {(tl_distribution)any_between(0, TL_RANDOM_INTEGER),
                               0.25,
                               1.5,
                               -7,
                               any_between(0, INT32_MAX),
                               (uint64_t)any_between(0, INT32_MAX) << 20,
                               (uint64_t)any_between(0, 9)};
    bool takes_any = params.distribution >= TL_RANDOM_BERNOULLI;
    tl_dtype stored = takes_any ? any_dtype() : (tl_dtype)any_between(TL_F16, TL_F64);
    tl_dtype dtype = params.distribution == TL_RANDOM_INTEGER ? TL_I64
                     : stored == TL_F64                       ? TL_F64
                                                              : TL_F32;
    assert_agrees(TL_KERNEL_RANDOM, dtype, TL_TENSORS(operand(stored, tl_dims_ints(&dims))), {0},
                  &params);
}

TEST(random_values_are_those_of_the_cpu)
{
    for_each_seed(400, random_case);
    assert_reached("GPU_RANDOM");
}

static void step_case(void)
{
    tl_dims dims = any_shape();
    tl_ints shape = tl_dims_ints(&dims);
    tl_dtype stored = one_time_in(2) ? TL_F32 : (tl_dtype)any_between(TL_F16, TL_F64),
             dtype = tl_compute_dtype(stored);
    tl_tensor *parameter = operand(stored, shape), *state = operand(stored, shape);
    tl_tensor *gradient = one_time_in(8) ? state : input(stored, shape);
    double sign = one_time_in(2) ? 1 : -1, decay = one_time_in(2) * 0.01,
           tolerance = rounding_of(stored, dtype);
    tl_sgd_params sgd = {sign, decay, 0.9, 0.1, 0.05, one_time_in(3), one_time_in(2)};
    assert_agrees(TL_KERNEL_SGD_STEP, dtype, TL_TENSORS(parameter, sometimes(state)),
                  TL_TENSORS(gradient), &sgd, tolerance);
    tl_adam_params adam = {sign, decay, 0.9, 0.99, 0.999, 0.01, 1.5, 1e-8};
    tl_tensor *square = refilled(operand(stored, shape), 1, 99, 10),
              *greatest = sometimes(operand(stored, shape));
    assert_agrees(TL_KERNEL_ADAM_STEP, dtype, TL_TENSORS(parameter, state, square, greatest),
                  TL_TENSORS(gradient), &adam, tolerance);
}

TEST(optimiser_steps_agree)
{
    for_each_seed(200, step_case);
    assert_reached("GPU_SGD_STEP");
    assert_reached("GPU_ADAM_STEP");
}

static void unscale_case(void)
{
    tl_dims dims = any_shape();
    tl_dtype stored = one_time_in(2) ? TL_F32 : (tl_dtype)any_between(TL_F16, TL_F64);
    tl_tensor_options single = {TL_F32};
    tl_tensor *factor = tl_full(TL_NO_INTS, tl_number(one_time_in(3) ? INFINITY : 0.25), &single);
    assert_agrees(TL_KERNEL_UNSCALE, tl_compute_dtype(stored),
                  TL_TENSORS(operand(stored, tl_dims_ints(&dims)), tl_zeros(TL_NO_INTS, &single)),
                  TL_TENSORS(factor), NULL, 0);
}

TEST(unscaling_agrees)
{
    for_each_seed(200, unscale_case);
    assert_reached("GPU_UNSCALE");
    assert_reached("GPU_UNSCALE_FLAT");
}

static void track_case(void)
{
    tl_ints length = TL_INTS(any_between(1, 600));
    tl_dtype stored = (tl_dtype)any_between(TL_F16, TL_F64);
    assert_agrees(TL_KERNEL_RUNNING_STATS, TL_F64,
                  TL_TENSORS(operand(stored, length), operand(stored, length)),
                  TL_TENSORS(input(TL_F64, length), input(TL_F64, length)),
                  &(tl_running_stats_params){one_time_in(2) ? 0.1 : 1, {1, 1.25}}, 0);
}

TEST(running_statistics_agree)
{
    for_each_seed(30, track_case);
    assert_reached("GPU_RUNNING_STATS");
}

static void matmul_case(void)
{
    tl_dtype dtype = one_time_in(2) ? any_real_dtype() : (tl_dtype)any_between(TL_U8, TL_I64);
    int64_t batch = any_between(1, 3), m = any_between(1, 20), n = any_between(1, 20),
            k = any_between(1, 20);
    assert_agrees(TL_KERNEL_MATMUL, dtype, TL_TENSORS(operand(dtype, TL_INTS(batch, m, n))),
                  TL_TENSORS(input(dtype, TL_INTS(batch, m, k)), input(dtype, TL_INTS(batch, k, n)),
                             sometimes(input(dtype, TL_INTS(batch, m, n)))),
                  NULL, rounding_of(dtype, dtype));
}

TEST(matrix_products_agree)
{
    for_each_seed(150, matmul_case);
    assert_reached("GPU_MATMUL");
}
