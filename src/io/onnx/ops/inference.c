/* What is known of values before a run, and the refusals that it allows at load time. */
#include "io/onnx/ops/operator.h"

tl_dtype tl_onnx_input_dtype(const onnx_node *node, int index)
{
    const onnx_value *value = tl_onnx_input(node, index);
    return !value          ? TL_DTYPE_AUTO
           : value->stored ? tl_dtype_of(value->stored)
           : value->port   ? value->port->dtype
                           : value->dtype;
}

/* Most operators keep the dtype of their data. */
static tl_dtype result_dtype(const onnx_node *node)
{
    const onnx_attribute *filler = tl_onnx_attribute(node, "value");
    if (filler)
        return tl_dtype_of(filler->tensor);
    if (tl_onnx_is(node, "Cast"))
        return tl_onnx_dtype(tl_onnx_int(node, "to", 0));
    if (tl_onnx_is(node, "Shape") || tl_onnx_is(node, "Size"))
        return TL_I64;
    if (tl_onnx_is(node, "CastLike") || strstr(node->op->name, "Bitwise"))
        return tl_onnx_input_dtype(node, tl_onnx_input(node, 1) ? 1 : 0);
    int data = (int)strcspn(node->op->operands, "xvw");
    return node->op->operands[data] ? tl_onnx_input_dtype(node, data) : TL_DTYPE_AUTO;
}

void tl_onnx_describe_outputs(const onnx_node *node)
{
    bool may_view_stored = false;
    for (int i = 0; i < node->input_count; i++) {
        const onnx_value *value = node->inputs[i];
        if (value && (i == 0 || tl_onnx_role(node->op, i) == 'v'))
            may_view_stored |= value->stored || value->may_view_stored;
    }
    for (int i = 0; i < node->output_count; i++) {
        onnx_value *value = node->outputs[i];
        if (!value)
            continue;
        value->may_view_stored = may_view_stored;
        value->dtype = node->op == &tl_onnx_join             ? tl_onnx_input_dtype(node, 1 + i)
                       : i == 0 || tl_onnx_is(node, "Split") ? result_dtype(node)
                                                             : TL_DTYPE_AUTO;
    }
}

const char *tl_onnx_check_signed(onnx_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (tl_onnx_input_dtype(node, i) == TL_U64)
            return "takes uint64, for which it is not supported";
    return NULL;
}

const char *tl_onnx_check_floating(onnx_node *node)
{
    switch (tl_onnx_input_dtype(node, 0)) {
    case TL_DTYPE_AUTO:
    case TL_F16:
    case TL_BF16:
    case TL_F32:
    case TL_F64: return NULL;
    default: return "interpolates integers, which is not supported";
    }
}

const char *tl_onnx_check_setting(onnx_node *node)
{
    bool has_attribute = tl_onnx_attribute(node, "axes") || tl_onnx_attribute(node, "split") ||
                         tl_onnx_attribute(node, "ratio");
    return has_attribute && tl_onnx_input(node, 1)
               ? "has one setting both as an attribute and as an input"
               : NULL;
}
