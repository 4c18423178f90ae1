/* Small allocations. All of them pass through here so that tests can count and fail each one. */
#ifndef TALLOW_BASE_MEMORY_H
#define TALLOW_BASE_MEMORY_H

#include <tallow/types.h>

/* These set TL_ERR_MEMORY when they return NULL. */
void *tl_allocate(size_t bytes);
void *tl_allocate_zeroed(size_t count, size_t size);
void *tl_reallocate(void *memory, size_t bytes);

/* Leaves the thread's error alone, for code that reports errors. */
void *tl_try_reallocate(void *memory, size_t bytes);

void tl_free(void *memory);

/* Starts counting allocations. Call before any is made. */
void tl_audit_start(void);
int64_t tl_audit_live_allocations(void);

/* All that has been asked for so far, freed or not. */
typedef struct {
    int64_t allocations, bytes;
} tl_demand;

tl_demand tl_audit_demand(void);

/* Fails the allocation that follows `successes` others, once. A negative count disarms. */
void tl_audit_fail_after(int64_t successes);
bool tl_audit_fault_fired(void);

/* The same, but every later one fails too. */
void tl_audit_exhaust_after(int64_t successes);

/* For other allocators: asks before an allocation, and reports a change in the live count. */
bool tl_audit_permits(size_t bytes);
void tl_audit_count(int change);

#endif
