#include "base/arena.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <tallow/runtime.h>

#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"

#ifdef TL_SANITIZE_ADDRESS
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 64 };
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
enum { RED_ZONE = 0 };
#endif

enum {
    HUGE_PAGE = 2 << 20,
    /* Pages cost nothing until touched, and a roomy region lets more neighbours join. */
    REGION_BYTES = 512 << 20,
    BINS_PER_DOUBLING = 8,
    BIN_COUNT = 64 * BINS_PER_DOUBLING,
    /* Keeps a search short when a bin holds thousands of blocks. */
    MOST_CANDIDATES = 16,
    FENCE_BYTES = 16 << 10,
};

typedef struct block {
    char *start;
    size_t bytes;
    bool is_free;
    struct block *before, *after;  /* neighbours in the region */
    struct block *previous, *next; /* in a bin, while free */
    size_t fenced_bytes;           /* between the fences, while in use with them */
} block;

static struct {
    pthread_mutex_t mutex;
    block *bins[BIN_COUNT];
    uint64_t occupied[BIN_COUNT / 64];
    size_t in_use, peak, idle; /* idle: bytes of the regions that are wholly free */
} arena = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void lock_arena(void)
{
    pthread_mutex_lock(&arena.mutex);
}

static void unlock_arena(void)
{
    pthread_mutex_unlock(&arena.mutex);
}

__attribute__((constructor)) static void stay_consistent_across_fork(void)
{
    pthread_atfork(lock_arena, unlock_arena, unlock_arena);
}

static int bin_of(size_t bytes)
{
    int doubling = 63 - __builtin_clzll(bytes);
    return doubling * BINS_PER_DOUBLING + (int)(bytes >> (doubling - 3) & 7);
}

static bool is_whole_region(const block *b)
{
    return !b->before && !b->after;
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
    arena.idle += is_whole_region(b) ? b->bytes : 0;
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
    arena.idle -= is_whole_region(b) ? b->bytes : 0;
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

static block *best_fit(size_t bytes)
{
    for (int bin = bin_of(bytes); (bin = next_occupied_bin(bin)) < BIN_COUNT; bin++) {
        block *best = NULL, *b = arena.bins[bin];
        for (int seen = 0; b && seen < MOST_CANDIDATES; b = b->next, seen++)
            if (b->bytes >= bytes && (!best || b->bytes < best->bytes))
                best = b;
        if (best)
            return best;
    }
    return NULL;
}

static void unmap_region(block *region)
{
    ASAN_UNPOISON_MEMORY_REGION(region->start, region->bytes);
    munmap(region->start, region->bytes);
    free(region);
}

/* Unmaps the idle regions; with `partly_used`, also drops the pages of other free blocks. */
static void give_back(bool partly_used)
{
    for (int bin = bin_of(HUGE_PAGE); bin < BIN_COUNT; bin++) {
        for (block *b = arena.bins[bin], *next; b; b = next) {
            next = b->next;
            size_t lead = -(uintptr_t)b->start % HUGE_PAGE;
            if (is_whole_region(b)) {
                take_from_bin(b);
                unmap_region(b);
            } else if (partly_used) {
                madvise(b->start + lead, (b->bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_DONTNEED);
            }
        }
    }
}

static block *map_region(size_t bytes)
{
    block *region = calloc(1, sizeof *region);
    char *mapped = region ? mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                          : MAP_FAILED;
    if (mapped == MAP_FAILED) {
        free(region);
        return NULL;
    }
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + bytes, HUGE_PAGE - lead);
    *region = (block){.start = mapped + lead, .bytes = bytes};
    madvise(region->start, bytes, MADV_HUGEPAGE);
    ASAN_POISON_MEMORY_REGION(region->start, bytes);
    return region;
}

static block *grow(size_t bytes)
{
    give_back(false); /* whatever is idle has just proved too small */
    size_t needed = (size_t)tl_round_up((int64_t)bytes, HUGE_PAGE);
    block *region = needed < REGION_BYTES ? map_region(REGION_BYTES) : NULL;
    return region ? region : map_region(needed);
}

static void split(block *b, size_t bytes)
{
    block *rest = b->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (block){b->start + bytes, b->bytes - bytes, .before = b, .after = b->after};
    if (rest->after)
        rest->after->before = rest;
    b->after = rest;
    b->bytes = bytes;
    put_in_bin(rest);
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

/* The bound on idle regions: a quarter of the machine's memory. */
static size_t idle_limit(void)
{
    static size_t limit;
    if (!limit)
        limit =
            (size_t)tl_greater(sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGESIZE), REGION_BYTES);
    return limit;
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
        (size_t)tl_round_up(tl_greater((int64_t)usable + RED_ZONE, 1), TL_BUFFER_ALIGNMENT);

    lock_arena();
    block *b = best_fit(padded);
    if (b)
        take_from_bin(b);
    else
        b = grow(padded);
    if (b) {
        split(b, padded);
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
    if (is_whole_region(b) && arena.idle + b->bytes > idle_limit())
        unmap_region(b);
    else
        put_in_bin(b);
    unlock_arena();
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
    give_back(true);
    unlock_arena();
}
