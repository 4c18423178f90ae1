/* The C API between two processes. It ends by breaking the job, so its exit status says nothing:
 * the last line that rank 0 prints tells whether all went well. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tallow/distributed.h>
#include <tallow/tallow.h>

#include "tensor/tensor.h"

#define REQUIRE(condition) require(condition, __LINE__)

static void require(bool holds, int line)
{
    if (holds)
        return;
    printf("line %d failed; the last error: %s\n", line, tl_error_report(tl_last_error()));
    exit(EXIT_FAILURE);
}

static bool is_close(tl_tensor *actual, tl_tensor *expected)
{
    return tl_item(tl_amax(tl_abs(tl_sub(actual, expected)), TL_NO_INTS, false)) < 1e-12;
}

/* The first weight is large enough to be averaged where it lies. */
static tl_module *network(uint64_t seed, tl_module *norm)
{
    tl_manual_seed(seed);
    return tl_nn_sequential(TL_MODULES(tl_nn_linear(400, 400, true), norm, tl_nn_function(tl_tanh),
                                       tl_nn_linear(400, 2, true)));
}

static tl_status add_gradients(tl_module *model, tl_tensor *batch)
{
    return tl_backward(tl_mean(tl_square(tl_forward(model, batch))));
}

static void gradients_match_one_process(tl_group *world, int rank)
{
    tl_module *model = tl_nn_data_parallel(
        network((uint64_t)rank, tl_nn_sync_batch_norm(400, world, NULL)), world, NULL);
    tl_module *whole = network(0, tl_nn_batch_norm(400, NULL));
    for (int step = 0; step < 2; step++) {
        tl_tensor *batch = tl_randn(TL_INTS(8, 400), NULL, NULL);
        tl_reducer_set_enabled(tl_reducer_of(model), step == 1);
        REQUIRE(add_gradients(model, tl_narrow(batch, 0, 4 * rank, 4)) == TL_OK);
        REQUIRE(add_gradients(whole, batch) == TL_OK);
    }
    tl_tensors actual = tl_parameters(model), expected = tl_parameters(whole);
    REQUIRE(actual.count == 6);
    for (int i = 0; i < actual.count; i++)
        REQUIRE(is_close(tl_grad(actual.items[i]), tl_grad(expected.items[i])));
}

/* Rank 0 sends only after the barrier, when rank 1 has posted its receive and read the epoch. */
static void a_late_arrival_advances_the_epoch(tl_group *world, int rank, bool is_staged)
{
    tl_tensor *x = tl_eye(3, TL_NO_INT, NULL);
    x = is_staged ? tl_t(x) : x;
    tl_work *work = rank == 1 ? tl_dist_start_recv(world, x, 0, 5) : NULL;
    int64_t epoch = tl_content_epoch(x->storage);
    REQUIRE(tl_dist_barrier(world) == TL_OK);
    REQUIRE(tl_work_wait(rank == 1 ? work : tl_dist_start_send(world, x, 1, 5)) == TL_OK);
    REQUIRE((tl_content_epoch(x->storage) != epoch) == (rank == 1));
}

static void a_broadcast_of_buffers_advances_the_epoch(tl_group *world, int rank)
{
    tl_module *model = tl_nn_data_parallel(tl_nn_linear(2, 2, true), world, NULL);
    tl_tensor *buffer = tl_eye(2, TL_NO_INT, NULL);
    int64_t epoch = tl_content_epoch(buffer->storage);
    REQUIRE(tl_reducer_before_forward(tl_reducer_of(model), TL_TENSORS(buffer)) == TL_OK);
    REQUIRE((tl_content_epoch(buffer->storage) != epoch) == (rank == 1));
}

