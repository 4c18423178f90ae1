#include "device/conv/choice.h"

#include <pthread.h>
#include <stdio.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/conv/benchmark.h"
#include "device/conv/check.h"
#include "device/conv/epilogue.h"
#include "device/conv/kept.h"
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

/* A job, with what no algorithm sees. */
typedef struct {
    tl_conv_job job;
    tl_weight_use weights;           /* if job.keeps_packed */
    const tl_conv_epilogue *applied; /* set once an algorithm has run */
} request;

static tl_status run_unwatched(const tl_conv_plan *plan, request *r)
{
    return tl_run_conv_in_parts(plan, &r->job);
}

static tl_status run_watched(const tl_conv_plan *plan, request *r)
{
    const tl_conv_algorithm *algorithm = plan->algorithm;
    tl_conv_job job = r->job;
    bool is_whole = !tl_has_long_sums(plan, &job);
    /* The check knows only the convolution itself. */
    if (!plan->applies_epilogue || !is_whole || tl_is_watching(TL_WATCH_CHECK))
        job.epilogue = NULL;
    r->applied = job.epilogue;
    bool is_logged = tl_is_watching(TL_WATCH_VERBOSE);
    double start = is_logged ? tl_now() : 0;
    if (tl_is_guarded())
        TL_TRY(tl_run_conv_guarded(algorithm, &job));
    else if (job.keeps_packed && plan->packed_bytes && is_whole && tl_takes_any_strides(algorithm))
        TL_TRY(tl_run_conv_with_kept(&r->weights, plan, &job));
    else
        TL_TRY(tl_run_conv_in_parts(plan, &job));
    if (is_logged)
        tl_log_call(algorithm->name, job.call, start);
    return tl_is_checked() ? tl_check_conv(algorithm->name, job.call) : TL_OK;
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
static tl_status run_choice(choice *c, request *r,
                            tl_status (*run)(const tl_conv_plan *, request *))
{
    for (; c->best; take_best(c, &r->job)) {
        tl_complete_conv_plan(c->best, &r->job);
        tl_status status = run(c->best, r);
        if (status != TL_ERR_UNSUPPORTED)
            return status;
    }
    return TL_ERR_UNSUPPORTED;
}

static tl_status run_best(const tl_conv_algorithms *list, request *r, const char *preferred)
{
    choice c;
    choose(&c, list, &r->job, preferred);
    return run_choice(&c, r, run_watched);
}

/* The cost model's choice among the native algorithms, unlogged and unchecked. */
static tl_status run_native(const tl_kernel_call *call)
{
    tl_conv_algorithms natives;
    TL_TRY(tl_cpu_conv_algorithms(call->dtype, &natives));
    request r = {tl_conv_job_of(call)};
    choice c;
    choose(&c, &natives, &r.job, NULL);
    return run_choice(&c, &r, run_unwatched);
}

static tl_status run_benchmarked(request *r)
{
    const tl_kernel_call *call = r->job.call;
    request trial = {tl_conv_job_like(&r->job, call)};
    tl_conv_algorithms natives, all;
    load_modules(false);
    TL_TRY(tl_list_conv_algorithms(call->dtype, &all));
    const char *fastest = tl_recall_fastest_conv(&trial.job, &all);
    if (!fastest) {
        TL_TRY(tl_cpu_conv_algorithms(call->dtype, &natives));
        TL_TRY(run_best(&natives, &trial, NULL));
        if (!tl_is_conclusive(&call->arrays[TL_CONV_RESULT]))
            return TL_OK; /* a later call will do the timing */
        TL_TRY(tl_benchmark_conv(&trial.job, &all, run_native, &fastest));
    }
    return run_best(&all, r, fastest);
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

static tl_status run_request(request *r, tl_storage *const *storages)
{
    const char *preferred = preference();
    TL_TRY(check_preference(preferred));
    if (storages && !tl_is_guarded())
        TL_TRY(tl_note_weight_use(&r->weights, &r->job, storages));
    if (is_benchmarking && !preferred && !tl_is_deterministic())
        return run_benchmarked(r);
    choice c;
    TL_TRY(choose_among_all(&c, &r->job, preferred));
    return run_choice(&c, r, run_watched);
}

tl_status tl_run_stored_conv(const tl_kernel_call *call, tl_storage *const *storages)
{
    if (call->array_count <= TL_CONV_ARRAYS)
        return run_request(&(request){tl_conv_job_of(call)}, storages);
    tl_kernel_call plain = *call;
    plain.array_count = TL_CONV_ARRAYS;
    request r = {tl_conv_job_of(&plain)};
    r.job.is_inference = true;
    tl_conv_epilogue epilogue;
    tl_buffer coefficients = {0};
    TL_TRY(tl_offer_epilogue(call, &epilogue, &coefficients, &r.job.epilogue));
    tl_status status = run_request(&r, storages);
    tl_buffer_release(&coefficients);
    return status ? status : tl_complete_epilogue(call, r.applied);
}

tl_status tl_run_conv(const tl_kernel_call *call)
{
    return tl_run_stored_conv(call, NULL);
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
    return run_watched(c.best, &(request){job});
}
