/* Making modules, and running them. */
#include "nn/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/origin.h"
#include "tensor/tensor.h"

enum { DEEPEST_NESTING = 100 };

static void module_finalize(void *self)
{
    tl_module *module = self;
    for (int i = 0; i < module->member_count; i++)
        tl_free(module->members[i].name);
}

static void module_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_module *module = self;
    visit(module->payload, context);
    for (int i = 0; i < module->member_count; i++)
        visit(module->members[i].handle, context);
}

static const tl_object_type module_type = {module_finalize, module_references};

static const tl_member *find_member(const tl_module *module, const char *name, size_t length)
{
    for (int i = 0; i < module->member_count; i++) {
        const char *candidate = module->members[i].name;
        if (strncmp(candidate, name, length) == 0 && !candidate[length])
            return &module->members[i];
    }
    return NULL;
}

static tl_status add_member(tl_module *module, tl_member_kind kind, const char *name, void *handle)
{
    if (!handle)
        return tl_failure();
    if (!name || !*name || strchr(name, '.'))
        return tl_fail(TL_ERR_VALUE, "a member's name is not empty and has no dot, but got '%s'",
                       name ? name : "");
    if (!tl_exists(handle))
        return tl_fail(TL_ERR_TYPE, "member '%s' is TL_NONE", name);
    size_t length = strlen(name);
    char *copy = tl_allocate(length + 1);
    if (!copy)
        return tl_failure();
    memcpy(copy, name, length + 1);
    module->members[module->member_count++] = (tl_member){kind, copy, tl_retain(handle)};
    return TL_OK;
}

static tl_status add_tensors(tl_module *module, tl_member_kind kind, tl_named_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++) {
        tl_named_tensor item = tensors.items[i];
        TL_TRY(add_member(module, kind, item.name, item.tensor));
        if (kind == TL_PARAMETER && !tl_is_leaf(item.tensor))
            return tl_fail(TL_ERR_VALUE, "parameter '%s' must be a leaf, but has a history",
                           item.name);
        if (kind == TL_PARAMETER && !tl_requires_grad_(item.tensor, true))
            return tl_failure();
    }
    return TL_OK;
}

