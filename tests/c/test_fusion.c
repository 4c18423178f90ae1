/* Fusion does not show: random programs with random observers, failed allocations, and threads. */
#include <pthread.h>

#include "support/child.h"
#include "support/scattered.h"
#include "tensor/eviction.h"

enum { MAX_ELEMENTS = 3 * 2 * 19 * 5 * 7, MAX_KEPT = 256 };

typedef struct {
    tl_dtype dtype;
    tl_dims shape;
    bool is_channels_last;
    int curiosity;   /* in tenths */
    uint64_t digest; /* of all that it has seen */
    tl_tensor *kept[MAX_KEPT], *leaves[MAX_KEPT];
    int kept_count, leaf_count;
} program;

static tl_status note(program *p, tl_tensor *tensor)
{
    if (tensor == TL_NONE)
        return TL_OK;
    double values[MAX_ELEMENTS];
    TL_TRY(tl_read(tensor, TL_F64, values, MAX_ELEMENTS));
    for (int64_t i = 0; i < tl_numel(tensor); i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        p->digest = (p->digest ^ (isnan(values[i]) ? 1 : bits)) * 0x100000001B3;
        p->digest ^= p->digest >> 29;
    }
    return TL_OK;
}

static tl_tensor *keep(program *p, tl_tensor *tensor)
{
    assert_true(p->kept_count < MAX_KEPT);
    return tensor ? p->kept[p->kept_count++] = tensor : NULL;
}

static tl_tensor *random_values(tl_dtype dtype, tl_ints shape, double centre)
{
    double values[MAX_ELEMENTS];
    int64_t count = 1;
    for (int dim = 0; dim < shape.count; dim++)
        count *= shape.values[dim];
    for (int i = 0; i < count; i++)
        values[i] = centre + (double)any_between(-1000, 1000) / 500;
    return tl_cast(tl_from_values(values, TL_F64, shape), dtype);
}

static tl_tensor *image(const program *p)
{
    return tl_contiguous(random_values(p->dtype, tl_dims_ints(&p->shape), 0),
                         p->is_channels_last ? TL_CHANNELS_LAST : TL_CONTIGUOUS_FORMAT);
}

static tl_tensor *leaf(program *p, tl_tensor *values)
{
    return keep(p, tl_requires_grad_(values, true)) ? p->leaves[p->leaf_count++] = values : NULL;
}

static tl_status write_unseen(tl_tensor *tensor)
{
    return tl_status_of(tl_mul_(tl_independent_alias(tensor), tl_integer(2)));
}

static tl_tensor *any_recent(const program *p)
{
    return p->kept[any_between(tl_imax(p->kept_count - 6, 0), p->kept_count - 1)];
}

static tl_tensor *look_at_gradient(tl_tensor *grad, void *data)
{
    program *p = data;
    tl_status status = one_time_in(2) ? note(p, grad) : write_unseen(any_recent(p));
    return status ? NULL : TL_NONE;
}

static tl_status look(program *p, tl_tensor *x)
{
    switch (any_between(0, 6)) {
    case 0: return note(p, x);
    case 1: return tl_status_of(keep(p, tl_select(tl_detach(x), 0, 0)));
    case 2: return tl_status_of(keep(p, tl_silu(tl_detach(x))));
    case 3: return write_unseen(any_recent(p));
    case 4: return tl_status_of(tl_data(any_recent(p)));
    case 5: return tl_retain_grad(x);
    default: return tl_status_of(tl_register_hook(x, look_at_gradient, (tl_payload){p}));
    }
}

static tl_tensor *observed(program *p, tl_tensor *x)
{
    if (!keep(p, x))
        return NULL;
    for (int i = 0; i < 3 && any_between(0, 9) < p->curiosity; i++)
        if (look(p, x))
            return NULL;
    return x;
}

