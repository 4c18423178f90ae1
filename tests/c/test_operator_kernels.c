/* The tuned kernels that are simplest to reach through their operators, against the reference
 * kernels or the operators' formulas. */
#include "support/gradients.h"
#include "support/images.h"

typedef tl_tensors computation(tl_dtype dtype);

/* `compute` draws its own inputs, and is given the same choices each time. */
static void compare(computation *compute, tl_dtype dtype, double tolerance)
{
    const char *isa = tl_isa();
    uint64_t seed = (uint64_t)any_between(0, INT32_MAX);
    restart_choices(seed);
    assert_ok(tl_set_isa("reference"));
    tl_tensors expected = compute(dtype);
    restart_choices(seed);
    assert_ok(tl_set_isa(isa));
    tl_tensors actual = compute(dtype);
    assert_made(expected.items && actual.items);
    for (int i = 0; i < expected.count; i++)
        assert_close(actual.items[i], expected.items[i], tolerance);
}

static double tolerance_for(tl_dtype dtype)
{
    return dtype == TL_F64 ? 1e-12 : 2e-5;
}

static tl_tensor *any_values(tl_dtype dtype, tl_ints shape)
{
    return any_image(dtype, shape, any_layout_kind(true), 0);
}

static tl_tensor *any_whole(tl_dtype dtype, tl_ints shape, double low, double high)
{
    tl_tensor *spread = tl_mul(any_values(TL_F64, shape), tl_number((high - low) / 2));
    return tl_cast(tl_floor(tl_add(spread, tl_number((high + low) / 2))), dtype);
}

static tl_tensor *any_leaf(tl_dtype dtype, tl_ints shape)
{
    return tl_requires_grad_(tl_detach(any_values(dtype, shape)), true);
}

/* A list that outlives the call: `y`, and then the gradients of a weighted sum of it. */
static tl_tensors with_gradients(tl_tensor *y, tl_tensors leaves)
{
    assert_made(y);
    tl_tensor **items = tl_scope_allocate((size_t)leaves.count + 1, sizeof(tl_tensor *));
    assert_made(items);
    items[0] = y;
    if (leaves.count > 0)
        assert_ok(tl_backward(tl_sum(tl_mul(y, any_values(y->dtype, tl_shape(y))))));
    for (int i = 0; i < leaves.count; i++)
        items[1 + i] = tl_grad(leaves.items[i]);
    return (tl_tensors){items, leaves.count + 1};
}

static tl_tensors gated(tl_dtype dtype)
{
    int64_t batch = any_between(1, 3), channels = any_between(2, 40);
    tl_tensor *x = any_leaf(dtype, TL_INTS(batch, channels, any_between(2, 9), any_between(1, 9)));
    tl_tensor *gate = any_leaf(dtype, TL_INTS(one_time_in(3) ? 1 : batch, channels, 1, 1));
    return with_gradients(tl_mul(x, gate), TL_TENSORS(x, gate));
}

/* The formula rounds each product to half precision before it sums them. */
static void compare_gates(tl_dtype dtype)
{
    compare(gated, dtype, tolerance_for(dtype));
    compare(gated, dtype == TL_F32 ? TL_BF16 : TL_F16, dtype == TL_F32 ? 0x1p-6 : 0x1p-9);
}

TEST(the_gradients_of_a_gate_match_their_formula)
{
    for_each_tuned_case(48, compare_gates);
}

static tl_tensors counted(tl_dtype dtype)
{
    tl_tensor *x = any_values(dtype, TL_INTS(any_between(1, 5), any_between(1, 300)));
    return with_gradients(tl_histc(x, any_between(1, 70), -0.75, 0.875), TL_NO_TENSORS);
}

static void compare_histograms(tl_dtype dtype)
{
    compare(counted, dtype, 0);
}

TEST(histograms_match_the_reference)
{
    for_each_tuned_case(32, compare_histograms);
}

static tl_tensors aligned(tl_dtype dtype)
{
    int64_t classes = any_between(2, 20), labels = any_between(1, 18), steps = 2 * labels + 3;
    tl_tensor *logits = any_leaf(dtype, TL_INTS(steps, 2, classes));
    tl_tensor *targets = any_whole(TL_I64, TL_INTS(2, labels), 1, (double)classes - 1);
    tl_tensor *losses =
        tl_ctc_loss(tl_log_softmax(logits, 2, TL_DTYPE_AUTO), targets, TL_INTS(steps, steps - 2),
                    TL_INTS(labels, any_between(0, labels)), 0, false, "none");
    return with_gradients(losses, TL_TENSORS(logits));
}

