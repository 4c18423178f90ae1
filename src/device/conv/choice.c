#include "device/conv/choice.h"

#include <pthread.h>
#include <stdio.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/settings.h"
#include "cpu/support/blocking.h"
#include "device/conv/benchmark.h"
#include "device/conv/check.h"
#include "device/conv/onednn_cost.h"
#include "device/conv/split.h"
#include "device/diagnostics/guard.h"
#include "device/diagnostics/watch.h"
#include "device/launch/adapter.h"
#include "device/modules/registry.h"

static const char onednn[] = "onednn";

static _Atomic(const char *) preferred_name;
static atomic_bool is_preference_judged, is_benchmarking, is_onednn_disabled;

void tl_set_benchmark(bool mode)
{
    is_benchmarking = mode;
}

bool tl_is_benchmarking(void)
{
    return is_benchmarking;
}

void tl_set_onednn_enabled(bool mode)
{
    is_onednn_disabled = !mode;
}

bool tl_is_onednn_enabled(void)
{
    return !is_onednn_disabled;
}

static void add_module_rows(tl_conv_algorithms *list, bool with_onednn)
{
    const tl_backend *module;
    for (int i = 0; (module = tl_backend_at(i)); i++)
        if (with_onednn || strcmp(module->name, onednn) != 0)
            for (int k = 0; k < module->conv_count && list->count < TL_MAX_CONV_ALGORITHMS; k++)
                list->rows[list->count++] = &module->convs[k].algorithm;
}

tl_status tl_list_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list)
{
    TL_TRY(tl_cpu_conv_algorithms(dtype, list));
    add_module_rows(list, tl_is_onednn_enabled());
    return TL_OK;
}

/* float32 has every algorithm. */
static tl_status list_all(tl_conv_algorithms *list)
{
    TL_TRY(tl_cpu_conv_algorithms(TL_F32, list));
    add_module_rows(list, true);
    return TL_OK;
}

static tl_text names_of(const tl_conv_algorithms *list)
{
    tl_text names = {0};
    for (int i = 0; i < list->count; i++)
        tl_text_add(&names, "%s%s", i ? " " : "", list->rows[i]->name);
    return names;
}

const char *tl_available_conv_algorithms(void)
{
    tl_conv_algorithms list;
    tl_backend_named(onednn);
    if (list_all(&list))
        return NULL;
    tl_text names = names_of(&list);
    return tl_text_finish(&names);
}

/* The row's own copy of `name`, which lasts; NULL after a failure. */
static const char *find_name(const char *source, const char *name)
{
    tl_conv_algorithms list;
    if (strcmp(name, onednn) == 0)
        tl_backend_named(onednn);
    if (list_all(&list))
        return NULL;
    for (int i = 0; i < list.count; i++)
        if (strcmp(name, list.rows[i]->name) == 0)
            return list.rows[i]->name;
    tl_text names = names_of(&list);
    tl_fail(TL_ERR_VALUE, "%s is \"%s\", but the algorithms here are: %s%s", source, name,
            names.data ? names.data : "", strcmp(name, onednn) ? "" : "; `tallow info` says why");
    tl_free(names.data);
    return NULL;
}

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
    is_preference_judged = false;
}

tl_status tl_set_conv_algorithm(const char *name)
{
    TL_OPERATOR("set_conv_algorithm");
    const char *lasting = NULL;
    if (name && *name && !(lasting = find_name("the name", name)))
        return tl_failure();
    tl_prefer_conv_algorithm(lasting);
    is_preference_judged = true;
    return TL_OK;
}

const char *tl_preferred_conv_algorithm(void)
{
    const char *name = preference();
    return name ? name : "";
}

tl_conv_job tl_conv_job_of(const tl_kernel_call *call)
{
    int threads = tl_num_threads();
    return (tl_conv_job){call, tl_conv_operands_of(call), threads, tl_parts_for(threads)};
}

static tl_conv_job restated(tl_conv_job job, const tl_kernel_call *call)
{
    job.call = call;
    job.operands = tl_conv_operands_of(call);
    return job;
}

static tl_layout_set layouts_of(const tl_conv_algorithm *algorithm)
{
    const tl_backend *module;
    for (int i = 0; (module = tl_backend_at(i)); i++)
        for (int k = 0; k < module->conv_count; k++)
            if (algorithm == &module->convs[k].algorithm)
                return module->convs[k].layouts;
    return TL_TAKES_ANY_STRIDES;
}

