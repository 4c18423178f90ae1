/* The backward engine, from C. */
#include "support/harness.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"

static tl_tensor *leaf(tl_tensor *values)
{
    return tl_requires_grad_(values, true);
}

static tl_tensor *slope(tl_tensor *y, tl_tensor *x)
{
    tl_tensors grads = tl_gradients(TL_TENSORS(tl_sum(y)), TL_TENSORS(x),
                                    &(tl_backward_options){.create_graph = true});
    return grads.items ? grads.items[0] : NULL;
}

TEST(gradients_add_up_over_paths_and_over_passes)
{
    tl_tensor *x = leaf(VALUES(1, 2, 3));
    for (int pass = 1; pass <= 2; pass++) {
        assert_ok(tl_backward(tl_sum(tl_add(tl_mul(x, x), x))));
        assert_close(tl_grad(x), tl_mul(VALUES(3, 5, 7), tl_integer(pass)), 0);
    }
}

TEST(derivatives_are_differentiable_to_any_order)
{
    tl_tensor *x = leaf(VALUES(0.5, -1)), *y = tl_exp(tl_mul(x, tl_number(2)));
    tl_tensor *expected = tl_detach(y);
    for (int order = 1; order <= 5; order++) {
        y = slope(y, x);
        expected = tl_mul(expected, tl_number(2));
        assert_close(y, expected, 1e-14);
    }
    assert_ptr_equal(tl_grad(x), TL_NONE);
}

TEST(a_failure_passes_through_a_formula_unchanged)
{
    tl_tensor *result = tl_sum(tl_relu(tl_mul(tl_add(VALUES(1, 2), VALUES(1, 2, 3)), VALUES(1))));
    assert_fails(!result, TL_ERR_SHAPE, "add: shapes [2] and [3] do not broadcast");
    assert_fails(!tl_relu(TL_NONE), TL_ERR_TYPE, "relu: a required tensor is absent");
}

TEST(only_the_named_inputs_get_gradients)
{
    tl_tensor *a = leaf(VALUES(2)), *b = leaf(VALUES(3)), *middle = tl_mul(a, b);
    tl_backward_options options = {.inputs = TL_TENSORS(a, middle)};
    assert_ok(tl_backward_from(TL_TENSORS(tl_square(middle)), &options));
    assert_close(tl_grad(a), VALUES(36), 0);
    assert_close(tl_grad(middle), VALUES(12), 0);
    assert_ptr_equal(tl_grad(b), TL_NONE);
}

TEST(an_unused_input_is_an_error_unless_allowed)
{
    tl_tensor *a = leaf(VALUES(2)), *b = leaf(VALUES(3)), *y = tl_neg(a);
    assert_fails(!tl_gradients(TL_TENSORS(y), TL_TENSORS(a, b), NULL).items, TL_ERR_AUTOGRAD,
                 "input 1");
    tl_tensors grads =
        tl_gradients(TL_TENSORS(y), TL_TENSORS(a, b), &(tl_backward_options){.allow_unused = true});
    assert_close(grads.items[0], VALUES(-1), 0);
    assert_ptr_equal(grads.items[1], TL_NONE);
}

TEST(a_gradient_that_the_caller_holds_is_never_overwritten)
{
    tl_tensor *x = leaf(VALUES(-1, 2)), *given = VALUES(5, 7);
    for (int pass = 0; pass < 2; pass++)
        assert_ok(tl_backward_from(TL_TENSORS(tl_add(tl_relu(x), x)),
                                   &(tl_backward_options){.gradients = TL_TENSORS(given)}));
    assert_close(given, VALUES(5, 7), 0);
    assert_close(tl_grad(x), VALUES(10, 28), 0);
}

TEST(a_write_through_a_view_reaches_a_base_with_negative_strides_and_gaps)
{
    double memory[12] = {1, 2, 3, 4, 5, 0, 6, 7, 8, 9, 10};
    tl_tensor *base = tl_from_memory(&memory[10], TL_F64, TL_INTS(2, 5),
                                     &(tl_memory_options){.strides = TL_INTS(-6, -1)});
    tl_tensor *x = leaf(tl_view(VALUES(1, 2, 3, 4, 5, 6, 7, 8, 9, 10), TL_INTS(2, 5))),
              *factor = leaf(VALUES(3));
    assert_made(tl_copy_(base, x, false));
    tl_tensor *column = tl_select(base, 1, 0);
    /* These strides let every second column be flattened, which a dense gradient's do not. */
    tl_tensor *flat = tl_view(tl_slice(base, 1, TL_NO_INT, TL_NO_INT, 2), TL_INTS(6));
    assert_made(tl_mul_(flat, factor));
    assert_ok(tl_backward(tl_add(tl_sum(base), tl_sum(column))));
    assert_close(tl_flatten(tl_grad(x), 0, 1), VALUES(6, 1, 3, 1, 3, 6, 1, 3, 1, 3), 0);
    assert_close(tl_grad(factor), VALUES(33 + 7), 0);
}

