/* The entry points of backward passes, and the work before the first node runs. */
#include "autograd/pass.h"
#include "base/memory.h"

static void release_terminals(tl_terminal *terminals, int count)
{
    for (int i = 0; terminals && i < count; i++) {
        tl_release(terminals[i].edge.node);
        tl_release(terminals[i].grad);
    }
    tl_free(terminals);
}

static void finalize_pass(void *self)
{
    tl_pass *pass = self;
    for (int64_t i = 0; pass->sums && i < pass->walk.output_count; i++)
        tl_release(pass->sums[i]);
    for (int i = 0; i < pass->callback_count; i++)
        tl_release(pass->callbacks[i].data);
    release_terminals(pass->roots, pass->root_count);
    release_terminals(pass->inputs, pass->input_count);
    tl_release(pass->cancellation);
    tl_walk_free(&pass->walk);
    tl_free(pass->sums);
    tl_free(pass->ready);
    tl_free(pass->results);
    tl_free(pass->unpacked);
    tl_free(pass->opened);
    tl_free(pass->needs);
    tl_free(pass->callbacks);
}

static const tl_object_type pass_type = {.finalize = finalize_pass};

static tl_status set_edge(tl_terminal *terminal, tl_tensor *tensor, const char *role, int position)
{
    tl_edge edge;
    TL_TRY(tl_gradient_edge(tensor, &edge));
    if (!edge.node)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "%s %d, of shape %s, does not require grad and has no grad_fn", role,
                       position, tl_shape_string(tensor).text);
    terminal->edge = (tl_edge){tl_retain(edge.node), edge.output};
    return TL_OK;
}

static tl_tensor *starting_gradient(tl_tensor *output, tl_tensor *given, int position)
{
    if (given == TL_NONE && output->numel != 1)
        return tl_fail_null(TL_ERR_AUTOGRAD,
                            "output %d has shape %s, but a gradient can be implicitly created only "
                            "for scalar outputs; pass one",
                            position, tl_shape_string(output).text);
    if (given == TL_NONE)
        return tl_ones_like(output, NULL);
    if (given && !tl_ints_equal(tl_shape_of(given), tl_shape_of(output)))
        return tl_fail_null(TL_ERR_SHAPE, "output %d has shape %s, but its gradient has shape %s",
                            position, tl_shape_string(output).text, tl_shape_string(given).text);
    if (given && given->layout.ndim > 0 && given->storage->device != output->storage->device)
        return tl_fail_null(TL_ERR_DEVICE, "output %d is on %s, but its gradient is on %s",
                            position, output->storage->device->name, given->storage->device->name);
    tl_tensor_options kind = {.dtype = output->dtype,
                              .device = output->storage->device,
                              .copy = given && given->is_number};
    return tl_to(given, &kind);
}

static tl_status plan_roots(tl_pass *pass, tl_tensors outputs, tl_tensors gradients)
{
    if (gradients.count < 0)
        return tl_failure();
    if (outputs.count == 0)
        return tl_fail(TL_ERR_AUTOGRAD, "got no outputs to differentiate");
    if (gradients.count != 0 && (gradients.count != outputs.count || !gradients.items))
        return tl_fail(TL_ERR_AUTOGRAD, "got %d outputs, but %d gradients", outputs.count,
                       gradients.count);
    pass->root_count = outputs.count;
    if (!(pass->roots = tl_allocate_zeroed((size_t)outputs.count, sizeof *pass->roots)))
        return tl_failure();
    for (int i = 0; i < outputs.count; i++) {
        tl_terminal *root = &pass->roots[i];
        TL_TRY(set_edge(root, outputs.items[i], "output", i));
        tl_tensor *given = gradients.count ? gradients.items[i] : TL_NONE;
        if (!(root->grad = tl_retain(starting_gradient(outputs.items[i], given, i))))
            return tl_failure();
        TL_TRY(tl_walk_from(&pass->walk, root->edge.node));
    }
    return TL_OK;
}

/* Takes the caller's reference. */
static tl_status add_root_without_gradient(tl_pass *pass, tl_node *node)
{
    tl_terminal *roots = tl_reallocate(pass->roots, (size_t)(pass->root_count + 1) * sizeof *roots);
    if (!roots) {
        tl_release(node);
        return tl_failure();
    }
    roots[pass->root_count++] = (tl_terminal){{node, 0}, TL_NONE};
    pass->roots = roots;
    return tl_walk_from(&pass->walk, node);
}

static tl_status plan_companions(tl_pass *pass)
{
    for (int64_t i = 0; i < pass->walk.task_count; i++) {
        const tl_node *node = pass->walk.tasks[i].node;
        if (!node->awaited || !node->awaited->companion)
            continue;
        uint64_t limit = UINT64_MAX;
        for (tl_node *found; (found = node->awaited->companion(node, limit));) {
            limit = found->sequence;
            TL_TRY(add_root_without_gradient(pass, found));
        }
    }
    return TL_OK;
}

static tl_status plan_inputs(tl_pass *pass, tl_tensors inputs)
{
    pass->input_count = inputs.count;
    if (!(pass->inputs = tl_allocate_zeroed((size_t)inputs.count, sizeof *pass->inputs)))
        return tl_failure();
    for (int i = 0; i < inputs.count; i++) {
        TL_TRY(set_edge(&pass->inputs[i], inputs.items[i], "input", i));
        if (!pass->captures)
            TL_TRY(tl_retain_grad(inputs.items[i]));
        int64_t task = tl_walk_find(&pass->walk, pass->inputs[i].edge.node);
        if (task != TL_NO_NODE_TASK) {
            pass->inputs[i].wanted_by = pass->walk.tasks[task].wanted_by;
            pass->walk.tasks[task].wanted_by = i + 1;
        }
    }
    return TL_OK;
}

