/* Reductions, softmax, scans and sorts. */
#include "gpu_kernels/agreement.h"
#include "kernel/norm.h"
#include "kernel/softmax.h"

static double rounding_of(tl_dtype dtype)
{
    return dtype == TL_BF16 ? 8e-3 : dtype == TL_F16 ? 1e-3 : dtype == TL_F32 ? 2e-6 : 1e-12;
}

static tl_tensor *with_odd_values(tl_tensor *tensor)
{
    static const double values[] = {NAN, INFINITY, -INFINITY, -0.0};
    if (tl_is_floating(tensor->dtype) && one_time_in(3))
        plant(tensor, values[any_between(0, TL_COUNT_OF(values) - 1)]);
    return tensor;
}

static void reduce_case(void)
{
    tl_dims shape = any_shape(), kept = shape;
    for (int d = 0; d < kept.count; d++)
        kept.values[d] = one_time_in(2) ? 1 : kept.values[d];
    tl_reduce_params params = {(tl_reduce_function)any_between(0, TL_REDUCE_COUNT_NONZERO)};
    tl_dtype stored = one_time_in(2) ? (tl_dtype)any_between(TL_F16, TL_F32) : any_dtype();
    bool is_real = params.function == TL_REDUCE_MEAN || params.function == TL_REDUCE_NORM2;
    tl_dtype result = params.function == TL_REDUCE_COUNT_NONZERO ? TL_I64
                      : tl_is_floating(stored)                   ? stored
                      : is_real                                  ? TL_F32
                                                                 : TL_I64;
    tl_tensor *in = input(stored, tl_dims_ints(&shape));
    if (params.function == TL_REDUCE_PRODUCT && tl_is_floating(stored))
        refilled(in, 990, 1010, 1000);
    assert_agrees(TL_KERNEL_REDUCE, tl_compute_dtype(result),
                  TL_TENSORS(operand(result, tl_dims_ints(&kept))), TL_TENSORS(with_odd_values(in)),
                  &params, rounding_of(result));
}

TEST(reductions_agree_over_any_dimensions)
{
    for_each_seed(1200, reduce_case);
    assert_reached("GPU_REDUCE");
}

/* As for the gradient of a bias, and for global average pooling. */
static void channel_sum_case(void)
{
    tl_dtype stored = (tl_dtype)any_between(TL_F16, TL_F32);
    int64_t samples = any_between(1, 3), channels = 8 * any_between(1, one_time_in(4) ? 40 : 3),
            plane = 8 * any_between(4, 4 + 4000 / channels);
    tl_tensor *in = with_odd_values(input(stored, TL_INTS(samples, channels, plane)));
    assert_agrees(TL_KERNEL_REDUCE, TL_F32,
                  TL_TENSORS(operand(stored, TL_INTS(one_time_in(2) ? 1 : samples, channels, 1))),
                  TL_TENSORS(in),
                  &(tl_reduce_params){one_time_in(2) ? TL_REDUCE_SUM : TL_REDUCE_MEAN},
                  rounding_of(stored));
}

TEST(sums_over_each_channel_agree)
{
    for_each_seed(100, channel_sum_case);
    assert_reached("GPU_REDUCE_WORDS");
}

TEST(a_bfloat16_mean_does_not_overflow_on_the_way)
{
    tl_tensor *in = tl_new_tensor(&tl_cpu_device, TL_BF16, TL_INTS(4096), NULL);
    tl_tensor *out = scattered(TL_F32, TL_INTS(1));
    assert_ok(run_emulated(&(gpu_case){TL_KERNEL_REDUCE, TL_F32, TL_TENSORS(out),
                                       TL_TENSORS(refilled(in, 1, 1, 0x1p-127)),
                                       &(tl_reduce_params){TL_REDUCE_MEAN}}));
    assert_close(out, VALUES(0x1p127), 0);
}

