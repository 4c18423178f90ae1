/* The tree of modules that holds a model's weights. A dotted name becomes a path in it, so the
 * state dict has the file's names, in the file's order. */
#include "io/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PATH_STEPS = 32 };

typedef struct {
    const char *path; /* what is left of it, beneath the module that is being made */
    onnx_value *value;
} weight;

typedef struct {
    const char *name;
    int position;
    onnx_value *value;
    tl_module *child;
} member;

/* A dot sorts before all else, so the weights of one module are adjacent. */
static int compare_paths(const void *a, const void *b)
{
    const weight *first = a, *second = b;
    const unsigned char *p = (const unsigned char *)first->path,
                        *q = (const unsigned char *)second->path;
    for (; *p && *p == *q; p++)
        q++;
    int order = (*p == '.' ? 1 : 2 * *p) - (*q == '.' ? 1 : 2 * *q);
    return order ? order : second->value->slot - first->value->slot;
}

static int compare_positions(const void *a, const void *b)
{
    return ((const member *)a)->position - ((const member *)b)->position;
}

/* Whether `path` is the first `length` bytes of `start`, or lies beneath them. */
static bool is_within(const char *path, const char *start, size_t length)
{
    return strncmp(path, start, length) == 0 && (!path[length] || path[length] == '.');
}

/* A name that cannot be a path has its dots replaced. */
static const char *path_for(onnx_reader *reader, const char *name)
{
    int steps = 1;
    size_t length = strlen(name);
    for (const char *c = name; *c; c++)
        steps += *c == '.';
    if (steps <= MAX_PATH_STEPS && length && *name != '.' && name[length - 1] != '.' &&
        !strstr(name, ".."))
        return name;
    char *flat = tl_onnx_allocate(reader, (int64_t)length + 1, 1);
    for (size_t i = 0; flat && i < length; i++)
        flat[i] = (char)(name[i] == '.' ? '_' : name[i]);
    return flat;
}

/* A path that another weight has, or lies beneath, gets a number. */
static tl_status sort_distinct(onnx_reader *reader, weight *weights, int count)
{
    for (int pass = 0; pass < 2; pass++) {
        qsort(weights, (size_t)count, sizeof *weights, compare_paths);
        for (weight *w = weights; w + 1 < weights + count; w++) {
            if (!is_within(w[1].path, w->path, strlen(w->path)))
                continue;
            if (pass == 1)
                return tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "has two weights at '%s'",
                                      tl_io_shown(w->path).text);
            if (!(w->path = tl_onnx_format(reader, "%s#%d", w->path, w->value->slot)))
                return tl_last_status();
        }
    }
    return TL_OK;
}

static tl_tensor *refuse_to_run(tl_module *self, tl_tensor *input, void *data)
{
    tl_raise(TL_ERR_UNSUPPORTED, "a part of an ONNX model only holds weights, and cannot be run");
    return NULL;
}

static tl_status list_members(const member *members, int count, tl_module_parts *parts)
{
    tl_named_tensor *tensors = tl_scope_allocate(2 * (size_t)count, sizeof *tensors);
    tl_module **children = tensors ? tl_scope_allocate((size_t)count, sizeof(void *)) : NULL;
    const char **names = children ? tl_scope_allocate((size_t)count, sizeof *names) : NULL;
    if (!names)
        return tl_last_status();
    parts->parameters.items = tensors;
    parts->buffers.items = tensors + count;
    parts->children = (tl_modules){children, 0, names};
    for (const member *m = members; m < members + count; m++) {
        if (m->child) {
            names[parts->children.count] = m->name;
            children[parts->children.count++] = m->child;
        } else {
            int at = m->value->kind == ONNX_PARAMETER ? parts->parameters.count++
                                                      : count + parts->buffers.count++;
            tensors[at] = (tl_named_tensor){m->name, m->value->stored};
        }
    }
    return TL_OK;
}

static tl_module *module_of(onnx_reader *reader, weight *weights, int count, bool is_root);

/* Makes a member from the first weight, and those that share the first step of its path. Returns
 * how many that is, or 0 on failure. */
static int take_member(onnx_reader *reader, weight *weights, int count, member *made)
{
    const char *path = weights->path;
    size_t length = strcspn(path, ".");
    *made = (member){path, weights->value->slot, weights->value};
    if (!path[length])
        return 1;
    int taken = 0;
    for (; taken < count && is_within(weights[taken].path, path, length); taken++) {
        weights[taken].path += length + 1;
        if (weights[taken].value->slot < made->position)
            made->position = weights[taken].value->slot;
    }
    made->name = tl_onnx_format(reader, "%.*s", (int)length, path);
    made->child = made->name ? module_of(reader, weights, taken, false) : NULL;
    return made->child ? taken : 0;
}

static tl_module *module_of(onnx_reader *reader, weight *weights, int count, bool is_root)
{
    member *members = tl_scope_allocate((size_t)count, sizeof *members);
    if (!members)
        return NULL;
    int member_count = 0;
    for (int at = 0, taken; at < count; at += taken)
        if (!(taken = take_member(reader, weights + at, count - at, &members[member_count++])))
            return NULL;
    qsort(members, (size_t)member_count, sizeof *members, compare_positions);
    tl_module_parts parts = {is_root ? tl_onnx_forward : refuse_to_run};
    if (list_members(members, member_count, &parts))
        return NULL;
    if (is_root) {
        parts.payload = (tl_payload){reader->model, tl_onnx_free_model};
        reader->model = NULL;
    }
    tl_module *module = tl_nn_custom(&parts);
    for (int i = 0; module && i < member_count; i++)
        if (!members[i].child)
            members[i].value->owner = module;
    return module;
}

static bool is_weight(const onnx_value *value)
{
    return value->stored && value->kind != ONNX_CONSTANT;
}

tl_module *tl_onnx_make_module(onnx_reader *reader)
{
    onnx_model *model = reader->model;
    int count = 0;
    for (const onnx_value *value = model->values; value; value = value->next)
        count += is_weight(value);
    if (count > ONNX_MAX_WEIGHTS) {
        tl_onnx_refuse(reader, TL_ERR_UNSUPPORTED, "has %d weights, but the limit is %d", count,
                       ONNX_MAX_WEIGHTS);
        return NULL;
    }
    weight *weights = tl_scope_allocate((size_t)count, sizeof *weights), *next = weights;
    if (!weights)
        return NULL;
    for (onnx_value *value = model->values; value; value = value->next) {
        if (!is_weight(value))
            continue;
        *next = (weight){path_for(reader, value->name), value};
        if (!next++->path)
            return NULL;
        model->weight = value->stored;
    }
    model->weight_dtype = tl_dtype_of(model->weight);
    tl_module *module =
        sort_distinct(reader, weights, count) ? NULL : module_of(reader, weights, count, true);
    return module && !tl_set_training(module, model->was_training) ? module : NULL;
}
