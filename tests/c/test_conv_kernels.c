/* Every convolution algorithm, on every instruction set, against the reference. */
#include "base/arena.h"
#include "base/error.h"
#include "base/integers.h"
#include "cpu/kernels.h"
#include "cpu/support/block_sizes.h"
#include "device/conv/check.h"
#include "device/conv/choice.h"
#include "device/conv/run.h"
#include "device/modules/manifest.h"
#include "support/strided.h"
#include "tensor/dtype.h"

typedef struct {
    tl_conv conv;
    tl_conv_pass pass;
    strided *out, *inputs[2], *bias, *expected;
    bool has_declined;
    tl_array arrays[4];
    tl_kernel_call call;
} problem;

/* The call that writes `out`, which is poisoned first. */
static const tl_kernel_call *call_into(problem *p, strided *out)
{
    poison_strided(out);
    p->arrays[0] = out->array;
    p->arrays[1] = p->inputs[0]->array;
    p->arrays[2] = p->inputs[1]->array;
    p->arrays[3] = p->bias ? p->bias->array : (tl_array){0};
    p->call = (tl_kernel_call){TL_KERNEL_CONV_FORWARD + p->pass,
                               tl_compute_dtype(out->array.dtype),
                               1,
                               p->pass == TL_CONV_WEIGHT_GRAD ? 3 : 4,
                               p->arrays,
                               &p->conv};
    return &p->call;
}

enum { MIXED_LAYOUTS = -1 };

static problem make_problem(tl_conv c, tl_conv_pass pass, tl_dtype dtype, int layout)
{
    const int64_t x[] = {c.batch, c.groups * c.in_channels, c.input[0], c.input[1], c.input[2]};
    const int64_t y[] = {c.batch, c.groups * c.out_channels, c.output[0], c.output[1], c.output[2]};
    const int64_t w[] = {y[1], c.in_channels, c.kernel[0], c.kernel[1], c.kernel[2]};
    const int64_t *shapes[TL_CONV_PASSES][3] = {{y, x, w}, {x, y, w}, {w, x, y}};
    strided *made[3];
    for (int i = 0; i < 3; i++) {
        int64_t chosen =
            layout == MIXED_LAYOUTS ? any_between(0, i ? REPEATING : SCRAMBLED) : layout;
        made[i] = new_strided(dtype, (tl_ints){shapes[pass][i], 5}, (layout_kind)chosen);
    }
    problem p = {c, pass, made[0], {made[1], made[2]}};
    p.expected = new_strided(tl_compute_dtype(dtype), (tl_ints){shapes[pass][0], 5}, ROW_MAJOR);
    if (pass != TL_CONV_WEIGHT_GRAD && any_between(0, 1))
        p.bias = new_strided(dtype, TL_INTS(shapes[pass][0][1]), REPEATING);
    return p;
}

static const void *original_input;

/* The reference is slow, so it gives only the values. The magnitudes of their terms merely scale
 * the tolerance, and come from `gemm` where there is one. */
static tl_status run_for_baseline(const tl_kernel_call *call)
{
    if (call->arrays[1].data == original_input || !use_tuned_isa(0))
        return tl_cpu_run_reference(call);
    tl_conv_algorithms list;
    TL_TRY(tl_cpu_conv_algorithms(call->dtype, &list));
    assert_string_equal(list.items[1]->name, "gemm");
    tl_conv_job job = tl_conv_job_of(call);
    return tl_run_conv_algorithm(list.items[1], &job);
}

