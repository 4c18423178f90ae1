#include "device/conv_choice.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/settings.h"
#include "cpu/kernels.h"

enum { DETERMINISTIC_PARTS = 16, MAX_ADDED = 4 };

static _Atomic(const tl_conv_algorithm *) added[MAX_ADDED];
static _Atomic(const char *) preferred_name;

static void read_preference(void)
{
    static char name[64];
    const char *setting = tl_setting("TALLOW_CONV");
    if (setting) {
        snprintf(name, sizeof name, "%s", setting);
        preferred_name = name;
    }
}

static const char *preference(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_preference);
    return preferred_name;
}

void tl_prefer_conv_algorithm(const char *name)
{
    preference();
    preferred_name = name;
}

tl_status tl_add_conv_algorithm(const tl_conv_algorithm *algorithm)
{
    for (int i = 0; i < MAX_ADDED; i++) {
        const tl_conv_algorithm *held = NULL;
        if (atomic_compare_exchange_strong(&added[i], &held, algorithm) || held == algorithm)
            return TL_OK;
    }
    return tl_fail(TL_ERR_BACKEND, "cannot add convolution algorithm \"%s\": modules may add %d",
                   algorithm->name, MAX_ADDED);
}

tl_status tl_list_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list)
{
    TL_TRY(tl_cpu_conv_algorithms(dtype, list));
    for (int i = 0; i < MAX_ADDED && added[i]; i++)
        list->rows[list->count++] = added[i];
    return TL_OK;
}

tl_conv_job tl_conv_job_of(const tl_kernel_call *call)
{
    int threads = tl_num_threads();
    return (tl_conv_job){call, tl_conv_operands_of(call), threads,
                         tl_is_deterministic() ? DETERMINISTIC_PARTS : threads};
}

tl_status tl_run_conv_algorithm(const tl_conv_algorithm *algorithm, tl_conv_job job)
{
    tl_buffer workspace = {0};
    size_t bytes = algorithm->workspace ? algorithm->workspace(&job) : 0;
    if (bytes)
        TL_TRY(tl_buffer_acquire(&workspace, bytes));
    job.workspace = workspace.data;
    tl_status status = algorithm->passes[job.operands.pass](&job);
    tl_buffer_release(&workspace);
    return status;
}

static tl_status check_preference(const char *name, const tl_conv_algorithms *list)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(name, list->rows[i]->name) == 0)
            return TL_OK;
    char names[TL_MAX_CONV_ALGORITHMS * 32] = "";
    for (int i = 0; i < list->count; i++)
        snprintf(names + strlen(names), 32, " %.30s", list->rows[i]->name);
    return tl_fail(TL_ERR_VALUE, "TALLOW_CONV is \"%s\", but the algorithms here are:%s", name,
                   names);
}

/* Removes the best row for the job from `list`. The reference accepts every job. */
static const tl_conv_algorithm *take_best(tl_conv_algorithms *list, const tl_conv_job *job,
                                          const char *preferred)
{
    int best = -1;
    double lowest = INFINITY;
    for (int i = 0; i < list->count; i++) {
        const tl_conv_algorithm *row = list->rows[i];
        if (!row->accepts(job))
            continue;
        double cost = preferred && strcmp(preferred, row->name) == 0 ? -1 : row->cost(job);
        if (best < 0 || cost < lowest) {
            best = i;
            lowest = cost;
        }
    }
    const tl_conv_algorithm *row = list->rows[best];
    list->rows[best] = list->rows[--list->count];
    return row;
}

tl_status tl_run_conv(const tl_kernel_call *call)
{
    tl_conv_algorithms list;
    TL_TRY(tl_list_conv_algorithms(call->dtype, &list));
    const char *preferred = preference();
    if (preferred)
        TL_TRY(check_preference(preferred, &list));

    tl_conv_job job = tl_conv_job_of(call);
    tl_status status;
    do
        status = tl_run_conv_algorithm(take_best(&list, &job, preferred), job);
    while (status == TL_ERR_UNSUPPORTED);
    return status;
}