static tl_status run_pass(const tl_conv_algorithm *algorithm, tl_conv_job job)
{
    tl_conv_pass_function *pass = algorithm->passes[job.operands.pass];
    tl_layout_set layouts = layouts_of(algorithm);
    if (layouts == TL_TAKES_ANY_STRIDES)
        return pass(&job);
    tl_adapter adapter;
    tl_adapter_begin(&adapter, algorithm->name, job.call, layouts);
    if (adapter.status == TL_OK) {
        job = restated(job, &adapter.call);
        adapter.status = pass(&job);
    }
    return tl_adapter_end(&adapter);
}

tl_status tl_run_conv_whole(const tl_conv_algorithm *algorithm, tl_conv_job job)
{
    tl_buffer workspace = {0};
    size_t bytes = algorithm->workspace ? algorithm->workspace(&job) : 0;
    if (bytes)
        TL_TRY(tl_buffer_acquire(&workspace, bytes));
    job.workspace = workspace.data;
    tl_status status = run_pass(algorithm, job);
    tl_buffer_release(&workspace);
    return status;
}

tl_status tl_run_conv_algorithm(const tl_conv_algorithm *algorithm, tl_conv_job job)
{
    return tl_run_conv_in_parts(algorithm, job, tl_run_conv_whole);
}

tl_status tl_run_conv_guarded(const tl_conv_algorithm *algorithm, tl_conv_job job)
{
    tl_guard guard;
    tl_guard_begin(&guard, job.call, NULL);
    if (guard.status == TL_OK)
        guard.status = tl_run_conv_algorithm(algorithm, restated(job, &guard.call));
    return tl_guard_end(&guard, algorithm->name);
}

static tl_status run_watched(const tl_conv_algorithm *algorithm, const tl_conv_job *job)
{
    if (!tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_GUARD | TL_WATCH_CHECK))
        return tl_run_conv_algorithm(algorithm, *job);
    double start = tl_now();
    TL_TRY((tl_is_guarded() ? tl_run_conv_guarded : tl_run_conv_algorithm)(algorithm, *job));
    tl_log_call(algorithm->name, job->call, start);
    return tl_is_checked() ? tl_check_conv(algorithm->name, job->call) : TL_OK;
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

static tl_status run_best(tl_conv_algorithms list, const tl_conv_job *job, const char *preferred)
{
    tl_status status;
    do
        status = run_watched(take_best(&list, job, preferred), job);
    while (status == TL_ERR_UNSUPPORTED);
    return status;
}

/* The cost model's choice among the native rows, unlogged and unchecked. */
static tl_status run_native(const tl_kernel_call *call)
{
    tl_conv_algorithms natives;
    TL_TRY(tl_cpu_conv_algorithms(call->dtype, &natives));
    tl_conv_job job = tl_conv_job_of(call);
    tl_status status;
    do
        status = tl_run_conv_algorithm(take_best(&natives, &job, NULL), job);
    while (status == TL_ERR_UNSUPPORTED);
    return status;
}

static tl_status run_benchmarked(const tl_conv_job *job)
{
    tl_conv_algorithms natives, all;
    if (tl_is_onednn_enabled())
        tl_backend_named(onednn);
    TL_TRY(tl_list_conv_algorithms(job->call->dtype, &all));
    const char *winner = tl_recall_conv_winner(job, &all);
    if (!winner) {
        TL_TRY(tl_cpu_conv_algorithms(job->call->dtype, &natives));
        TL_TRY(run_best(natives, job, NULL));
        if (!tl_is_conclusive(&job->call->arrays[0]))
            return TL_OK; /* a later call will hold the race */
        TL_TRY(tl_benchmark_conv(job, &all, run_native, &winner));
    }
    return run_best(all, job, winner);
}

static tl_status load_onednn_if_cheapest(const tl_conv_job *job)
{
    double cost = tl_onednn_cost(job);
    if (isinf(cost) || !tl_is_onednn_enabled() || tl_is_deterministic())
        return TL_OK;
    tl_conv_algorithms natives;
    TL_TRY(tl_cpu_conv_algorithms(job->call->dtype, &natives));
    if (cost < take_best(&natives, job, NULL)->cost(job))
        tl_backend_named(onednn);
    return TL_OK;
}

tl_status tl_run_conv(const tl_kernel_call *call)
{
    const char *preferred = preference();
    if (preferred && !is_preference_judged) {
        TL_TRY(tl_status_of(find_name("TALLOW_CONV", preferred)));
        is_preference_judged = true;
    }
    tl_conv_job job = tl_conv_job_of(call);
    if (is_benchmarking && !preferred && !tl_is_deterministic())
        return run_benchmarked(&job);
    TL_TRY(load_onednn_if_cheapest(&job));
    tl_conv_algorithms list;
    TL_TRY(tl_list_conv_algorithms(call->dtype, &list));
    return run_best(list, &job, preferred);
}
