/* The note that says where a backward pass failed. */
#include "autograd/node.h"

static void describe_info(tl_text *text, const tl_output_info *info)
{
    tl_text_add(text, "%s %s with strides %s", tl_dtype_name(info->dtype),
                tl_ints_string(tl_info_shape(info)).text,
                tl_ints_string((tl_ints){info->strides, info->ndim}).text);
}

static void describe_node_origin(tl_text *text, const tl_node *node)
{
    bool has_own_line = !node->ancestor_name || node->origin.site != node->ancestor_origin.site;
    if (has_own_line) {
        tl_text_add(text, tl_is_accumulator(node) ? "The leaf has required grad since\n"
                                                  : "Its forward call was made at\n");
        tl_describe_origin(text, node->origin);
    }
    if (node->ancestor_name) {
        tl_text_add(text, "%s during the backward pass of %s, whose forward call was made at\n",
                    has_own_line ? "\nThat was" : "It was recorded", node->ancestor_name);
        tl_describe_origin(text, node->ancestor_origin);
    }
}

const char *tl_node_origin(const tl_node *node)
{
    if (!node)
        return NULL;
    tl_text text = {0};
    tl_describe_origin(&text, node->origin);
    return tl_text_finish(&text);
}

void tl_explain_failure(tl_node *node, tl_tensor *const *grads, const tl_node *sender)
{
    enum { MAX_LISTED = 8 };
    node->has_failed = true;
    tl_text text = {0};
    tl_text_add(&text, "In the backward pass, at node %s:\n", node->name);
    for (int i = 0; i < node->input_count && i < MAX_LISTED; i++) {
        if (!node->inputs[i].node)
            continue;
        tl_text_add(&text, "  input %d: ", i);
        describe_info(&text, tl_edge_info(node->inputs[i]));
        tl_text_add(&text, "\n");
    }
    for (int i = 0; i < node->output_count && i < MAX_LISTED; i++) {
        if (!node->outputs[i].dtype)
            continue;
        tl_text_add(&text, "  output %d: ", i);
        describe_info(&text, &node->outputs[i]);
        if (tl_exists(grads[i])) {
            tl_text_add(&text, "; its gradient: ");
            tl_describe_tensor(&text, grads[i]);
        }
        tl_text_add(&text, "\n");
    }
    describe_node_origin(&text, node);
    if (sender && tl_is_accumulator(node)) {
        tl_text_add(&text, "\nThe gradient came from %s. ", sender->name);
        describe_node_origin(&text, sender);
    }
    tl_add_note(&text);
}
