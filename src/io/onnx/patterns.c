/* Exporters spell out operators that an opset lacks. This puts them together again, so that they
 * take one pass, or none in a convolution's epilogue. Only the last node of a pattern changes. The
 * others are pruned, unless something else uses them. */
#include "io/onnx/reader.h"

#include <math.h>
#include <string.h>

#include "io/onnx/ops/operator.h"

/* Any number of nodes can lead to one tensor or list, so only short ones are looked through. */
enum { MAX_GROUPS = 1024 };

/* The node that a pattern amounts to. */
typedef struct {
    const onnx_operator *op;
    onnx_value *inputs[4];
    onnx_attribute attributes[2];
} match;

static bool is_real_constant(const onnx_value *value)
{
    return value && value->kind == ONNX_CONSTANT && tl_is_floating_point(value->stored);
}

/* NaN unless it is a constant without dimensions. */
static double number_of(const onnx_value *value)
{
    return is_real_constant(value) && tl_ndim(value->stored) == 0 ? tl_item(value->stored) : NAN;
}

static bool is_number(const onnx_value *value, double number)
{
    return fabs(number_of(value) - number) <= 2e-7 * fabs(number);
}

/* The other operand of an Add or a Mul that has `number` for one; else NULL. */
static onnx_value *beside(const onnx_node *node, double number)
{
    return is_number(tl_onnx_input(node, 1), number)   ? tl_onnx_input(node, 0)
           : is_number(tl_onnx_input(node, 0), number) ? tl_onnx_input(node, 1)
                                                       : NULL;
}

/* x * gate(x) */
static match match_gated(onnx_value *x, const onnx_value *gate)
{
    const onnx_node *hard = tl_onnx_made_by(gate, "HardSigmoid");
    if (tl_onnx_input(tl_onnx_made_by(gate, "Sigmoid"), 0) == x)
        return (match){tl_onnx_find_operator("Swish"), {x}};
    if (tl_onnx_input(hard, 0) == x && tl_onnx_is_hardsigmoid(hard))
        return (match){tl_onnx_find_operator("HardSwish"), {x}};
    if (tl_onnx_input(tl_onnx_made_by(tl_onnx_input(tl_onnx_made_by(gate, "Tanh"), 0), "Softplus"),
                      0) == x)
        return (match){tl_onnx_find_operator("Mish"), {x}};
    return (match){0};
}

/* The x of 1 + erf(x / sqrt(2)); else NULL. */
static onnx_value *under_erf(const onnx_value *value)
{
    const onnx_value *scaled =
        tl_onnx_input(tl_onnx_made_by(beside(tl_onnx_made_by(value, "Add"), 1), "Erf"), 0);
    const onnx_node *quotient = tl_onnx_made_by(scaled, "Div");
    return is_number(tl_onnx_input(quotient, 1), M_SQRT2)
               ? tl_onnx_input(quotient, 0)
               : beside(tl_onnx_made_by(scaled, "Mul"), M_SQRT1_2);
}

/* The product of x, 0.5 and 1 + erf(x / sqrt(2)), in any order. */
static match match_gelu(const onnx_value *product, onnx_value *last)
{
    const onnx_node *inner = tl_onnx_made_by(product, "Mul");
    onnx_value *factors[] = {tl_onnx_input(inner, 0), tl_onnx_input(inner, 1), last};
    for (int i = 0; inner && i < 3; i++) {
        onnx_value *x = under_erf(factors[i]), *a = factors[(i + 1) % 3], *b = factors[(i + 2) % 3];
        if (x && ((a == x && is_number(b, 0.5)) || (b == x && is_number(a, 0.5))))
            return (match){tl_onnx_find_operator("Gelu"), {x}};
    }
    return (match){0};
}

/* How many last dimensions a mean is over, and keeps; else 0. */
static int trailing_axes(const onnx_node *mean)
{
    const onnx_attribute *axes = mean ? tl_onnx_attribute(mean, "axes") : NULL;
    if (!axes || axes->count > TL_MAX_DIMS || tl_onnx_input(mean, 1) ||
        !tl_onnx_int(mean, "keepdims", 1))
        return 0;
    for (int i = 0; i < axes->count; i++)
        if (axes->integers[i] != i - axes->count)
            return 0;
    return axes->count;
}

/* d / sqrt(mean(d^2) + eps), where d = x - mean(x) */
static match match_layer_norm(const onnx_node *quotient)
{
    const onnx_node *difference = tl_onnx_made_by(tl_onnx_input(quotient, 0), "Sub");
    const onnx_node *mean = tl_onnx_made_by(tl_onnx_input(difference, 1), "ReduceMean");
    const onnx_node *sum = tl_onnx_made_by(
        tl_onnx_input(tl_onnx_made_by(tl_onnx_input(quotient, 1), "Sqrt"), 0), "Add");
    const onnx_node *variance = tl_onnx_made_by(tl_onnx_input(sum, 0), "ReduceMean");
    const onnx_node *square = tl_onnx_made_by(tl_onnx_input(variance, 0), "Pow");
    int axes = trailing_axes(mean);
    double eps = number_of(tl_onnx_input(sum, 1));
    if (!axes || trailing_axes(variance) != axes ||
        tl_onnx_input(mean, 0) != tl_onnx_input(difference, 0) ||
        tl_onnx_input(square, 0) != tl_onnx_input(quotient, 0) ||
        number_of(tl_onnx_input(square, 1)) != 2 || !(eps >= 0))
        return (match){0};
    return (match){&tl_onnx_spelled_layer_norm,
                   {tl_onnx_input(mean, 0)},
                   {{"axis", .integer = -axes}, {"epsilon", .real = eps}}};
}

