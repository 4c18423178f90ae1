/* The interface of a CPU convolution algorithm: estimate, plan, pack and run.
 *
 * Every candidate is asked for an estimate, and only the cheapest goes on to complete its plan. A
 * plan depends on the job's shapes, strides, dtypes and settings, and holds none of its data. So it
 * may be copied, and serves any job that differs only in where its arrays are. Likewise one packing
 * serves every run of that plan with the same weights and bias. The caller owns all buffers. */
#ifndef TALLOW_KERNEL_CONV_ALGORITHM_H
#define TALLOW_KERNEL_CONV_ALGORITHM_H

#include "kernel/conv.h"
#include "kernel/map_formulas.h"

/* What a forward pass does to each result, with the bits of the kernels that it replaces:
 *
 *     y = activation((y - centre) * slope + offset + residual)
 *
 * Each step may be absent. y and these arrays have the call's dtype. */
typedef struct {
    const void *centre, *slope, *offset; /* for each channel, and readable 64 bytes further */
    const void *residual;                /* has the strides of y, and does not overlap it */
    bool activates;
    tl_map_params activation;
} tl_conv_epilogue;

/* One call, with the settings as they were when it began. */
typedef struct {
    const tl_kernel_call *call;
    tl_conv_operands operands;
    int threads; /* the most that may run */
    /* How many threads to divide the work for. Results may depend on this and not on `threads`:
     * it is a constant when tl_is_deterministic(). */
    int parts;
    const tl_conv_epilogue *epilogue; /* or NULL */
    bool is_inference;                /* so an estimate may assume that the weights seldom change */
    /* Whether the packed weights will serve later calls, so that packing is as good as free. It may
     * change the blocking, but neither an estimate nor a bit of the result. */
    bool keeps_packed;
} tl_conv_job;

typedef struct tl_conv_algorithm tl_conv_algorithm;

enum { TL_CONV_STATE_BYTES = 2048, TL_MAX_CONV_ALGORITHMS = 32 };

typedef struct {
    const tl_conv_algorithm *algorithm;
    /* Estimated cycles, summed over the cores. With INFINITY it runs only when preferred. */
    double cost;
    size_t packed_bytes; /* of the packed weights; a multiple of 64 */
    size_t workspace_bytes;
    /* Unless 0, plans with the same number pack the same weights alike, whatever the shapes and
     * strides of their images. */
    int packed_format;
    bool applies_epilogue; /* if not, the caller applies the job's in a pass of its own */
    _Alignas(max_align_t) char state[TL_CONV_STATE_BYTES]; /* the algorithm's own */
} tl_conv_plan;

/* `packed` and `workspace` are aligned to 64 bytes. The workspace is uninitialised at each call.
 *
 * Having seen the values, `pack` and `run` may still decline, by returning TL_ERR_UNSUPPORTED with
 * no error set. The next cheapest algorithm then writes the whole output afresh. */
struct tl_conv_algorithm {
    const char *name;
    /* False if it does not accept the job. Otherwise sets the cost, and may begin the state. */
    bool (*estimate)(tl_conv_plan *plan, const tl_conv_job *job);
    /* Chooses the blocking, and sets the two sizes. NULL if the estimate left nothing to do. */
    void (*plan)(tl_conv_plan *plan, const tl_conv_job *job);
    /* Reads no array but w and the bias. Called only if there are bytes to pack. */
    tl_status (*pack)(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                      void *workspace);
    /* May read w and the bias too, where packing them does not pay. */
    tl_status (*run)(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace);
    /* For an algorithm that adds terms one by one: the most that it is given for one result. Longer
     * sums reach it in parts. Zero suits one that adds them in blocks. */
    int64_t max_sum_length;
    /* Whether it is asked about a job that has half-precision arrays, in any mix with float32. */
    bool takes_half;
};

typedef struct {
    const tl_conv_algorithm *items[TL_MAX_CONV_ALGORITHMS];
    int count;
} tl_conv_algorithms;

/* Begins a plan. False if the algorithm does not accept the job. */
static inline bool tl_estimate_conv(tl_conv_plan *plan, const tl_conv_algorithm *algorithm,
                                    const tl_conv_job *job)
{
    plan->algorithm = algorithm;
    plan->packed_bytes = plan->workspace_bytes = 0;
    plan->packed_format = 0;
    plan->applies_epilogue = false;
    return (algorithm->takes_half || !tl_has_half(job->call)) && algorithm->estimate(plan, job);
}

static inline void tl_complete_conv_plan(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (plan->algorithm->plan)
        plan->algorithm->plan(plan, job);
}

/* Both steps. */
static inline bool tl_plan_conv(tl_conv_plan *plan, const tl_conv_algorithm *algorithm,
                                const tl_conv_job *job)
{
    if (!tl_estimate_conv(plan, algorithm, job))
        return false;
    tl_complete_conv_plan(plan, job);
    return true;
}

/* Packs for one run, in a buffer of packed_bytes + workspace_bytes. */
static inline tl_status tl_pack_and_run_conv(const tl_conv_plan *plan, const tl_conv_job *job,
                                             void *buffer)
{
    if (!plan->packed_bytes)
        return plan->algorithm->run(plan, job, NULL, buffer);
    void *workspace = (char *)buffer + plan->packed_bytes;
    tl_status status = plan->algorithm->pack(plan, job, buffer, workspace);
    return status ? status : plan->algorithm->run(plan, job, buffer, workspace);
}

#endif