/* Returns how many algorithms accepted. Only Winograd may decline later, having seen the values. */
static int check_every_algorithm(problem *p, int64_t seed)
{
    int ran = 0;
    tl_dtype dtype = p->expected->array.dtype;
    tl_conv_baseline baseline;
    original_input = p->inputs[0]->array.data;
    assert_ok(tl_compute_conv_baseline(&baseline, call_into(p, p->expected), run_for_baseline));
    assert_ok(tl_copy_array(&p->expected->array, &baseline.values.array));
    for (int isa = 0; use_tuned_isa(isa); isa++) {
        tl_conv_algorithms list;
        assert_ok(tl_list_conv_algorithms(dtype, &list));
        for (int i = 1; i < list.count; i++) {
            tl_conv_job job = tl_conv_job_of(call_into(p, p->out));
            tl_conv_plan plan;
            if (!tl_estimate_conv(&plan, list.items[i], &job))
                continue;
            assert_true(plan.cost > 0);
            tl_status status = tl_run_conv_algorithm(list.items[i], &job);
            if (status == TL_ERR_UNSUPPORTED && strcmp(list.items[i]->name, "winograd") == 0) {
                p->has_declined = true;
                tl_prefer_conv_algorithm("winograd");
                status = tl_run_conv(job.call);
                tl_prefer_conv_algorithm(NULL);
            }
            assert_ok(status);
            assert_ok(tl_compare_conv(list.items[i]->name, job.call, &baseline));
            if (!strided_agrees(p->out, p->expected, dtype == TL_F32 ? 2e-5 : 1e-13))
                fail_msg("seed %" PRId64 ", %s on %s: %s", seed, list.items[i]->name, tl_isa(),
                         tl_describe_conv(job.call).text);
            ran++;
        }
    }
    tl_release_conv_baseline(&baseline);
    return ran;
}

/* Square, in two dimensions. */
static tl_conv square_conv(int64_t batch, int64_t in, int64_t out, int64_t size, int64_t kernel,
                           int64_t stride)
{
    int64_t padding = kernel / 2, output = (size + 2 * padding - kernel) / stride + 1;
    return (tl_conv){2,
                     batch,
                     1,
                     in,
                     out,
                     {1, size, size},
                     {1, kernel, kernel},
                     {1, output, output},
                     {1, stride, stride},
                     {1, 1, 1},
                     {0, padding, padding}};
}

typedef enum { GENERAL, POINTWISE, WINOGRAD, DEPTHWISE, ENORMOUS, FAMILIES } family;

static void draw_axis(tl_conv *c, int axis, family kind, int64_t taps)
{
    static const int64_t longest[] = {4, 12, 30, 300};
    int64_t input = any_between(1, longest[any_between(0, 3)]),
            kernel = any_between(1, any_between(0, 7) ? 4 : 11);
    int64_t stride = any_between(0, 1) ? 1 : any_between(1, any_between(0, 5) ? 3 : 80);
    int64_t dilation = any_between(0, 2) ? 1 : any_between(1, any_between(0, 3) ? 3 : 40),
            padding = any_between(0, kernel);
    if (kind == POINTWISE) {
        kernel = stride = 1;
        padding = 0;
    } else if (kind == WINOGRAD) {
        stride = axis > 0 && any_between(0, 2) == 0 ? any_between(2, 3) : 1;
        dilation = axis > 0 && stride == 1 && any_between(0, 3) == 0 ? any_between(2, 5) : 1;
        kernel = axis > 0 ? taps * stride - any_between(0, stride - 1) : any_between(1, 3);
        kernel = any_between(0, 9) ? kernel : 1;
    } else if (kind == ENORMOUS && any_between(0, 1)) {
        int64_t far = (int64_t)1 << any_between(10, 56);
        stride = any_between(0, 3) ? far + any_between(0, 1) : stride;
        dilation = stride < far || any_between(0, 1) ? far : dilation;
        padding += (stride < far ? (kernel - 1) / 2 : any_between(0, 2)) * far;
    }
    int64_t room = input + 2 * padding - (kernel - 1) * dilation - 1;
    int64_t output =
        room / stride + 1 + (kind != POINTWISE && any_between(0, 5) == 0 ? any_between(-2, 2) : 0);
    c->input[axis] = input;
    c->kernel[axis] = kernel;
    c->output[axis] = tl_imin(tl_imax(output, 1), 400);
    c->stride[axis] = stride;
    c->dilation[axis] = dilation;
    c->padding[axis] = padding;
}

