#include "cpu/common/blocking.h"

#include <stdatomic.h>

#include "base/float_mode.h"

/* Each thread starts on a run of neighbouring tasks, which share cache lines at their edges, and
 * helps with the other runs once its own is done. */
enum { MOST_RUNS = 64 };

typedef struct {
    _Alignas(TL_CACHE_LINE) atomic_llong unclaimed;
    int64_t end;
} task_run;

typedef struct {
    task_run runs[MOST_RUNS];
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

void tl_run_tasks(int threads, int64_t count, tl_task_body *body, void *context)
{
    task_queue queue;
    threads = (int)tl_lesser(threads, count);
    queue.run_count = (int)tl_lesser(threads, MOST_RUNS);
    queue.body = body;
    queue.context = context;
    for (int i = 0; i < queue.run_count; i++) {
        atomic_init(&queue.runs[i].unclaimed, count * i / queue.run_count);
        queue.runs[i].end = count * (i + 1) / queue.run_count;
    }
    tl_float_mode before = tl_flush_subnormals();
    tl_parallel_for(threads, threads, drain, &queue);
    tl_swap_float_mode(before);
}
