#include "base/background.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/cpu.h"

enum { SECOND_NS = 1000 * 1000 * 1000 };

static atomic_llong next_attempt_ns;

/* Threads outlive calls, so dlclose must not unmap a plugin that holds the static library. */
__attribute__((constructor)) static void stay_loaded(void)
{
    Dl_info symbol;
    struct link_map *file;
    if (dladdr1(&next_attempt_ns, &symbol, (void **)&file, RTLD_DL_LINKMAP) && file->l_name[0])
        dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

int64_t tl_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

bool tl_start_background_thread(const char *name, size_t stack_bytes, void *(*run)(void *),
                                void *argument)
{
    if (tl_monotonic_ns() < next_attempt_ns)
        return false;
    /* Crash handlers and profilers need the signals that a thread raises itself. */
    static const int own_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof own_signals / sizeof *own_signals; i++)
        sigdelset(&blocked, own_signals[i]);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_bytes)
        pthread_attr_setstacksize(&attributes, stack_bytes);
    cpu_set_t cpus;
    if (tl_cpus_beyond_openmp_place(&cpus))
        pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);

    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(&thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (failure) {
        next_attempt_ns = tl_monotonic_ns() + SECOND_NS;
        return false;
    }
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    return true;
}

bool tl_futex_wait(atomic_uint *word, unsigned value, int seconds)
{
    struct timespec limit = {.tv_sec = seconds};
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, seconds ? &limit : NULL) == 0 ||
           errno != ETIMEDOUT;
}

void tl_futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}
