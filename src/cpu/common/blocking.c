#include "cpu/common/blocking.h"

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
    tl_range_body *body;
    void *context;
} closure;

static void run_flushed(void *context, int64_t begin, int64_t end, int thread)
{
    const closure *inner = context;
    uint64_t control = read_control();
    write_control(control | FLUSH_SUBNORMALS);
    for (int64_t task = begin; task < end; task++)
        inner->body(inner->context, task, task + 1, thread);
    write_control(control);
}

void tl_parallel_flushed(int threads, int64_t count, tl_range_body *body, void *context)
{
    closure inner = {body, context};
    if (threads == 1 || count == 1)
        run_flushed(&inner, 0, count, 0);
    else
        tl_parallel_tasks(threads, count, run_flushed, &inner);
}
