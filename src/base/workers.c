#include "base/workers.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "base/background.h"
#include "base/cpu.h"
#include "base/float_mode.h"
#include "base/integers.h"
#include "base/parallel.h"

enum {
    /* Bridges the gaps between a step's kernels, but is far less than a scheduler's time slice. */
    SPIN_NS = 300 * 1000,
    TURNS_PER_CLOCK_READING = 128,
    RETIRE_SECONDS = 10,
    CALLER_SLEEPS = 1 << 30,
};

typedef struct worker worker;

/* On the caller's stack. */
typedef struct {
    tl_part_body *body;
    void *context;
    tl_float_mode mode;
    int parts;
    worker *team;                                /* team[i] is offered part i + 1 */
    _Alignas(TL_CACHE_LINE) atomic_uint helpers; /* offers neither withdrawn nor finished */
    atomic_bool is_claimed[TL_MAX_THREADS];
} job;

/* A worker's state is one of these, or the address of the job on offer. */
enum { ABSENT, IDLE, BUSY };

struct worker {
    _Alignas(2 * TL_CACHE_LINE) atomic_uintptr_t state; /* lines are prefetched in pairs */
    atomic_uint is_asleep;
    atomic_int caller_cpu;
};

static worker workers[TL_MAX_THREADS];

static void forget_workers(void)
{
    for (int i = 0; i < TL_MAX_THREADS; i++)
        if (workers[i].state != ABSENT)
            memset(&workers[i], 0, sizeof *workers);
}

__attribute__((constructor)) static void start_afresh_after_fork(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

static bool change_state(worker *w, uintptr_t from, uintptr_t to)
{
    return atomic_compare_exchange_strong(&w->state, &from, to);
}

/* Pauses for a moment. False once it is time to sleep instead. Reading the clock takes execution
 * units from a thread on the same core, so it is done only every so many `turns`. */
static bool keep_spinning(int64_t deadline, unsigned *turns)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    return (*turns)++ % TURNS_PER_CLOCK_READING || tl_monotonic_ns() < deadline;
}

static void run_unclaimed_parts(job *j, int own)
{
    if (own == 0)
        j->body(j->context, 0);
    for (int i = 0; i < j->parts; i++) {
        int part = (own + i) % j->parts;
        if (!j->is_claimed[part] && !atomic_exchange(&j->is_claimed[part], true))
            j->body(j->context, part);
    }
}

/* A worker on the caller's own CPU does not spin, which would delay the caller's next job. */
static int64_t deadline_for(const worker *self)
{
    return sched_getcpu() == self->caller_cpu ? 0 : tl_monotonic_ns() + SPIN_NS;
}

/* NULL if the worker has retired. */
static job *await_job(worker *self)
{
    unsigned turns = 0;
    for (int64_t deadline = deadline_for(self);;) {
        uintptr_t state = self->state;
        if (state != IDLE && change_state(self, state, BUSY))
            return (job *)state; // NOLINT(performance-no-int-to-ptr)
        if (keep_spinning(deadline, &turns))
            continue;
        self->is_asleep = true;
        bool was_called =
            self->state != IDLE || tl_futex_wait(&self->is_asleep, true, RETIRE_SECONDS);
        self->is_asleep = false;
        if (!was_called && change_state(self, IDLE, ABSENT))
            return NULL;
        deadline = deadline_for(self);
        turns = 0;
    }
}

static void *serve(void *argument)
{
    worker *self = argument;
    for (job *j; (j = await_job(self));) {
        tl_swap_float_mode(j->mode);
        run_unclaimed_parts(j, (int)(self - j->team) + 1);
        self->state = IDLE;
        if (atomic_fetch_sub(&j->helpers, 1) == (CALLER_SLEEPS | 1))
            tl_futex_wake(&j->helpers);
    }
    return NULL;
}

static bool offer(worker *w, job *j)
{
    if (change_state(w, IDLE, (uintptr_t)j)) {
        atomic_store_explicit(&w->caller_cpu, sched_getcpu(), memory_order_relaxed);
        if (w->is_asleep && atomic_exchange(&w->is_asleep, false))
            tl_futex_wake(&w->is_asleep);
        return true;
    }
    if (!change_state(w, ABSENT, (uintptr_t)j))
        return false;
    w->caller_cpu = sched_getcpu();
    if (tl_start_background_thread("tallow-worker", 0, serve, w))
        return true;
    w->state = ABSENT;
    return false;
}

static void await_helpers(job *j)
{
    unsigned turns = 1;
    for (int64_t deadline = tl_monotonic_ns() + SPIN_NS; keep_spinning(deadline, &turns);)
        if (j->helpers == 0)
            return;
    atomic_fetch_or(&j->helpers, CALLER_SLEEPS);
    for (unsigned seen; (seen = atomic_load(&j->helpers)) != CALLER_SLEEPS;)
        tl_futex_wait(&j->helpers, seen, 0);
}

/* Calling threads get disjoint sets of workers while there are enough CPUs, and then share them. */
static worker *team_of_caller(int parts)
{
    static atomic_uint callers;
    static _Thread_local unsigned ordinal;
    static atomic_int cpus;
    if (!ordinal)
        ordinal = ++callers;
    if (!cpus)
        cpus = (int)tl_imin(tl_usable_cpus(), TL_MAX_THREADS);
    int size = (int)tl_imax(tl_num_threads(), parts);
    return &workers[(ordinal - 1) % tl_imax(cpus / size, 1) * (size - 1)];
}

void tl_run_parts(int parts, tl_part_body *body, void *context)
{
    job j;
    j.body = body;
    j.context = context;
    j.mode = tl_get_float_mode();
    j.parts = parts;
    j.team = team_of_caller(parts);
    atomic_init(&j.helpers, parts - 1);
    for (int part = 0; part < parts; part++)
        atomic_init(&j.is_claimed[part], part == 0);

    unsigned absentees = 0;
    for (int i = 0; i < parts - 1; i++)
        absentees += !offer(&j.team[i], &j);
    run_unclaimed_parts(&j, 0);
    for (int i = 0; i < parts - 1; i++)
        absentees +=
            j.team[i].state == (uintptr_t)&j && change_state(&j.team[i], (uintptr_t)&j, IDLE);
    if (atomic_fetch_sub(&j.helpers, absentees) != absentees)
        await_helpers(&j);
}