TEST(float32_means_and_norms_do_not_overflow_on_the_way)
{
    const float large[] = {3e30f, 4e30f, 0, 0}, largest[] = {3e38f, 3e38f, 3e38f, 3e38f};
    for (int64_t count = 2; count <= 4; count += 2) { /* singly, then as a pack */
        tl_tensor *out = scattered(TL_F32, TL_INTS(1));
        gpu_case c = {TL_KERNEL_REDUCE, TL_F32, TL_TENSORS(out),
                      TL_TENSORS(tl_from_values(large, TL_F32, TL_INTS(count))),
                      &(tl_reduce_params){TL_REDUCE_NORM2}};
        assert_ok(run_emulated(&c));
        assert_close(out, VALUES(5e30), 1e-6);
        c.inputs = TL_TENSORS(tl_from_values(largest, TL_F32, TL_INTS(count)));
        c.params = &(tl_reduce_params){TL_REDUCE_MEAN};
        assert_ok(run_emulated(&c));
        assert_close(out, VALUES(3e38), 1e-6);
    }
}

static void ordering_case(void)
{
    tl_dims shape = any_shape(), kept = shape;
    tl_along_params params = {(int)any_between(0, shape.count - 1), one_time_in(2)};
    tl_dtype stored = one_time_in(3) ? TL_F32 : one_time_in(12) ? TL_U64 : any_dtype();
    tl_dtype dtype = tl_compute_dtype(stored);
    tl_tensor *in = with_odd_values(with_odd_values(input(stored, tl_dims_ints(&shape))));
    tl_ints result = tl_dims_ints(&kept);
    if (one_time_in(2))
        kept.values[params.dim] = any_between(1, kept.values[params.dim]);
    assert_agrees(
        TL_KERNEL_SORT, dtype,
        TL_TENSORS(operand(one_time_in(8) ? any_dtype() : stored, result), operand(TL_I64, result)),
        TL_TENSORS(in), &params);
    if (stored == TL_U64)
        return;
    kept.values[params.dim] = 1;
    assert_agrees(TL_KERNEL_ARG_EXTREME, dtype,
                  TL_TENSORS(operand(stored, result), operand(TL_I64, result)), TL_TENSORS(in),
                  &params);
}

TEST(sorts_and_extremes_break_ties_as_the_cpu_does)
{
    for_each_seed(500, ordering_case);
    assert_reached("GPU_ARG_EXTREME");
    assert_reached("GPU_SORT");
    assert_reached("GPU_KEY_BY_VALUE");
    assert_reached("GPU_KEY_BY_LINE");
    assert_reached("GPU_GATHER_SORTED");
}

static void scan_case(void)
{
    tl_dims dims = any_shape();
    tl_ints shape = tl_dims_ints(&dims);
    tl_dtype stored = any_dtype(), result = tl_is_floating(stored) ? stored : TL_I64;
    tl_tensor *in = with_odd_values(input(stored, shape));
    assert_agrees(TL_KERNEL_CUMSUM, tl_compute_dtype(result), TL_TENSORS(operand(result, shape)),
                  TL_TENSORS(in), &(tl_along_params){(int)any_between(0, shape.count - 1)},
                  rounding_of(result));

    refilled(in, -1, 1, tl_is_floating(stored) ? 2 : 1);
    int64_t count = tl_nonzero(in)->layout.shape[0];
    if (count > 0)
        assert_agrees(TL_KERNEL_NONZERO, TL_I64,
                      TL_TENSORS(operand(TL_I64, TL_INTS(count, shape.count))), TL_TENSORS(in));
}

TEST(running_sums_and_nonzero_places_agree)
{
    for_each_seed(300, scan_case);
    assert_reached("GPU_CUMSUM");
    assert_reached("GPU_NONZERO");
}

static void softmax_case(void)
{
    tl_dims dims = any_shape();
    tl_ints shape = tl_dims_ints(&dims);
    tl_dtype stored = one_time_in(2) ? TL_F32 : (tl_dtype)any_between(TL_F16, TL_F64),
             dtype = tl_compute_dtype(stored);
    tl_softmax_params params = {(int)any_between(0, shape.count - 1), one_time_in(2)};
    tl_tensor *out = operand(stored, shape), *in = input(stored, shape);
    assert_agrees(TL_KERNEL_SOFTMAX_GRAD, dtype, TL_TENSORS(out),
                  TL_TENSORS(input(stored, shape), in), &params, rounding_of(stored));
    assert_agrees(TL_KERNEL_SOFTMAX, dtype, TL_TENSORS(out), TL_TENSORS(with_odd_values(in)),
                  &params, rounding_of(stored));
}

