#include "device/conv/choice.h"

#include <pthread.h>
#include <stdio.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/conv/benchmark.h"
#include "device/conv/check.h"
#include "device/conv/run.h"
#include "device/conv/split.h"
#include "device/diagnostics/guard.h"
#include "device/diagnostics/watch.h"
#include "device/modules/registry.h"

static _Atomic(const char *) preferred_name;
static atomic_bool is_preference_checked, is_benchmarking;

void tl_set_benchmark(bool mode)
{
    is_benchmarking = mode;
}

bool tl_is_benchmarking(void)
{
    return is_benchmarking;
}

static void add_module_algorithms(tl_conv_algorithms *list, bool with_disabled)
{
    const tl_backend *module;
    for (int i = 0; (module = tl_backend_at(i)); i++) {
        const tl_module_manifest *manifest = tl_manifest_named(module->name);
        if (with_disabled || !manifest || manifest->is_enabled())
            for (int k = 0; k < module->conv_count && list->count < TL_MAX_CONV_ALGORITHMS; k++)
                list->items[list->count++] = &module->convs[k].algorithm;
    }
}

static void load_modules(bool with_disabled)
{
    for (const tl_module_manifest *const *m = tl_module_manifests; *m; m++)
        if (with_disabled || (*m)->is_enabled())
            tl_backend_named((*m)->name);
}

/* True if a module that expects to beat `cost` is loaded now. */
static bool load_cheaper_modules(const tl_conv_job *job, double cost)
{
    bool has_any = false;
    for (const tl_module_manifest *const *m = tl_module_manifests; *m; m++)
        if ((*m)->is_enabled() && (*m)->conv_cost(job) < cost && tl_backend_named((*m)->name))
            has_any = true;
    return has_any;
}

tl_status tl_list_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list)
{
    TL_TRY(tl_cpu_conv_algorithms(dtype, list));
    add_module_algorithms(list, false);
    return TL_OK;
}

/* float32 has every algorithm. */
static tl_status list_all(tl_conv_algorithms *list)
{
    TL_TRY(tl_cpu_conv_algorithms(TL_F32, list));
    add_module_algorithms(list, true);
    return TL_OK;
}

static tl_text names_of(const tl_conv_algorithms *list)
{
    tl_text names = {0};
    for (int i = 0; i < list->count; i++)
        tl_text_add(&names, "%s%s", i ? " " : "", list->items[i]->name);
    return names;
}

const char *tl_available_conv_algorithms(void)
{
    tl_conv_algorithms list;
    load_modules(true);
    if (list_all(&list))
        return NULL;
    tl_text names = names_of(&list);
    return tl_text_finish(&names);
}

/* The algorithm's own copy of `name`, which lasts; NULL after a failure. */
static const char *find_name(const char *source, const char *name)
{
    tl_conv_algorithms list;
    bool has_manifest = tl_manifest_named(name) != NULL;
    if (has_manifest)
        tl_backend_named(name);
    if (list_all(&list))
        return NULL;
    for (int i = 0; i < list.count; i++)
        if (strcmp(name, list.items[i]->name) == 0)
            return list.items[i]->name;
    tl_text names = names_of(&list);
    tl_fail(TL_ERR_VALUE, "%s is \"%s\", but the algorithms here are: %s%s", source, name,
            names.data ? names.data : "", has_manifest ? "; `tallow info` says why" : "");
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
    is_preference_checked = false;
}

tl_status tl_set_conv_algorithm(const char *name)
{
    TL_OPERATOR("set_conv_algorithm");
    const char *lasting = NULL;
    if (name && *name && !(lasting = find_name("the name", name)))
        return tl_failure();
    tl_prefer_conv_algorithm(lasting);
    is_preference_checked = true;
    return TL_OK;
}

const char *tl_preferred_conv_algorithm(void)
{
    const char *name = preference();
    return name ? name : "";
}

static tl_status run_watched(const tl_conv_plan *plan, const tl_conv_job *job)
{
    if (!tl_is_watching(TL_WATCH_VERBOSE | TL_WATCH_GUARD | TL_WATCH_CHECK))
        return tl_run_conv_in_parts(plan, job);
    const tl_conv_algorithm *algorithm = plan->algorithm;
    double start = tl_now();
    TL_TRY(tl_is_guarded() ? tl_run_conv_guarded(algorithm, job) : tl_run_conv_in_parts(plan, job));
    tl_log_call(algorithm->name, job->call, start);
    return tl_is_checked() ? tl_check_conv(algorithm->name, job->call) : TL_OK;
}

/* A choice in progress. It points into itself: do not move. */
typedef struct {
    tl_conv_algorithms untried;
    const char *preferred; /* or NULL */
    tl_conv_plan *best;    /* NULL if no algorithm accepts the job */
    tl_conv_plan plans[2]; /* the best so far, and the one being estimated */
} choice;

