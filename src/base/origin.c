/* Interned entries last as long as the process: there is one for each calling line and module
 * path. They use malloc directly, so that they are not counted as leaks. */
#include "base/origin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/symbols.h"
#include "base/thread.h"

/* A site, or a path: then `describe` is NULL, `code` its text and `offset` the text's hash. */
typedef struct {
    const void *code;
    int64_t offset;
    tl_describe_site *describe;
} entry;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;  /* indexed by id; entry 0 is unused */
static uint32_t *slots; /* open addressing, at most half full */
static uint32_t entry_count = 1, slot_count;

enum { RECENT_SITES = 64 };
static _Thread_local struct {
    const void *code;
    int64_t offset;
    tl_site site;
} recent[RECENT_SITES];

static void lock_table(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock_table(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void stay_consistent_across_fork(void)
{
    pthread_atfork(lock_table, unlock_table, unlock_table);
}

static uint32_t hash(const entry *key)
{
    uint64_t bits = (key->describe ? (uintptr_t)key->code : 0) + (uint64_t)key->offset * 31;
    return (uint32_t)(bits * 0x9E3779B97F4A7C15u >> 32);
}

static bool matches(const entry *a, const entry *b)
{
    return a->offset == b->offset && a->describe == b->describe &&
           (a->describe ? a->code == b->code : strcmp(a->code, b->code) == 0);
}

static uint32_t *slot_for(const entry *key)
{
    uint32_t at = hash(key) & (slot_count - 1);
    while (slots[at] && !matches(&entries[slots[at]], key))
        at = (at + 1) & (slot_count - 1);
    return &slots[at];
}

static bool make_room(void)
{
    if (2 * entry_count < slot_count)
        return true;
    uint32_t larger = slot_count ? 2 * slot_count : 256;
    entry *moved = larger ? realloc(entries, larger / 2 * sizeof *moved) : NULL;
    if (!moved)
        return false;
    entries = moved;
    uint32_t *fresh = calloc(larger, sizeof *fresh);
    if (!fresh)
        return false;
    free(slots);
    slots = fresh;
    slot_count = larger;
    for (uint32_t id = 1; id < entry_count; id++)
        *slot_for(&entries[id]) = id;
    return true;
}

static uint32_t intern(entry key, bool *is_new)
{
    lock_table();
    uint32_t *slot = make_room() ? slot_for(&key) : NULL;
    if (slot && !*slot && (key.describe || (key.code = strdup(key.code)))) {
        entries[entry_count] = key;
        *slot = entry_count++;
        *is_new = true;
    }
    uint32_t id = slot ? *slot : 0;
    unlock_table();
    return id;
}

static entry look_up(uint32_t id)
{
    lock_table();
    entry found = id && id < entry_count ? entries[id] : (entry){0};
    unlock_table();
    return found;
}

tl_site tl_site_intern(const void *code, int64_t offset, tl_describe_site *describe, bool *is_new)
{
    *is_new = false;
    if (!code || !describe)
        return 0;
    entry key = {code, offset, describe};
    uint32_t at = hash(&key) % RECENT_SITES;
    if (recent[at].code != code || recent[at].offset != offset || !recent[at].site) {
        recent[at].code = code;
        recent[at].offset = offset;
        recent[at].site = intern(key, is_new);
    }
    return recent[at].site;
}

tl_site tl_native_site(const void *return_address)
{
    bool is_new;
    return tl_site_intern(return_address, 0, tl_describe_return_address, &is_new);
}

tl_path tl_path_intern(const char *text)
{
    if (!text || !*text)
        return 0;
    uint64_t digest = 0;
    for (const char *c = text; *c; c++)
        digest = digest * 131 + (unsigned char)*c;
    bool is_new;
    return intern((entry){text, (int64_t)digest, NULL}, &is_new);
}

const char *tl_path_text(tl_path path)
{
    entry found = look_up(path);
    return found.code && !found.describe ? found.code : "";
}

tl_path tl_swap_path(tl_path path)
{
    tl_thread *thread = tl_this_thread();
    tl_path previous = thread->path;
    thread->path = path;
    return previous;
}

tl_origin tl_current_origin(void)
{
    const tl_thread *thread = tl_this_thread();
    tl_site site = tl_the_host.current_site ? tl_the_host.current_site() : 0;
    return (tl_origin){site ? site : tl_native_site(thread->caller), thread->path};
}

void tl_describe_origin(tl_text *text, tl_origin origin)
{
    char place[2048] = "  (an unknown place)";
    entry site = look_up(origin.site);
    if (site.describe)
        site.describe(site.code, site.offset, place, sizeof place);
    tl_text_add(text, "%s", place);
    if (origin.path)
        tl_text_add(text, "\n  in module %s", tl_path_text(origin.path));
}
