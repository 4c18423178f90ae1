/* Turning a graph's messages into nodes and values. A name must be defined before it is used, as
 * ONNX requires, which also rules out cycles. */
#include "io/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

#include "io/onnx/ops/operator.h"

typedef struct {
    const char *name;
    onnx_value *value; /* NULL until its node has been read */
} symbol;

typedef struct {
    tl_onnx_node_message message;
    const char **outputs;
} unread_node;

typedef struct graph {
    onnx_reader *reader;
    const struct graph *outer;
    int depth;
    onnx_value *guard;
    tl_onnx_graph_message message;
    unread_node *nodes;
    symbol *symbols; /* sorted */
    size_t symbol_count;
} graph;

static tl_status read_body(graph *g, onnx_span span);

onnx_value *tl_onnx_new_value(onnx_reader *reader, const char *name)
{
    onnx_model *model = reader->model;
    onnx_value *value = tl_onnx_allocate(reader, 1, sizeof *value);
    if (value) {
        *value = (onnx_value){model->values, name, model->value_count++};
        model->values = value;
    }
    return value;
}

static void *temporary(onnx_reader *reader, int64_t count, size_t size)
{
    return tl_onnx_charge(reader, count, size) ? NULL : tl_scope_allocate((size_t)count, size);
}

static int compare_symbols(const void *a, const void *b)
{
    return strcmp(((const symbol *)a)->name, ((const symbol *)b)->name);
}

static symbol *find_own(const graph *g, const char *name)
{
    return bsearch(&(symbol){name}, g->symbols, g->symbol_count, sizeof(symbol), compare_symbols);
}

static onnx_value *resolve(const graph *g, const char *name)
{
    const symbol *found = NULL;
    for (const graph *scope = g; scope && !found; scope = scope->outer)
        found = find_own(scope, name);
    if (found && found->value)
        return found->value;
    tl_onnx_refuse(g->reader, TL_ERR_FORMAT, "uses '%s', %s", tl_io_shown(name).text,
                   found ? "before it is computed: the graph has a cycle, or is not sorted"
                         : "which nothing defines");
    return NULL;
}

static void define(const graph *g, const char *name, onnx_value *value)
{
    if (*name)
        find_own(g, name)->value = value;
}

static void declare(graph *g, const char *name, onnx_value *value)
{
    if (*name)
        g->symbols[g->symbol_count++] = (symbol){name, value};
}

static void sort_symbols(graph *g)
{
    qsort(g->symbols, g->symbol_count, sizeof(symbol), compare_symbols);
}

static const char *read_description(onnx_reader *reader, onnx_span span,
                                    tl_onnx_description_message *message)
{
    *message = (tl_onnx_description_message){0};
    return tl_onnx_decode(reader, span, tl_onnx_description_message_fields, message)
               ? NULL
               : tl_onnx_text(reader, message->name, 0);
}

static tl_status declare_initializers(graph *g)
{
    onnx_reader *reader = g->reader;
    if (g->message.sparse_initializers.count)
        return tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                              "has sparse initializers, which are not supported");
    for (int64_t i = 0; i < g->message.initializers.count; i++) {
        const char *name;
        tl_tensor *tensor = tl_onnx_read_tensor(reader, g->message.initializers.spans[i], &name);
        onnx_value *value = tensor ? tl_onnx_new_value(reader, name) : NULL;
        if (!value)
            return tl_last_status();
        value->stored = tensor;
        declare(g, name, value);
    }
    sort_symbols(g);
    return TL_OK;
}

/* An input that has an initializer is a weight, which older files must list as an input too. */
static tl_status declare_inputs(graph *g)
{
    onnx_reader *reader = g->reader;
    onnx_model *model = reader->model;
    const char *subject = reader->subject;
    if (g->outer)
        return g->message.inputs.count
                   ? tl_onnx_refuse(reader, TL_ERR_FORMAT, "has a branch with inputs")
                   : TL_OK;
    if (!(model->inputs = tl_onnx_allocate(reader, g->message.inputs.count, sizeof(onnx_port))))
        return tl_last_status();
    for (int64_t i = 0; i < g->message.inputs.count; i++) {
        tl_onnx_description_message message;
        const char *name = read_description(reader, g->message.inputs.spans[i], &message);
        if (!name)
            return tl_last_status();
        if (find_own(g, name))
            continue;
        onnx_port *port = &model->inputs[model->input_count++];
        port->name = name;
        if (!(port->value = tl_onnx_new_value(reader, name)) ||
            !(reader->subject = tl_onnx_format(reader, "input '%s'", tl_io_shown(name).text)) ||
            tl_onnx_read_type(reader, message.type, port))
            return tl_last_status();
        port->value->port = port;
        reader->subject = subject;
    }
    for (int i = 0; i < model->input_count; i++)
        declare(g, model->inputs[i].name, model->inputs[i].value);
    return TL_OK;
}

