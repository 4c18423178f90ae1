/* Interned entries last as long as the process: there is one for each call in C and each
 * module path. They use malloc directly, so that they are not counted as leaks. */
#include "base/origin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/symbols.h"
#include "base/thread.h"

/* A site in C, or a path. */
typedef struct {
    const void *return_address;
    const char *text;
    uint64_t digest; /* of whichever it has */
} entry;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;  /* indexed by id; entry 0 is unused */
static uint32_t *slots; /* open addressing, at most half full */
static uint32_t entry_count = 1, slot_count;

enum { RECENT_SITES = 64 };
static _Thread_local struct {
    const void *return_address;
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
    return (uint32_t)(key->digest * 0x9E3779B97F4A7C15u >> 32);
}

static bool matches(const entry *a, const entry *b)
{
    return a->digest == b->digest && a->return_address == b->return_address &&
           (a->return_address || strcmp(a->text, b->text) == 0);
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

static uint32_t intern(entry key)
{
    lock_table();
    uint32_t *slot = make_room() ? slot_for(&key) : NULL;
    if (slot && !*slot && (!key.text || (key.text = strdup(key.text)))) {
        entries[entry_count] = key;
        *slot = entry_count++;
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

tl_site tl_native_site(const void *return_address)
{
    if (!return_address)
        return 0;
    entry key = {return_address, .digest = (uintptr_t)return_address};
    uint32_t at = hash(&key) % RECENT_SITES;
    if (recent[at].return_address != return_address || !recent[at].site) {
        recent[at].return_address = return_address;
        recent[at].site = intern(key);
    }
    return recent[at].site;
}

tl_path tl_path_intern(const char *text)
{
    if (!text || !*text)
        return 0;
    uint64_t digest = 0;
    for (const char *c = text; *c; c++)
        digest = digest * 131 + (unsigned char)*c;
    return intern((entry){.text = text, digest});
}

const char *tl_path_text(tl_path path)
{
    entry found = look_up(path);
    return found.text ? found.text : "";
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
    const void *return_address = look_up(origin.site).return_address;
    if (return_address)
        tl_describe_return_address(return_address, place, sizeof place);
    else if (origin.site > INT32_MAX && tl_the_host.describe_site)
        tl_the_host.describe_site(origin.site, place, sizeof place);
    tl_text_add(text, "%s", place);
    if (origin.path)
        tl_text_add(text, "\n  in module %s", tl_path_text(origin.path));
}