static tl_conv random_conv(family kind)
{
    static const int64_t widest[] = {1, 4, 20, 40, 300};
    int rank = (int)any_between(1, 3);
    int64_t taps_per_phase = any_between(0, 1) ? 3 : any_between(2, 5);
    double budget = any_between(0, 15) ? 3e5 : 8e6;
    if (is_small_run())
        budget = kind == WINOGRAD ? 1e5 : 3e4;
    for (;;) {
        tl_conv c = square_conv(any_between(1, any_between(0, 3) ? 3 : 20), 1, 1, 1, 1, 1);
        c.rank = rank;
        c.groups = kind == DEPTHWISE   ? any_between(2, any_between(0, 3) ? 40 : 300)
                   : any_between(0, 3) ? 1
                                       : any_between(2, 4);
        c.in_channels =
            any_between(1, widest[kind == DEPTHWISE ? any_between(0, 1) : any_between(0, 4)]);
        c.out_channels =
            any_between(1, widest[kind == DEPTHWISE ? any_between(0, 1) : any_between(0, 4)]);
        for (int axis = TL_CONV_AXES - rank; axis < TL_CONV_AXES; axis++)
            draw_axis(&c, axis, kind, taps_per_phase);
        double inputs =
            (double)(c.batch * c.groups * c.in_channels * c.input[0] * c.input[1] * c.input[2]);
        double taps = (double)(c.kernel[0] * c.kernel[1] * c.kernel[2]);
        double narrowness = 1 + 8 / (double)tl_imin(c.in_channels, c.out_channels);
        if (tl_conv_products(&c) * narrowness + inputs * (4 * taps + 20) < 3 * budget)
            return c;
    }
}

TEST(random_convolutions_agree_with_the_reference)
{
    int threads = tl_num_threads();
    for (int64_t seed = 0; seed < cases_to_run(2000); seed++) {
        tl_scope scope = tl_scope_open();
        restart_choices((uint64_t)seed);
        tl_conv conv = random_conv((family)any_between(0, FAMILIES - 1));
        tl_dtype dtype = any_between(0, 2) ? TL_F32 : TL_F64;
        problem p = make_problem(conv, (tl_conv_pass)(seed % TL_CONV_PASSES), dtype,
                                 (int)any_between(MIXED_LAYOUTS, CHANNELS_INNERMOST));
        assert_ok(tl_set_num_threads((int)any_between(1, 3)));
        tl_set_deterministic(one_time_in(4));
        assert_true(check_every_algorithm(&p, seed) > 0 || !use_tuned_isa(0));
        tl_scope_close(scope);
    }
    tl_set_deterministic(false);
    assert_ok(tl_set_num_threads(threads));
}

TEST(half_precision_convolutions_are_rounded_once)
{
    int threads = tl_num_threads();
    for (int64_t seed = 0; seed < cases_to_run(2000) / 3; seed++) {
        tl_scope scope = tl_scope_open();
        restart_choices((uint64_t)seed);
        tl_conv conv = random_conv((family)any_between(0, FAMILIES - 1));
        problem p = make_problem(conv, (tl_conv_pass)(seed % TL_CONV_PASSES),
                                 one_time_in(2) ? TL_BF16 : TL_F16,
                                 (int)any_between(MIXED_LAYOUTS, CHANNELS_INNERMOST));
        assert_ok(tl_set_num_threads((int)any_between(1, 3)));
        tl_set_deterministic(one_time_in(4));
        assert_true(check_every_algorithm(&p, seed) > 0 || !use_tuned_isa(0));
        tl_scope_close(scope);
    }
    tl_set_deterministic(false);
    assert_ok(tl_set_num_threads(threads));
}

/* Its two parts are 257 and -256, and rounding the first would leave 0. */
LARGE_TEST(a_sum_that_is_made_in_parts_is_not_rounded_between_them)
{
    problem p =
        make_problem(square_conv(2, 1, 1, 600, 1, 1), TL_CONV_WEIGHT_GRAD, TL_BF16, ROW_MAJOR);
    int64_t count = p.inputs[0]->array.numel;
    for (int64_t i = 0; i < count; i++) {
        strided_set(p.inputs[0], i, 1);
        strided_set(p.inputs[1], i, i < 257 ? 1 : i >= count - 256 ? -1 : 0);
    }
    assert_ok(tl_run_conv(call_into(&p, p.out)));
    assert_true(strided_get(p.out, 0) == 1);
}

