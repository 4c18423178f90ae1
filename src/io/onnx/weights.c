/* Which initializers are weights. ONNX does not say, so this goes by how they are used. */
#include "io/onnx/reader.h"

#include <string.h>

#include "io/onnx/ops/operator.h"

enum { MAX_UNTIED_BYTES = 64 << 10 };

/* The bits of a value's `uses`. */
enum { AS_DATA = 1, AS_WEIGHT = 2, AS_STATISTIC = 4, AS_SETTING = 8 };

/* Tools that simplify a graph turn Constant nodes into initializers, under the same names. */
static bool may_be_weight(const onnx_value *value)
{
    return tl_is_floating_point(value->stored) && value->kind != ONNX_CONSTANT &&
           !strstr(value->name, "Constant_");
}

static onnx_value *copy_of(onnx_reader *reader, const onnx_value *value, const char *name)
{
    tl_tensor *stored = value->stored;
    onnx_value *copy = tl_onnx_charge(reader, tl_numel(stored), tl_dtype_size(tl_dtype_of(stored)))
                           ? NULL
                           : tl_onnx_new_value(reader, name);
    if (!copy ||
        !(copy->stored = tl_onnx_keep(reader->model, tl_clone(stored, TL_PRESERVE_FORMAT))))
        return NULL;
    copy->kind = value->kind;
    return copy;
}

onnx_value *tl_onnx_untie(onnx_reader *reader, onnx_value *value, const char *name)
{
    if (reader->has_labels || !may_be_weight(value) ||
        tl_numel(value->stored) * (int64_t)tl_dtype_size(tl_dtype_of(value->stored)) >
            MAX_UNTIED_BYTES)
        return value;
    return copy_of(reader, value, name);
}

static bool is_same_weight(const onnx_value *a, const onnx_value *b)
{
    return a == b || !((a->stored && may_be_weight(a)) || (b->stored && may_be_weight(b)));
}

/* Exporters merge initializers that are equal, so one shared statistic does not prove this. */
static bool is_same_norm(const onnx_node *a, const onnx_node *b)
{
    return is_same_weight(a->inputs[1], b->inputs[1]) &&
           is_same_weight(a->inputs[2], b->inputs[2]) && a->inputs[3] == b->inputs[3] &&
           a->inputs[4] == b->inputs[4] && a->inputs[3] != a->inputs[4];
}

static void count_norm_calls(const onnx_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        onnx_value *value = node->inputs[i];
        if (tl_onnx_role(node->op, i) != 's')
            continue;
        value->norm = value->norm ? value->norm : node;
        value->norm_calls += is_same_norm(value->norm, node);
    }
}

/* Running statistics are written in place, so only the calls of one batch norm may share them. */
static tl_status untie_statistics(onnx_reader *reader, onnx_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        onnx_value *value = node->inputs[i];
        if (tl_onnx_role(node->op, i) != 's' || !may_be_weight(value) || value->users == 1 ||
            value->users == value->norm_calls)
            continue;
        if (!(node->inputs[i] = copy_of(reader, value, value->name)))
            return tl_last_status();
        value->users--;
        value->norm_calls = 0;
    }
    return TL_OK;
}

static void pass_uses_back(const onnx_node *node)
{
    unsigned results = 0;
    for (int i = 0; i < node->output_count; i++)
        results |= node->outputs[i] ? node->outputs[i]->uses : 0;
    bool has_gradient = results & (AS_DATA | AS_WEIGHT);
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        unsigned *uses = &node->inputs[i]->uses;
        switch (tl_onnx_role(node->op, i)) {
        case 'x': *uses |= has_gradient ? AS_DATA : AS_SETTING; break;
        case 'w': *uses |= has_gradient ? AS_WEIGHT : AS_SETTING; break;
        case 'v': *uses |= results & ~(unsigned)AS_STATISTIC; break;
        case 's': *uses |= AS_STATISTIC; break;
        default: *uses |= AS_SETTING;
        }
    }
}

static onnx_kind kind_of(const onnx_value *value, bool has_labels)
{
    if (!may_be_weight(value))
        return ONNX_CONSTANT;
    if (value->uses & AS_STATISTIC)
        return ONNX_BUFFER;
    if (value->kind)
        return value->kind;
    if (value->uses & AS_WEIGHT)
        return ONNX_PARAMETER;
    /* A scale, a position embedding or the like, unless it is a plain number in a formula, or has
     * the name of a node's output, which a simplifier computed. */
    bool is_fixed = (tl_ndim(value->stored) == 0 && !strchr(value->name, '.')) ||
                    strstr(value->name, "_output_");
    return value->uses == AS_DATA && !has_labels && !is_fixed ? ONNX_PARAMETER : ONNX_CONSTANT;
}

tl_status tl_onnx_classify(onnx_reader *reader)
{
    onnx_model *model = reader->model;
    for (int i = 0; i < model->output_count; i++)
        model->outputs[i].value->uses = AS_DATA;
    for (const onnx_node *node = model->first; node; node = node->next)
        count_norm_calls(node);
    for (onnx_node *node = model->last; node; node = node->previous) {
        if (untie_statistics(reader, node))
            return tl_last_status();
        pass_uses_back(node);
    }
    for (onnx_value *value = model->values; value; value = value->next)
        if (value->stored)
            value->kind = kind_of(value, reader->has_labels);

    /* A batch norm without running statistics, as in weight standardisation, has no modes. */
    for (const onnx_node *node = model->first; node; node = node->next)
        model->was_training |= node->was_training && (!tl_onnx_is(node, "BatchNormalization") ||
                                                      node->inputs[3]->kind == ONNX_BUFFER);
    return TL_OK;
}
