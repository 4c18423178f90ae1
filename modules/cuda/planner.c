#include "planner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RACED = 10, TIMED_RUNS = 2 };

/* With no plan, it remembers that cuDNN has none. */
typedef struct {
    plan_problem problem;
    plan_graph graph;
    plan plan;
    uint64_t last_use;
} entry;

/* A handle serves one thread at a time. */
typedef struct {
    pthread_mutex_t lock;
    cudnnHandle_t handle;
    uint64_t hashes[MAX_PLANS], clock;
    entry *entries[MAX_PLANS];
    atomic_int count;
    atomic_llong runs, refusals;
} planner;

static planner planners[MAX_GPUS];

__attribute__((constructor)) static void make_locks(void)
{
    for (int i = 0; i < MAX_GPUS; i++)
        pthread_mutex_init(&planners[i].lock, NULL);
}

static uint64_t hash_of(const plan_problem *problem)
{
    uint64_t words[sizeof *problem / sizeof(uint64_t)], hash = 0;
    memcpy(words, problem, sizeof words);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = hash * 0x9E3779B97F4A7C15u + words[i];
    return hash;
}

static int find(const planner *cache, const plan_problem *problem)
{
    uint64_t hash = hash_of(problem);
    for (int i = 0, count = cache->count; i < count; i++)
        if (cache->hashes[i] == hash &&
            !memcmp(&cache->entries[i]->problem, problem, sizeof *problem))
            return i;
    return -1;
}

static void destroy_entry(entry *self)
{
    plan_destroy(&self->plan);
    plan_graph_destroy(&self->graph);
    free(self);
}

static void forget(planner *cache, int place)
{
    destroy_entry(cache->entries[place]);
    int last = --cache->count;
    cache->entries[place] = cache->entries[last];
    cache->hashes[place] = cache->hashes[last];
}

static void remember(planner *cache, entry *newest)
{
    if (cache->count == MAX_PLANS) {
        int oldest = 0;
        for (int i = 1; i < MAX_PLANS; i++)
            if (cache->entries[i]->last_use < cache->entries[oldest]->last_use)
                oldest = i;
        forget(cache, oldest);
    }
    newest->last_use = ++cache->clock;
    cache->hashes[cache->count] = hash_of(&newest->problem);
    cache->entries[cache->count++] = newest;
}

/* One convolution on its way to being run. */
typedef struct {
    gpu *gpu;
    cudnnHandle_t handle;
    void *const *data;
    planner_outcome *outcome;
    bool was_short_of_memory;

    plan best;
    int raced_count;
    float best_time;
    cudaEvent_t start, end;
} attempt;

/* Keeps the first failure, which is reported if no plan runs. */
static void note_status(attempt *self, cudnnStatus_t status)
{
    if (!status || plan_is_refusal(status) || self->outcome->status)
        return;
    self->outcome->status = status;
    cudnnGetLastErrorString(self->outcome->reason, sizeof self->outcome->reason);
}

/* False if the plan did not run. Another may then be tried. */
static bool run(attempt *self, const plan *chosen)
{
    gpu_block *workspace = NULL;
    if (chosen->workspace_bytes > 0 &&
        !(workspace = gpu_try_acquire(self->gpu, (size_t)chosen->workspace_bytes))) {
        self->was_short_of_memory = true;
        return false;
    }
    cudnnStatus_t status =
        plan_execute(chosen, self->handle, self->data, workspace ? workspace->data : NULL);
    note_status(self, status);
    if (status)
        cudaGetLastError(); /* or the next plan would be blamed for it */
    gpu_release(self->gpu, workspace);
    return !status;
}

static void take(attempt *self, plan *candidate)
{
    plan_destroy(&self->best);
    self->best = *candidate;
    *candidate = (plan){0};
}

static bool take_first_that_runs(plan *candidate, void *context)
{
    attempt *self = context;
    if (run(self, candidate))
        take(self, candidate);
    return !self->best.descriptor;
}