/* Marks the nodes that must run: those that lead to a wanted or awaited node. Sorts the tasks
 * topologically into `order`, then visits them in reverse. */
static void prune(tl_pass *pass, int64_t *order)
{
    tl_graph_walk *walk = &pass->walk;
    int64_t listed = 0;
    for (int64_t i = 0; i < walk->task_count; i++)
        if (walk->tasks[i].waiting_for == 0)
            order[listed++] = i;
    for (int64_t at = 0; at < listed; at++) {
        const tl_node_task *task = &walk->tasks[order[at]];
        for (int i = 0; i < task->node->input_count; i++) {
            int64_t target = walk->targets[task->first_edge + i];
            if (target != TL_NO_NODE_TASK && --walk->tasks[target].waiting_for == 0)
                order[listed++] = target;
        }
    }
    while (listed-- > 0) {
        tl_node_task *task = &walk->tasks[order[listed]];
        task->runs = task->node->awaited ||
                     (task->wanted_by && !pass->captures && tl_is_accumulator(task->node));
        for (int i = 0; i < task->node->input_count; i++) {
            int64_t *target = &walk->targets[task->first_edge + i];
            if (*target == TL_NO_NODE_TASK)
                continue;
            tl_node_task *next = &walk->tasks[*target];
            if (next->runs || next->wanted_by) {
                task->runs = true;
                next->waiting_for++;
            } else {
                *target = TL_NO_NODE_TASK;
            }
        }
    }
}

static tl_status allocate_scratch(tl_pass *pass)
{
    const tl_graph_walk *walk = &pass->walk;
    bool is_allocated =
        (pass->sums = tl_allocate_zeroed((size_t)walk->output_count, sizeof(void *))) &&
        (pass->ready = tl_allocate((size_t)walk->task_count * sizeof *pass->ready)) &&
        (pass->results = tl_allocate((size_t)walk->max_inputs * sizeof(void *))) &&
        (pass->unpacked = tl_allocate((size_t)walk->max_saved * sizeof(void *))) &&
        (pass->opened = tl_allocate((size_t)walk->max_saved * sizeof(void *))) &&
        (pass->needs = tl_allocate((size_t)walk->max_inputs * sizeof *pass->needs));
    return is_allocated ? TL_OK : tl_failure();
}

tl_pass *tl_plan_pass(tl_tensors outputs, tl_tensors inputs, const tl_backward_options *options,
                      bool captures)
{
    static atomic_llong next_id;
    TL_OPERATOR(captures ? "grad" : "backward");
    if (!tl_list_present(outputs) || !tl_list_present(inputs))
        return NULL;
    if (captures && inputs.count == 0)
        return tl_fail_null(TL_ERR_VALUE, "got no inputs to differentiate with respect to");
    tl_pass *pass = tl_scope_adopt(tl_object_new(&pass_type, sizeof *pass));
    if (!pass)
        return NULL;
    pass->id = next_id++;
    pass->origin = tl_current_origin();
    pass->captures = captures;
    pass->creates_graph = options->create_graph;
    pass->keeps_graph = options->retain_graph || (options->create_graph && !options->release_graph);

    bool was_enabled = tl_set_grad_enabled(options->create_graph);
    bool was_inference = tl_set_inference_mode(false);
    bool failed = plan_roots(pass, outputs, options->gradients) || plan_companions(pass) ||
                  plan_inputs(pass, inputs) || allocate_scratch(pass);
    tl_set_inference_mode(was_inference);
    tl_set_grad_enabled(was_enabled);
    if (failed)
        return NULL;

    if (inputs.count > 0)
        prune(pass, pass->ready);
    else
        for (int64_t i = 0; i < pass->walk.task_count; i++)
            pass->walk.tasks[i].runs = true;
    return TL_RESULT(pass);
}

static const tl_backward_options default_options;

tl_status tl_backward_from(tl_tensors outputs, const tl_backward_options *options)
{
    TL_OPERATOR(NULL);
    options = options ? options : &default_options;
    tl_pass *pass = tl_plan_pass(outputs, options->inputs, options, false);
    return pass ? tl_run_pass(pass) : tl_failure();
}

tl_status tl_backward(tl_tensor *loss)
{
    TL_OPERATOR(NULL);
    return tl_backward_from(TL_TENSORS(loss), NULL);
}

tl_tensors tl_gradients(tl_tensors outputs, tl_tensors inputs, const tl_backward_options *options)
{
    TL_OPERATOR(NULL);
    options = options ? options : &default_options;
    tl_pass *pass = tl_plan_pass(outputs, inputs, options, true);
    tl_tensor **grads = pass ? tl_list_new(inputs.count) : NULL;
    if (!grads || tl_run_pass(pass))
        return TL_FAILED_LIST;
    for (int i = 0; i < inputs.count; i++) {
        grads[i] = pass->inputs[i].grad ? tl_retain(pass->inputs[i].grad) : TL_NONE;
        if (grads[i] == TL_NONE && !options->allow_unused) {
            tl_fail(TL_ERR_AUTOGRAD,
                    "grad: input %d, of shape %s, appears to not have been used in the graph; pass "
                    "allow_unused=True if that is expected",
                    i, tl_shape_string(inputs.items[i]).text);
            return TL_FAILED_LIST;
        }
    }
    return TL_LIST_RESULT(grads);
}
