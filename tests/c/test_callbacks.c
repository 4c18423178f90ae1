/* The user's code inside backward passes, and the errors that come out of them. */
#include "support/harness.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <tallow/host.h>

static tl_tensor *leaf(tl_tensor *values)
{
    return tl_requires_grad_(values, true);
}

/* Errors name lines only where the library can read debug information, and else the function. */
static void assert_names_line(const char *text, int line, const char *function)
{
    char place[64];
    snprintf(place, sizeof place, "test_callbacks.c\", line %d,", line);
    const char *expected = strstr(text, "File \"") ? place : function;
    if (!strstr(text, expected))
        fail_msg("no \"%s\" in:\n%s", expected, text);
}

static tl_status cube_forward(tl_context *context, tl_tensors inputs, tl_tensor **outputs,
                              void *data)
{
    outputs[0] = tl_pow(inputs.items[0], tl_number(3));
    return tl_context_save(context, inputs);
}

static tl_status cube_backward(tl_context *context, tl_tensors grads, tl_tensor **input_grads,
                               void *data)
{
    tl_tensors saved = tl_context_saved(context);
    if (!saved.items)
        return tl_last_status();
    if (!tl_is_contiguous(grads.items[0], TL_CONTIGUOUS_FORMAT))
        return tl_raise(TL_ERR_SHAPE, "the gradient must be contiguous");
    input_grads[0] = tl_mul(grads.items[0], tl_mul(tl_square(saved.items[0]), tl_number(3)));
    return TL_OK;
}

static const tl_function cube = {"Cube", 1, cube_forward, cube_backward};

static tl_tensor *apply(const tl_function *function, tl_tensor *x, void *data)
{
    tl_tensors outputs = tl_function_apply(function, TL_TENSORS(x), (tl_payload){data});
    return outputs.items ? outputs.items[0] : NULL;
}

static tl_status differentiate_twice(const tl_function *function, tl_tensor *x)
{
    tl_tensors first = tl_gradients(TL_TENSORS(tl_sum(apply(function, x, NULL))), TL_TENSORS(x),
                                    &(tl_backward_options){.create_graph = true});
    return first.items ? tl_backward(tl_sum(first.items[0])) : tl_last_status();
}

TEST(a_custom_function_gets_a_contiguous_gradient_and_has_a_second_derivative)
{
    tl_tensor *x = leaf(VALUES(1, 2));
    assert_ok(differentiate_twice(&cube, x));
    assert_close(tl_grad(x), VALUES(6, 12), 0);

    tl_function demanding = cube;
    demanding.takes_any_layout = true;
    assert_fails(tl_backward(tl_sum(apply(&demanding, x, NULL))) != TL_OK, TL_ERR_SHAPE,
                 "with strides [0]");
}

TEST(a_once_differentiable_function_refuses_a_second_order)
{
    tl_function once = cube;
    once.once_differentiable = true;
    assert_fails(differentiate_twice(&once, leaf(VALUES(1, 2))) != TL_OK, TL_ERR_AUTOGRAD,
                 "CubeBackward is marked once_differentiable");
}

static tl_status failing_backward(tl_context *context, tl_tensors grads, tl_tensor **input_grads,
                                  void *data)
{
    tl_view(grads.items[0], TL_INTS(7));
    return tl_raise_from(TL_ERR_VALUE, tl_last_error(), (tl_payload){data},
                         "gave up after %d tries", 3);
}

static const tl_function failing = {"Failing", 1, cube_forward, failing_backward};

TEST(an_error_keeps_its_kind_message_cause_and_payload_and_names_the_forward_line)
{
    int token = 0;
    tl_tensor *x = leaf(VALUES(1, 2));
    int line = __LINE__ + 1;
    tl_tensors y = tl_function_apply(&failing, TL_TENSORS(x), (tl_payload){&token});
    assert_int_equal(tl_backward(tl_sum(y.items[0])), TL_ERR_VALUE);

    const tl_error *error = tl_last_error();
    assert_string_equal(tl_error_message(error), "gave up after 3 tries");
    assert_string_equal(tl_error_operator(tl_error_cause(error)), "view");
    assert_ptr_equal(tl_error_payload(error).data, &token);
    assert_int_equal(tl_error_note_count(error), 1);
    assert_non_null(strstr(tl_error_note(error, 0), "FailingBackward"));
    assert_names_line(tl_error_note(error, 0), line, __func__);
    assert_ptr_equal(tl_grad(x), TL_NONE);
    assert_true(tl_is_grad_enabled());
}

