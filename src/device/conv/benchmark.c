#include "device/conv/benchmark.h"

#include <math.h>
#include <pthread.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "device/conv/check.h"
#include "device/conv/run.h"
#include "device/diagnostics/watch.h"
#include "device/launch/adapter.h"

enum {
    CACHE_SETS = 128,
    CACHE_WAYS = 8,
    TIMED_RUNS = 3,
    /* The cost model is never so wrong that an algorithm this many times dearer is the fastest. */
    HOPELESS_RATIO = 8,
};

/* Everything that the speed depends on, in whole words so that no padding hides among them. */
typedef struct {
    int64_t pass, dtype, threads, has_bias, groups;
    int64_t shapes[3][2 + TL_CONV_AXES], strides[3][2 + TL_CONV_AXES];
    int64_t stride[TL_CONV_AXES], dilation[TL_CONV_AXES], padding[TL_CONV_AXES];
    uint64_t candidates[TL_MAX_CONV_ALGORITHMS];
} key;

typedef struct {
    key key;
    const char *fastest;
} entry;

/* A full set forgets its oldest entry. */
static struct {
    entry entries[CACHE_WAYS];
    unsigned count;
} cache[CACHE_SETS];
static pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_cache(void)
{
    pthread_mutex_lock(&cache_mutex);
}

static void unlock_cache(void)
{
    pthread_mutex_unlock(&cache_mutex);
}

__attribute__((constructor)) static void stay_consistent_across_fork(void)
{
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

static key key_of(const tl_conv_job *job, const tl_conv_algorithms *candidates)
{
    const tl_conv *conv = job->operands.conv;
    key k = {job->operands.pass, job->call->arrays[TL_CONV_SOURCE].dtype, job->threads,
             job->operands.bias != NULL, conv->groups};
    for (int i = 0; i < 3; i++) {
        memcpy(k.shapes[i], job->call->arrays[i].shape, sizeof k.shapes[i]);
        memcpy(k.strides[i], job->call->arrays[i].strides, sizeof k.strides[i]);
    }
    memcpy(k.stride, conv->stride, sizeof k.stride);
    memcpy(k.dilation, conv->dilation, sizeof k.dilation);
    memcpy(k.padding, conv->padding, sizeof k.padding);
    for (int i = 0; i < candidates->count; i++)
        k.candidates[i] = (uintptr_t)candidates->items[i];
    return k;
}

static int set_of(const key *k)
{
    uint64_t words[sizeof *k / sizeof(uint64_t)], hash = 0;
    memcpy(words, k, sizeof *k);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = (hash ^ hash >> 32 ^ words[i]) * UINT64_C(0x9E3779B97F4A7C15);
    return (int)((hash >> 32) % CACHE_SETS);
}

const char *tl_recall_fastest_conv(const tl_conv_job *job, const tl_conv_algorithms *candidates)
{
    key k = key_of(job, candidates);
    const entry *entries = cache[set_of(&k)].entries;
    const char *fastest = NULL;
    lock_cache();
    for (int way = 0; way < CACHE_WAYS && !fastest; way++)
        if (memcmp(&entries[way].key, &k, sizeof k) == 0)
            fastest = entries[way].fastest;
    unlock_cache();
    return fastest;
}

static void remember(key k, const char *fastest)
{
    int set = set_of(&k);
    lock_cache();
    cache[set].entries[cache[set].count++ % CACHE_WAYS] = (entry){k, fastest};
    unlock_cache();
}

/* Seconds. Infinite if the algorithm declines, fails, writes out of bounds or is wrong. */
static double time_if_right(const tl_conv_algorithm *algorithm, const tl_conv_job *job,
                            const tl_conv_baseline *expected)
{
    /* Filling the output with NaN catches an algorithm that leaves part of it unwritten. */
    double blank = NAN;
    if (tl_copy_array(&job->call->arrays[TL_CONV_RESULT], &(tl_array){&blank, TL_F64, 0, 1}) ||
        tl_run_conv_guarded(algorithm, job) ||
        tl_compare_conv(algorithm->name, job->call, expected))
        return INFINITY;
    double best = INFINITY;
    for (int run = 0; run < TIMED_RUNS; run++) {
        double start = tl_now();
        if (tl_run_conv_algorithm(algorithm, job))
            return INFINITY;
        best = fmin(best, tl_now() - start);
    }
    return best;
}

static const char *find_fastest(const tl_conv_job *job, const tl_conv_algorithms *candidates,
                                const tl_conv_baseline *expected)
{
    double costs[TL_MAX_CONV_ALGORITHMS], lowest = INFINITY, min_seconds = INFINITY;
    for (int i = 0; i < candidates->count; i++) {
        tl_conv_plan plan;
        costs[i] = tl_estimate_conv(&plan, candidates->items[i], job) ? plan.cost : NAN;
        lowest = fmin(lowest, costs[i]);
    }
    const char *fastest = NULL;
    for (int i = 0; i < candidates->count; i++) {
        const tl_conv_algorithm *algorithm = candidates->items[i];
        if (!isinf(costs[i]) && !(costs[i] <= HOPELESS_RATIO * lowest))
            continue;
        double seconds = time_if_right(algorithm, job, expected);
        tl_log_trial(algorithm->name, seconds);
        if (seconds < min_seconds) {
            min_seconds = seconds;
            fastest = algorithm->name;
        }
    }
    return fastest;
}

tl_status tl_benchmark_conv(const tl_conv_job *job, const tl_conv_algorithms *candidates,
                            tl_kernel *trusted, const char **fastest)
{
    tl_conv_baseline expected;
    tl_status status = tl_compute_conv_baseline(&expected, job->call, trusted);
    *fastest = status ? NULL : find_fastest(job, candidates, &expected);
    tl_release_conv_baseline(&expected);
    if (*fastest)
        remember(key_of(job, candidates), *fastest);
    return status;
}
