/* The thread pool. `make test-races` runs this under ThreadSanitizer. */
#include "support/harness.h"

#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/float_mode.h"
#include "base/parallel.h"

enum { THREADS = 4, COUNT = 101, ROUNDS = 2000 };

static __attribute__((noinline)) bool has_subnormals(void)
{
    volatile float smallest_normal = FLT_MIN, half = smallest_normal / 2;
    return half * 2 == FLT_MIN;
}

typedef struct {
    atomic_int arrived, with_subnormals, open_to_signals;
} census;

/* Holds each part until all have begun, which takes a thread for each. */
static void answer_census(void *context, int64_t begin, int64_t end, int thread)
{
    census *c = context;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    c->open_to_signals += !sigismember(&blocked, SIGINT);
    c->with_subnormals += has_subnormals();
    for (c->arrived++; c->arrived < THREADS;)
        sched_yield();
}

TEST(workers_take_the_callers_float_mode_and_none_of_its_signals)
{
    census flushing = {0}, keeping = {0};
    tl_float_mode before = tl_flush_subnormals();
    tl_parallel_for(THREADS, THREADS, answer_census, &flushing);
    tl_swap_float_mode(before);
    tl_parallel_for(THREADS, THREADS, answer_census, &keeping);
    assert_int_equal(flushing.with_subnormals, 0);
    assert_int_equal(keeping.with_subnormals, THREADS);
    assert_int_equal(keeping.open_to_signals, 1);
}

TEST(a_product_leaves_the_caller_its_subnormals)
{
    assert_ok(tl_set_num_threads(THREADS));
    tl_tensor *matrix = tl_ones(TL_INTS(200, 200), NULL);
    assert_non_null(tl_matmul(matrix, matrix));
    assert_true(has_subnormals());
}

static void mark_with_part(void *marks, int64_t begin, int64_t end, int thread)
{
    for (int64_t i = begin; i < end; i++)
        ((int *)marks)[i] += 1 + thread;
}

static bool is_cut_evenly(int parts)
{
    int marks[COUNT] = {0}, i = 0;
    tl_parallel_for(parts, COUNT, mark_with_part, marks);
    for (int part = 0; part < parts; part++)
        for (int left = COUNT / parts + (part < COUNT % parts); left > 0; left--)
            if (marks[i++] != 1 + part)
                return false;
    return true;
}

static void *count_wrong_cuts(void *count)
{
    for (int round = 0; round < ROUNDS; round++)
        *(atomic_int *)count += !is_cut_evenly(2 + round % 19);
    return NULL;
}

TEST(several_callers_each_get_every_part_once)
{
    atomic_int wrong = 0;
    pthread_t callers[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, count_wrong_cuts, &wrong), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(callers[i], NULL);
    assert_int_equal(wrong, 0);
}

static void call_while_all_are_held(void *context, int64_t begin, int64_t end, int thread)
{
    census *c = context;
    answer_census(c, begin, end, thread);
    if (thread == 0)
        c->arrived = is_cut_evenly(THREADS) ? 2 * THREADS : 3 * THREADS;
    while (c->arrived == THREADS)
        sched_yield();
}

TEST(a_caller_does_not_wait_for_workers_that_never_come)
{
    census c = {0};
    tl_parallel_for(THREADS, THREADS, call_while_all_are_held, &c);
    assert_int_equal(c.arrived, 2 * THREADS);
}