static void compare_ctc(tl_dtype dtype)
{
    compare(aligned, dtype, tolerance_for(dtype));
}

TEST(ctc_matches_the_reference)
{
    for_each_tuned_case(16, compare_ctc);
}

/* The diagonal keeps the matrix well conditioned, and the flip makes the solver swap rows. */
static tl_tensors solved(tl_dtype dtype)
{
    int64_t size = any_between(1, 50);
    tl_tensor *diagonal =
        tl_diag(tl_full(TL_INTS(size), tl_integer(size + 1), &(tl_tensor_options){dtype}), 0);
    tl_tensor *a = tl_flip(tl_add(any_values(dtype, TL_INTS(size, size)), diagonal), TL_INTS(0));
    tl_tensor *b = any_values(dtype, TL_INTS(size, any_between(1, 20)));
    return with_gradients(tl_solve(a, b, true), TL_NO_TENSORS);
}

static void compare_solutions(tl_dtype dtype)
{
    compare(solved, dtype, tolerance_for(dtype));
}

TEST(solutions_match_the_reference)
{
    for_each_tuned_case(24, compare_solutions);
}

static tl_tensors sampled(tl_dtype dtype)
{
    static const char *const modes[] = {"bilinear", "bilinear", "nearest", "bicubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    tl_grid_sample_options options = {modes[any_between(0, 3)], paddings[any_between(0, 2)],
                                      one_time_in(2)};
    tl_tensor *x = any_leaf(dtype, TL_INTS(2, any_between(1, 18), any_between(1, 7), 5));
    tl_ints points = TL_INTS(2, any_between(1, 3), any_between(1, 19), 2);
    /* Exact, so that no rounding moves a point to another pixel. */
    tl_tensor *grid =
        tl_requires_grad_(tl_div(any_whole(dtype, points, -100, 100), tl_number(64)), true);
    return with_gradients(tl_grid_sample(x, grid, &options), TL_TENSORS(x, grid));
}

static void compare_sampling(tl_dtype dtype)
{
    compare(sampled, dtype, tolerance_for(dtype));
}

TEST(grid_sampling_matches_the_reference)
{
    for_each_tuned_case(64, compare_sampling);
}

static tl_tensors resized(tl_dtype dtype)
{
    tl_ints shape = TL_INTS(1, any_between(1, 4), any_between(2, 12), any_between(2, 70));
    tl_tensor *x = tl_contiguous(any_whole(dtype, shape, 0, UINT8_MAX),
                                 one_time_in(2) ? TL_CHANNELS_LAST : TL_CONTIGUOUS_FORMAT);
    tl_interpolate_options options = {TL_INTS(any_between(1, 12), any_between(1, 70)),
                                      .mode = one_time_in(2) ? "bilinear" : "bicubic",
                                      .antialias = one_time_in(2)};
    return with_gradients(tl_interpolate(x, &options), TL_NO_TENSORS);
}

static void compare_resizing(tl_dtype unused)
{
    compare(resized, TL_U8, 0);
}

TEST(resized_bytes_match_their_formula_exactly)
{
    for_each_tuned_case(48, compare_resizing);
}

static tl_tensors recurred(tl_dtype dtype)
{
    bool is_lstm = one_time_in(2);
    int64_t hidden = any_between(1, 20), gates = (is_lstm ? 4 : 3) * hidden;
    tl_tensor *x = any_leaf(dtype, TL_INTS(3, any_between(1, 3), 2));
    tl_tensors weights =
        TL_TENSORS(any_leaf(dtype, TL_INTS(gates, 2)), any_leaf(dtype, TL_INTS(gates, hidden)),
                   any_leaf(dtype, TL_INTS(gates)), any_leaf(dtype, TL_INTS(gates)));
    tl_tensors results = tl_rnn(is_lstm ? "lstm" : "gru", x, TL_NONE, TL_NO_TENSORS, weights, NULL);
    return with_gradients(list_item(results, 0), weights);
}

static void compare_recurrences(tl_dtype dtype)
{
    compare(recurred, dtype, tolerance_for(dtype));
}

TEST(recurrent_steps_match_their_formula)
{
    for_each_tuned_case(32, compare_recurrences);
}
