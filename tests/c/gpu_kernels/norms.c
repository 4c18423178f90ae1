/* Batch, group and layer norm, and batch norm's fused kernels. */
#include "gpu_kernels/agreement.h"
#include "kernel/norm.h"
#include "support/strided.h"

/* Some sizes are whole words, and some shapes have so many terms that blocks share a set. */
static tl_dims any_image_shape(int64_t groups)
{
    int64_t scale = one_time_in(3) ? 1 : one_time_in(3) ? 4 : 8, side = one_time_in(6) ? 9 : 3;
    if (one_time_in(12))
        return (tl_dims){3,
                         {2, tl_imax(groups, 1) * scale, scale * any_between(1100, 2500) / 8 * 2}};
    if (one_time_in(20))
        return (tl_dims){3,
                         {2, tl_imax(groups, 1) * scale * any_between(20, 70), any_between(1, 9)}};
    return (tl_dims){(int)any_between(2, 5),
                     {any_between(1, 5), tl_imax(groups, 1) * any_between(1, 5) * scale,
                      any_between(1, side), scale * any_between(1, side), any_between(1, 3)}};
}

static tl_dims any_matrix_shape(void)
{
    int64_t columns = one_time_in(2) ? any_between(1, 20) : any_between(1, 600);
    columns *= one_time_in(2) ? 1 : one_time_in(8) ? 80 : 8;
    return (tl_dims){2, {any_between(1, 1 + 24000 / columns), columns}};
}

static tl_dtype either(tl_dtype one, tl_dtype other)
{
    return one_time_in(2) ? one : other;
}

static void norm_case(void)
{
    tl_dtype stored = any_floating_dtype(), dtype = tl_compute_dtype(stored);
    bool is_layer_norm = one_time_in(4);
    int64_t groups = is_layer_norm ? 1 : one_time_in(2) ? 0 : any_between(1, 4);
    tl_dims dims = is_layer_norm ? any_matrix_shape() : any_image_shape(groups);
    int64_t channels = dims.values[1];
    tl_ints shape = tl_dims_ints(&dims), vector = TL_INTS(channels),
            sets = TL_INTS(groups ? groups * dims.values[0] : channels);
    tl_norm_params params = {groups, 0.01, groups == 0 && one_time_in(2)};
    params.is_rms = is_layer_norm && one_time_in(3);
    int64_t centre = !one_time_in(3) ? 0 : stored == dtype ? 10000000 : 100000;
    tl_tensor *x = refilled(input(stored, shape), centre - 4000, centre + 4000, 1000),
              *y = operand(stored, shape);
    tl_dtype held = params.is_frozen ? either(TL_F64, either(stored, dtype)) : TL_F64;
    tl_tensor *mean = refilled(operand(held, sets), centre - 999, centre + 999, 1000),
              *variance = refilled(operand(held, sets), 1, 99, 10);
    tl_tensor *weight = sometimes(input(either(stored, dtype), vector)),
              *bias = sometimes(input(either(stored, dtype), vector));
    double tolerance = dtype == TL_F32 ? 2e-6 : 1e-10;
    gpu_case forward = {
        TL_KERNEL_NORM, dtype,     TL_TENSORS(y, mean, variance), TL_TENSORS(x, weight, bias),
        &params,        tolerance, .rounds_to_half = true};
    gpu_case apply = {TL_KERNEL_BN_APPLY,
                      dtype,
                      TL_TENSORS(y),
                      TL_TENSORS(x, weight, bias, mean, variance),
                      &params,
                      tolerance,
                      .rounds_to_half = true};
    check_agrees(params.is_frozen ? &apply : &forward, __FILE__, __LINE__);
    assert_ok(run_emulated(params.is_frozen ? &apply : &forward));

    tl_tensor *dy = one_time_in(3) ? refilled(y, -4000, 4000, 1000) : input(stored, shape),
              *dx = sometimes(y), *dbias = operand(either(stored, dtype), vector);
    tl_tensors grads = TL_TENSORS(dx, sometimes(operand(either(stored, dtype), vector)),
                                  dx == TL_NONE ? dbias : sometimes(dbias));
    assert_agrees_rounded(TL_KERNEL_NORM_GRAD, dtype, grads,
                          TL_TENSORS(dy, x, weight, mean, variance), &params, 10 * tolerance);
    if (groups || params.is_frozen)
        return;

    tl_tensor *sum_dy_z = operand(TL_F64, vector), *sum_dy = operand(TL_F64, vector);
    gpu_case reduce = {TL_KERNEL_BN_GRAD_REDUCE,          dtype,   TL_TENSORS(sum_dy_z, sum_dy),
                       TL_TENSORS(dy, x, mean, variance), &params, 10 * tolerance};
    assert_agrees(TL_KERNEL_BN_STATS, dtype,
                  TL_TENSORS(operand(TL_F64, sets), operand(TL_F64, sets)), TL_TENSORS(x), &params,
                  tolerance);
    check_agrees(&reduce, __FILE__, __LINE__);
    assert_ok(run_emulated(&reduce));
    params.count = 3 * (double)(x->numel / channels);
    assert_agrees_rounded(TL_KERNEL_BN_GRAD_APPLY, dtype, TL_TENSORS(y),
                          TL_TENSORS(dy, x, weight, mean, variance, sum_dy_z, sum_dy), &params,
                          10 * tolerance);
}

