#include "io/onnx/ops/operator.h"

#define FAILED ((tl_ints){NULL, -1})

const onnx_operator *tl_onnx_find_operator(const char *name)
{
    static const onnx_operator *const families[] = {
        tl_onnx_control,  tl_onnx_windows,   tl_onnx_shapes,     tl_onnx_elementwise,
        tl_onnx_indexing, tl_onnx_norms,     tl_onnx_reductions, tl_onnx_products,
        tl_onnx_resizing, tl_onnx_recurrent, tl_onnx_vision,     NULL,
    };
    for (const onnx_operator *const *family = families; *family; family++)
        for (const onnx_operator *op = *family; op->name; op++)
            if (strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

char tl_onnx_role(const onnx_operator *op, int index)
{
    for (const char *letter = op->operands; *letter; letter++)
        if (*letter != '?' && (index-- == 0 || letter[1] == '*'))
            return *letter;
    return 0;
}

bool tl_onnx_needs_operand(const onnx_operator *op, int index, int count)
{
    return index < (int)strcspn(op->operands, "?*") || (index < count && strchr(op->operands, '*'));
}

tl_tensor *tl_onnx_apply(const onnx_call *call)
{
    const onnx_operator *op = call->node->op;
    if (op->run)
        return op->run(call);
    tl_tensor *result = call->in[0];
    if (op->unary)
        return op->unary(result);
    for (int i = 1; i < call->node->input_count && call->in[i] != TL_NONE; i++)
        result = op->binary(result, call->in[i]);
    return result;
}

int64_t tl_onnx_int(const onnx_node *node, const char *name, int64_t otherwise)
{
    const onnx_attribute *found = tl_onnx_attribute(node, name);
    return found ? found->integer : otherwise;
}

double tl_onnx_real(const onnx_node *node, const char *name, double otherwise)
{
    const onnx_attribute *found = tl_onnx_attribute(node, name);
    return found ? found->real : otherwise;
}

const char *tl_onnx_string(const onnx_node *node, const char *name, const char *otherwise)
{
    const onnx_attribute *found = tl_onnx_attribute(node, name);
    return found ? found->text : otherwise;
}

tl_ints tl_onnx_ints(const onnx_node *node, const char *name)
{
    const onnx_attribute *found = tl_onnx_attribute(node, name);
    return found ? (tl_ints){found->integers, found->count} : TL_NO_INTS;
}

bool tl_onnx_says(const onnx_node *node, const char *name, const char *value)
{
    return strcmp(tl_onnx_string(node, name, ""), value) == 0;
}

tl_ints tl_onnx_read_ints(tl_tensor *setting)
{
    int64_t count = tl_numel(setting);
    if (!count)
        return TL_NO_INTS;
    if (count > ONNX_MAX_STEP) {
        tl_raise(TL_ERR_SHAPE, "a list has %" PRId64 " integers, but the limit is 2^20", count);
        return FAILED;
    }
    int64_t *values = tl_scope_allocate((size_t)count, sizeof *values);
    return values && !tl_read(setting, TL_I64, values, count) ? (tl_ints){values, (int)count}
                                                              : FAILED;
}

static tl_status read_one(tl_tensor *setting, tl_dtype dtype, void *value)
{
    if (setting == TL_NONE)
        return TL_OK;
    return tl_numel(setting) == 1
               ? tl_read(setting, dtype, value, 1)
               : tl_raise(TL_ERR_SHAPE, "got %" PRId64 " numbers in place of one",
                          tl_numel(setting));
}

tl_status tl_onnx_read_int(tl_tensor *setting, int64_t *value)
{
    return read_one(setting, TL_I64, value);
}

tl_status tl_onnx_read_real(tl_tensor *setting, double *value)
{
    return read_one(setting, TL_F64, value);
}

tl_ints tl_onnx_list(const onnx_call *call, const char *name, int index)
{
    return call->in[index] == TL_NONE ? tl_onnx_ints(call->node, name)
                                      : tl_onnx_read_ints(call->in[index]);
}

int tl_onnx_axis(int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    tl_raise(TL_ERR_INDEX, "axis %" PRId64 " is out of range for %d dimensions", axis, rank);
    return -1;
}

tl_ints tl_onnx_axes(tl_ints axes, int rank)
{
    int count = axes.count ? axes.count : rank;
    int64_t *values = count < 0 ? NULL : tl_scope_allocate((size_t)count, sizeof *values);
    unsigned seen = 0;
    for (int i = 0; values && i < count; i++) {
        if ((values[i] = axes.count ? tl_onnx_axis(axes.values[i], rank) : i) < 0)
            return FAILED;
        if (seen >> values[i] & 1) {
            tl_raise(TL_ERR_ARGUMENT, "axis %" PRId64 " is named twice", values[i]);
            return FAILED;
        }
        seen |= 1u << values[i];
    }
    return values ? (tl_ints){values, count} : FAILED;
}

int64_t tl_onnx_extent(const tl_tensor *x, int start, int end)
{
    int64_t product = 1;
    for (int i = start; i < end; i++)
        product *= tl_shape(x).values[i];
    return product;
}

tl_tensor *tl_onnx_upload(const void *values, tl_dtype dtype, tl_ints shape, const tl_tensor *like)
{
    return like ? tl_to(tl_from_values(values, dtype, shape),
                        &(tl_tensor_options){.device = tl_device_of(like)})
                : NULL;
}
