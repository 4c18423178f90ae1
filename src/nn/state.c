/* The tensors of a tree of modules, by dotted name. */
#include "nn/module.h"
#include "nn/named.h"
#include "tensor/tensor.h"

typedef struct {
    int kinds;
    bool is_distinct;
    tl_named_tensor *items;
    int count;
} collection;

static size_t count_tensors(const tl_module *module)
{
    size_t count = 0;
    for (int i = 0; i < module->member_count; i++)
        count += module->members[i].kind == TL_CHILD ? count_tensors(module->members[i].handle) : 1;
    return count;
}

static bool holds(const collection *found, const tl_tensor *tensor)
{
    for (int i = 0; i < found->count; i++)
        if (found->items[i].tensor == tensor)
            return true;
    return false;
}

static tl_status collect_from(const tl_module *module, const char *prefix, collection *found)
{
    for (int i = 0; i < module->member_count; i++) {
        const tl_member *member = &module->members[i];
        tl_text text = {0};
        tl_text_add(&text, "%s%s%s", prefix, *prefix ? "." : "", member->name);
        const char *name = tl_text_finish(&text);
        if (!name)
            return tl_failure();
        if (member->kind == TL_CHILD)
            TL_TRY(collect_from(member->handle, name, found));
        else if (member->kind & found->kinds &&
                 !(found->is_distinct && holds(found, member->handle)))
            found->items[found->count++] = (tl_named_tensor){name, member->handle};
    }
    return TL_OK;
}

/* The list and its names belong to the innermost scope. */
static tl_named_tensors collect(const tl_module *module, int kinds, bool is_distinct)
{
    if (!module) {
        tl_failure();
        return TL_FAILED_NAMES;
    }
    collection found = {kinds, is_distinct};
    found.items = tl_scope_allocate(count_tensors(module), sizeof *found.items);
    if (!found.items || collect_from(module, "", &found))
        return TL_FAILED_NAMES;
    return (tl_named_tensors){found.items, found.count};
}

tl_named_tensors tl_named_parameters(tl_module *module)
{
    return collect(module, TL_PARAMETER, true);
}

tl_named_tensors tl_named_buffers(tl_module *module)
{
    return collect(module, TL_BUFFER, true);
}

tl_named_tensors tl_state_dict(tl_module *module)
{
    return collect(module, TL_PARAMETER | TL_BUFFER, false);
}

tl_tensors tl_parameters(tl_module *module)
{
    tl_named_tensors named = tl_named_parameters(module);
    tl_tensor **items = named.items ? tl_scope_allocate((size_t)named.count, sizeof *items) : NULL;
    if (!items)
        return TL_FAILED_LIST;
    for (int i = 0; i < named.count; i++)
        items[i] = named.items[i].tensor;
    return (tl_tensors){items, named.count};
}

tl_status tl_load_state_dict(tl_module *module, tl_named_tensors state)
{
    TL_OPERATOR("load_state_dict");
    tl_named_tensors own = tl_state_dict(module), sorted = tl_sorted_by_name(state);
    TL_TRY(tl_check_state(own, sorted, "module"));
    bool was_enabled = tl_set_grad_enabled(false);
    tl_status status = TL_OK;
    for (int i = 0; !status && i < own.count; i++)
        status = tl_status_of(
            tl_copy_(own.items[i].tensor, tl_look_up(sorted, own.items[i].name), false));
    tl_set_grad_enabled(was_enabled);
    return status;
}

static tl_tensor *converted(tl_tensor *tensor, tl_tensor_options options)
{
    if (!tl_is_floating_point(tensor))
        options.dtype = TL_DTYPE_AUTO;
    if ((options.memory_format == TL_CHANNELS_LAST && tl_ndim(tensor) != 4) ||
        (options.memory_format == TL_CHANNELS_LAST_3D && tl_ndim(tensor) != 5))
        options.memory_format = TL_PRESERVE_FORMAT;
    return tl_to(tl_detach(tensor), &options);
}

tl_module *tl_module_to(tl_module *module, const tl_tensor_options *options)
{
    TL_OPERATOR("module_to");
    tl_tensor_options wanted = options ? *options : (tl_tensor_options){0};
    if (wanted.dtype != TL_DTYPE_AUTO && !tl_is_floating(wanted.dtype))
        return tl_fail_null(TL_ERR_TYPE, "dtype must be floating point, but is %s",
                            tl_dtype_name(wanted.dtype));
    tl_named_tensors own = collect(module, TL_PARAMETER | TL_BUFFER, true);
    tl_tensor **data = own.items ? tl_scope_allocate((size_t)own.count, sizeof *data) : NULL;
    if (!data)
        return NULL;
    /* All copies come first, so that running out of memory leaves the module whole. */
    for (int i = 0; i < own.count; i++) {
        data[i] = converted(own.items[i].tensor, wanted);
        if (!data[i])
            return NULL;
    }
    for (int i = 0; i < own.count; i++)
        if (tl_set_grad(own.items[i].tensor, TL_NONE) || tl_set_data(own.items[i].tensor, data[i]))
            return NULL;
    return module;
}