TEST(an_overwritten_saved_tensor_names_both_lines)
{
    int line = __LINE__ + 1;
    tl_tensor *y = tl_exp(leaf(VALUES(1, 2)));
    tl_tensor *written = tl_zero_(tl_select(y, 0, 1));
    assert_made(written);
    assert_int_equal(tl_backward(tl_sum(y)), TL_ERR_AUTOGRAD);
    assert_names_line(tl_error_message(tl_last_error()), line, __func__);
    assert_names_line(tl_error_message(tl_last_error()), line + 1, __func__);
}

TEST(a_second_backward_names_the_first)
{
    tl_tensor *y = tl_exp(leaf(VALUES(1)));
    int line = __LINE__ + 1;
    tl_status first = tl_backward(y);
    assert_ok(first);
    assert_int_equal(tl_backward(y), TL_ERR_AUTOGRAD);
    assert_names_line(tl_error_message(tl_last_error()), line, __func__);
}

TEST(anomaly_mode_names_the_first_node_to_make_an_infinity_and_the_picture_marks_it)
{
    tl_tensor *x = leaf(VALUES(0));
    tl_tensor *y = tl_neg(tl_sqrt(tl_neg(x)));
    tl_set_anomaly_enabled(true);
    tl_status status = tl_backward(y);
    tl_set_anomaly_enabled(false);
    assert_fails(status != TL_OK, TL_ERR_AUTOGRAD, "SqrtBackward0 returned inf");

    const char *dot = tl_graph_dot(TL_TENSORS(y), TL_TENSORS(x), (const char *[]){"a\"]; \\N"});
    assert_non_null(strstr(dot, "SqrtBackward0 (failed)"));
    assert_non_null(strstr(dot, "label=\"a\\\"]; \\\\N\\lAccumulateGrad"));
}

static tl_tensor *double_once(tl_tensor *grad, void *hook)
{
    tl_hook_remove(*(tl_hook **)hook);
    return tl_mul(grad, tl_number(2));
}

TEST(a_hook_may_remove_itself)
{
    tl_tensor *x = leaf(VALUES(1));
    tl_hook *hook = NULL;
    hook = tl_register_hook(x, double_once, (tl_payload){(void *)&hook});
    assert_ok(tl_backward(tl_neg(x)));
    assert_ok(tl_backward(tl_neg(x)));
    assert_close(tl_grad(x), VALUES(-3), 0);
}

static tl_tensor *recurse(tl_tensor *grad, void *depth)
{
    if (--*(int *)depth == 0)
        return TL_NONE;
    bool was_enabled = tl_set_grad_enabled(true);
    tl_tensor *inner = leaf(VALUES(1)), *y = tl_add(inner, tl_number(1));
    tl_set_grad_enabled(was_enabled);
    if (!tl_register_hook(y, recurse, (tl_payload){depth}) || tl_backward(y))
        return NULL;
    return tl_add(grad, tl_grad(inner));
}

TEST(backward_runs_inside_backward_a_hundred_deep)
{
    int depth = 100;
    tl_tensor *x = leaf(VALUES(1));
    assert_made(tl_register_hook(x, recurse, (tl_payload){&depth}));
    assert_ok(tl_backward(x));
    assert_close(tl_grad(x), VALUES(100), 0);
}

static tl_status pack_negated(tl_tensor *tensor, tl_payload *packed, void *data)
{
    *packed = (tl_payload){tl_retain(tl_neg(tensor)), tl_release};
    return packed->data ? TL_OK : tl_last_status();
}

static tl_tensor *unpack_negated(void *packed, void *data)
{
    return tl_neg(packed);
}

static tl_status do_nothing(void *data)
{
    return TL_OK;
}

