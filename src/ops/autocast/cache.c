/* A copy is reused only if casting again would give the same, so a cache can never be stale: not
 * after an optimiser's step, and not when the first use recorded no history. */
#include "ops/autocast/cache.h"

#include "ops/common/operator.h"

typedef struct tl_cached_cast {
    tl_tensor *weight, *copy;
    tl_tensor *source; /* an alias of the elements that `weight` had */
    int64_t epoch;
} entry;

static void release_entry(entry old)
{
    tl_release(old.weight);
    tl_release(old.copy);
    tl_release(old.source);
}

static bool is_current(const entry *cached, tl_dtype dtype)
{
    tl_tensor *weight = cached->weight, *copy = cached->copy;
    return copy->dtype == dtype && tl_requires_grad(copy) == tl_is_recording() &&
           tl_is_inference(copy) == tl_is_inference_mode() && copy->storage->write_count == 0 &&
           weight->storage == cached->source->storage && tl_same_elements(weight, cached->source) &&
           tl_content_epoch(weight->storage) == cached->epoch;
}

/* Releasing can run the user's code, so an entry leaves the cache first. */
static void remove_entry(tl_cast_cache *cache, int index)
{
    entry old = cache->entries[index];
    cache->entries[index] = cache->entries[--cache->count];
    release_entry(old);
}

/* Weights that nobody else holds go first, or a loop that makes new leaves would keep them all. */
static tl_status make_room(tl_cast_cache *cache)
{
    if (cache->count < cache->capacity)
        return TL_OK;
    for (int i = cache->count - 1; i >= 0; i--)
        if (i < cache->count && cache->entries[i].weight->object.count == 1)
            remove_entry(cache, i);
    if (cache->count < cache->capacity)
        return TL_OK;
    int capacity = cache->capacity ? 2 * cache->capacity : 8;
    entry *entries = tl_reallocate(cache->entries, (size_t)capacity * sizeof *entries);
    if (!entries)
        return tl_failure();
    cache->entries = entries;
    cache->capacity = capacity;
    return TL_OK;
}

tl_tensor *tl_cached_cast(tl_cast_cache *cache, tl_tensor *tensor, tl_dtype dtype)
{
    if (tensor->dtype == dtype || !tl_is_leaf(tensor) || !tl_requires_grad(tensor))
        return tl_cast(tensor, dtype);
    for (int i = 0; i < cache->count; i++) {
        if (cache->entries[i].weight != tensor)
            continue;
        if (is_current(&cache->entries[i], dtype))
            return tl_scope_adopt(tl_retain(cache->entries[i].copy));
        remove_entry(cache, i);
        break;
    }
    int64_t epoch = tl_content_epoch(tensor->storage);
    tl_tensor *copy = tl_cast(tensor, dtype), *source = tl_alias(tensor, &tensor->layout);
    if (!copy || !source || make_room(cache))
        return NULL;
    cache->entries[cache->count++] =
        (entry){tl_retain(tensor), tl_retain(copy), tl_retain(source), epoch};
    return copy;
}

void tl_clear_cast_cache(tl_cast_cache *cache)
{
    tl_cast_cache old = *cache;
    *cache = (tl_cast_cache){0};
    for (int i = 0; i < old.count; i++)
        release_entry(old.entries[i]);
    tl_free(old.entries);
}
