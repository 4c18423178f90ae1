#include "base/arena.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tallow/runtime.h>

#include "base/background.h"
#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"
#include "base/region.h"

#ifdef TL_SANITIZE_ADDRESS
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 64 };
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
enum { RED_ZONE = 0 };
#endif

enum {
    /* Pages cost nothing until touched, and a large region lets more free blocks coalesce. */
    REGION_BYTES = 512 << 20,
    BINS_PER_DOUBLING = 8,
    BIN_COUNT = 64 * BINS_PER_DOUBLING,
    /* Keeps a search short when a bin holds thousands of blocks. */
    MAX_CANDIDATES = 16,
    FENCE_BYTES = 16 << 10,
    /* Longer than a training step, which would otherwise fault its pages in again. */
    KEEP_SECONDS = 6,
    SWEEPER_STACK_BYTES = 1 << 20,
};

typedef struct block {
    char *start;
    size_t bytes;
    bool is_free;
    struct block *before, *after;  /* neighbours in the region */
    struct block *previous, *next; /* in a bin, while free */
    tl_region *region;
    int64_t region_number; /* in the order of mapping */
    size_t fenced_bytes;   /* between the fences, while in use with them */
} block;

static struct {
    pthread_mutex_t mutex;
    block *bins[BIN_COUNT];
    uint64_t occupied[BIN_COUNT / 64];
    size_t in_use, peak;
    int64_t regions_mapped;
    bool has_sweeper;
} arena = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void lock_arena(void)
{
    pthread_mutex_lock(&arena.mutex);
}

static void unlock_arena(void)
{
    pthread_mutex_unlock(&arena.mutex);
}

static void before_fork(void)
{
    lock_arena();
    tl_withhold_kept_pages_from_fork(true);
}

static void after_fork_in_parent(void)
{
    tl_withhold_kept_pages_from_fork(false);
    unlock_arena();
}

static void after_fork_in_child(void)
{
    tl_withhold_kept_pages_from_fork(false);
    tl_age_kept_pages(0);
    arena.has_sweeper = false;
    unlock_arena();
}

