/* An operator of your own: snake(x, a) = x + sin^2(a x) / a, an activation for periodic signals.
 *
 * Forward is a plain C loop. Backward is written with tallow's operators, so it can be
 * differentiated again. The program prints two orders of derivatives, then learns a frequency. */
#include <math.h>
#include <stdio.h>
#include <tallow/tallow.h>

static tl_status snake_forward(tl_context *context, tl_tensors inputs, tl_tensor **outputs,
                               void *data)
{
    (void)data;
    /* The loop wants dense doubles on the CPU, whatever the caller has. */
    tl_tensor *given = inputs.items[0];
    tl_tensor *y = tl_empty(tl_shape(given), &(tl_tensor_options){.dtype = TL_F64});
    double a;
    if (!y || tl_read(given, TL_F64, tl_data(y), tl_numel(y)) ||
        tl_read(inputs.items[1], TL_F64, &a, 1))
        return tl_last_status();
    if (a == 0)
        return tl_raise(TL_ERR_ARGUMENT, "the frequency must not be 0");

    double *values = tl_data(y);
    for (int64_t i = 0, count = tl_numel(y); i < count; i++)
        values[i] += pow(sin(a * values[i]), 2) / a;

    tl_tensor_options as_given = {.dtype = tl_dtype_of(given), .device = tl_device_of(given)};
    outputs[0] = tl_to(y, &as_given);
    return outputs[0] ? tl_context_save(context, inputs) : tl_last_status();
}

/* dy/dx = 1 + sin(2 a x), and dy/da = (x sin(2 a x) - sin^2(a x) / a) / a. */
static tl_status snake_backward(tl_context *context, tl_tensors grads, tl_tensor **input_grads,
                                void *data)
{
    (void)data;
    tl_tensors saved = tl_context_saved(context);
    if (!saved.items)
        return tl_last_status();
    tl_tensor *x = saved.items[0], *a = saved.items[1], *grad = grads.items[0];
    tl_tensor *angle = tl_mul(a, x), *wave = tl_sin(tl_add(angle, angle));
    tl_tensor *by_a = tl_div(tl_sub(tl_mul(x, wave), tl_div(tl_square(tl_sin(angle)), a)), a);
    input_grads[0] = tl_mul(grad, tl_add(wave, tl_number(1)));
    input_grads[1] = tl_sum_to_size(tl_mul(grad, by_a), tl_shape(a));
    return input_grads[0] && input_grads[1] ? TL_OK : tl_last_status();
}

static const tl_function snake_function = {.name = "Snake",
                                           .output_count = 1,
                                           .forward = snake_forward,
                                           .backward = snake_backward,
                                           .takes_any_layout = true};

static tl_tensor *snake(tl_tensor *x, tl_tensor *frequency)
{
    tl_tensors outputs =
        tl_function_apply(&snake_function, TL_TENSORS(x, frequency), TL_NO_PAYLOAD);
    return outputs.items ? outputs.items[0] : NULL;
}

static tl_tensor *scalar(double value)
{
    return tl_from_values(&value, TL_F64, TL_INTS(1));
}

static tl_tensor *derivative(tl_tensor *y, tl_tensor *x)
{
    tl_backward_options again = {.create_graph = true};
    tl_tensors grads = tl_gradients(TL_TENSORS(y), TL_TENSORS(x), &again);
    return grads.items ? grads.items[0] : NULL;
}

static tl_status print_derivatives(void)
{
    tl_tensor *x = tl_requires_grad_(scalar(0.5), true), *y = snake(x, scalar(2));
    tl_tensor *first = derivative(y, x), *second = derivative(first, x);
    if (!second)
        return tl_last_status();
    printf("snake(0.5, 2) = %.9f, slope %.9f, curvature %.9f\n", tl_item(y), tl_item(first),
           tl_item(second));
    return TL_OK;
}

static tl_status learn_frequency(double wanted)
{
    tl_tensor *x = tl_linspace(-1, 1, 200, NULL), *target = snake(x, scalar(wanted));
    tl_tensor *frequency = tl_requires_grad_(scalar(2), true);
    tl_optimizer *adam = tl_adam(TL_TENSORS(frequency), 0.05, NULL);
    tl_status status = TL_OK;
    for (int step = 0; step < 300 && !status; step++) {
        tl_scope scope = tl_scope_open();
        tl_tensor *loss = tl_mean(tl_square(tl_sub(snake(x, frequency), target)));
        if (tl_optimizer_zero_grad(adam) || tl_backward(loss) || tl_optimizer_step(adam))
            status = tl_last_status();
        tl_scope_close(scope);
    }
    if (status == TL_OK)
        printf("frequency: wanted %.2f, learned %.2f\n", wanted, tl_item(frequency));
    return status;
}

int main(void)
{
    if (print_derivatives() == TL_OK && learn_frequency(2.5) == TL_OK)
        return 0;
    fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
    return 1;
}
