/* Convolutions for inference: every algorithm's epilogue, kept weights, and deferring. */
#include <pthread.h>

#include "device/conv/choice.h"
#include "device/conv/kept.h"
#include "device/launch/launch.h"
#include "kernel/conv_inference.h"
#include "ops/common/image.h"
#include "support/child.h"
#include "support/scattered.h"

typedef struct {
    tl_tensor *x, *w, *bias, *scale, *shift, *mean, *variance, *residual;
    tl_conv_options options;
} layer;

static tl_tensor *normal(tl_dtype dtype, tl_ints shape)
{
    return tl_cast(tl_randn(shape, NULL, NULL), dtype);
}

static tl_tensor *image(tl_dtype dtype, tl_ints shape, bool is_channels_last)
{
    return tl_contiguous(normal(dtype, shape),
                         is_channels_last ? TL_CHANNELS_LAST : TL_CONTIGUOUS_FORMAT);
}

static layer new_layer(tl_dtype dtype, int64_t groups, int64_t in, int64_t out, int64_t kernel,
                       int64_t size, bool is_channels_last)
{
    tl_ints channels = TL_INTS(groups * out);
    return (layer){image(dtype, TL_INTS(2, groups * in, size, size + 1), is_channels_last),
                   normal(dtype, TL_INTS(groups * out, in, kernel, kernel)),
                   normal(dtype, channels),
                   normal(dtype, channels),
                   normal(dtype, channels),
                   normal(dtype, channels),
                   tl_exp(normal(dtype, channels)),
                   image(dtype, TL_INTS(2, groups * out, size, size + 1), is_channels_last),
                   {.padding_rule = "same", .groups = {true, groups}}};
}

static tl_tensor *convolve(const layer *l)
{
    return tl_conv2d(l->x, l->w, l->bias, &l->options);
}

static tl_tensor *normalise(const layer *l, tl_tensor *y)
{
    return tl_batch_norm(y, l->mean, l->variance, l->scale, l->shift, false, 0.1, 1e-5);
}

static tl_tensor *run_layer(const layer *l)
{
    return tl_silu(tl_add(normalise(l, convolve(l)), l->residual));
}

static tl_tensor *run_unfused(const layer *l)
{
    tl_set_fusion(false);
    tl_tensor *y = run_layer(l);
    tl_set_fusion(true);
    return y;
}

static tl_tensor *launch_fused(const layer *l, const tl_tensor *like, tl_map_params activation)
{
    const int64_t *x = l->x->layout.shape, *w = l->w->layout.shape, groups = x[1] / w[1];
    tl_conv conv = {.rank = 2,
                    .batch = x[0],
                    .groups = groups,
                    .in_channels = w[1],
                    .out_channels = w[0] / groups,
                    .input = {1, x[2], x[3]},
                    .kernel = {1, w[2], w[3]},
                    .output = {1, x[2], x[3]},
                    .stride = {1, 1, 1},
                    .dilation = {1, 1, 1},
                    .padding = {0, w[2] / 2, w[3] / 2}};
    tl_inference_conv params = {conv, 1e-5, true, activation};
    tl_tensor *y = tl_new_like(like, like->dtype);
    assert_ok(tl_launch(TL_KERNEL_CONV_FORWARD, y->dtype, TL_TENSORS(tl_as_volume(y)),
                        TL_TENSORS(tl_as_volume(l->x), tl_as_volume(l->w), l->bias, l->scale,
                                   l->shift, l->mean, l->variance, tl_as_volume(l->residual)),
                        &params));
    return y;
}

static layer random_layer(void)
{
    bool is_last = one_time_in(2), is_grouped = one_time_in(3);
    int64_t widest = is_grouped ? (one_time_in(2) ? 1 : 9) : one_time_in(4) ? 80 : 20;
    layer l = new_layer(one_time_in(4) ? TL_F64 : TL_F32, is_grouped ? any_between(2, 20) : 1,
                        any_between(1, widest), any_between(1, widest), 1 + 2 * any_between(0, 2),
                        any_between(2, 14), is_last);
    if (one_time_in(3)) /* Winograd then recomputes some patches */
        assert_made(tl_mul_(tl_select(tl_select(l.x, 3, 1), 2, 1), tl_number(1e4)));
    if (one_time_in(5))
        l.residual = image(l.x->dtype, tl_shape_of(l.residual), !is_last);
    l.residual = one_time_in(3) ? TL_NONE : l.residual;
    l.scale = one_time_in(4) ? TL_NONE : l.scale;
    if (one_time_in(4))
        l.scale = l.shift = l.mean = l.variance = TL_NONE;
    return l;
}