__attribute__((constructor)) static void stay_consistent_across_fork(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static int bin_of(size_t bytes)
{
    int doubling = 63 - __builtin_clzll(bytes);
    return doubling * BINS_PER_DOUBLING + (int)(bytes >> (doubling - 3) & 7);
}

static void put_in_bin(block *b)
{
    int bin = bin_of(b->bytes);
    b->is_free = true;
    b->previous = NULL;
    b->next = arena.bins[bin];
    if (b->next)
        b->next->previous = b;
    arena.bins[bin] = b;
    arena.occupied[bin / 64] |= UINT64_C(1) << bin % 64;
}

static void take_from_bin(block *b)
{
    int bin = bin_of(b->bytes);
    b->is_free = false;
    *(b->previous ? &b->previous->next : &arena.bins[bin]) = b->next;
    if (b->next)
        b->next->previous = b->previous;
    if (!arena.bins[bin])
        arena.occupied[bin / 64] &= ~(UINT64_C(1) << bin % 64);
}

static int next_occupied_bin(int bin)
{
    for (; bin < BIN_COUNT; bin = (bin | 63) + 1) {
        uint64_t rest = arena.occupied[bin / 64] >> bin % 64;
        if (rest)
            return bin + __builtin_ctzll(rest);
    }
    return BIN_COUNT;
}

/* The end of a region may never have been touched, so it is the last resort, and the oldest region
 * fills first. By size alone, the regions would take turns until all their pages were resident. */
static block *best_fit(size_t bytes)
{
    block *end = NULL;
    for (int bin = bin_of(bytes); (bin = next_occupied_bin(bin)) < BIN_COUNT; bin++) {
        block *best = NULL, *b = arena.bins[bin];
        for (int seen = 0; b && seen < MAX_CANDIDATES; b = b->next, seen++) {
            if (b->bytes < bytes)
                continue;
            if (b->after && (!best || b->bytes < best->bytes))
                best = b;
            if (!b->after && (!end || b->region_number < end->region_number))
                end = b;
        }
        if (best)
            return best;
    }
    return end;
}

/* Puts what lies beyond `bytes` in a bin. False if there was no memory to record that. */
static bool split(block *b, size_t bytes)
{
    if (b->bytes == bytes)
        return true;
    block *rest = malloc(sizeof *rest);
    if (!rest)
        return false;
    *rest = (block){b->start + bytes,  b->bytes - bytes,    .before = b,
                    .after = b->after, .region = b->region, .region_number = b->region_number};
    if (rest->after)
        rest->after->before = rest;
    b->after = rest;
    b->bytes = bytes;
    put_in_bin(rest);
    return true;
}

static void join_with_next(block *b)
{
    block *absorbed = b->after;
    b->bytes += absorbed->bytes;
    b->after = absorbed->after;
    if (b->after)
        b->after->before = b;
    free(absorbed);
}

static char *page_at(char *address)
{
    return address - (uintptr_t)address % TL_HUGE_PAGE;
}

static char *page_from(char *address)
{
    return page_at(address + TL_HUGE_PAGE - 1);
}

/* Unmaps the whole pages of a free block, which may leave a hole in its region. */
static void unmap_block(block *b)
{
    char *start = page_from(b->start), *end = page_at(b->start + b->bytes);
    if (start >= end)
        return;
    take_from_bin(b);
    if (start > b->start) {
        bool has_split = split(b, (size_t)(start - b->start));
        put_in_bin(b);
        if (!has_split)
            return;
        b = b->after;
        take_from_bin(b);
    }
    if (!split(b, (size_t)(end - start))) {
        put_in_bin(b);
        return;
    }
    if (b->before)
        b->before->after = NULL;
    if (b->after)
        b->after->before = NULL;
    ASAN_UNPOISON_MEMORY_REGION(b->start, b->bytes);
    tl_region_unmap(b->region, b->start, b->bytes);
    free(b);
}

static bool is_alone(const block *b)
{
    return !b->before && !b->after;
}

static bool is_alone_and_empty(const block *b)
{
    return is_alone(b) && !tl_region_keeps_any(b->region, b->start, b->bytes);
}

static bool is_any(const block *b)
{
    return true;
}

static void unmap_free_blocks(bool (*is_wanted)(const block *b))
{
    for (int bin = bin_of(TL_HUGE_PAGE); (bin = next_occupied_bin(bin)) < BIN_COUNT; bin++) {
        for (block *b = arena.bins[bin], *next; b; b = next) {
            next = b->next;
            if (is_wanted(b))
                unmap_block(b);
        }
    }
}

static block *map_block(size_t bytes)
{
    block *b = calloc(1, sizeof *b);
    if (!b || !(b->region = tl_region_map(bytes, &b->start))) {
        free(b);
        return NULL;
    }
    b->bytes = bytes;
    b->region_number = arena.regions_mapped++;
    ASAN_POISON_MEMORY_REGION(b->start, bytes);
    return b;
}

static block *grow(size_t bytes)
{
    unmap_free_blocks(is_alone); /* none of these regions was large enough */
    size_t needed = (size_t)tl_round_up((int64_t)bytes, TL_HUGE_PAGE);
    size_t roomy = (size_t)tl_imin((int64_t)(tl_address_space_left() / 8), REGION_BYTES);
    roomy -= roomy % TL_HUGE_PAGE;
    block *b = needed < roomy ? map_block(roomy) : NULL;
    if (b || (b = map_block(needed)))
        return b;
    unmap_free_blocks(is_any);
    return map_block(needed);
}

/* Runs for as long as pages are kept, so that an idle program returns them too. */
static void *sweep(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        sleep(1);
        lock_arena();
        tl_age_kept_pages(KEEP_SECONDS);
        unmap_free_blocks(is_alone_and_empty);
        goes_on = arena.has_sweeper = tl_keeps_pages();
        unlock_arena();
    }
    return NULL;
}

/* Keeps the pages that became wholly free when [start, end) joined the free block `b`. */
static void keep_pages(block *b, char *start, char *end)
{
    start = page_at(start) < b->start ? page_from(start) : page_at(start);
    end = page_from(end) > b->start + b->bytes ? page_at(end) : page_from(end);
    if (start >= end)
        return;
    /* Under a limit on address space, leave three quarters of what is free to other code, which
     * cannot make the arena shrink. */
    if (tl_mapped_bytes() - arena.in_use > tl_address_space_left() / 3)
        unmap_block(b);
    else
        tl_region_keep(b->region, start, (size_t)(end - start));
}

static atomic_bool is_fencing;
static _Thread_local bool is_fencing_thread;
static _Thread_local tl_overrun latest_overrun;