static tl_status add_children(tl_module *module, tl_modules children)
{
    for (int i = 0; i < children.count; i++) {
        char position[16];
        snprintf(position, sizeof position, "%d", i);
        tl_module *child = children.items[i];
        TL_TRY(add_member(module, TL_CHILD, children.names ? children.names[i] : position, child));
        if (child->depth == DEEPEST_NESTING)
            return tl_fail(TL_ERR_VALUE, "modules nest at most %d deep", DEEPEST_NESTING);
        if (child->depth >= module->depth)
            module->depth = child->depth + 1;
    }
    return TL_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* By sorting, since a file can give a module thousands of members. */
static tl_status check_distinct(const tl_module *module)
{
    size_t count = (size_t)module->member_count;
    if (count < 2)
        return TL_OK;
    const char **names = tl_allocate(count * sizeof *names);
    if (!names)
        return tl_failure();
    for (size_t i = 0; i < count; i++)
        names[i] = module->members[i].name;
    qsort(names, count, sizeof *names, compare_names);
    tl_status status = TL_OK;
    for (size_t i = 1; i < count && !status; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            status = tl_fail(TL_ERR_VALUE, "two members are named '%s'", names[i]);
    tl_free(names);
    return status;
}

static tl_status check_list(const char *role, const void *items, int count)
{
    if (count < 0 && items)
        return tl_fail(TL_ERR_ARGUMENT, "the count of %s is %d, but cannot be negative", role,
                       count);
    return count && !items ? tl_failure() : TL_OK;
}

static tl_module *module_new(const tl_module_parts *parts)
{
    tl_boxed_payload *payload = tl_scope_adopt(tl_boxed_payload_new(parts->payload));
    if (!payload || check_list("parameters", parts->parameters.items, parts->parameters.count) ||
        check_list("buffers", parts->buffers.items, parts->buffers.count) ||
        check_list("children", parts->children.items, parts->children.count))
        return NULL;
    size_t count = (size_t)parts->parameters.count + parts->buffers.count + parts->children.count;
    tl_module *module =
        tl_scope_adopt(tl_object_new(&module_type, sizeof *module + count * sizeof(tl_member)));
    if (!module)
        return NULL;
    module->forward = parts->forward;
    module->payload = tl_retain(payload);
    module->is_training = true;
    if (add_tensors(module, TL_PARAMETER, parts->parameters) ||
        add_tensors(module, TL_BUFFER, parts->buffers) || add_children(module, parts->children) ||
        check_distinct(module))
        return NULL;
    return module;
}

tl_module *tl_layer_new(tl_module_parts parts, const void *settings, size_t size)
{
    if (size) {
        void *copy = tl_allocate(size);
        if (!copy)
            return NULL;
        parts.payload = (tl_payload){memcpy(copy, settings, size), tl_free};
    }
    return module_new(&parts);
}

tl_module *tl_nn_custom(const tl_module_parts *parts)
{
    TL_OPERATOR("nn_custom");
    if (!parts || !parts->forward) {
        tl_payload_destroy(parts ? parts->payload : TL_NO_PAYLOAD);
        return tl_fail_null(TL_ERR_TYPE, "a module needs a forward function, but got NULL");
    }
    tl_module *module = module_new(parts);
    if (module)
        module->is_custom = true;
    return TL_RESULT(module);
}

tl_payload tl_module_payload(const tl_module *module)
{
    return module->payload->payload;
}

static void *member_at(const tl_module *module, const char *path, int kinds, const char *what)
{
    if (!module || !path) {
        tl_failure();
        return NULL;
    }
    for (const char *name = path;;) {
        size_t length = strcspn(name, ".");
        const tl_member *member = find_member(module, name, length);
        if (!member || !(member->kind & (name[length] ? TL_CHILD : kinds)))
            return tl_fail_null(TL_ERR_VALUE, "there is no %s at '%s'", what, path);
        if (!name[length])
            return member->handle;
        module = member->handle;
        name += length + 1;
    }
}

tl_module *tl_submodule(tl_module *module, const char *path)
{
    TL_OPERATOR("submodule");
    return path && !*path ? module : member_at(module, path, TL_CHILD, "module");
}

tl_tensor *tl_module_tensor(tl_module *module, const char *path)
{
    TL_OPERATOR("module_tensor");
    return member_at(module, path, TL_PARAMETER | TL_BUFFER, "parameter or buffer");
}

tl_status tl_set_training(tl_module *module, bool training)
{
    if (!module)
        return tl_failure();
    module->is_training = training;
    for (int i = 0; i < module->member_count; i++)
        if (module->members[i].kind == TL_CHILD)
            tl_set_training(module->members[i].handle, training);
    return TL_OK;
}

bool tl_is_training(const tl_module *module)
{
    return module && module->is_training;
}

/* The innermost module that is running on this thread. */
static _Thread_local const tl_module *running;

/* Counts the modules that have failed, so that only the innermost names itself. */
static _Thread_local unsigned failures;

/* Paths are only for error messages, so a failed allocation just leaves one out. */
static tl_path path_beneath(tl_path outer, const char *name)
{
    tl_text text = {0};
    tl_text_add(&text, "%s%s%s", tl_path_text(outer), outer ? "." : "", name);
    tl_path path = text.is_cut_short ? outer : tl_path_intern(text.data);
    tl_free(text.data);
    return path;
}

static bool find_path(const tl_module *parent, const tl_module *module, const char **names)
{
    for (int i = 0; i < parent->member_count; i++) {
        const tl_member *member = &parent->members[i];
        if (member->kind != TL_CHILD)
            continue;
        names[0] = member->name;
        names[1] = NULL;
        if (member->handle == module || find_path(member->handle, module, names + 1))
            return true;
    }
    return false;
}

/* A module that is not beneath the running one shares its path. */
static tl_path path_of(const tl_module *module)
{
    tl_path path = tl_this_thread()->path;
    const char *names[DEEPEST_NESTING + 1];
    if (running && find_path(running, module, names))
        for (const char **name = names; *name; name++)
            path = path_beneath(path, *name);
    return path;
}

static tl_tensor *run_users_forward(tl_module *module, tl_tensor *input)
{
    TL_CALLBACK();
    return TL_RESULT(module->forward(module, input, module->payload->payload.data));
}

static tl_tensor *run(tl_module *module, tl_path path, tl_tensor *input)
{
    const tl_module *outer = running;
    tl_path outer_path = tl_swap_path(path);
    unsigned earlier_failures = failures;
    running = module;
    tl_tensor *output = module->is_custom
                            ? run_users_forward(module, input)
                            : module->forward(module, input, module->payload->payload.data);
    running = outer;
    tl_swap_path(outer_path);
    if (!output && tl_failure() && failures++ == earlier_failures && path) {
        tl_text note = {0};
        tl_text_add(&note, "In the forward pass of module %s", tl_path_text(path));
        tl_add_note(&note);
    }
    return output;
}

tl_tensor *tl_forward(tl_module *module, tl_tensor *input)
{
    TL_OPERATOR(NULL);
    if (!TL_PRESENT(module ? input : NULL))
        return NULL;
    return TL_RESULT(run(module, path_of(module), input));
}

/* Each output is dropped once the next layer is done with it, unless a node has saved it. */
static tl_tensor *run_in_order(tl_module *self, tl_tensor *input, void *data)
{
    tl_path path = tl_this_thread()->path;
    tl_scope scope = tl_scope_open();
    for (int i = 0; input && i < self->member_count; i++) {
        const tl_member *layer = &self->members[i];
        input = tl_scope_return(scope, run(layer->handle, path_beneath(path, layer->name), input));
    }
    return input;
}

tl_module *tl_nn_sequential(tl_modules layers)
{
    TL_OPERATOR("nn_sequential");
    return TL_RESULT(tl_layer_new((tl_module_parts){run_in_order, .children = layers}, NULL, 0));
}
