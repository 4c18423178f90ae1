/* Running a model: its nodes in turn, as calls of tallow's operators. Those fuse as they do for any
 * program. Each value is released after its last use. */
#include "io/onnx/graph.h"

#include <string.h>

#include "io/onnx/ops/operator.h"

#define FAILED ((tl_named_tensors){NULL, -1})

typedef struct {
    const onnx_model *model;
    tl_module *module;
    tl_tensor **slots; /* retained, or NULL */
} run;

static tl_tensor *value_of(const run *r, const onnx_value *value)
{
    tl_tensor *tensor = !value ? NULL : value->stored ? value->stored : r->slots[value->slot];
    return tensor ? tensor : TL_NONE;
}

static tl_status set_value(const run *r, const onnx_value *value, tl_tensor *tensor)
{
    tl_ints shape = tl_shape(tensor);
    for (int i = 0; i < shape.count; i++)
        if (shape.values[i] > ONNX_MAX_SIZE)
            return tl_raise(TL_ERR_SHAPE, "a size is %" PRId64 ", but the limit is 2^40",
                            shape.values[i]);
    r->slots[value->slot] = tl_retain(tensor);
    return TL_OK;
}

static void release_if_last(const run *r, const onnx_value *value, const onnx_node *node)
{
    if (value && value->last_user == node) {
        tl_release(r->slots[value->slot]);
        r->slots[value->slot] = NULL;
    }
}

static bool is_data(const onnx_call *call, int i)
{
    return call->in[i] != TL_NONE && tl_onnx_role(call->node->op, i) != 'c';
}

/* Constants and shapes are not the module's, so they stay behind when it is moved or converted.
 * They follow the weights where they meet a tensor that did. */
static tl_status follow_weights(const onnx_call *call)
{
    const onnx_model *model = call->model;
    const tl_device *cpu = tl_device_named("cpu"), *device = cpu;
    tl_dtype converted = tl_dtype_of(model->weight);
    bool converts = false;
    for (int i = 0; i < call->node->input_count; i++) {
        if (call->in[i] != TL_NONE && tl_device_of(call->in[i]) != cpu && is_data(call, i))
            device = tl_device_of(call->in[i]);
        converts |= converted != model->weight_dtype && tl_dtype_of(call->in[i]) == converted;
    }
    for (int i = 0; (converts || device != cpu) && i < call->node->input_count; i++) {
        if (!is_data(call, i))
            continue;
        bool is_host_scalar = call->node->op->binary && tl_ndim(call->in[i]) == 0;
        tl_tensor_options options = {.device = is_host_scalar ? NULL : device};
        if (converts && tl_dtype_of(call->in[i]) == model->weight_dtype)
            options.dtype = converted;
        if (!(call->in[i] = tl_to(call->in[i], &options)))
            return tl_last_status();
    }
    return TL_OK;
}

static tl_status call_operator(const run *r, const onnx_node *node)
{
    enum { ROOM = 2 * ONNX_MIN_OPERANDS };
    int inputs = node->input_count > ONNX_MIN_OPERANDS ? node->input_count : ONNX_MIN_OPERANDS;
    int outputs = node->output_count > ONNX_MIN_OPERANDS ? node->output_count : ONNX_MIN_OPERANDS;
    tl_tensor *room[ROOM];
    tl_tensor **in = inputs + outputs > ROOM
                         ? tl_scope_allocate((size_t)inputs + (size_t)outputs, sizeof(void *))
                         : room;
    if (!in)
        return tl_last_status();
    for (int i = 0; i < inputs + outputs; i++)
        in[i] = i < node->input_count ? value_of(r, node->inputs[i]) : TL_NONE;
    onnx_call call = {r->model, r->module, node, in, in + inputs};
    if (follow_weights(&call) || !(call.out[0] = tl_onnx_apply(&call)))
        return tl_last_status();
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && (!call.out[i] || set_value(r, node->outputs[i], call.out[i])))
            return tl_last_status();
    return TL_OK;
}

static tl_status run_node(const run *r, const onnx_node *node)
{
    tl_scope scope = tl_scope_open();
    bool is_skipped = node->guard && value_of(r, node->guard) == TL_NONE;
    tl_status status = is_skipped ? TL_OK : call_operator(r, node);
    tl_scope_close(scope);
    for (int i = 0; i < node->input_count; i++)
        release_if_last(r, node->inputs[i], node);
    release_if_last(r, node->guard, node);
    if (status && status != TL_ERR_MEMORY)
        return tl_raise(status, "%s: %s", node->title, tl_error_message(tl_last_error()));
    return status;
}

typedef struct {
    char text[TL_MAX_DIMS * 24];
} shape_text;

/* A negative size is dynamic. */
static shape_text format_shape(tl_ints shape)
{
    shape_text result = {"["};
    char *end = result.text + 1;
    for (int i = 0; i < shape.count; i++)
        end += shape.values[i] < 0 ? sprintf(end, "%sany", i ? ", " : "")
                                   : sprintf(end, "%s%" PRId64, i ? ", " : "", shape.values[i]);
    stpcpy(end, "]");
    return result;
}