static tl_tensor *norm(program *p, tl_tensor *x)
{
    tl_dtype dtype = tl_compute_dtype(p->dtype);
    tl_ints channels = TL_INTS(x ? tl_size(x, 1) : 1);
    tl_tensor *mean = keep(p, random_values(dtype, channels, 0));
    tl_tensor *variance = keep(p, random_values(dtype, channels, 3));
    tl_tensor *weight = one_time_in(8) ? TL_NONE : leaf(p, random_values(dtype, channels, 1));
    tl_tensor *bias = one_time_in(8) ? TL_NONE : leaf(p, random_values(dtype, channels, 0));
    if (one_time_in(3))
        return observed(p,
                        tl_batch_norm(x, mean, variance, weight, bias, one_time_in(3), 0.1, 1e-5));
    tl_tensor *count = keep(p, tl_zeros(TL_NO_INTS, &(tl_tensor_options){.dtype = TL_I64}));
    return observed(p, tl_counted_batch_norm(x, mean, variance, count, weight, bias, 0.1, 1e-5));
}

static tl_tensor *activation(tl_tensor *x)
{
    switch (any_between(0, 8)) {
    case 0: return tl_relu(x);
    case 1: return tl_relu6_(x);
    case 2: return tl_leaky_relu(x, 0.1);
    case 3: return tl_silu(x);
    case 4: return tl_silu_(x);
    case 5: return tl_hardswish_(x);
    case 6: return tl_gelu(x, NULL);
    default: return tl_relu_(x);
    }
}

static tl_tensor *block(program *p, tl_tensor *x)
{
    tl_tensor *out = norm(p, tl_mul(x, tl_number(1.5)));
    if (one_time_in(2)) {
        tl_tensor *identity = one_time_in(3) ? norm(p, x) : x;
        out = observed(p, one_time_in(2) ? tl_add_(out, identity) : tl_add(identity, out));
    }
    out = one_time_in(8) ? out : observed(p, activation(out));
    if (one_time_in(5))
        out = observed(p, tl_mul(out, tl_sigmoid(tl_adaptive_avg_pool2d(out, TL_INTS(1)))));
    return out;
}

static tl_tensor *mixed(program *p, tl_tensor *x)
{
    tl_ints shape = TL_INTS(p->shape.values[1], x ? tl_size(x, 1) : 1, 1, 1);
    return tl_conv2d(x, leaf(p, random_values(p->dtype, shape, 0)), TL_NONE, NULL);
}

/* Its scope drops all but a few of the results, so that backward has to compute them again. */
static tl_tensor *forgetful_block(program *p, tl_tensor *x)
{
    tl_scope scope = tl_scope_open();
    int first = p->kept_count, first_leaf = p->leaf_count;
    tl_tensor *out = x;
    if (one_time_in(2)) {
        out = tl_cat(TL_TENSORS(x, keep(p, mixed(p, x))), 1);
        out = mixed(p, one_time_in(4) ? out : activation(norm(p, out)));
    }
    out = mixed(p, one_time_in(3) ? observed(p, activation(tl_neg(out))) : block(p, out));
    int count = p->kept_count;
    p->kept_count = first;
    for (int i = first, next_leaf = first_leaf; i < count; i++) {
        bool is_leaf = next_leaf < p->leaf_count && p->kept[i] == p->leaves[next_leaf];
        next_leaf += is_leaf;
        if (is_leaf || one_time_in(6))
            p->kept[p->kept_count++] = tl_retain(p->kept[i]);
    }
    out = tl_scope_return(scope, out);
    for (int i = first; i < p->kept_count; i++)
        if (!tl_scope_adopt(p->kept[i]))
            out = NULL;
    return observed(p, out);
}

