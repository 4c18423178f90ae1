/* The interpreter's callbacks, and locks that cannot deadlock against the GIL. */
#ifndef TALLOW_BASE_HOST_H
#define TALLOW_BASE_HOST_H

#include <sched.h>
#include <stdatomic.h>

#include <tallow/host.h>

extern tl_host tl_the_host;

static inline void *tl_host_suspend(void)
{
    return tl_the_host.suspend ? tl_the_host.suspend() : NULL;
}

static inline void tl_host_resume(void *token)
{
    if (tl_the_host.resume)
        tl_the_host.resume(token);
}

/* The fork generation: one more in a child than in its parent, and never zero. */
extern unsigned tl_generation;

/* Zero is unlocked. Not reentrant. A lock that was held at a fork is free in the child, where its
 * holder does not exist. */
typedef struct {
    atomic_uint held_in; /* a generation */
} tl_lock;

/* Waits with the GIL released, since the holder may need it in order to finish. */
void tl_lock_wait(tl_lock *lock);

static inline bool tl_lock_try(tl_lock *lock)
{
    return atomic_exchange_explicit(&lock->held_in, tl_generation, memory_order_acquire) !=
           tl_generation;
}

static inline void tl_lock_acquire(tl_lock *lock)
{
    if (!tl_lock_try(lock))
        tl_lock_wait(lock);
}

static inline void tl_lock_release(tl_lock *lock)
{
    atomic_store_explicit(&lock->held_in, 0, memory_order_release);
}

#endif