/* An exporter makes these up, so they are not weights, whatever they are stored as. */
static bool is_filler(const onnx_value *value, int64_t count, float number)
{
    tl_tensor *stored = value->stored;
    if (tl_dtype_of(stored) != TL_F32 || tl_ndim(stored) != 1 || tl_numel(stored) != count)
        return false;
    const float *elements = tl_data_to_read(stored);
    for (int64_t i = 0; elements && i < count; i++)
        if (elements[i] != number)
            return false;
    return elements;
}

/* A plain instance norm of x as [batch, groups, rest], reshaped again. */
static match match_group_norm(const onnx_node *reshape)
{
    const onnx_node *norm = tl_onnx_made_by(tl_onnx_input(reshape, 0), "InstanceNormalization");
    const onnx_node *grouped = tl_onnx_made_by(tl_onnx_input(norm, 0), "Reshape");
    tl_tensor *shape = grouped ? grouped->inputs[1]->stored : NULL;
    const int64_t *sizes =
        tl_dtype_of(shape) == TL_I64 && tl_numel(shape) == 3 ? tl_data_to_read(shape) : NULL;
    if (!sizes || sizes[0] != 0 || sizes[1] < 1 || sizes[1] > MAX_GROUPS || sizes[2] != -1 ||
        tl_onnx_int(grouped, "allowzero", 0) || !is_filler(norm->inputs[1], sizes[1], 1) ||
        !is_filler(norm->inputs[2], sizes[1], 0))
        return (match){0};
    return (match){&tl_onnx_spelled_group_norm,
                   {grouped->inputs[0], [3] = reshape->inputs[1]},
                   {{"num_groups", .integer = sizes[1]},
                    {"epsilon", .real = tl_onnx_real(norm, "epsilon", 1e-5)}}};
}

/* The scale (at 1) or the bias (at 2) of such a norm, or the bias of a matrix product. */
static match match_affine(const onnx_value *result, onnx_value *operand, int position)
{
    const onnx_node *node = result->users == 1 ? result->producer : NULL;
    if (position == 2 && node && tl_onnx_is(node, "MatMul") && operand->stored)
        return (match){&tl_onnx_spelled_linear, {node->inputs[0], node->inputs[1], operand}};
    if (!node ||
        (node->op != &tl_onnx_spelled_layer_norm && node->op != &tl_onnx_spelled_group_norm) ||
        node->inputs[position] || node->inputs[2])
        return (match){0};
    match longer = {node->op, .attributes = {node->attributes[0], node->attributes[1]}};
    memcpy(longer.inputs, node->inputs, sizeof longer.inputs);
    longer.inputs[position] = operand;
    return longer;
}

static match match_node(const onnx_node *node)
{
    bool is_product = tl_onnx_is(node, "Mul");
    if (tl_onnx_is(node, "Div"))
        return match_layer_norm(node);
    if (tl_onnx_is(node, "Reshape"))
        return match_group_norm(node);
    match found = {0};
    for (int i = 0; (is_product || tl_onnx_is(node, "Add")) && i < 2 && !found.op; i++) {
        onnx_value *a = node->inputs[i], *b = node->inputs[1 - i];
        if (is_product && !(found = match_gated(a, b)).op)
            found = match_gelu(a, b);
        if (!found.op)
            found = match_affine(a, b, is_product ? 1 : 2);
    }
    return found;
}

tl_status tl_onnx_fuse_patterns(onnx_reader *reader)
{
    for (onnx_node *node = reader->model->first; node; node = node->next) {
        if (tl_onnx_is_recurrent(node)) {
            onnx_value **inputs = tl_onnx_allocate(reader, ONNX_RECURRENT_OPERANDS, sizeof(void *));
            if (!inputs)
                return tl_last_status();
            tl_onnx_skip_reordering(node, inputs);
        }
        match found = match_node(node);
        if (!found.op)
            continue;
        match *kept = tl_onnx_allocate(reader, 1, sizeof *kept);
        if (!kept)
            return tl_last_status();
        *kept = found;
        node->op = kept->op;
        node->inputs = kept->inputs;
        node->input_count = sizeof kept->inputs / sizeof(void *);
        node->attributes = kept->attributes;
        node->attribute_count = kept->attributes[0].name ? 2 : 0;
    }
    return TL_OK;
}