void tl_fence_buffers(bool mode)
{
    is_fencing = mode;
}

bool tl_fence_thread_buffers(bool mode)
{
    bool previous = is_fencing_thread;
    is_fencing_thread = mode;
    return previous;
}

bool tl_buffers_are_fenced(void)
{
    return is_fencing;
}

bool tl_holds_fence_pattern(const void *memory, size_t bytes)
{
    const unsigned char *first = memory;
    return bytes == 0 || (*first == TL_FENCE_PATTERN && memcmp(first, first + 1, bytes - 1) == 0);
}

tl_overrun tl_take_overrun(void)
{
    tl_overrun overrun = latest_overrun;
    latest_overrun = (tl_overrun){0};
    return overrun;
}

static void put_up_fences(block *b, size_t bytes)
{
    b->fenced_bytes = bytes;
    memset(b->start, TL_FENCE_PATTERN, FENCE_BYTES);
    memset(b->start + FENCE_BYTES, 0xFF, bytes);
    memset(b->start + FENCE_BYTES + bytes, TL_FENCE_PATTERN, FENCE_BYTES);
}

static void check_fences(const block *b)
{
    if (!tl_holds_fence_pattern(b->start, FENCE_BYTES))
        latest_overrun = (tl_overrun){"before the start of", b->fenced_bytes};
    if (!tl_holds_fence_pattern(b->start + FENCE_BYTES + b->fenced_bytes, FENCE_BYTES))
        latest_overrun = (tl_overrun){"past the end of", b->fenced_bytes};
}

tl_status tl_buffer_acquire(tl_buffer *buffer, size_t bytes)
{
    *buffer = (tl_buffer){0};
    if (bytes > PTRDIFF_MAX / 2 || !tl_audit_permits(bytes))
        return tl_fail_memory(bytes);
    size_t fence = is_fencing || is_fencing_thread ? FENCE_BYTES : 0, usable = bytes + 2 * fence;
    size_t padded =
        (size_t)tl_round_up(tl_imax((int64_t)usable + RED_ZONE, 1), TL_BUFFER_ALIGNMENT);

    lock_arena();
    block *b = best_fit(padded);
    if (b)
        take_from_bin(b);
    else
        b = grow(padded);
    if (b) {
        split(b, padded);
        tl_region_use(b->region, b->start, b->bytes);
        arena.in_use += b->bytes;
        arena.peak = arena.in_use > arena.peak ? arena.in_use : arena.peak;
    }
    unlock_arena();

    if (!b)
        return tl_fail_memory(bytes);
    ASAN_UNPOISON_MEMORY_REGION(b->start, usable);
    if (fence)
        put_up_fences(b, bytes);
    tl_audit_count(1);
    *buffer = (tl_buffer){b->start + fence, b};
    return TL_OK;
}

void tl_buffer_release(tl_buffer *buffer)
{
    block *b = buffer->block;
    if (b && buffer->data != b->start)
        check_fences(b);
    *buffer = (tl_buffer){0};
    if (!b)
        return;
    tl_audit_count(-1);
    ASAN_POISON_MEMORY_REGION(b->start, b->bytes);

    char *start = b->start, *end = start + b->bytes;
    lock_arena();
    arena.in_use -= b->bytes;
    if (b->after && b->after->is_free) {
        take_from_bin(b->after);
        join_with_next(b);
    }
    if (b->before && b->before->is_free) {
        b = b->before;
        take_from_bin(b);
        join_with_next(b);
    }
    put_in_bin(b);
    keep_pages(b, start, end);
    bool needs_sweeper = !arena.has_sweeper && tl_keeps_pages();
    arena.has_sweeper |= needs_sweeper;
    unlock_arena();

    if (needs_sweeper &&
        !tl_start_background_thread("tallow-sweeper", SWEEPER_STACK_BYTES, sweep, NULL)) {
        lock_arena();
        arena.has_sweeper = false;
        unlock_arena();
    }
}

static int64_t read_counter(const size_t *counter)
{
    lock_arena();
    size_t value = *counter;
    unlock_arena();
    return (int64_t)value;
}

int64_t tl_memory_allocated(void)
{
    return read_counter(&arena.in_use);
}

int64_t tl_peak_memory_allocated(void)
{
    return read_counter(&arena.peak);
}

void tl_empty_cache(void)
{
    lock_arena();
    unmap_free_blocks(is_any);
    unlock_arena();
}