static tl_status declare_all(graph *g)
{
    onnx_reader *reader = g->reader;
    onnx_list nodes = g->message.nodes;
    int64_t names = g->message.initializers.count + g->message.inputs.count;
    if (!(g->nodes = temporary(reader, nodes.count, sizeof *g->nodes)))
        return tl_last_status();
    for (int64_t i = 0; i < nodes.count; i++) {
        if (tl_onnx_decode(reader, nodes.spans[i], tl_onnx_node_message_fields,
                           &g->nodes[i].message))
            return tl_last_status();
        names += g->nodes[i].message.outputs.count;
    }
    if (!(g->symbols = temporary(reader, names, sizeof(symbol))) || declare_initializers(g) ||
        declare_inputs(g))
        return tl_last_status();
    for (unread_node *node = g->nodes; node < g->nodes + nodes.count; node++) {
        onnx_list outputs = node->message.outputs;
        if (!(node->outputs = tl_onnx_allocate(reader, outputs.count, sizeof *node->outputs)))
            return tl_last_status();
        for (int64_t i = 0; i < outputs.count; i++) {
            if (!(node->outputs[i] = tl_onnx_text(reader, outputs, i)))
                return tl_last_status();
            declare(g, node->outputs[i], NULL);
        }
    }
    sort_symbols(g);
    for (size_t i = 1; i < g->symbol_count; i++)
        if (compare_symbols(&g->symbols[i - 1], &g->symbols[i]) == 0)
            return tl_onnx_refuse(reader, TL_ERR_FORMAT, "defines '%s' twice",
                                  tl_io_shown(g->symbols[i].name).text);
    return TL_OK;
}

/* PyTorch's newer exporter notes what each initializer was. */
static tl_status read_labels(const graph *g)
{
    static const char key[] = "pkg.torch.export.graph_signature.InputSpec.kind";
    for (int64_t i = 0; i < g->message.descriptions.count; i++) {
        tl_onnx_description_message message;
        const char *name = read_description(g->reader, g->message.descriptions.spans[i], &message);
        if (!name)
            return tl_last_status();
        const symbol *found = find_own(g, name);
        for (int64_t k = 0; found && found->value && k < message.notes.count; k++) {
            tl_metadata_entry note;
            if (tl_onnx_read_note(g->reader, message.notes.spans[k], &note))
                return tl_last_status();
            if (strcmp(note.key, key) != 0 || !tl_is_floating_point(found->value->stored))
                continue;
            found->value->kind = strcmp(note.value, "PARAMETER") == 0 ? ONNX_PARAMETER
                                 : strcmp(note.value, "BUFFER") == 0  ? ONNX_BUFFER
                                                                      : ONNX_CONSTANT;
            g->reader->has_labels |= found->value->kind == ONNX_PARAMETER;
        }
    }
    return TL_OK;
}

static onnx_node *new_node(const graph *g, const onnx_operator *op, int64_t inputs, int64_t outputs)
{
    onnx_node *node = tl_onnx_allocate(g->reader, 1, sizeof *node);
    onnx_value **values =
        node ? tl_onnx_allocate(g->reader, inputs + outputs, sizeof(void *)) : NULL;
    if (!values)
        return NULL;
    *node = (onnx_node){.op = op,
                        .title = g->reader->subject,
                        .inputs = values,
                        .outputs = values + inputs,
                        .guard = g->guard,
                        .input_count = (int)inputs,
                        .output_count = (int)outputs};
    return node;
}

/* Gives the node its outputs, and its place at the end. An output without a name is left out, and
 * without `names` no other node can refer to them. */