static tl_status run_program(uint64_t seed, uint64_t *digest)
{
    static const tl_dtype dtypes[] = {TL_F32, TL_F32, TL_F64, TL_F16, TL_BF16};
    restart_choices(seed);
    program p = {dtypes[any_between(0, 4)], {4}};
    const int64_t largest[] = {3, 19, 5, 7};
    for (int dim = 0; dim < 4; dim++)
        p.shape.values[dim] = any_between(dim == 0 ? 2 : 1, largest[dim]);
    p.is_channels_last = one_time_in(2);
    p.curiosity = one_time_in(2) ? 0 : (int)any_between(1, 5);

    tl_tensor *x = leaf(&p, image(&p));
    tl_eviction_threshold = 0;
    for (int64_t blocks = any_between(1, 3); x && blocks > 0; blocks--)
        x = (seed % 2 ? forgetful_block : block)(&p, x);
    TL_TRY(tl_backward(tl_sum(tl_mul(x, image(&p)))));
    for (int i = 0; i < p.kept_count; i++)
        TL_TRY(note(&p, p.kept[i]));
    for (int i = 0; i < p.leaf_count; i++)
        TL_TRY(note(&p, tl_grad(p.leaves[i])));
    *digest = p.digest;
    return TL_OK;
}

static uint64_t digest_of(uint64_t seed, bool fuses)
{
    tl_scope scope = tl_scope_open();
    bool was_enabled = tl_is_fusion_enabled();
    tl_set_fusion(fuses);
    uint64_t digest = 0;
    assert_ok(run_program(seed, &digest));
    tl_set_fusion(was_enabled);
    tl_scope_close(scope);
    return digest;
}

TEST(random_programs_see_the_same_bits_with_fusion_off)
{
    for (int isa = 0; use_isa(isa); isa++)
        for (uint64_t seed = 0; seed < (uint64_t)fewer_if_small(150); seed++)
            if (digest_of(seed, true) != digest_of(seed, false))
                fail_msg("%s, seed %d", tl_isa(), (int)seed);
}

static uint64_t swept_seed, swept_digest;

static tl_status run_swept_program(void)
{
    uint64_t digest;
    TL_TRY(run_program(swept_seed, &digest));
    assert_int_equal(digest, swept_digest);
    return sweep_result(tl_number(1));
}

LARGE_TEST(fused_programs_survive_any_failed_allocation)
{
    for (swept_seed = 0; swept_seed < 12; swept_seed++) {
        swept_digest = digest_of(swept_seed, false);
        (swept_seed % 3 ? sweep_allocation_faults : sweep_exhaustion)(run_swept_program);
    }
}

static tl_tensor *plain_norm(tl_tensor *x, tl_tensor *weight)
{
    return tl_batch_norm(x, TL_NONE, TL_NONE, weight, TL_NONE, true, 0.1, 1e-5);
}

TEST(a_norm_that_fails_late_names_its_call_and_can_be_read_again)
{
    tl_tensor *x = tl_randn(TL_INTS(4, 8, 64), NULL, NULL);
    tl_tensor *expected = tl_clone(plain_norm(x, TL_NONE), TL_PRESERVE_FORMAT);
    int named = 0;
    for (int64_t successes = 0; successes < 8; successes++) {
        tl_tensor *y = plain_norm(x, TL_NONE);
        tl_audit_fail_after(successes);
        bool has_failed = !tl_data(y);
        tl_audit_fail_after(-1);
        named += has_failed && strstr(tl_error_report(tl_last_error()), "result of batch_norm");
        assert_close(y, expected, 0);
    }
    assert_true(named > 0);
}

typedef struct {
    tl_tensor *(*work)(tl_tensor *first, tl_tensor *second);
    tl_tensor *first, *second, *result;
    pthread_barrier_t *start;
} task;

static void *run_task(void *data)
{
    task *t = data;
    tl_scope scope = tl_scope_open();
    pthread_barrier_wait(t->start);
    t->result = tl_retain(t->work(t->first, t->second));
    tl_scope_close(scope);
    return NULL;
}