TEST(norms_agree_for_a_gradient_of_any_layout_and_a_large_mean)
{
    for_each_seed(900, norm_case);
    assert_reached("GPU_NORM");
}

/* The odd value is at one end, where a pass may take it for the centre. */
static void outlier_case(void)
{
    static const double odd_values[] = {3e4, 1e30, INFINITY, NAN};
    tl_dtype stored = either(TL_F32, TL_BF16);
    tl_tensor *x = operand(stored, TL_INTS(2, 8, 3000));
    int64_t end = one_time_in(2) ? 0 : -1;
    assert_ok(tl_status_of(tl_fill_(tl_select(tl_select(x, 2, end), 0, end),
                                    tl_number(odd_values[any_between(0, 3)]))));
    assert_agrees(TL_KERNEL_BN_STATS, TL_F32,
                  TL_TENSORS(operand(TL_F64, TL_INTS(8)), operand(TL_F64, TL_INTS(8))),
                  TL_TENSORS(x), &(tl_norm_params){0}, 2e-6);
}

TEST(statistics_survive_an_outlier_and_squares_that_overflow)
{
    for_each_seed(40, outlier_case);
}

static void run(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                const void *params)
{
    assert_ok(run_emulated(&(gpu_case){id, dtype, outputs, inputs, params}));
}

static int fused_calls;

static bool runs_fused(gpu_case c)
{
    tl_status status = run_emulated(&c);
    assert_true(status == TL_OK || status == TL_ERR_UNSUPPORTED);
    fused_calls += status == TL_OK;
    return status == TL_OK;
}

static tl_tensor *new_like(tl_tensor *tensor)
{
    return tensor == TL_NONE ? TL_NONE : tl_new_like(tensor, tensor->dtype);
}

static void assert_same(tl_tensor *got, tl_tensor *wanted)
{
    if (got != TL_NONE)
        assert_close(got, wanted, 0);
}

typedef struct {
    tl_dtype dtype;
    tl_ints shape, vector;
    tl_tensor *x, *weight, *bias, *mean, *variance, *normalised;
    tl_norm_params params;
} batch_norm;

static void check_fused_stats(const batch_norm *b)
{
    tl_dtype stored = any_floating_dtype();
    tl_tensor *running[] = {operand(stored, b->vector), operand(stored, b->vector)};
    tl_tensor *wanted[] = {tl_clone(running[0], TL_PRESERVE_FORMAT),
                           tl_clone(running[1], TL_PRESERVE_FORMAT)};
    tl_tensor *batches = sometimes(refilled(operand(TL_I64, TL_NO_INTS), 7, 7, 1));
    tl_tensor *mean = new_like(b->mean), *variance = new_like(b->variance);
    run(TL_KERNEL_BN_STATS, b->dtype, TL_TENSORS(b->mean, b->variance), TL_TENSORS(b->x),
        &b->params);
    run(TL_KERNEL_RUNNING_STATS, TL_F64, TL_TENSORS(wanted[0], wanted[1]),
        TL_TENSORS(b->mean, b->variance), &b->params.running);
    run(TL_KERNEL_BN_FUSED_STATS, b->dtype,
        TL_TENSORS(mean, variance, running[0], running[1], batches), TL_TENSORS(b->x), &b->params);
    assert_same(mean, b->mean);
    assert_same(variance, b->variance);
    assert_same(running[0], wanted[0]);
    assert_same(running[1], wanted[1]);
    assert_true(batches == TL_NONE || *(int64_t *)tl_data(batches) == 8);
}

static tl_tensor *mapped(const batch_norm *b, tl_map_params params, tl_tensor *x, tl_tensor *y)
{
    tl_tensor *out = new_like(b->x);
    run(TL_KERNEL_MAP, b->dtype, TL_TENSORS(out), TL_TENSORS(x, y), &params);
    return out;
}

static tl_tensor *plus(const batch_norm *b, tl_tensor *x, tl_tensor *addend)
{
    return addend == TL_NONE ? x : mapped(b, (tl_map_params){TL_MAP_ADD}, x, addend);
}