static tl_tensor *queue_one(tl_tensor *grad, void *data)
{
    return tl_queue_callback(do_nothing, TL_NO_PAYLOAD) ? NULL : TL_NONE;
}

static tl_status use_every_callback(void)
{
    tl_tensor *x = leaf(VALUES(1, 2));
    if (!x || tl_push_saved_tensor_hooks(&(tl_saved_tensor_hooks){pack_negated, unpack_negated},
                                         TL_NO_PAYLOAD))
        return tl_last_status();
    tl_tensor *y = tl_exp(x);
    tl_pop_saved_tensor_hooks();
    if (tl_retain_grad(y) || !tl_register_hook(y, queue_one, TL_NO_PAYLOAD) ||
        tl_backward(tl_sum(apply(&cube, y, NULL))))
        return tl_last_status();
    double sum = tl_item(tl_sum(tl_grad(x)));
    if (isnan(sum))
        return tl_last_status();
    return fabs(sum - 3 * (exp(3) + exp(6))) < 1e-9 ? TL_OK : TL_ERR_INTERNAL;
}

TEST(callbacks_survive_a_failed_allocation)
{
    sweep_allocation_faults(use_every_callback);
}

static tl_tensor *wait_for_gate(tl_tensor *grad, void *gate)
{
    while (!*(atomic_bool *)gate)
        sched_yield();
    return TL_NONE;
}

static void count_call(tl_future *future, void *calls)
{
    *(atomic_int *)calls += tl_future_done(future);
}

/* The background thread lets go of the future a moment after it wakes the waiters. */
static void wait_until_thread_ends(tl_future *future)
{
    while (tl_is_shared(future))
        sched_yield();
}

TEST(a_background_pass_runs_while_the_caller_goes_on)
{
    atomic_bool gate = false;
    atomic_int calls = 0;
    tl_tensor *x = leaf(VALUES(3)), *y = tl_square(x);
    assert_made(tl_register_hook(y, wait_for_gate, (tl_payload){&gate}));
    tl_future *future = tl_backward_async(TL_TENSORS(y), NULL);
    assert_ok(tl_future_then(future, count_call, (tl_payload){&calls}));
    assert_false(tl_future_wait_for(future, 0.01));
    gate = true;
    assert_ok(tl_future_wait(future));
    assert_ok(tl_future_then(future, count_call, (tl_payload){&calls}));
    wait_until_thread_ends(future);
    assert_int_equal(calls, 2);
    assert_close(tl_grad(x), VALUES(6), 0);
}

static void *wait_and_keep_error(void *future)
{
    return tl_future_wait(future) ? tl_retain(tl_last_error()) : NULL;
}

TEST(a_background_error_reaches_every_waiter_whole)
{
    int token = 0;
    tl_future *future =
        tl_backward_async(TL_TENSORS(apply(&failing, leaf(VALUES(1)), &token)), NULL);
    pthread_t waiters[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&waiters[i], NULL, wait_and_keep_error, future), 0);
    for (int i = 0; i < 4; i++) {
        void *error;
        pthread_join(waiters[i], &error);
        assert_ptr_equal(error, tl_future_error(future));
        assert_ptr_equal(tl_error_payload(error).data, &token);
        assert_non_null(tl_error_cause(error));
        assert_non_null(strstr(tl_error_note(error, 0), "FailingBackward"));
        tl_release(error);
    }
    wait_until_thread_ends(future);
}

TEST(the_first_reason_to_cancel_wins)
{
    atomic_bool gate = false;
    tl_tensor *x = leaf(VALUES(3)), *y = tl_square(x);
    assert_made(tl_register_hook(y, wait_for_gate, (tl_payload){&gate}));
    tl_future *future = tl_backward_async(TL_TENSORS(y), NULL);
    for (int i = 1; i <= 2; i++) {
        tl_raise(TL_ERR_VALUE, "reason %d", i);
        tl_future_cancel(future, tl_last_error());
    }
    gate = true;
    assert_fails(tl_future_wait(future) != TL_OK, TL_ERR_VALUE, "reason 1");
    assert_ptr_equal(tl_grad(x), TL_NONE);
    wait_until_thread_ends(future);
}