static tl_status append(const graph *g, onnx_node *node, const char *const *names)
{
    onnx_model *model = g->reader->model;
    for (int i = 0; i < node->output_count; i++) {
        if (names && !*names[i])
            continue;
        if (!(node->outputs[i] = tl_onnx_new_value(g->reader, names ? names[i] : "")))
            return tl_last_status();
        node->outputs[i]->producer = node;
        define(g, node->outputs[i]->name, node->outputs[i]);
    }
    tl_onnx_describe_outputs(node);
    node->previous = model->last;
    *(model->last ? &model->last->next : &model->first) = node;
    model->last = node;
    return TL_OK;
}

static onnx_value *resolve_output(const graph *g, int index, const char **name)
{
    tl_onnx_description_message message;
    *name = read_description(g->reader, g->message.outputs.spans[index], &message);
    return *name ? resolve(g, *name) : NULL;
}

/* An If becomes a node that gives the guard of one branch, both branches, and a node that takes the
 * results of the one that ran. */
static tl_status read_if(const graph *g, const onnx_node *node, const char *const *names)
{
    static const char *const branches[] = {"then_branch", "else_branch"};
    int count = node->output_count;
    if (g->depth == ONNX_MAX_NESTING)
        return tl_onnx_refuse(g->reader, TL_ERR_UNSUPPORTED, "is nested more than %d deep",
                              ONNX_MAX_NESTING);
    onnx_node *fork = new_node(g, &tl_onnx_fork, 1, 2);
    onnx_node *join = fork ? new_node(g, &tl_onnx_join, 1 + 2 * (int64_t)count, count) : NULL;
    if (!join || append(g, fork, NULL))
        return tl_last_status();
    fork->inputs[0] = node->inputs[0];
    join->inputs[0] = fork->outputs[0];
    for (int side = 0; side < 2; side++) {
        graph branch = {g->reader, g, g->depth + 1, fork->outputs[side]};
        if (read_body(&branch, tl_onnx_attribute(node, branches[side])->graph))
            return tl_last_status();
        if (branch.message.outputs.count != count)
            return tl_onnx_refuse(g->reader, TL_ERR_FORMAT,
                                  "has %d outputs, but its %s has %" PRId64, count, branches[side],
                                  branch.message.outputs.count);
        const char *name;
        for (int i = 0; i < count; i++)
            if (!(join->inputs[1 + side * count + i] = resolve_output(&branch, i, &name)))
                return tl_last_status();
    }
    return append(g, join, names);
}

static tl_tensor *constant_of(const onnx_attribute *value)
{
    float real = (float)value->real;
    if (value->integers || value->reals)
        return value->reals ? tl_from_values(value->reals, TL_F32, TL_INTS(value->count))
                            : tl_from_values(value->integers, TL_I64, TL_INTS(value->count));
    if (strcmp(value->name, "value_int") == 0)
        return tl_from_values(&value->integer, TL_I64, TL_NO_INTS);
    return value->tensor ? value->tensor : tl_from_values(&real, TL_F32, TL_NO_INTS);
}

static onnx_value *read_constant(onnx_reader *reader, const onnx_node *node, const char *name)
{
    if (node->attribute_count != 1) {
        tl_onnx_refuse(reader, TL_ERR_FORMAT, "has %d values, but needs one",
                       node->attribute_count);
        return NULL;
    }
    onnx_value *value = tl_onnx_new_value(reader, name);
    if (!value || !(value->stored = tl_onnx_keep(reader->model, constant_of(node->attributes))))
        return NULL;
    value->kind = ONNX_CONSTANT;
    return value;
}

static const onnx_operator *find_operator(onnx_reader *reader, const char *domain, const char *name)
{
    int64_t opset = reader->model->opset;
    const onnx_operator *op = tl_onnx_find_operator(name);
    if (*domain && strcmp(domain, "ai.onnx") != 0)
        tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "is of the domain '%s', which is not supported",
                       tl_io_shown(domain).text);
    else if (!op)
        tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "has an operator that is not supported");
    else if (opset < op->since || opset > ONNX_NEWEST_OPSET)
        tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED,
                       "is of opset %" PRId64 ", but is supported from opset %d to %d", opset,
                       op->since, ONNX_NEWEST_OPSET);
    else
        return op;
    return NULL;
}