static void run_together(task *tasks, int count, int first)
{
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    pthread_t threads[8];
    for (int i = 0; i < count; i++) {
        task *t = &tasks[(i + first) % count];
        t->start = &start;
        assert_int_equal(pthread_create(&threads[i], NULL, run_task, t), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    for (int i = 0; i < count; i++)
        assert_made(tl_scope_adopt(tasks[i].result));
}

static tl_tensor *add_and_activate(tl_tensor *first, tl_tensor *second)
{
    return tl_relu_(tl_add(first, second));
}

static tl_tensor *activate_first(tl_tensor *first, tl_tensor *second)
{
    return tl_silu(first);
}

static tl_tensor *add_into_first(tl_tensor *first, tl_tensor *second)
{
    return tl_relu_(tl_add_(first, second));
}

static tl_tensor *zero_both(tl_tensor *first, tl_tensor *second)
{
    return tl_zero_(first) ? tl_zero_(second) : NULL;
}

LARGE_TEST(threads_extend_pending_norms_while_their_operands_are_overwritten)
{
    for (int round = 0; round < 100; round++) {
        tl_scope scope = tl_scope_open();
        tl_tensor *x = tl_randn(TL_INTS(4, 8, 64), NULL, NULL),
                  *weight = tl_randn(TL_INTS(8), NULL, NULL);
        tl_tensor *plain = tl_clone(plain_norm(x, weight), TL_PRESERVE_FORMAT);
        tl_tensor *a = plain_norm(x, weight), *b = plain_norm(x, weight);
        task tasks[] = {{add_and_activate, a, b},
                        {add_and_activate, b, a},
                        {add_into_first, plain_norm(x, weight), plain},
                        {activate_first, a},
                        {zero_both, weight, x}};
        run_together(tasks, TL_COUNT_OF(tasks), round);
        for (int i = 0; i < 3; i++)
            assert_close(tasks[i].result, add_and_activate(plain, plain), 0);
        assert_close(tasks[3].result, tl_silu(plain), 0);
        tl_scope_close(scope);
    }
}

static tl_tensor *gradient_of(tl_tensor *loss, tl_tensor *input)
{
    tl_tensors grads = tl_gradients(TL_TENSORS(loss), TL_TENSORS(input),
                                    &(tl_backward_options){.retain_graph = true});
    return grads.items ? grads.items[0] : NULL;
}

static tl_tensor *read_and_release(tl_tensor *owned, tl_tensor *unused)
{
    tl_tensor *copy = tl_clone(tl_detach(owned), TL_PRESERVE_FORMAT);
    tl_release(owned);
    return copy;
}

static tl_tensor *write_first_unseen(tl_tensor *first, tl_tensor *unused)
{
    return write_unseen(first) ? NULL : first;
}

LARGE_TEST(threads_evict_recompute_and_overwrite_at_once)
{
    tl_eviction_threshold = 0;
    for (int round = 0; round < 200; round++) {
        tl_scope scope = tl_scope_open();
        tl_tensor *x = tl_requires_grad_(tl_randn(TL_INTS(4, 8, 64), NULL, NULL), true);
        tl_tensor *scale = tl_requires_grad_(tl_randn(TL_INTS(4, 8, 64), NULL, NULL), true);
        tl_tensor *expected = tl_gelu(tl_silu(plain_norm(tl_detach(x), TL_NONE)), NULL);

        tl_scope forward = tl_scope_open();
        tl_tensor *y = tl_retain(tl_silu(plain_norm(x, TL_NONE))), *z = tl_retain(tl_gelu(y, NULL));
        tl_tensor *loss = tl_scope_return(forward, tl_sum(tl_mul(z, scale)));
        task tasks[] = {{gradient_of, loss, scale},
                        {gradient_of, loss, scale},
                        {read_and_release, z},
                        {read_and_release, y},
                        {write_first_unseen, x}};
        run_together(tasks, TL_COUNT_OF(tasks), round);
        for (int i = 0; i < 3; i++)
            assert_close(tasks[i].result, expected, 0);
        tl_scope_close(scope);
    }
}

static bool activates_as_expected(void *data)
{
    tl_tensor **pair = data;
    return tl_item(tl_sum(tl_ne(tl_relu_(pair[0]), pair[1]))) == 0;
}

TEST(a_forked_child_extends_a_pending_norm)
{
    tl_tensor *x = tl_randn(TL_INTS(4, 8, 64), NULL, NULL);
    tl_tensor *pair[] = {plain_norm(x, TL_NONE), tl_relu(plain_norm(x, TL_NONE))};
    assert_in_child(activates_as_expected, pair);
    assert_true(activates_as_expected(pair));
}
