#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/integers.h"
#include "base/settings.h"
#include "base/workers.h"

static atomic_int thread_limit;
static atomic_bool has_bad_setting;

static int initial_thread_limit(void)
{
    const char *ours = tl_setting("TALLOW_NUM_THREADS"), *openmp = tl_setting("OMP_NUM_THREADS");
    int64_t count = 0;
    has_bad_setting = ours && !tl_parse_count(ours, 1, TL_MAX_THREADS, &count);
    if (count < 1 && openmp)
        count = strtol(openmp, NULL, 10); /* the first of a list, one for each level of nesting */
    return (int)tl_imin(count < 1 ? tl_usable_cpus() : count, TL_MAX_THREADS);
}

static void start(void)
{
    thread_limit = initial_thread_limit();
}

int tl_num_threads(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return thread_limit;
}

tl_status tl_set_num_threads(int count)
{
    TL_OPERATOR("set_num_threads");
    if (count < 1 || count > TL_MAX_THREADS)
        return tl_fail(TL_ERR_ARGUMENT, "got %d threads, but needs 1 to %d", count, TL_MAX_THREADS);
    tl_num_threads();
    thread_limit = count;
    has_bad_setting = false;
    return TL_OK;
}

tl_status tl_check_thread_settings(void)
{
    tl_num_threads();
    if (!has_bad_setting)
        return TL_OK;
    const char *value = tl_setting("TALLOW_NUM_THREADS");
    return tl_fail(TL_ERR_VALUE, "TALLOW_NUM_THREADS is \"%s\", but must be a number from 1 to %d",
                   value ? value : "", TL_MAX_THREADS);
}

int tl_threads_for(int64_t work, int64_t grain)
{
    return work / 2 < grain ? 1 : (int)tl_imin(work / grain, tl_num_threads());
}

typedef struct {
    tl_range_body *body;
    void *context;
    int64_t share, extra;
} even_ranges;

static void run_range(void *context, int64_t index, int64_t next, int thread)
{
    const even_ranges *ranges = context;
    int64_t begin = index * ranges->share + tl_imin(index, ranges->extra);
    ranges->body(ranges->context, begin, begin + ranges->share + (index < ranges->extra), thread);
}

static void run_own_range(void *context, int part)
{
    run_range(context, part, TL_NO_TASK, part);
}

void tl_parallel_for(int threads, int64_t count, tl_range_body *body, void *context)
{
    int parts = (int)tl_imin(threads, count);
    if (parts > 1)
        tl_run_parts(parts, run_own_range,
                     &(even_ranges){body, context, count / parts, count % parts});
    else if (count > 0)
        body(context, 0, count, 0);
}

/* Each thread starts on a run of neighbouring tasks, which share cache lines at their edges, and
 * helps with the other runs once its own is done. */
enum { MAX_RUNS = 64 };

typedef struct {
    _Alignas(TL_CACHE_LINE) atomic_llong unclaimed;
    int64_t end;
} task_run;

typedef struct {
    task_run runs[MAX_RUNS];
    int run_count;
    tl_task_body *body;
    void *context;
} task_queue;

static int64_t claim(task_run *run)
{
    int64_t task = run->unclaimed < run->end ? run->unclaimed++ : run->end;
    return task < run->end ? task : TL_NO_TASK;
}

static void drain(void *context, int64_t begin, int64_t end, int thread)
{
    task_queue *queue = context;
    for (int i = 0; i < queue->run_count; i++) {
        task_run *run = &queue->runs[(thread + i) % queue->run_count];
        for (int64_t task; (task = claim(run)) != TL_NO_TASK;)
            queue->body(queue->context, task, task + 1 < run->end ? task + 1 : TL_NO_TASK, thread);
    }
}

void tl_parallel_tasks(int threads, int64_t count, tl_task_body *body, void *context)
{
    task_queue queue;
    threads = (int)tl_imin(threads, count);
    queue.run_count = (int)tl_imin(threads, MAX_RUNS);
    queue.body = body;
    queue.context = context;
    for (int i = 0; i < queue.run_count; i++) {
        atomic_init(&queue.runs[i].unclaimed, count * i / queue.run_count);
        queue.runs[i].end = count * (i + 1) / queue.run_count;
    }
    tl_parallel_for(threads, threads, drain, &queue);
}

void tl_parallel_ranges(int threads, int64_t count, tl_range_body *body, void *context)
{
    enum { RANGES_PER_THREAD = 8 };
    int64_t ranges = tl_imin(count, (int64_t)threads * RANGES_PER_THREAD);
    if (threads == 1 || ranges <= threads)
        tl_parallel_for(threads, count, body, context);
    else
        tl_parallel_tasks(threads, ranges, run_range,
                          &(even_ranges){body, context, count / ranges, count % ranges});
}
