/* CTC, with a state in each lane and a sample to each thread. The forward recursion keeps what
 * share of each state's probability came by each way, so the backward one only multiplies and adds.
 */
#include "kernel/ctc.h"

#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/simd/strided.h"
#include "cpu/support/workspace.h"

enum { WAYS = 3, GRAIN = 1 << 10 }; /* a path stays, moves on by one state, or skips one */

/* A thread's rows. Each has a vector to spare, before the states or after them. */
enum { REACHED, MAY_SKIP, EMITTED, SHARES };

typedef struct {
    const tl_array *arrays;
    bool has_slopes;
    real *rows;
    int64_t pitch, thread_size;
} job;

typedef struct {
    int64_t number, steps, states;
    const int64_t *classes;
    int64_t class_stride;
} sample;

static int64_t integer_at(const tl_array *array, int64_t row)
{
    return ((const int64_t *)array->data)[row * array->strides[0]];
}

TL_INLINE real *cell(const tl_array *array, const sample *s, int64_t step, int64_t state)
{
    return (real *)array->data + step * array->strides[0] + s->number * array->strides[1] +
           s->classes[state * s->class_stride] * array->strides[2];
}

/* From the last states to the first, so that it can work in place. */
static void advance(real *reached, const real *may_skip, const real *emitted, real *shares,
                    int64_t states, int64_t pitch)
{
    const vec nowhere = vec_splat((real)TL_CTC_UNREACHABLE);
    for (int64_t i = (states - 1) & -LANES; i >= 0; i -= LANES) {
        vec ways[WAYS] = {
            vec_load(reached + i), vec_load(reached + i - 1),
            vec_select(vec_load(may_skip + i) != 0, vec_load(reached + i - 2), nowhere)};
        vec peak = vec_max(ways[0], vec_max(ways[1], ways[2])), total = {0};
        for (int way = 0; way < WAYS; way++)
            total += ways[way] = vec_exp(ways[way] - peak);
        vec_store(reached + i, vec_max(nowhere, vec_log(total) + peak + vec_load(emitted + i)));
        for (int way = 0; way < WAYS; way++)
            vec_store(shares + way * pitch + i, ways[way] / total);
    }
}

/* From the probability of passing through each state at one step, to that at the step before. */
static void retreat(real *passing, const real *shares, int64_t states, int64_t pitch)
{
    for (int64_t i = 0; i < states; i += LANES) {
        vec total = {0};
        for (int way = 0; way < WAYS; way++)
            total +=
                vec_only(vec_lane_numbers() < (real_bits)(states - i - way),
                         vec_load(passing + i + way) * vec_load(shares + way * pitch + i + way));
        vec_store(passing + i, total);
    }
}

static real run_sample(const job *j, const sample *s, real *rows)
{
    const int64_t pitch = j->pitch, last = s->states - 1, kept = j->has_slopes ? WAYS * pitch : 0;
    real *reached = rows + REACHED * pitch + LANES, *may_skip = rows + MAY_SKIP * pitch;
    real *emitted = rows + EMITTED * pitch, *shares = rows + SHARES * pitch;
    for (int64_t i = 0; i < pitch; i++) {
        reached[i - LANES] = i == LANES ? 0 : (real)TL_CTC_UNREACHABLE;
        may_skip[i] = i >= 2 && i <= last &&
                      s->classes[i * s->class_stride] != s->classes[(i - 2) * s->class_stride];
        emitted[i] = 0;
    }
    for (int64_t step = 0; step < s->steps; step++) {
        for (int64_t i = 0; i <= last; i++)
            emitted[i] = *cell(&j->arrays[TL_CTC_X], s, step, i);
        advance(reached, may_skip, emitted, shares + step * kept, s->states, pitch);
    }
    double peak = fmax(reached[last], reached[last - 1]);
    double ends[] = {exp(reached[last - 1] - peak), exp(reached[last] - peak)};
    double likelihood = peak + log(ends[0] + ends[1]);
    if (!j->has_slopes || likelihood < TL_CTC_UNREACHABLE / 2)
        return (real)likelihood;

    real *passing = emitted;
    memset(passing, 0, (size_t)pitch * sizeof(real));
    for (int64_t i = tl_imax(last - 1, 0); i <= last; i++)
        passing[i] = (real)(ends[i == last] / (ends[0] + ends[1]));
    for (int64_t step = s->steps - 1; step >= 0; step--) {
        for (int64_t i = 0; i <= last; i++)
            *cell(&j->arrays[TL_CTC_SLOPES], s, step, i) += passing[i];
        retreat(passing, shares + step * kept, s->states, pitch);
    }
    return (real)likelihood;
}

static void run_samples(void *context, int64_t begin, int64_t end, int thread)
{
    const job *j = context;
    const tl_array *classes = &j->arrays[TL_CTC_CLASSES], *out = &j->arrays[TL_CTC_LIKELIHOODS];
    for (int64_t n = begin; n < end; n++) {
        sample s = {n, integer_at(&j->arrays[TL_CTC_STEPS], n),
                    2 * integer_at(&j->arrays[TL_CTC_LABELS], n) + 1,
                    (const int64_t *)classes->data + n * classes->strides[0], classes->strides[1]};
        ((real *)out->data)[n * out->strides[0]] =
            run_sample(j, &s, j->rows + thread * j->thread_size);
    }
}

static tl_status ctc(const tl_kernel_call *call)
{
    const int64_t *shape = call->arrays[TL_CTC_X].shape;
    const tl_array *classes = &call->arrays[TL_CTC_CLASSES];
    job j = {call->arrays, call->arrays[TL_CTC_SLOPES].data != NULL,
             .pitch = tl_round_up(classes->shape[1], LANES) + LANES};
    tl_workspace space = {0};
    int64_t work = tl_checked_mul(shape[0], classes->numel, &space.overflow);
    int threads = (int)tl_imin(tl_threads_for(work, GRAIN), shape[1]);
    j.thread_size =
        tl_checked_mul(SHARES + WAYS * (j.has_slopes ? shape[0] : 1), j.pitch, &space.overflow);
    tl_workspace_reserve(&space, j.thread_size, threads * (int64_t)sizeof(real));
    TL_TRY(tl_workspace_acquire(&space));
    j.rows = space.buffer.data;
    tl_parallel_for(threads, shape[1], run_samples, &j);
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

void TL_TUNED(tl_install_ctc)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_CTC][REAL_DTYPE] = ctc;
}