static float time_of(attempt *self, const plan *candidate)
{
    float time = INFINITY;
    bool is_timed = cudaEventRecord(self->start, self->gpu->stream) == cudaSuccess;
    for (int i = 0; i < TIMED_RUNS && is_timed; i++)
        is_timed = run(self, candidate);
    is_timed = is_timed && cudaEventRecord(self->end, self->gpu->stream) == cudaSuccess &&
               cudaEventSynchronize(self->end) == cudaSuccess &&
               cudaEventElapsedTime(&time, self->start, self->end) == cudaSuccess;
    if (!is_timed)
        cudaGetLastError(); /* or the next launch would be blamed for it */
    return is_timed ? time : INFINITY;
}

/* A plan's first run loads its kernels, and is not timed. */
static bool take_fastest(plan *candidate, void *context)
{
    attempt *self = context;
    if (run(self, candidate)) {
        float time = time_of(self, candidate);
        if (self->raced_count++ == 0 || time < self->best_time) {
            self->best_time = time;
            take(self, candidate);
        }
    }
    return self->raced_count < MAX_RACED;
}

/* The winner runs last, so that this call gives the bits that later ones will. */
static bool race(attempt *self, const entry *fresh)
{
    if (cudaEventCreateWithFlags(&self->start, cudaEventDefault) != cudaSuccess)
        return false;
    if (cudaEventCreateWithFlags(&self->end, cudaEventDefault) == cudaSuccess) {
        note_status(
            self, plan_for_each(&fresh->graph, self->handle, &fresh->problem, take_fastest, self));
        cudaEventDestroy(self->end);
    }
    cudaEventDestroy(self->start);
    gpu_empty_cache(self->gpu); /* of the losers' workspaces */
    if (self->best.descriptor && run(self, &self->best))
        return true;
    plan_destroy(&self->best);
    return false;
}

static bool choose_and_run(attempt *self, planner *cache, const plan_problem *problem)
{
    entry *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return false;
    fresh->problem = *problem;
    cudnnStatus_t status = plan_graph_make(&fresh->graph, self->handle, problem);
    bool has_run = !status && problem->is_benchmarked && race(self, fresh);
    if (!status && !has_run) {
        status = plan_for_each(&fresh->graph, self->handle, problem, take_first_that_runs, self);
        has_run = self->best.descriptor != NULL;
    }
    note_status(self, status);
    fresh->plan = self->best;
    if (has_run || !(self->outcome->status || self->was_short_of_memory))
        remember(cache, fresh);
    else
        destroy_entry(fresh);
    return has_run;
}

static cudnnStatus_t make_handle(gpu *self, cudnnHandle_t *handle)
{
    cudnnHandle_t made;
    cudnnStatus_t status = cudnnCreate(&made);
    if (status) { /* it wants memory of its own, and does not say so reliably */
        gpu_empty_cache(self);
        status = cudnnCreate(&made);
    }
    if (status)
        return status;
    status = cudnnSetStream(made, self->stream);
    if (status)
        cudnnDestroy(made);
    else
        *handle = made;
    return status;
}

static bool run_locked(attempt *self, planner *cache, const plan_problem *problem)
{
    if (!cache->handle)
        note_status(self, make_handle(self->gpu, &cache->handle));
    if (!(self->handle = cache->handle))
        return false;
    int place = find(cache, problem);
    if (place >= 0) {
        entry *known = cache->entries[place];
        known->last_use = ++cache->clock;
        if (!known->plan.descriptor)
            return false;
        if (run(self, &known->plan))
            return true;
        forget(cache, place); /* another engine, or a smaller workspace, may still run */
    }
    return choose_and_run(self, cache, problem);
}

void planner_run(gpu *self, const plan_problem *problem, void *const data[PLAN_TENSORS],
                 planner_outcome *outcome)
{
    planner *cache = &planners[self->index];
    outcome->status = CUDNN_STATUS_SUCCESS;
    outcome->reason[0] = '\0';
    pthread_mutex_lock(&cache->lock);
    outcome->has_run =
        run_locked(&(attempt){self, .data = data, .outcome = outcome}, cache, problem);
    pthread_mutex_unlock(&cache->lock);
    if (outcome->has_run) {
        outcome->status = CUDNN_STATUS_SUCCESS;
        cache->runs++;
    } else if (!outcome->status) {
        cache->refusals++;
    }
}

planner_counts planner_counts_of(const gpu *self)
{
    const planner *cache = &planners[self->index];
    return (planner_counts){cache->count, cache->runs, cache->refusals};
}