TEST(the_check_allows_a_half_one_rounding_and_no_more)
{
    problem p = make_problem(square_conv(1, 1, 1, 1, 1, 1), TL_CONV_WEIGHT_GRAD, TL_F16, ROW_MAJOR);
    const struct {
        double x, y, result;
        bool is_right;
    } cases[] = {{3, 1367, 4100, true},       {3, 1367, 4104, false},
                 {256, 256, INFINITY, true},  {256, 256, -INFINITY, false},
                 {256, 255, INFINITY, false}, {0x1p-14, 0x1p-14, 0, true}};
    for (int i = 0; i < TL_COUNT_OF(cases); i++) {
        const tl_kernel_call *call = call_into(&p, p.out);
        strided_set(p.inputs[0], 0, cases[i].x);
        strided_set(p.inputs[1], 0, cases[i].y);
        strided_set(p.out, 0, cases[i].result);
        assert_int_equal(tl_check_conv("it", call), cases[i].is_right ? TL_OK : TL_ERR_BACKEND);
    }
}

/* Multiplies every channel of a few neighbouring pixels. */
static void scale_spot(strided *image, int64_t radius, double factor)
{
    const int64_t *shape = image->shape;
    int64_t row = any_between(0, shape[3] - 1), column = any_between(0, shape[4] - 1);
    for (int64_t i = 0; i < image->array.numel; i++)
        if (tl_iabs(i / shape[4] % shape[3] - row) <= radius &&
            tl_iabs(i % shape[4] - column) <= radius)
            strided_set(image, i, strided_get(image, i) * factor);
}

static bool suits_winograd(const tl_conv *c)
{
    int64_t taps = tl_divide_up(c->kernel[1], c->stride[1]);
    return taps > 1 && taps == tl_divide_up(c->kernel[2], c->stride[2]) &&
           tl_imin(c->in_channels, c->out_channels) >= 6 && c->output[1] * c->output[2] >= 60;
}

TEST(holes_and_bright_pixels_stay_in_their_windows)
{
    int64_t cases = cases_to_run(2000) / usual_or_small(10, 30), declined = 0;
    for (int64_t seed = 0; seed < cases; seed++) {
        tl_scope scope = tl_scope_open();
        restart_choices((uint64_t)seed);
        tl_conv conv;
        do
            conv = random_conv(WINOGRAD);
        while (!suits_winograd(&conv));
        problem p = make_problem(conv, (tl_conv_pass)(seed % TL_CONV_PASSES),
                                 (tl_dtype[]){TL_F64, TL_F32, TL_F32, TL_BF16}[any_between(0, 3)],
                                 (int)any_between(ROW_MAJOR, SCRAMBLED));
        for (int i = 0; i < (p.pass == TL_CONV_WEIGHT_GRAD ? 2 : 1); i++)
            if (one_time_in(2))
                scale_spot(p.inputs[i], any_between(1, 3), 0);
            else
                scale_spot(p.inputs[i], 0, 1e7);
        check_every_algorithm(&p, seed);
        declined += p.has_declined;
        tl_scope_close(scope);
    }
    /* Otherwise this would test only the direct algorithms. */
    assert_true(declined <= cases / 2);
}

/* Smaller than any that blocks are fitted to, unknown, and larger than any. */
static const tl_cache_sizes odd_caches[] = {{1, 1, 1}, {0, 0, 0}, {1 << 30, 1 << 30, 1 << 30}};

LARGE_TEST(layers_too_large_for_one_block_agree_with_the_reference)
{
    const tl_conv layers[] = {square_conv(1, 200, 170, 6, 3, 1), square_conv(3, 17, 20, 45, 3, 1),
                              square_conv(2, 140, 150, 9, 3, 2), square_conv(5, 20, 30, 50, 1, 1),
                              square_conv(1, 3, 2, 230, 3, 1),   square_conv(1, 3, 9, 230, 5, 2),
                              square_conv(1, 270, 270, 2, 3, 1), square_conv(3, 20, 200, 29, 1, 2)};
    for (int i = 0; i < TL_COUNT_OF(layers) * TL_CONV_PASSES; i++) {
        problem p = make_problem(layers[i / 3], (tl_conv_pass)(i % 3), TL_F32, i % 2);
        tl_fit_block_sizes(odd_caches[(i + i / 3) % 3]);
        check_every_algorithm(&p, i);
    }
    tl_fit_block_sizes(tl_detect_cache_sizes());
}