TEST(every_algorithm_gives_the_bits_of_separate_kernels_whether_or_not_weights_are_kept)
{
    static const tl_map_params activations[] = {{TL_MAP_RELU},
                                                {TL_MAP_HARDTANH, -1, 2},
                                                {TL_MAP_LEAKY_RELU, 0.1},
                                                {TL_MAP_HARDSWISH},
                                                {TL_MAP_SILU},
                                                {TL_MAP_GELU}};
    for (int isa = 0; use_tuned_isa(isa); isa++) {
        for (uint64_t seed = 0; seed < (uint64_t)fewer_if_small(40); seed++) {
            tl_scope scope = tl_scope_open();
            restart_choices(seed);
            layer l = random_layer();
            tl_map_params activation = activations[seed % TL_COUNT_OF(activations)];
            tl_conv_algorithms list;
            assert_ok(tl_list_conv_algorithms(l.x->dtype, &list));
            for (int i = 1; i < list.count; i++) {
                tl_prefer_conv_algorithm(list.items[i]->name);
                l.w = tl_clone(l.w, TL_PRESERVE_FORMAT);
                layer bare = {l.x,     l.w,     l.bias,  TL_NONE,  TL_NONE,
                              TL_NONE, TL_NONE, TL_NONE, l.options};
                tl_tensor *like = convolve(&l);
                bare.w = tl_clone(l.w, TL_PRESERVE_FORMAT);
                tl_tensor *y = launch_fused(&bare, like, (tl_map_params){TL_MAP_LEAKY_RELU, 1});
                y = l.mean == TL_NONE ? y : normalise(&l, y);
                y = l.residual == TL_NONE ? y : tl_add(y, l.residual);
                assert_ok(
                    tl_launch(TL_KERNEL_MAP, y->dtype, TL_TENSORS(y), TL_TENSORS(y), &activation));
                for (int use = 0; use < 3; use++)
                    assert_close(launch_fused(&l, like, activation), y, 1e-37);
            }
            tl_prefer_conv_algorithm(NULL);
            tl_scope_close(scope);
        }
    }
}

LARGE_TEST(kept_weights_serve_images_of_other_sizes_and_layouts)
{
    static const struct {
        int64_t groups, in, out, kernel;
    } kinds[] = {{1, 20, 36, 3}, {1, 3, 32, 5}, {1, 24, 5, 3},  {32, 1, 1, 3},
                 {8, 4, 4, 3},   {4, 8, 8, 3},  {2, 16, 16, 3}, {1, 20, 20, 1}};
    tl_conv_algorithms list;
    if (!use_tuned_isa(0))
        return;
    assert_ok(tl_list_conv_algorithms(TL_F32, &list));
    for (int n = 0; n < TL_COUNT_OF(kinds) * (list.count - 1); n++) {
        tl_scope scope = tl_scope_open();
        int k = n % TL_COUNT_OF(kinds);
        layer l = new_layer(TL_F32, kinds[k].groups, kinds[k].in, kinds[k].out, kinds[k].kernel, 2,
                            false);
        tl_prefer_conv_algorithm(list.items[1 + n / TL_COUNT_OF(kinds)]->name);
        for (int use = 0; use < 8; use++) {
            tl_ints shape = TL_INTS(1, tl_size(l.x, 1), any_between(1, 20), any_between(1, 20));
            l.x = image(TL_F32, shape, use % 2);
            layer fresh = l;
            fresh.w = tl_clone(l.w, TL_PRESERVE_FORMAT);
            assert_close(convolve(&l), convolve(&fresh), 0);
        }
        tl_prefer_conv_algorithm(NULL);
        tl_scope_close(scope);
    }
}

static layer wide_layer(void)
{
    return new_layer(TL_F32, 1, 24, 40, 3, 9, true);
}

static int64_t kept_after_running(const layer *l)
{
    assert_close(run_layer(l), run_unfused(l), 1e-5);
    return tl_kept_bytes();
}

TEST(weights_are_kept_from_their_second_use_until_they_change_or_go)
{
    if (!use_tuned_isa(0))
        return;
    tl_scope scope = tl_scope_open();
    layer l = wide_layer();
    assert_int_equal(kept_after_running(&l), 0);
    int64_t kept = kept_after_running(&l);
    assert_true(kept >= 4 * l.w->numel);
    assert_int_equal(kept_after_running(&l), kept);
    assert_made(tl_neg_(l.bias));
    assert_int_equal(kept_after_running(&l), kept);
    assert_made(tl_neg_(tl_independent_alias(l.w)));
    assert_int_equal(kept_after_running(&l), 0);
    assert_int_equal(kept_after_running(&l), kept);
    tl_scope_close(scope);
    assert_int_equal(tl_kept_bytes(), 0);
}

