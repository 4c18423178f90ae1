/* Lists of tensors with names. */
#include "nn/named.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "tensor/tensor.h"

tl_status tl_check_named(tl_named_tensors tensors)
{
    if (tensors.count < 0 || (tensors.count > 0 && !tensors.items))
        return tl_failure();
    for (int i = 0; i < tensors.count; i++) {
        if (!TL_PRESENT(tensors.items[i].tensor))
            return tl_failure();
        if (!tensors.items[i].name)
            return tl_fail(TL_ERR_VALUE, "tensor %d has no name", i);
    }
    return TL_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const tl_named_tensor *)a)->name, ((const tl_named_tensor *)b)->name);
}

tl_named_tensors tl_sorted_by_name(tl_named_tensors tensors)
{
    size_t count = (size_t)tensors.count;
    tl_named_tensor *items =
        tl_check_named(tensors) ? NULL : tl_scope_allocate(count, sizeof *items);
    if (!items)
        return TL_FAILED_NAMES;
    for (size_t i = 0; i < count; i++)
        items[i] = tensors.items[i];
    qsort(items, count, sizeof *items, compare_names);
    return (tl_named_tensors){items, tensors.count};
}

tl_tensor *tl_look_up(tl_named_tensors sorted, const char *name)
{
    const tl_named_tensor *found = bsearch(&(tl_named_tensor){name}, sorted.items,
                                           (size_t)sorted.count, sizeof *found, compare_names);
    return found ? found->tensor : TL_NONE;
}

tl_status tl_check_state(tl_named_tensors own, tl_named_tensors sorted_state, const char *owner)
{
    tl_named_tensors sorted_own = tl_sorted_by_name(own);
    if (!sorted_own.items || !sorted_state.items)
        return tl_failure();
    for (int i = 0; i < sorted_state.count; i++) {
        tl_named_tensor given = sorted_state.items[i];
        const tl_tensor *target = tl_look_up(sorted_own, given.name);
        if (target == TL_NONE)
            return tl_fail(TL_ERR_VALUE, "the state has '%s', but the %s does not", given.name,
                           owner);
        if (i > 0 && compare_names(&given, &sorted_state.items[i - 1]) == 0)
            return tl_fail(TL_ERR_VALUE, "the state has '%s' twice", given.name);
        if (!tl_ints_equal(tl_shape(given.tensor), tl_shape(target)))
            return tl_fail(TL_ERR_SHAPE, "'%s' is %s in the state, but %s in the %s", given.name,
                           tl_shape_string(given.tensor).text, tl_shape_string(target).text, owner);
    }
    for (int i = 0; i < own.count; i++)
        if (tl_look_up(sorted_state, own.items[i].name) == TL_NONE)
            return tl_fail(TL_ERR_VALUE, "the %s has '%s', but the state does not", owner,
                           own.items[i].name);
    return TL_OK;
}

static tl_status check_text(const char *text, const char *role)
{
    return text ? TL_OK : tl_fail(TL_ERR_TYPE, "%s is NULL", role);
}

tl_tensor *tl_named_find(tl_named_tensors tensors, const char *name)
{
    TL_OPERATOR("named_find");
    if (tl_check_named(tensors) || check_text(name, "name"))
        return NULL;
    for (int i = 0; i < tensors.count; i++)
        if (strcmp(tensors.items[i].name, name) == 0)
            return TL_RESULT(tensors.items[i].tensor);
    return tl_fail_null(TL_ERR_VALUE, "none of the %d tensors is called '%s'", tensors.count, name);
}

/* One block holds a result: its items, and then their names. */
typedef struct {
    tl_named_tensor *items;
    int count;
    char *next_name;
} builder;

/* Room for both lists, with `prefix` before the names of the second. */
static builder room_for(tl_named_tensors first, const char *prefix, tl_named_tensors second)
{
    size_t count = (size_t)first.count + (size_t)second.count;
    size_t bytes = count * (sizeof(tl_named_tensor) + 1);
    for (int i = 0; i < first.count; i++)
        bytes += strlen(first.items[i].name);
    for (int i = 0; i < second.count; i++)
        bytes += strlen(prefix) + strlen(second.items[i].name);
    tl_named_tensor *items = count <= INT_MAX
                                 ? tl_scope_allocate(bytes, 1)
                                 : tl_fail_null(TL_ERR_VALUE, "%zu tensors are too many", count);
    return (builder){items, 0, items ? (char *)(items + count) : NULL};
}

static void add(builder *list, const char *prefix, const char *name, tl_tensor *tensor)
{
    list->items[list->count++] = (tl_named_tensor){list->next_name, tensor};
    list->next_name = stpcpy(stpcpy(list->next_name, prefix), name) + 1;
}

static tl_named_tensors finish(tl_call *call, builder list)
{
    return tl_call_keep_memory(call, list.items) ? (tl_named_tensors){list.items, list.count}
                                                 : TL_FAILED_NAMES;
}

tl_named_tensors tl_named_select(tl_named_tensors tensors, const char *prefix)
{
    TL_OPERATOR("named_select");
    if (tl_check_named(tensors) || check_text(prefix, "prefix"))
        return TL_FAILED_NAMES;
    builder list = room_for(tensors, "", TL_NO_NAMED_TENSORS);
    size_t length = strlen(prefix);
    for (int i = 0; list.items && i < tensors.count; i++)
        if (strncmp(tensors.items[i].name, prefix, length) == 0)
            add(&list, "", tensors.items[i].name + length, tensors.items[i].tensor);
    return finish(&this_call, list);
}

tl_named_tensors tl_named_join(tl_named_tensors tensors, const char *prefix, tl_named_tensors more)
{
    TL_OPERATOR("named_join");
    if (tl_check_named(tensors) || tl_check_named(more) || check_text(prefix, "prefix"))
        return TL_FAILED_NAMES;
    builder list = room_for(tensors, prefix, more);
    for (int i = 0; list.items && i < tensors.count; i++)
        add(&list, "", tensors.items[i].name, tensors.items[i].tensor);
    for (int i = 0; list.items && i < more.count; i++)
        add(&list, prefix, more.items[i].name, more.items[i].tensor);
    return finish(&this_call, list);
}