TEST(softmax_and_its_gradient_agree)
{
    for_each_seed(300, softmax_case);
    assert_reached("GPU_SOFTMAX");
}

static void likelihood_case(void)
{
    tl_dtype dtype = any_real_dtype();
    tl_dims positions = any_shape(), all = {positions.count + 1};
    int64_t count = any_between(1, 5);
    tl_nll_params params = {(int)any_between(0, positions.count), any_between(-1, count - 1),
                            !one_time_in(3)};
    for (int d = 0; d < all.count; d++)
        all.values[d] = d == params.dim ? count : positions.values[d - (d > params.dim)];
    tl_ints shape = tl_dims_ints(&positions), loss = params.sums ? TL_NO_INTS : shape;
    tl_tensor *classes = refilled(operand(one_time_in(4) ? TL_U8 : TL_I64, shape), 0, count - 1, 1);
    tl_tensor *weight = sometimes(refilled(operand(dtype, TL_INTS(count)), 0, 9, 4));
    tl_tensor *total =
        params.sums ? sometimes(refilled(operand(TL_F64, TL_NO_INTS), 1, 9, 1)) : TL_NONE;
    assert_agrees(TL_KERNEL_NLL, dtype, TL_TENSORS(operand(dtype, loss), total),
                  TL_TENSORS(classes, weight, input(dtype, tl_dims_ints(&all))), &params,
                  rounding_of(dtype));
    assert_agrees(TL_KERNEL_NLL_GRAD, dtype, TL_TENSORS(operand(dtype, tl_dims_ints(&all))),
                  TL_TENSORS(classes, weight, input(dtype, loss), total), &params, 0);
}

TEST(the_likelihood_of_classes_and_its_gradient_agree)
{
    for_each_seed(120, likelihood_case);
    assert_reached("GPU_NLL");
}

TEST(a_lack_of_scratch_memory_is_an_error)
{
    tl_ints shape = TL_INTS(2, 4, 3000), vector = TL_INTS(4);
    tl_tensor *x = scattered(TL_F32, shape), *out = scattered(TL_F32, shape),
              *statistics = scattered(TL_F64, TL_INTS(2));
    const gpu_case cases[] = {
        {TL_KERNEL_SORT, TL_F32, TL_TENSORS(out, scattered(TL_I64, shape)), TL_TENSORS(x),
         &(tl_along_params){2}},
        {TL_KERNEL_REDUCE, TL_F32, TL_TENSORS(scattered(TL_F32, TL_INTS(1, 1, 1))), TL_TENSORS(x),
         &(tl_reduce_params){TL_REDUCE_SUM}},
        {TL_KERNEL_NORM_GRAD, TL_F32, TL_TENSORS(out, scattered(TL_F32, vector), TL_NONE),
         TL_TENSORS(x, x, TL_NONE, statistics, statistics), &(tl_norm_params){1, 9}},
    };
    for (int i = 0; i < TL_COUNT_OF(cases); i++) {
        int successes = 0;
        for (fail_scratch_after(0); run_emulated(&cases[i]) == TL_ERR_MEMORY;)
            fail_scratch_after(++successes);
        assert_true(successes > 0);
        fail_scratch_after(-1);
        assert_ok(run_emulated(&cases[i]));
    }
}

TEST(a_launch_that_wants_memory_gets_one_more_try)
{
    tl_tensor *x = scattered(TL_F32, TL_INTS(5));
    const gpu_case sum = {TL_KERNEL_REDUCE,
                          TL_F32,
                          TL_TENSORS(scattered(TL_F32, TL_INTS(1))),
                          TL_TENSORS(x),
                          &(tl_reduce_params){TL_REDUCE_SUM},
                          1e-6};
    gpu_emulator.refusals = 1;
    check_agrees(&sum, __FILE__, __LINE__);
    gpu_emulator.refusals = 2;
    assert_fails(run_emulated(&sum) != TL_OK, TL_ERR_BACKEND, "failed while starting");
    assert_int_equal(gpu_emulator.refusals, 0);
}
