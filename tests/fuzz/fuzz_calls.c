/* A few calls of the API with wild arguments, then two orders of backward from the last result. */
#include "calls/calls.h"

enum { MAX_CALLS = 8, MAX_SECOND_ORDERS = 3, LARGEST_BUFFER = 1 << 20 };

static tl_module *newest_module;
static tl_optimizer *newest_optimizer;

static void require_explanation(void)
{
    tl_error *error = tl_last_error();
    require(error, "a failure leaves an error");
    trace("\n  fails: %s", tl_error_message(error));
    require(tl_error_kind(error) != TL_ERR_INTERNAL && tl_error_kind(error) != TL_ERR_BACKEND,
            "bad arguments are caught before they reach a kernel");
}

void keep_status(tl_status status)
{
    if (status)
        require_explanation();
}

void keep_tensor(tl_tensor *tensor)
{
    if (!tensor)
        require_explanation();
    if (!tensor || tensor == TL_NONE)
        return;
    trace("\n  gives %p %s", (void *)tensor, tl_dtype_name(tl_dtype_of(tensor)));
    trace_ints(tl_shape(tensor));
    if (tl_numel(tensor) > MAX_ELEMENTS)
        return;
    read_elements(tensor);
    remember_tensor(tensor);
}

void keep_tensors(tl_tensors tensors)
{
    if (tensors.count < 0)
        require_explanation();
    for (int i = 0; i < tensors.count && i < TL_MAX_DIMS; i++)
        keep_tensor(tensors.items[i]);
}

void keep_selection(tl_selection selection)
{
    keep_tensor(selection.indices);
    keep_tensor(selection.values);
}

void keep_module(tl_module *module)
{
    newest_module = module;
    keep_tensor(tl_forward(module, draw_tensor()));
}

void keep_optimizer(tl_optimizer *optimizer)
{
    newest_optimizer = optimizer;
    keep_status(optimizer ? TL_OK : TL_ERR_ARGUMENT);
}

tl_module *draw_module(void)
{
    return newest_module ? newest_module : tl_nn_linear(2, 3, true);
}

tl_optimizer *draw_optimizer(void)
{
    return newest_optimizer ? newest_optimizer : tl_sgd(draw_tensors(), 0.1, NULL);
}

static const api_call *draw_call(void)
{
    uint32_t key = 0;
    for (size_t i = 0; i < sizeof key; i++)
        key = key << 8 | draw_byte();
    int position = 0;
    while (position < api_call_count - 1 && api_calls[position].key < key)
        position++;
    return &api_calls[position];
}

static void backward_from(tl_tensor *output)
{
    trace("\nbackward from %p", (void *)output);
    tl_clear_error();
    tl_backward_options options = {TL_TENSORS(tl_detach(output)), .retain_graph = true};
    keep_status(tl_backward_from(TL_TENSORS(output), &options));
}

/* The second order first, on the graph that the first pass records; then the plain kernels. */
static void differentiate(tl_tensor *output)
{
    if (!tl_requires_grad(output))
        return;
    tl_tensors weights = TL_TENSORS(tl_detach(output));
    trace("\nbackward from %p, to be recorded", (void *)output);
    tl_clear_error();
    tl_backward_options recorded = {weights, .create_graph = true, .allow_unused = true};
    tl_tensors gradients = tl_gradients(TL_TENSORS(output), differentiable_tensors(), &recorded);
    keep_status(gradients.count < 0 ? TL_ERR_AUTOGRAD : TL_OK);
    for (int i = 0; i < gradients.count && i < MAX_SECOND_ORDERS; i++)
        if (tl_requires_grad(gradients.items[i]))
            backward_from(gradients.items[i]);
    backward_from(output);
}

void try_input(const uint8_t *data, size_t size)
{
    limit_buffers(LARGEST_BUFFER);
    start_drawing(data, size);
    newest_module = NULL;
    newest_optimizer = NULL;
    tl_manual_seed(0);
    for (int i = 0; i < MAX_CALLS && has_bytes_left(); i++) {
        const api_call *call = draw_call();
        trace("\n%s", call->name);
        tl_clear_error();
        draw_usual_rank();
        call->run();
    }
    differentiate(newest_tensor());
    if (newest_optimizer)
        keep_status(tl_optimizer_step(newest_optimizer));
    forget_tensors();
    trace("\n");
}
