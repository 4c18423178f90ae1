#include "io/onnx/graph.h"

#include <string.h>

/* Memory from tl_scope_allocate(), retained. What it holds follows it. */
typedef struct onnx_block {
    struct onnx_block *next;
    tl_tensor *tensor;
} block;

static block *new_block(block *next, size_t bytes)
{
    block *made = tl_scope_allocate(1, sizeof *made + bytes);
    if (made) {
        tl_retain(tl_memory_handle(made));
        made->next = next;
    }
    return made;
}

onnx_model *tl_onnx_new_model(void)
{
    block *first = new_block(NULL, sizeof(onnx_model));
    if (!first)
        return NULL;
    onnx_model *model = (onnx_model *)(first + 1);
    model->blocks = first;
    return model;
}

void tl_onnx_free_model(void *model)
{
    for (block *next, *each = ((onnx_model *)model)->blocks; each; each = next) {
        next = each->next;
        tl_release(each->tensor);
        tl_release(tl_memory_handle(each));
    }
}

void *tl_onnx_model_allocate(onnx_model *model, size_t bytes)
{
    block *made = new_block(model->blocks, bytes);
    if (!made)
        return NULL;
    model->blocks = made;
    return made + 1;
}

tl_tensor *tl_onnx_keep(onnx_model *model, tl_tensor *tensor)
{
    if (!tensor || !tl_onnx_model_allocate(model, 0))
        return NULL;
    return model->blocks->tensor = tl_retain(tensor);
}

static void count_use(onnx_value *value, const onnx_node *user)
{
    if (value && value->users++ == 0)
        value->last_user = user;
}

static bool drop_unused_outputs(onnx_node *node)
{
    bool is_needed = false;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] && !node->outputs[i]->users)
            node->outputs[i] = NULL;
        is_needed |= node->outputs[i] != NULL;
    }
    return is_needed;
}

void tl_onnx_prune(onnx_model *model)
{
    for (onnx_value *value = model->values; value; value = value->next)
        value->users = 0;
    for (int i = 0; i < model->output_count; i++)
        count_use(model->outputs[i].value, NULL);
    for (onnx_node *node = model->last; node; node = node->previous) {
        if (!drop_unused_outputs(node)) {
            *(node->previous ? &node->previous->next : &model->first) = node->next;
            *(node->next ? &node->next->previous : &model->last) = node->previous;
            continue;
        }
        count_use(node->guard, node);
        for (int i = 0; i < node->input_count; i++)
            count_use(node->inputs[i], node);
    }
    for (onnx_value *value = model->values; value; value = value->next)
        if (!value->users)
            value->stored = NULL;
}

const onnx_attribute *tl_onnx_attribute(const onnx_node *node, const char *name)
{
    for (int i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

tl_dtype tl_onnx_dtype(int64_t number)
{
    static const tl_dtype dtypes[] = {
        [1] = TL_F32,  [2] = TL_U8,   [3] = TL_I8,    [4] = TL_U16,  [5] = TL_I16,
        [6] = TL_I32,  [7] = TL_I64,  [9] = TL_BOOL,  [10] = TL_F16, [11] = TL_F64,
        [12] = TL_U32, [13] = TL_U64, [16] = TL_BF16,
    };
    return (uint64_t)number < sizeof dtypes / sizeof *dtypes ? dtypes[number] : TL_DTYPE_AUTO;
}