static void check_fused_apply(const batch_norm *b)
{
    tl_tensor *residual = sometimes(operand(b->x->dtype, b->shape)), *y = new_like(b->x);
    tl_tensor *wanted = plus(b, b->normalised, residual);
    if (b->params.activates)
        wanted = mapped(b, b->params.activation, wanted, wanted);
    if (runs_fused((gpu_case){TL_KERNEL_BN_FUSED_APPLY, b->dtype, TL_TENSORS(y),
                              TL_TENSORS(b->x, b->weight, b->bias, b->mean, b->variance, residual),
                              &b->params}))
        assert_same(y, wanted);
}

static void check_fused_grad(const batch_norm *b)
{
    tl_dtype stored = b->x->dtype;
    tl_tensor *dy = operand(stored, b->shape), *saved = TL_NONE, *addend = TL_NONE, *g = TL_NONE;
    if (one_time_in(2)) {
        saved = operand(stored, b->shape);
        addend = sometimes(operand(stored, b->shape));
        g = one_time_in(2) ? dy : new_like(dy);
    }
    tl_tensor *wanted_g = mapped(b, b->params.activation, plus(b, dy, addend),
                                 saved == TL_NONE ? b->normalised : saved);
    tl_tensor *dx = sometimes(new_like(b->x)), *dweight = sometimes(operand(b->dtype, b->vector)),
              *dbias = sometimes(operand(b->dtype, b->vector));
    tl_tensor *wanted[] = {new_like(dx), new_like(dweight), new_like(dbias)};
    run(TL_KERNEL_NORM_GRAD, b->dtype, (tl_tensors){wanted, 3},
        TL_TENSORS(wanted_g, b->x, b->weight, b->mean, b->variance),
        &(tl_norm_params){0, b->params.eps, b->params.is_frozen});
    if (!runs_fused((gpu_case){
            TL_KERNEL_BN_FUSED_GRAD, b->dtype, TL_TENSORS(dx, dweight, dbias, g),
            TL_TENSORS(dy, b->x, b->weight, b->mean, b->variance, b->bias, saved, addend),
            &b->params}))
        return;
    assert_same(dx, wanted[0]);
    assert_same(dweight, wanted[1]);
    assert_same(dbias, wanted[2]);
    assert_same(g, wanted_g);
}

static void fused_case(void)
{
    static const tl_map_function functions[][2] = {
        {TL_MAP_RELU, TL_MAP_RELU_GRAD},
        {TL_MAP_HARDTANH, TL_MAP_HARDTANH_GRAD},
        {TL_MAP_LEAKY_RELU, TL_MAP_LEAKY_RELU_GRAD},
        {TL_MAP_HARDSWISH, TL_MAP_HARDSWISH_GRAD},
        {TL_MAP_SILU, TL_MAP_SILU_GRAD},
        {TL_MAP_GELU, TL_MAP_GELU_GRAD},
    };
    const tl_map_function *pair = functions[any_between(0, TL_COUNT_OF(functions) - 1)];
    tl_dtype stored = any_floating_dtype();
    tl_dims dims = any_image_shape(0);
    batch_norm b = {tl_compute_dtype(stored), tl_dims_ints(&dims), TL_INTS(dims.values[1])};
    b.x = operand(stored, b.shape);
    b.weight = sometimes(operand(b.dtype, b.vector));
    b.bias = sometimes(operand(b.dtype, b.vector));
    b.mean = operand(TL_F64, b.vector);
    b.variance = operand(TL_F64, b.vector);
    b.normalised = new_like(b.x);
    b.params = (tl_norm_params){.eps = 0.01, .running = {0.1, {1, 1.25}}};
    check_fused_stats(&b);
    run(TL_KERNEL_BN_APPLY, b.dtype, TL_TENSORS(b.normalised),
        TL_TENSORS(b.x, b.weight, b.bias, b.mean, b.variance), &b.params);
    b.params.activates = !one_time_in(6);
    b.params.activation = (tl_map_params){pair[0], 0.3, 2.1};
    check_fused_apply(&b);
    b.params.activates = true;
    b.params.activation.function = pair[1];
    b.params.is_frozen = one_time_in(4);
    check_fused_grad(&b);
}

/* Half of the seeds lay all arrays out alike, and those calls must not be declined. */
TEST(fused_kernels_give_the_values_of_the_kernels_that_they_replace)
{
    enum { SEEDS = 400 };
    fused_calls = 0;
    for_each_seed(SEEDS, fused_case);
    assert_true(fused_calls >= cases_to_run(SEEDS) * 9 / 10);
}
