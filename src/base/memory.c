#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <tallow/runtime.h>

#include "base/error.h"

static bool is_auditing;
static atomic_llong live_allocations, allocations_asked, bytes_asked;
static atomic_llong successes_left = -1;
static atomic_bool fault_fired, fault_lasts;

/* Relaxed, so that counting adds no synchronisation that would hide a race from ThreadSanitizer. */
static void add(atomic_llong *counter, int64_t change)
{
    atomic_fetch_add_explicit(counter, change, memory_order_relaxed);
}

void tl_audit_start(void)
{
    is_auditing = true;
}

int64_t tl_audit_live_allocations(void)
{
    return live_allocations;
}

tl_demand tl_audit_demand(void)
{
    return (tl_demand){allocations_asked, bytes_asked};
}

void tl_audit_fail_after(int64_t successes)
{
    if (successes >= 0)
        fault_fired = false;
    fault_lasts = false;
    successes_left = successes;
}

void tl_audit_exhaust_after(int64_t successes)
{
    tl_audit_fail_after(successes);
    fault_lasts = successes >= 0;
}

bool tl_audit_fault_fired(void)
{
    return fault_fired;
}

bool tl_audit_permits(size_t bytes)
{
    if (!is_auditing)
        return true;
    add(&allocations_asked, 1);
    add(&bytes_asked, (int64_t)bytes);
    if (fault_lasts && fault_fired)
        return false;
    if (successes_left < 0 || successes_left-- != 0)
        return true;
    fault_fired = true;
    return false;
}

void tl_audit_count(int change)
{
    if (is_auditing)
        add(&live_allocations, change);
}

void *tl_try_reallocate(void *memory, size_t bytes)
{
    if (bytes > PTRDIFF_MAX || !tl_audit_permits(bytes))
        return NULL;
    void *moved = realloc(memory, bytes ? bytes : 1);
    if (!moved) {
        tl_empty_cache();
        moved = realloc(memory, bytes ? bytes : 1);
    }
    if (!memory)
        tl_audit_count(moved != NULL);
    return moved;
}

void *tl_reallocate(void *memory, size_t bytes)
{
    void *moved = tl_try_reallocate(memory, bytes);
    if (!moved)
        tl_fail_memory(bytes);
    return moved;
}

void *tl_allocate(size_t bytes)
{
    return tl_reallocate(NULL, bytes);
}

void *tl_allocate_zeroed(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;
    void *memory = tl_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void tl_free(void *memory)
{
    if (memory)
        tl_audit_count(-1);
    free(memory);
}