static void a_gradient_returns_to_the_sender(tl_group *world, int rank)
{
    tl_tensor *x = tl_requires_grad_(tl_linspace(-1, 1, 5000, NULL), true);
    REQUIRE(tl_backward(rank == 0 ? tl_dist_send(world, x, 1, 4)
                                  : tl_sum(tl_sin(tl_dist_recv(world, 0, 4, NULL)))) == TL_OK);
    REQUIRE(rank == 1 || is_close(tl_grad(x), tl_cos(x)));
}

/* With g = cos x, the gradient of sum(sin x) + sum(g^2) / 2 is cos x - cos x sin x. */
static void so_does_a_second_derivative(tl_group *world, int rank)
{
    tl_scope scope = tl_scope_open();
    tl_tensor *x = rank == 0 ? tl_requires_grad_(tl_linspace(-1, 1, 5000, NULL), true)
                             : tl_dist_recv(world, 0, 0, NULL);
    tl_tensor *end = rank == 0 ? tl_dist_send(world, x, 1, 0) : tl_sum(tl_sin(x));
    tl_tensors slopes =
        tl_gradients(TL_TENSORS(end), TL_TENSORS(x), &(tl_backward_options){.create_graph = true});
    REQUIRE(slopes.items != NULL);
    tl_tensor *penalty = tl_div(tl_sum(tl_square(slopes.items[0])), tl_number(2));
    REQUIRE(tl_backward(rank == 0 ? penalty : end) == TL_OK);
    REQUIRE(rank == 1 || is_close(tl_grad(x), tl_sub(tl_cos(x), tl_mul(tl_cos(x), tl_sin(x)))));
    tl_scope_close(scope);
}

static void no_gradient_returns_from_a_dropped_tensor(tl_group *world, int rank)
{
    tl_scope scope = tl_scope_open();
    tl_tensor *x = tl_requires_grad_(tl_ones(TL_INTS(3), NULL), true);
    REQUIRE(rank == 0 ? tl_backward(tl_dist_send(world, x, 1, 0)) == TL_OK && tl_grad(x) == TL_NONE
                      : tl_dist_recv(world, 0, 0, NULL) != NULL);
    tl_scope_close(scope);
}

static tl_tensor *refuse(tl_tensor *grad, void *unused)
{
    tl_raise(TL_ERR_INDEX, "no such label");
    return NULL;
}

static void an_error_crosses_ranks(tl_group *world, int rank)
{
    tl_tensor *y = tl_exp(tl_requires_grad_(tl_ones(TL_NO_INTS, NULL), true));
    if (rank == 1) {
        REQUIRE(tl_dist_recv(world, 0, 0, NULL) != NULL); /* rank 0 is done with the rest */
        REQUIRE(tl_register_hook(y, refuse, TL_NO_PAYLOAD) && tl_backward(y) == TL_ERR_INDEX);
        return;
    }
    REQUIRE(!tl_dist_send(world, y, 1, 0) || tl_dist_barrier(world));
    REQUIRE(tl_last_status() == TL_ERR_INDEX);
    const tl_job_failure *failure = tl_dist_failure_of(tl_last_error());
    REQUIRE(failure && failure->rank == 1 && strstr(failure->details, "ExpBackward"));
    printf("passed: %s\n", tl_error_message(tl_last_error()));
}

int main(void)
{
    tl_set_default_dtype(TL_F64);
    tl_group *world = tl_dist_join(NULL);
    REQUIRE(tl_dist_size(world) == 2);
    gradients_match_one_process(world, tl_dist_rank(world));
    a_late_arrival_advances_the_epoch(world, tl_dist_rank(world), false);
    a_late_arrival_advances_the_epoch(world, tl_dist_rank(world), true);
    a_broadcast_of_buffers_advances_the_epoch(world, tl_dist_rank(world));
    a_gradient_returns_to_the_sender(world, tl_dist_rank(world));
    so_does_a_second_derivative(world, tl_dist_rank(world));
    no_gradient_returns_from_a_dropped_tensor(world, tl_dist_rank(world));
    an_error_crosses_ranks(world, tl_dist_rank(world));
    return 0;
}
