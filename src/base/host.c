#include "base/host.h"

#include <pthread.h>
#include <time.h>

tl_host tl_the_host;
unsigned tl_generation = 1;

static void after_fork_in_child(void)
{
    tl_generation++;
}

__attribute__((constructor)) static void count_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

void tl_set_host(const tl_host *host)
{
    tl_the_host = host ? *host : (tl_host){0};
}

void tl_lock_wait(tl_lock *lock)
{
    enum { YIELDS_BEFORE_SLEEP = 64 };
    do {
        void *token = tl_host_suspend();
        for (int tries = 0; atomic_load(&lock->held_in);) {
            if (tries < YIELDS_BEFORE_SLEEP) {
                tries++;
                sched_yield();
            } else {
                nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
            }
        }
        tl_host_resume(token);
    } while (atomic_exchange(&lock->held_in, tl_generation) == tl_generation);
}
