#include "cpu/common/blocking.h"

#include <stdatomic.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

enum { FLUSH_SUBNORMALS = 0x8040 }; /* in results, and in operands */

static uint64_t read_control(void)
{
    return _mm_getcsr();
}

static void write_control(uint64_t control)
{
    _mm_setcsr((unsigned)control);
}

#elif defined(__aarch64__)

enum { FLUSH_SUBNORMALS = 1 << 24 };

static uint64_t read_control(void)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

static void write_control(uint64_t control)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(control) : "memory");
}

#else

enum { FLUSH_SUBNORMALS = 0 };

static uint64_t read_control(void)
{
    return 0;
}

static void write_control(uint64_t control)
{
}

#endif

typedef struct {
    atomic_llong unclaimed;
    int64_t count, threads;
    tl_task_body *body;
    void *context;
} task_queue;

static void drain(void *context, int64_t begin, int64_t end, int thread)
{
    task_queue *queue = context;
    uint64_t control = read_control();
    write_control(control | FLUSH_SUBNORMALS);
    if (queue->threads == 1) {
        for (int64_t task = 0; task < queue->count; task++)
            queue->body(queue->context, task, task + 1 < queue->count ? task + 1 : TL_NO_TASK, 0);
    } else {
        for (int64_t task = queue->unclaimed++; task < queue->count;) {
            /* Claiming one of the last few early would leave other threads idle. */
            int64_t next =
                task + 2 * queue->threads < queue->count ? queue->unclaimed++ : TL_NO_TASK;
            queue->body(queue->context, task, next < queue->count ? next : TL_NO_TASK, thread);
            task = next == TL_NO_TASK ? queue->unclaimed++ : next;
        }
    }
    write_control(control);
}

void tl_run_tasks(int threads, int64_t count, tl_task_body *body, void *context)
{
    task_queue queue = {0, count, tl_lesser(threads, count), body, context};
    tl_parallel_for(threads, queue.threads, drain, &queue);
}