TEST(nothing_is_kept_of_exposed_weights_or_beyond_the_budget)
{
    layer l = wide_layer();
    int64_t budget = tl_swap_kept_budget(1000);
    for (int use = 0; use < 3; use++)
        assert_int_equal(kept_after_running(&l), 0);
    tl_swap_kept_budget(budget);
    kept_after_running(&l);
    float *weights = tl_data(l.w);
    for (int use = 0; use < 3; use++) {
        weights[use] = 50;
        assert_int_equal(kept_after_running(&l), 0);
    }
}

static layer swept;

/* The weights are new, so that each run packs and keeps them, and then frees them. */
static tl_status run_two_layers_thrice(void)
{
    layer first = swept, second = swept;
    first.w = second.w = tl_clone(swept.w, TL_PRESERVE_FORMAT);
    for (int use = 0; use < 3; use++) {
        second.x = run_layer(&first);
        second.residual = tl_relu_(normalise(&second, convolve(&second)));
    }
    return sweep_result(tl_add(convolve(&second), second.residual));
}

LARGE_TEST(inference_survives_any_failed_allocation)
{
    for (int kernel = 1; kernel <= (use_tuned_isa(0) ? 3 : 1); kernel += 2) {
        swept = new_layer(TL_F32, 1, 16, 16, kernel, 8, false);
        sweep_allocation_faults(run_two_layers_thrice);
        sweep_exhaustion(run_two_layers_thrice);
        assert_int_equal(tl_kept_bytes(), 0);
    }
}

TEST(a_convolution_that_fails_late_names_its_call_and_can_be_read_again)
{
    layer l = wide_layer();
    tl_tensor *expected = tl_clone(convolve(&l), TL_PRESERVE_FORMAT), *y = convolve(&l);
    tl_audit_fail_after(2);
    bool has_failed = !tl_data(y);
    tl_audit_fail_after(-1);
    assert_fails(has_failed, TL_ERR_MEMORY, "result of conv2d");
    assert_close(y, expected, 0);
}

typedef struct {
    const layer *layer;
    tl_tensor *pending, *result;
    pthread_barrier_t *start;
} task;

/* With no pending result, it changes the weights once the others have deferred their reads. */
static void *run_task(void *data)
{
    task *t = data;
    tl_scope scope = tl_scope_open();
    pthread_barrier_wait(t->start);
    t->result =
        tl_retain(t->pending ? tl_silu(tl_add(normalise(t->layer, t->pending), t->layer->residual))
                             : tl_neg_(t->layer->w));
    tl_scope_close(scope);
    return NULL;
}

LARGE_TEST(threads_finish_deferred_convolutions_while_the_weights_are_overwritten)
{
    for (int round = 0; round < 30; round++) {
        tl_scope scope = tl_scope_open();
        layer l = new_layer(TL_F32, 1, 16, 16, 1 + round % 2 * 2, 8, round % 3);
        tl_tensor *expected = run_unfused(&l), *shared = convolve(&l);
        task tasks[] = {{&l, shared}, {&l, shared}, {&l, convolve(&l)}, {&l, convolve(&l)}, {&l}};
        enum { COUNT = TL_COUNT_OF(tasks) };
        pthread_barrier_t start;
        pthread_barrier_init(&start, NULL, COUNT);
        pthread_t threads[COUNT];
        for (int i = 0; i < COUNT; i++) {
            task *t = &tasks[(i + round) % COUNT];
            t->start = &start;
            assert_int_equal(pthread_create(&threads[i], NULL, run_task, t), 0);
        }
        for (int i = 0; i < COUNT; i++)
            pthread_join(threads[i], NULL);
        pthread_barrier_destroy(&start);
        for (int i = 0; i < COUNT; i++)
            assert_made(tl_scope_adopt(tasks[i].result));
        for (int i = 0; i < COUNT - 1; i++)
            assert_close(tasks[i].result, expected, 1e-5);
        kept_after_running(&l);
        tl_scope_close(scope);
    }
}

static bool is_as_expected(void *data)
{
    tl_tensor **pair = data;
    return tl_item(tl_sum(tl_ne(tl_relu_(pair[0]), pair[1]))) == 0;
}

TEST(a_forked_child_finishes_a_deferred_convolution_with_kept_weights)
{
    layer l = wide_layer();
    kept_after_running(&l);
    tl_tensor *pair[] = {normalise(&l, convolve(&l)), tl_relu(normalise(&l, convolve(&l)))};
    assert_in_child(is_as_expected, pair);
    assert_true(is_as_expected(pair));
}
