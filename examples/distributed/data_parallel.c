/* Data-parallel training from C, on noisy images whose class is the row of a bright stripe.
 *
 *     mpirun -n 2 --bind-to none data_parallel
 */
#include <stdio.h>
#include <tallow/distributed.h>
#include <tallow/tallow.h>

enum { STEPS = 60, BATCH = 16, CLASSES = 8 };

/* A failure, on this rank or another, flows through the calls as NULL. */
static tl_status train_step(tl_group *world, tl_module *model, tl_optimizer *adam, int step)
{
    tl_tensor *labels = tl_argmax(tl_rand(TL_INTS(BATCH, CLASSES), NULL, NULL), TL_INT(1), false);
    tl_tensor *stripes = tl_index_select(tl_eye(CLASSES, TL_NO_INT, NULL), 0, labels);
    tl_tensor *images =
        tl_add_scaled(tl_randn(TL_INTS(BATCH, 1, CLASSES, CLASSES), NULL, NULL),
                      tl_view(stripes, TL_INTS(BATCH, 1, CLASSES, 1)), tl_number(2));
    tl_tensor *loss = tl_cross_entropy(tl_forward(model, images), labels, TL_NONE, NULL);
    if (tl_optimizer_zero_grad(adam) || tl_backward(loss) || tl_optimizer_step(adam))
        return tl_last_status();
    if (step > 1 && step % 20 != 0)
        return TL_OK;
    tl_tensor *average = tl_dist_all_reduce(world, tl_detach(loss), TL_COMBINE_AVERAGE);
    if (average && tl_dist_rank(world) == 0)
        printf("step %d: loss %.4f\n", step, tl_item(average));
    return average ? TL_OK : tl_last_status();
}

int main(void)
{
    tl_group *world = tl_dist_join(NULL);
    tl_manual_seed((uint64_t)tl_dist_rank(world)); /* for the data: the weights are rank 0's */
    tl_conv_options same = {.padding_rule = "same"};
    tl_module *network = tl_nn_sequential(TL_MODULES(
        tl_nn_conv2d(1, 8, TL_INTS(3), false, &same), tl_nn_sync_batch_norm(8, world, NULL),
        tl_nn_relu(), tl_nn_flatten(), tl_nn_linear(8 * CLASSES * CLASSES, CLASSES, true)));
    tl_module *model = tl_nn_data_parallel(network, world, NULL);
    tl_optimizer *adam = tl_adam(tl_parameters(model), 3e-3, NULL);

    tl_status status = adam ? TL_OK : tl_last_status();
    for (int step = 1; step <= STEPS && !status; step++) {
        tl_scope scope = tl_scope_open();
        status = train_step(world, model, adam, step);
        tl_scope_close(scope);
    }
    if (status)
        fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return status != TL_OK;
}