TEST(the_result_of_relu6_in_place_may_be_written_again)
{
    tl_tensor *x = leaf(VALUES(-1, 2, 7));
    tl_tensor *y = tl_relu6_(tl_clone(x, TL_PRESERVE_FORMAT));
    assert_ok(tl_backward(tl_sum(tl_add_(tl_mul_(y, tl_number(5)), x))));
    assert_close(tl_grad(x), VALUES(1, 6, 1), 0);
}

static void *run_long_chains(void *x)
{
    enum { LENGTH = 1000000 };
    for (int run = 0; run < 2; run++) {
        tl_scope whole = tl_scope_open();
        tl_tensor *y = tl_retain(x);
        for (int i = 0; i < LENGTH; i++) {
            tl_tensor *next = tl_retain(tl_neg(y));
            tl_release(y);
            tl_scope_close(whole);
            y = next;
        }
        if (run == 1)
            tl_backward(y);
        tl_release(y);
    }
    return NULL;
}

TEST(a_million_nodes_are_run_and_freed_on_a_small_stack)
{
    tl_tensor *x = leaf(VALUES(1));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)256 << 10);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, &attributes, run_long_chains, x), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_close(tl_grad(x), VALUES(1), 0);
}

enum { THREADS = 8, PASSES = 200 };

static void *run_many_passes(void *weight)
{
    for (int pass = 0; pass < PASSES; pass++)
        tl_backward(tl_sum(tl_mul(weight, VALUES(1, 2))));
    return NULL;
}

TEST(many_threads_add_into_one_weight)
{
    tl_tensor *weight = leaf(VALUES(0, 0));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_many_passes, weight), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_close(tl_grad(weight), VALUES(THREADS * PASSES, 2 * THREADS * PASSES), 0);
}

TEST(a_leaf_whose_gradient_has_a_graph_is_still_freed)
{
    int64_t before = tl_audit_live_allocations();
    tl_scope scope = tl_scope_open();
    tl_tensor *x = leaf(VALUES(2));
    assert_ok(
        tl_backward_from(TL_TENSORS(tl_square(x)), &(tl_backward_options){.create_graph = true}));
    assert_true(tl_requires_grad(tl_grad(x)));
    tl_scope_close(scope);
    assert_int_equal(tl_audit_live_allocations(), before);
}

TEST(new_data_of_another_shape_fails_an_old_graph_and_serves_a_new_one)
{
    tl_tensor *x = leaf(VALUES(1, 2)), *old = tl_sum(tl_square(x));
    assert_ok(tl_set_data(x, VALUES(1, 2, 3)));
    assert_fails(tl_backward(old) != TL_OK, TL_ERR_AUTOGRAD, "another shape");
    assert_ok(tl_backward(tl_sum(tl_square(x))));
    assert_close(tl_grad(x), VALUES(2, 4, 6), 0);
}

static tl_status second_order_through_many_operators(void)
{
    tl_tensor_options wanted = {.dtype = TL_F64, .requires_grad = true};
    tl_tensor *x = tl_ones(TL_INTS(2, 2, 5, 5), &wanted),
              *w = tl_ones(TL_INTS(3, 2, 3, 3), &wanted);
    tl_tensor *y = tl_relu_(tl_conv2d(x, w, TL_NONE, &(tl_conv_options){.stride = TL_INTS(2)}));
    tl_tensors halves = tl_chunk(tl_neg(y), 2, 1);
    if (!halves.items || !tl_mul_(halves.items[0], tl_number(0.01)))
        return tl_last_status();
    tl_tensor *rows = tl_flatten(tl_cat(halves, 1), 1, -1);
    tl_subscript positive = {TL_SUBSCRIPT_TENSOR, .tensor = tl_lt(rows, tl_number(-1))};
    rows = tl_assign(rows, &positive, 1, tl_index(tl_tanh(rows), &positive, 1));
    tl_tensor *score = tl_max(tl_matmul(rows, tl_t(rows)), 1, false).values;
    return tl_backward(tl_norm(slope(score, x), 2, TL_NO_INTS, false));
}

TEST(a_failed_allocation_is_reported_and_leaks_nothing)
{
    sweep_allocation_faults(second_order_through_many_operators);
    assert_true(tl_is_grad_enabled());
}