static tl_status set_input(const run *r, const onnx_port *port, tl_tensor *tensor)
{
    const onnx_model *model = r->model;
    tl_dtype dtype = port->dtype == model->weight_dtype ? tl_dtype_of(model->weight) : port->dtype;
    if (!tensor)
        return tl_io_missing("an input");
    if (tensor == TL_NONE || r->slots[port->value->slot])
        return tl_raise(TL_ERR_VALUE, "input '%s' is %s", tl_io_shown(port->name).text,
                        tensor == TL_NONE ? "TL_NONE" : "given twice");
    if (tl_dtype_of(tensor) != dtype)
        return tl_raise(TL_ERR_DTYPE, "input '%s' is %s, but the model needs %s",
                        tl_io_shown(port->name).text, tl_dtype_name(tl_dtype_of(tensor)),
                        tl_dtype_name(dtype));
    tl_ints shape = tl_shape(tensor);
    bool fits = port->rank < 0 || port->rank == shape.count;
    for (int i = 0; fits && i < port->rank; i++)
        fits = port->sizes[i] < 0 || port->sizes[i] == shape.values[i];
    if (!fits)
        return tl_raise(TL_ERR_SHAPE, "input '%s' is %s, but the model was exported for %s",
                        tl_io_shown(port->name).text, format_shape(shape).text,
                        format_shape((tl_ints){port->sizes, port->rank}).text);
    return set_value(r, port->value, tensor);
}

typedef struct {
    char text[400];
} name_list;

static name_list list_inputs(const onnx_model *model)
{
    name_list list = {""};
    size_t length = 0;
    for (int i = 0; i < model->input_count && length < sizeof list.text; i++)
        length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s'%s'",
                                   i ? ", " : "", tl_io_shown(model->inputs[i].name).text);
    return list;
}

static tl_status set_inputs(const run *r, tl_named_tensors inputs)
{
    const onnx_model *model = r->model;
    if (inputs.count != model->input_count)
        return tl_raise(TL_ERR_VALUE, "got %d inputs, but the model has %d: %s", inputs.count,
                        model->input_count, list_inputs(model).text);
    for (int i = 0; i < inputs.count; i++) {
        const char *name = inputs.items[i].name;
        int at = name ? 0 : i;
        while (name && at < inputs.count && strcmp(model->inputs[at].name, name) != 0)
            at++;
        if (at == inputs.count)
            return tl_raise(TL_ERR_VALUE, "got the input '%s', but the model has %s",
                            tl_io_shown(name).text, list_inputs(model).text);
        if (set_input(r, &model->inputs[at], inputs.items[i].tensor))
            return tl_last_status();
    }
    return TL_OK;
}

/* ONNX knows no layouts, so a result is row-major. It shares no memory with the model. */
static tl_named_tensors collect_outputs(const run *r)
{
    const onnx_model *model = r->model;
    tl_named_tensor *items = tl_scope_allocate((size_t)model->output_count, sizeof *items);
    for (int i = 0; items && i < model->output_count; i++) {
        const onnx_port *port = &model->outputs[i];
        tl_tensor *tensor = value_of(r, port->value);
        size_t size = strlen(port->name) + 1;
        char *name = tl_scope_allocate(size, 1);
        if (!name)
            return FAILED;
        items[i].name = memcpy(name, port->name, size);
        bool is_copied = port->value->stored || port->value->may_view_stored;
        items[i].tensor = is_copied ? tl_clone(tensor, TL_CONTIGUOUS_FORMAT)
                                    : tl_contiguous(tensor, TL_CONTIGUOUS_FORMAT);
        if (!items[i].tensor)
            return FAILED;
    }
    return items ? (tl_named_tensors){items, model->output_count} : FAILED;
}

static tl_named_tensors run_model(const onnx_model *model, tl_module *module,
                                  tl_named_tensors inputs)
{
    run r = {model, module, tl_scope_allocate((size_t)model->value_count, sizeof(void *))};
    if (!r.slots)
        return FAILED;
    tl_status status = set_inputs(&r, inputs);
    for (const onnx_node *node = model->first; node && !status; node = node->next)
        status = run_node(&r, node);
    tl_named_tensors outputs = status ? FAILED : collect_outputs(&r);
    for (int i = 0; i < model->value_count; i++)
        tl_release(r.slots[i]);
    return outputs;
}

tl_tensor *tl_onnx_forward(tl_module *module, tl_tensor *input, void *data)
{
    const onnx_model *model = data;
    if (model->input_count != 1 || model->output_count != 1)
        return ONNX_FAIL(TL_ERR_VALUE,
                         "the model has %d inputs and %d outputs, so it needs tl_forward_onnx()",
                         model->input_count, model->output_count);
    tl_named_tensors outputs = run_model(model, module, TL_NAMED_TENSORS({NULL, input}));
    return outputs.items ? outputs.items[0].tensor : NULL;
}

tl_named_tensors tl_forward_onnx(tl_module *module, tl_named_tensors inputs)
{
    TL_CREDIT(NULL);
    if (!module || inputs.count < 0 || (inputs.count && !inputs.items)) {
        tl_io_missing(module ? "inputs" : "module");
        return FAILED;
    }
    tl_payload payload = tl_module_payload(module);
    if (payload.destroy != tl_onnx_free_model) {
        tl_raise(TL_ERR_TYPE, "tl_forward_onnx() needs a module that tl_load_onnx() gave");
        return FAILED;
    }
    return run_model(payload.data, module, inputs);
}
