/* The allocation lock guards a storage's recipe, and is held to put an alias to sleep or to wake
 * it. A finalizer may run under any such lock, so it only tries to take one, and else leaves the
 * memory. */
#include "tensor/eviction.h"

#include "base/settings.h"
#include "tensor/dependants.h"

/* Of recipes whose inputs are evictable in turn. It bounds the recursion, and the memory that one
 * access can bring back. */
enum { MAX_DEPTH = 3 };

enum { DEFAULT_THRESHOLD_MB = 512 };

int64_t tl_eviction_threshold;
static bool has_bad_setting;

__attribute__((constructor)) static void read_setting(void)
{
    const char *text = tl_setting("TALLOW_RECOMPUTE_ABOVE_MB");
    int64_t mb = DEFAULT_THRESHOLD_MB;
    has_bad_setting = text && !tl_parse_count(text, 0, INT64_MAX >> 20, &mb);
    tl_eviction_threshold = has_bad_setting ? 0 : mb << 20;
}

static bool is_evictable(const tl_storage *storage)
{
    return storage->state & TL_STORAGE_EVICTABLE;
}

tl_status tl_make_evictable(tl_tensor *output, const tl_pending_spec *spec)
{
    if (has_bad_setting)
        return tl_fail(TL_ERR_VALUE,
                       "TALLOW_RECOMPUTE_ABOVE_MB must be a whole number, at least 0");
    tl_storage *storage = output->storage;
    if (!tl_covers_storage(output) || !tl_can_give_contents(storage) ||
        storage->state & TL_STORAGE_NOT_READY)
        return TL_OK;
    int depth = 1;
    for (int i = 0; i < spec->inputs.count; i++) {
        const tl_tensor *input = spec->inputs.items[i];
        if (!tl_exists(input))
            continue;
        if (tl_is_exposed(input->storage) || input->storage == storage)
            return TL_OK;
        if (is_evictable(input->storage))
            depth = (int)tl_imax(depth, input->storage->recipe_depth + 1);
    }
    if (depth > MAX_DEPTH)
        return TL_OK;
    storage->recipe_depth = (uint8_t)depth;
    return tl_keep_recipe(output, spec);
}

void tl_put_to_sleep(tl_tensor *alias)
{
    tl_storage *storage = alias->storage;
    if (!is_evictable(storage))
        return;
    tl_lock_acquire(&storage->allocation_lock);
    alias->is_dormant = true;
    storage->dormant_count++;
    tl_lock_release(&storage->allocation_lock);
}

void tl_wake(tl_tensor *alias)
{
    if (!alias->is_dormant)
        return;
    tl_lock_acquire(&alias->storage->allocation_lock);
    alias->is_dormant = false;
    alias->storage->dormant_count--;
    tl_lock_release(&alias->storage->allocation_lock);
}

static void drop_recipe_and_unlock(tl_storage *storage)
{
    tl_pending *recipe = NULL;
    if (is_evictable(storage) && tl_is_allocated(storage)) {
        storage->state &= ~(unsigned)TL_STORAGE_EVICTABLE;
        recipe = storage->pending;
        storage->pending = NULL;
    }
    tl_lock_release(&storage->allocation_lock);
    if (recipe)
        tl_free_pending(recipe);
}

void tl_cancel_eviction(tl_storage *storage)
{
    if (!is_evictable(storage))
        return;
    tl_lock_acquire(&storage->allocation_lock);
    drop_recipe_and_unlock(storage);
}

static void try_to_cancel_eviction(tl_storage *storage)
{
    if (tl_lock_try(&storage->allocation_lock))
        drop_recipe_and_unlock(storage);
}

/* Under the lock the dormant aliases can only become fewer. So if they are counted second, and are
 * all the other holders, then no tensor was in use, and none can be until one is woken. */
static void try_to_evict(tl_storage *storage)
{
    if (!tl_lock_try(&storage->allocation_lock))
        return;
    long long others = storage->object.count - 1;
    if (others > 0 && others == storage->dormant_count && is_evictable(storage) &&
        tl_is_allocated(storage))
        tl_drop_buffer(storage);
    tl_lock_release(&storage->allocation_lock);
}

void tl_leave_storage(const tl_tensor *tensor)
{
    tl_storage *storage = tensor->storage;
    if (tensor->is_dormant)
        storage->dormant_count--;
    /* A computed result must not keep an input alive, unless that is only a vector. */
    long long reads = storage->state / TL_STORAGE_DEFERRED_READ;
    if (reads > 0 && reads == storage->object.count - 1 && tensor->layout.ndim > 1)
        tl_visit_readers(storage, try_to_cancel_eviction);
    if (is_evictable(storage))
        try_to_evict(storage);
}