/* The result of Winograd's algorithm, with or without packed filters that are to be kept. */
static void run_winograd(problem *p, strided *out, bool keeps_packed)
{
    tl_conv_algorithms list;
    assert_ok(tl_cpu_conv_algorithms(TL_F32, &list));
    tl_conv_job job = tl_conv_job_of(call_into(p, out));
    job.keeps_packed = keeps_packed;
    for (int i = 0; i < list.count; i++)
        if (strcmp(list.items[i]->name, "winograd") == 0)
            assert_ok(tl_run_conv_algorithm(list.items[i], &job));
    assert_ok(tl_check_conv("winograd", job.call));
}

LARGE_TEST(winograd_sums_wide_layers_in_steps_that_do_not_depend_on_keeping_the_filters)
{
    tl_conv layers[] = {square_conv(2, 150, 133, 7, 3, 1), square_conv(1, 20, 140, 9, 5, 2),
                        square_conv(1, 50, 45, 5, 3, 1)};
    layers[2].rank = 3;
    layers[2].groups = 2;
    layers[2].input[0] = 4;
    layers[2].kernel[0] = 3;
    layers[2].output[0] = 2;
    tl_fit_block_sizes(odd_caches[0]);
    for (int i = 0; i < TL_COUNT_OF(layers) * 2; i++) {
        problem p = make_problem(layers[i / 2], (tl_conv_pass)(i % 2), TL_F32, ROW_MAJOR);
        for (int isa = 0; use_tuned_isa(isa); isa++) {
            run_winograd(&p, p.out, false);
            run_winograd(&p, p.expected, true);
            assert_true(strided_agrees(p.out, p.expected, 0));
        }
    }
    tl_fit_block_sizes(tl_detect_cache_sizes());
}

TEST(depthwise_layers_of_the_usual_widths_agree_with_the_reference)
{
    for (int i = 0; i < 7 * 2 * 4 * TL_CONV_PASSES; i += (int)usual_or_small(1, 5)) {
        tl_scope scope = tl_scope_open();
        tl_conv conv = square_conv(1, 1, 1, any_between(7, usual_or_small(24, 14)), 1 + i / 24,
                                   1 + i / 12 % 2);
        conv.groups = 16 + i % 2 * any_between(0, 3);
        problem p = make_problem(conv, (tl_conv_pass)(i % 3), TL_F32, i / 6 % 2);
        check_every_algorithm(&p, i);
        tl_scope_close(scope);
    }
}

/* Few channels in a group, and the filters that a stencil takes, on rows of a few vectors. */
static tl_conv random_stencil(void)
{
    tl_conv c = square_conv(any_between(1, 2), 1, 1, 1, 1, 1);
    c.groups = any_between(1, one_time_in(8) ? 150 : 20);
    if (one_time_in(2)) {
        c.groups = any_between(1, 3);
        c.in_channels = any_between(1, one_time_in(4) ? 17 : 3);
        c.out_channels = any_between(1, c.in_channels < 4 && one_time_in(3) ? 35 : 3);
    }
    bool has_square_groups = one_time_in(4);
    if (has_square_groups) {
        c.in_channels = c.out_channels = 2 << any_between(0, 2);
        c.groups = any_between(1, 40 / c.in_channels);
    }
    for (int axis = 1; axis < TL_CONV_AXES; axis++) {
        c.kernel[axis] = has_square_groups ? 3
                         : one_time_in(8)  ? any_between(1, 8)
                                           : 1 + 2 * any_between(1, 3);
        c.stride[axis] = any_between(1, 2);
        c.dilation[axis] = c.stride[axis] == 1 && one_time_in(4) ? any_between(2, 4) : 1;
        int64_t window = tl_conv_window(&c, axis);
        c.padding[axis] = one_time_in(2) ? window / 2 : any_between(0, window + 1);
        c.input[axis] = any_between(1, c.groups > 20 || has_square_groups ? 19 - c.groups / 16
                                       : axis == 1                        ? 22
                                                                          : 70);
        int64_t room = c.input[axis] + 2 * c.padding[axis] - window;
        c.output[axis] = tl_imax(room, 0) / c.stride[axis] + 1;
    }
    return is_small_run() && tl_conv_products(&c) > 6e4 ? random_stencil() : c;
}

