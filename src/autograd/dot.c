/* A graph as a picture, in Graphviz's DOT language. */
#include "autograd/walk.h"
#include "base/memory.h"

/* Inside a quoted label, so that nothing in `words` is read as markup or as an escape. */
static void add_escaped(tl_text *dot, const char *words)
{
    for (const char *c = words; *c; c++) {
        if (*c == '\n')
            tl_text_add(dot, "\\l");
        else if (*c == '&')
            tl_text_add(dot, "&amp;");
        else if (*c == '"' || *c == '\\')
            tl_text_add(dot, "\\%c", *c);
        else
            tl_text_add(dot, "%c", (unsigned char)*c < ' ' ? ' ' : *c);
    }
}

static void add_node(tl_text *dot, const tl_node *node, int64_t number, const char *name)
{
    tl_text label = {0};
    tl_text_add(&label, "%s%s%s%s\n", name ? name : "", name ? "\n" : "", node->name,
                node->has_failed ? " (failed)" : "");
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i].dtype)
            tl_text_add(&label, "%s %s\n", tl_dtype_name(node->outputs[i].dtype),
                        tl_ints_string(tl_info_shape(&node->outputs[i])).text);
    tl_describe_origin(&label, node->origin);

    tl_text_add(dot, "  n%" PRId64 " [label=\"", number);
    add_escaped(dot, label.data ? label.data : "");
    const char *fill = node->has_failed          ? "salmon"
                       : tl_is_accumulator(node) ? "lightblue"
                                                 : "white";
    tl_text_add(dot, "\\l\", fillcolor=%s];\n", fill);
    dot->is_cut_short |= label.is_cut_short;
    tl_free(label.data);
}

static const char *draw(tl_graph_walk *walk, tl_tensors outputs, tl_tensors named,
                        const char *const *names)
{
    tl_edge edge;
    for (int i = 0; i < outputs.count; i++)
        if (tl_gradient_edge(outputs.items[i], &edge) ||
            (edge.node && tl_walk_from(walk, edge.node)))
            return NULL;
    const char **name_of = tl_scope_allocate((size_t)walk->task_count, sizeof(char *));
    if (!name_of)
        return NULL;
    for (int i = 0; names && i < named.count; i++) {
        if (tl_gradient_edge(named.items[i], &edge))
            return NULL;
        int64_t task = tl_walk_find(walk, edge.node);
        if (task != TL_NO_NODE_TASK)
            name_of[task] = names[i];
    }

    tl_text dot = {0};
    tl_text_add(&dot,
                "digraph autograd {\n  node [shape=box, style=filled, fontname=monospace];\n");
    for (int64_t i = 0; i < walk->task_count; i++) {
        const tl_node_task *task = &walk->tasks[i];
        add_node(&dot, task->node, i, name_of[i]);
        for (int input = 0; input < task->node->input_count; input++) {
            int64_t source = walk->targets[task->first_edge + input];
            if (source != TL_NO_NODE_TASK)
                tl_text_add(&dot, "  n%" PRId64 " -> n%" PRId64 ";\n", source, i);
        }
    }
    tl_text_add(&dot, "}\n");
    return tl_text_finish(&dot);
}

const char *tl_graph_dot(tl_tensors outputs, tl_tensors named, const char *const *names)
{
    if (!tl_list_present(outputs) || !tl_list_present(named))
        return NULL;
    tl_graph_walk walk = {0};
    const char *dot = draw(&walk, outputs, named, names);
    tl_walk_free(&walk);
    return dot;
}