static tl_status read_operands(const graph *g, const unread_node *unread, onnx_node *node)
{
    const onnx_operator *op = node->op;
    for (int i = 0; i < node->input_count || tl_onnx_needs_operand(op, i, 0); i++) {
        const char *name = tl_onnx_text(g->reader, unread->message.inputs, i);
        if (!name || (*name && !(node->inputs[i] = resolve(g, name))))
            return tl_last_status();
        if (*name && !tl_onnx_role(op, i))
            return tl_onnx_refuse(g->reader, TL_ERR_UNSUPPORTED,
                                  "has an input %d, which is not supported", i);
        if (!*name && tl_onnx_needs_operand(op, i, node->input_count))
            return tl_onnx_refuse(g->reader, TL_ERR_FORMAT, "lacks its input %d", i);
    }
    if (node->output_count == 0)
        return tl_onnx_refuse(g->reader, TL_ERR_FORMAT, "has no outputs");
    for (int i = 1; i < node->output_count; i++)
        if (i > op->more_outputs && *unread->outputs[i])
            return tl_onnx_refuse(g->reader, TL_ERR_UNSUPPORTED,
                                  "has an output %d, which is not supported", i);
    /* Trailing outputs without names are as if left out, unless their number is what counts. */
    while (op->more_outputs != INT_MAX && node->output_count > 1 &&
           !*unread->outputs[node->output_count - 1])
        node->output_count--;
    return TL_OK;
}

static tl_status read_node(const graph *g, const unread_node *unread)
{
    onnx_reader *reader = g->reader;
    const tl_onnx_node_message *message = &unread->message;
    const char *name, *op_name, *domain;
    if (!(name = tl_onnx_text(reader, message->name, 0)) ||
        !(op_name = tl_onnx_text(reader, message->op, 0)) ||
        !(domain = tl_onnx_text(reader, message->domain, 0)))
        return tl_last_status();
    bool is_nameless = !*name && message->outputs.count;
    reader->subject = tl_onnx_format(
        reader, "%s '%s' (%.64s)", is_nameless ? "the node of" : "node",
        tl_io_shown(is_nameless ? unread->outputs[0] : name).text, tl_io_shown(op_name).text);
    const onnx_operator *op = reader->subject ? find_operator(reader, domain, op_name) : NULL;
    onnx_node *node = op ? new_node(g, op, message->inputs.count, message->outputs.count) : NULL;
    if (!node || read_operands(g, unread, node) ||
        tl_onnx_read_attributes(reader, message->attributes, node))
        return tl_last_status();
    const char *fault = op->prepare ? op->prepare(node) : NULL;
    if (fault)
        return tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "%s", fault);

    if (tl_onnx_is(node, "If"))
        return read_if(g, node, unread->outputs);
    /* The sum or the like of one input is that input, which may be a running statistic. */
    if (op->binary && node->input_count == 1) {
        define(g, unread->outputs[0], node->inputs[0]);
        return TL_OK;
    }
    if (!tl_onnx_is(node, "Constant") && !tl_onnx_is(node, "Identity"))
        return append(g, node, unread->outputs);
    onnx_value *value = tl_onnx_is(node, "Constant")
                            ? read_constant(reader, node, unread->outputs[0])
                            : tl_onnx_untie(reader, node->inputs[0], unread->outputs[0]);
    define(g, unread->outputs[0], value);
    return value ? TL_OK : tl_last_status();
}

static tl_status read_body(graph *g, onnx_span span)
{
    const char *subject = g->reader->subject;
    if (tl_onnx_decode(g->reader, span, tl_onnx_graph_message_fields, &g->message) ||
        declare_all(g) || read_labels(g))
        return tl_last_status();
    for (int64_t i = 0; i < g->message.nodes.count; i++) {
        if (read_node(g, &g->nodes[i]))
            return tl_last_status();
        g->reader->subject = subject;
    }
    return TL_OK;
}

tl_status tl_onnx_read_graph(onnx_reader *reader, onnx_span span)
{
    onnx_model *model = reader->model;
    graph g = {reader};
    if (read_body(&g, span))
        return tl_last_status();
    if (!g.message.outputs.count)
        return tl_onnx_refuse(reader, TL_ERR_FORMAT, "has no outputs");
    if (!(model->outputs = tl_onnx_allocate(reader, g.message.outputs.count, sizeof(onnx_port))))
        return tl_last_status();
    model->output_count = (int)g.message.outputs.count;
    for (int i = 0; i < model->output_count; i++)
        if (!(model->outputs[i].value = resolve_output(&g, i, &model->outputs[i].name)))
            return tl_last_status();
    return TL_OK;
}