/* Their tiles overlap and have unused lanes, through which a NaN near a border could spread. */
TEST(random_stencils_agree_with_the_reference)
{
    int threads = tl_num_threads();
    for (int64_t seed = 0; seed < cases_to_run(2000) / 4; seed++) {
        tl_scope scope = tl_scope_open();
        restart_choices((uint64_t)seed);
        tl_conv conv = random_stencil();
        problem p = make_problem(conv, (tl_conv_pass)(seed % TL_CONV_PASSES),
                                 (tl_dtype[]){TL_F16, TL_BF16, TL_F32, TL_F32}[any_between(0, 3)],
                                 (int)any_between(MIXED_LAYOUTS, CHANNELS_INNERMOST));
        int64_t width = p.inputs[0]->shape[4], rows = p.inputs[0]->array.numel / width;
        if (one_time_in(2))
            strided_set(p.inputs[0],
                        any_between(1, rows) * width - any_between(1, tl_imin(width, 3)), NAN);
        assert_ok(tl_set_num_threads((int)any_between(1, 3)));
        tl_set_deterministic(one_time_in(4));
        check_every_algorithm(&p, seed);
        tl_scope_close(scope);
    }
    tl_set_deterministic(false);
    assert_ok(tl_set_num_threads(threads));
}

LARGE_TEST(results_large_enough_to_bypass_the_caches_are_right)
{
    for (int64_t groups = 1; groups <= 16; groups *= 16) {
        tl_scope scope = tl_scope_open();
        tl_conv conv = square_conv(1, 1, 16 / groups, 512, 1, 1);
        conv.groups = groups;
        problem p = make_problem(conv, TL_CONV_FORWARD, TL_F32, CHANNELS_INNERMOST);
        tl_buffer aligned;
        assert_ok(tl_buffer_acquire(&aligned, (size_t)p.out->span * sizeof(float)));
        p.out->memory = p.out->array.data = aligned.data;
        assert_ok(tl_cpu_run_reference(call_into(&p, p.expected)));
        for (int i = 0; i < 2 && use_tuned_isa(0); i++) {
            tl_prefer_conv_algorithm(groups > 1 ? "depthwise" : i ? "pointwise" : "gemm");
            assert_ok(tl_run_conv(call_into(&p, p.out)));
            tl_prefer_conv_algorithm(NULL);
            assert_true(strided_agrees(p.out, p.expected, 1e-6));
            if (groups > 1)
                break;
        }
        tl_buffer_release(&aligned);
        tl_scope_close(scope);
    }
}

TEST(nan_and_inf_reach_only_the_outputs_that_depend_on_them)
{
    for (int i = 0; i < 4 * TL_CONV_PASSES; i++) {
        tl_conv conv = square_conv(2, 11, 9, 12, 3, 1 + i % 2);
        problem p = make_problem(conv, (tl_conv_pass)(i % 3), TL_F32, ROW_MAJOR);
        strided_set(p.inputs[0], 29, i < 6 ? NAN : INFINITY);
        check_every_algorithm(&p, i);
    }
}

LARGE_TEST(deterministic_convolution_has_the_same_bits_for_any_threads_and_caches)
{
    int threads = tl_num_threads();
    tl_conv layers[] = {square_conv(4, 32, 32, 20, 3, 1), square_conv(4, 16, 24, 30, 3, 2),
                        square_conv(4, 16, 24, 40, 1, 1), square_conv(4, 1, 1, 40, 5, 1),
                        square_conv(1, 3, 48, 120, 5, 2), square_conv(16, 32, 32, 64, 3, 1)};
    layers[3].groups = 24;
    tl_set_deterministic(true);
    for (int i = 0; i < TL_COUNT_OF(layers) * TL_CONV_PASSES; i++) {
        problem p = make_problem(layers[i / 3], (tl_conv_pass)(i % 3), TL_F32, ROW_MAJOR);
        for (int count = 1; count <= 4; count++) {
            assert_ok(tl_set_num_threads(count));
            tl_fit_block_sizes(odd_caches[count % 3]);
            assert_ok(tl_run_conv(call_into(&p, count == 1 ? p.expected : p.out)));
            assert_true(count == 1 || strided_agrees(p.out, p.expected, 0));
        }
    }
    tl_set_deterministic(false);
    tl_fit_block_sizes(tl_detect_cache_sizes());
    assert_ok(tl_set_num_threads(threads));
}