/* Takes the best algorithm for the job out of those untried, and leaves its estimate in `best`. */
static void take_best(choice *c, const tl_conv_job *job)
{
    int index = 0;
    c->best = NULL;
    for (int i = 0; i < c->untried.count; i++) {
        tl_conv_plan *plan = &c->plans[c->best == c->plans];
        if (!tl_estimate_conv(plan, c->untried.items[i], job))
            continue;
        if (c->preferred && strcmp(c->preferred, plan->algorithm->name) == 0)
            plan->cost = 0;
        if (!c->best || plan->cost < c->best->cost) {
            c->best = plan;
            index = i;
        }
    }
    if (c->best)
        c->untried.items[index] = c->untried.items[--c->untried.count];
}

static void choose(choice *c, const tl_conv_algorithms *list, const tl_conv_job *job,
                   const char *preferred)
{
    c->untried = *list;
    c->preferred = preferred;
    take_best(c, job);
}

/* Runs the best, and the next best for as long as they decline. */
static tl_status run_choice(choice *c, const tl_conv_job *job,
                            tl_status (*run)(const tl_conv_plan *, const tl_conv_job *))
{
    for (; c->best; take_best(c, job)) {
        tl_complete_conv_plan(c->best, job);
        tl_status status = run(c->best, job);
        if (status != TL_ERR_UNSUPPORTED)
            return status;
    }
    return TL_ERR_UNSUPPORTED;
}

static tl_status run_best(const tl_conv_algorithms *list, const tl_conv_job *job,
                          const char *preferred)
{
    choice c;
    choose(&c, list, job, preferred);
    return run_choice(&c, job, run_watched);
}

/* The cost model's choice among the native algorithms, unlogged and unchecked. */
static tl_status run_native(const tl_kernel_call *call)
{
    tl_conv_algorithms natives;
    TL_TRY(tl_cpu_conv_algorithms(call->dtype, &natives));
    tl_conv_job job = tl_conv_job_of(call);
    choice c;
    choose(&c, &natives, &job, NULL);
    return run_choice(&c, &job, tl_run_conv_in_parts);
}

static tl_status run_benchmarked(const tl_conv_job *job)
{
    tl_conv_algorithms natives, all;
    load_modules(false);
    TL_TRY(tl_list_conv_algorithms(job->call->dtype, &all));
    const char *fastest = tl_recall_fastest_conv(job, &all);
    if (!fastest) {
        TL_TRY(tl_cpu_conv_algorithms(job->call->dtype, &natives));
        TL_TRY(run_best(&natives, job, NULL));
        if (!tl_is_conclusive(&job->call->arrays[TL_CONV_RESULT]))
            return TL_OK; /* a later call will do the timing */
        TL_TRY(tl_benchmark_conv(job, &all, run_native, &fastest));
    }
    return run_best(&all, job, fastest);
}

static tl_status check_preference(const char *preferred)
{
    if (preferred && !is_preference_checked) {
        TL_TRY(tl_status_of(find_name("TALLOW_CONV", preferred)));
        is_preference_checked = true;
    }
    return TL_OK;
}

/* Chooses among all algorithms, and loads a module that expects to win. */
static tl_status choose_among_all(choice *c, const tl_conv_job *job, const char *preferred)
{
    tl_conv_algorithms list;
    TL_TRY(tl_list_conv_algorithms(job->call->dtype, &list));
    choose(c, &list, job, preferred);
    if (load_cheaper_modules(job, c->best ? c->best->cost : INFINITY)) {
        TL_TRY(tl_list_conv_algorithms(job->call->dtype, &list));
        choose(c, &list, job, preferred);
    }
    return TL_OK;
}

tl_status tl_run_conv(const tl_kernel_call *call)
{
    const char *preferred = preference();
    TL_TRY(check_preference(preferred));
    tl_conv_job job = tl_conv_job_of(call);
    if (is_benchmarking && !preferred && !tl_is_deterministic())
        return run_benchmarked(&job);
    choice c;
    TL_TRY(choose_among_all(&c, &job, preferred));
    return run_choice(&c, &job, run_watched);
}

tl_status tl_run_conv_in_module(const tl_kernel_call *call)
{
    const char *preferred = preference();
    TL_TRY(check_preference(preferred));
    tl_conv_job job = tl_conv_job_of(call);
    tl_conv_algorithms natives;
    TL_TRY(tl_cpu_conv_algorithms(call->dtype, &natives));
    choice c;
    TL_TRY(choose_among_all(&c, &job, preferred));
    for (int i = 0; i < natives.count; i++)
        if (c.best->algorithm == natives.items[i])
            return TL_ERR_UNSUPPORTED;
    tl_complete_conv_plan(c.best, &job);
    return run_watched(c.best, &job);
}