TEST(workspace_does_not_grow_with_stride_padding_or_dilation)
{
    tl_conv conv = square_conv(2, 8, 8, 3, 3, 1);
    for (int axis = 1; axis < TL_CONV_AXES; axis++)
        conv.stride[axis] = conv.dilation[axis] = conv.padding[axis] = (int64_t)1 << 40;
    tl_conv_algorithms list;
    assert_ok(tl_list_conv_algorithms(TL_F32, &list));
    for (int i = 0; i < list.count * TL_CONV_PASSES; i++) {
        problem p = make_problem(conv, (tl_conv_pass)(i % 3), TL_F32, ROW_MAJOR);
        tl_conv_job job = tl_conv_job_of(call_into(&p, p.out));
        tl_conv_plan plan;
        if (i / 3 > 0 && tl_plan_conv(&plan, list.items[i / 3], &job))
            assert_in_range(plan.packed_bytes + plan.workspace_bytes, 1, 100000);
    }
}

/* Packs once for `first`, and then runs on other images, in other places. False if not accepted. */
static bool check_reuse(const tl_conv_algorithm *algorithm, problem *first, layout_kind layout)
{
    tl_conv_job job = tl_conv_job_of(call_into(first, first->out));
    tl_conv_plan plan;
    if (!tl_plan_conv(&plan, algorithm, &job))
        return false;
    tl_buffer packed, untouched, workspace;
    assert_ok(tl_buffer_acquire(&packed, plan.packed_bytes + 1));
    assert_ok(tl_buffer_acquire(&untouched, plan.packed_bytes + 1));
    assert_ok(tl_buffer_acquire(&workspace, plan.workspace_bytes + 1));
    memset(packed.data, 0xFF, plan.packed_bytes);
    if (plan.packed_bytes)
        assert_ok(algorithm->pack(&plan, &job, packed.data, workspace.data));
    memcpy(untouched.data, packed.data, plan.packed_bytes);
    const tl_conv_plan copy = plan;
    memset(&plan, 0xFF, sizeof plan);

    for (int run = 0; run < 3; run++) {
        problem p = make_problem(first->conv, first->pass, TL_F32, layout);
        p.bias = first->bias;
        if (p.pass != TL_CONV_WEIGHT_GRAD)
            p.inputs[1] = first->inputs[1];
        if (run == 1 && p.pass != TL_CONV_WEIGHT_GRAD)
            scale_spot(p.inputs[0], 0, 1e7); /* Winograd recomputes some patches */
        job = tl_conv_job_of(call_into(&p, p.out));
        memset(workspace.data, 0xFF, copy.workspace_bytes);
        assert_ok(algorithm->run(&copy, &job, packed.data, workspace.data));
        assert_ok(tl_check_conv(algorithm->name, job.call));
        assert_memory_equal(packed.data, untouched.data, copy.packed_bytes);
    }
    tl_buffer_release(&packed);
    tl_buffer_release(&untouched);
    tl_buffer_release(&workspace);
    return true;
}

LARGE_TEST(one_plan_and_one_packing_serve_several_runs)
{
    /* Winograd packs the filters of the first, and transforms those of the second in each task. */
    tl_conv layers[] = {square_conv(3, 10, 12, 24, 3, 1), square_conv(1, 20, 20, 16, 3, 1),
                        square_conv(2, 20, 9, 10, 1, 1), square_conv(2, 1, 2, 12, 1, 2)};
    layers[3].groups = 20;
    for (int isa = 0; use_tuned_isa(isa); isa++) {
        tl_conv_algorithms list;
        assert_ok(tl_list_conv_algorithms(TL_F32, &list));
        for (int k = 1; k < list.count; k++) {
            int accepted = 0;
            for (int i = 0; i < TL_COUNT_OF(layers) * TL_CONV_PASSES; i++) {
                tl_scope scope = tl_scope_open();
                problem p = make_problem(layers[i / 3], (tl_conv_pass)(i % 3), TL_F32, ROW_MAJOR);
                problem last = make_problem(p.conv, p.pass, TL_F32, CHANNELS_INNERMOST);
                accepted += check_reuse(list.items[k], &p, ROW_MAJOR) ||
                            check_reuse(list.items[k], &last, CHANNELS_INNERMOST);
                tl_scope_close(scope);
            }
            assert_true(accepted >= 2);
        }
    }
}

TEST(a_dtype_with_no_algorithm_is_declined)
{
    problem p = make_problem(square_conv(1, 1, 1, 4, 3, 1), TL_CONV_FORWARD, TL_F32, ROW_MAJOR);
    tl_kernel_call call = *call_into(&p, p.out);
    call.dtype = TL_F16;
    assert_int_equal(tl_run_conv(&call), TL_ERR_UNSUPPORTED);
}

LARGE_TEST(onednn_is_given_no_job_whose_copies_would_be_vast)
{
    problem p = make_problem(square_conv(1, 3, 64, 96, 3, 1), TL_CONV_FORWARD, TL_F32, ROW_MAJOR);
    tl_conv_job job = tl_conv_job_of(call_into(&p, p.out));
    assert_int_equal(isfinite(tl_manifest_named("onednn")->conv_cost(&job)) != 0,
                     strncmp(tl_isa(), "avx", 3) == 0);
    p.conv.batch = 200; /* a cost reads no data */
    p.arrays[0].numel *= p.conv.batch;
    p.arrays[1].numel *= p.conv.batch;
    assert_true(isinf(tl_manifest_named("onednn")->conv_cost(&job)));
}

TEST(an_unknown_algorithm_is_refused_with_the_names_on_offer)
{
    problem p = make_problem(square_conv(1, 1, 1, 4, 3, 1), TL_CONV_FORWARD, TL_F32, ROW_MAJOR);
    tl_prefer_conv_algorithm("fourier");
    tl_status status = tl_run_conv(call_into(&p, p.out));
    tl_prefer_conv_algorithm(NULL);
    assert_fails(status != TL_OK, TL_ERR_VALUE,
                 "\"fourier\", but the algorithms here are: reference");
}

LARGE_TEST(a_convolution_describes_itself)
{
    problem p = make_problem(square_conv(8, 3, 16, 32, 3, 2), TL_CONV_WEIGHT_GRAD, TL_F32,
                             CHANNELS_INNERMOST);
    p.inputs[1]->strides[0] = 0;
    assert_string_equal(tl_describe_conv(call_into(&p, p.expected)).text,
                        "conv2d weight gradient float32 x [8, 3, 32, 32] channels_last, "
                        "w [16, 3, 3, 3] contiguous, y [8, 16, 16, 16] strides [0, 1, 256, 16], "
                        "stride [2, 2], padding [1, 1], dilation [1, 1], groups 1");
}

static problem swept;

static tl_status convolve_swept(void)
{
    return tl_run_conv(call_into(&swept, swept.out));
}

LARGE_TEST(a_failed_workspace_is_reported)
{
    for (int i = 0; i < 2 * TL_CONV_PASSES && use_tuned_isa(0); i++) {
        swept = make_problem(square_conv(2, 16, 16, 12, 1 + i % 2 * 2, 1), (tl_conv_pass)(i % 3),
                             TL_F32, ROW_MAJOR);
        sweep_allocation_faults(convolve_swept);
    }
    if (!use_tuned_isa(0))
        return;
    swept = make_problem(square_conv(1, 16, 16, 24, 3, 1), TL_CONV_FORWARD, TL_F32, ROW_MAJOR);
    scale_spot(swept.inputs[0], 2, 0);
    tl_prefer_conv_algorithm("winograd");
    sweep_allocation_faults(convolve_swept);
    tl_prefer_conv_algorithm(NULL);
}
