/* The gates of a recurrent layer's step and their gradients, in one pass over contiguous rows. */
#include "cpu/install.h"
#include "cpu/simd/elementary.h"
#include "cpu/support/blocking.h"
#include "kernel/recurrent.h"

/* For each gate and each vector of hidden units. */
enum { STEP_CYCLES = 16, GRAD_CYCLES = 8 };

/* One sample's row of each array, NULL if that is absent, and a vector of its hidden units. */
typedef struct {
    real *rows[TL_MAX_KERNEL_ARRAYS];
    int64_t hidden, first, lanes;
} units;

TL_INLINE vec load(const units *u, int array, int gate)
{
    const real *from = u->rows[array] + gate * u->hidden + u->first;
    return u->lanes == LANES ? vec_load(from) : vec_load_first(from, u->lanes);
}

TL_INLINE vec load_if_present(const units *u, int array)
{
    return u->rows[array] ? load(u, array, 0) : (vec){0};
}

TL_INLINE void store(const units *u, int array, int gate, vec value)
{
    real *to = u->rows[array] + gate * u->hidden + u->first;
    if (u->lanes == LANES)
        vec_store(to, value);
    else
        vec_store_first(to, value, u->lanes);
}

TL_INLINE vec gate_sum(const units *u, int gate)
{
    return load(u, TL_RNN_GATES, gate) + load(u, TL_RNN_FROM_HIDDEN, gate);
}

TL_INLINE vec keep_gate(const units *u, int gate, vec value)
{
    store(u, TL_RNN_GATES, gate, value);
    return value;
}

TL_INLINE vec lstm_step(const units *u)
{
    vec i = keep_gate(u, 0, vec_sigmoid(gate_sum(u, 0)));
    vec f = keep_gate(u, 1, vec_sigmoid(gate_sum(u, 1)));
    vec g = keep_gate(u, 2, vec_tanh(gate_sum(u, 2)));
    vec o = keep_gate(u, 3, vec_sigmoid(gate_sum(u, 3)));
    vec c = vec_fma(f, load(u, TL_RNN_CARRY, 0), i * g);
    store(u, TL_RNN_MEMO, 0, c);
    return o * vec_tanh(c);
}

TL_INLINE vec gru_step(const units *u)
{
    vec r = keep_gate(u, 0, vec_sigmoid(gate_sum(u, 0)));
    vec z = keep_gate(u, 1, vec_sigmoid(gate_sum(u, 1)));
    vec recalled = load(u, TL_RNN_FROM_HIDDEN, 2);
    vec n = keep_gate(u, 2, vec_tanh(vec_fma(r, recalled, load(u, TL_RNN_GATES, 2))));
    store(u, TL_RNN_MEMO, 0, recalled);
    return vec_fma(z, load(u, TL_RNN_CARRY, 0) - n, n);
}

TL_INLINE void step(const units *u, tl_cell_kind kind)
{
    store(u, TL_RNN_HIDDEN, 0,
          kind == TL_CELL_LSTM   ? lstm_step(u)
          : kind == TL_CELL_GRU  ? gru_step(u)
          : kind == TL_CELL_TANH ? keep_gate(u, 0, vec_tanh(gate_sum(u, 0)))
                                 : keep_gate(u, 0, vec_max((vec){0}, gate_sum(u, 0))));
}

TL_INLINE void lstm_grad(const units *u, vec dh)
{
    vec i = load(u, TL_RNN_GRAD_GATES, 0), f = load(u, TL_RNN_GRAD_GATES, 1);
    vec g = load(u, TL_RNN_GRAD_GATES, 2), o = load(u, TL_RNN_GRAD_GATES, 3);
    vec shown = vec_tanh(load(u, TL_RNN_GRAD_MEMO, 0));
    vec dc = vec_fma(dh * o, 1 - shown * shown,
                     load(u, TL_RNN_GRAD_D_CARRY, 0) + load_if_present(u, TL_RNN_GRAD_D_CELL));
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 0, dc * g * i * (1 - i));
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 1, dc * load(u, TL_RNN_GRAD_CARRY, 0) * f * (1 - f));
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 2, dc * i * (1 - g * g));
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 3, dh * shown * o * (1 - o));
    store(u, TL_RNN_GRAD_D_CARRY, 0, dc * f);
}

TL_INLINE void gru_grad(const units *u, vec dh)
{
    vec r = load(u, TL_RNN_GRAD_GATES, 0), z = load(u, TL_RNN_GRAD_GATES, 1);
    vec n = load(u, TL_RNN_GRAD_GATES, 2), dn = dh * (1 - z) * (1 - n * n);
    vec dr = dn * load(u, TL_RNN_GRAD_MEMO, 0) * r * (1 - r);
    vec dz = dh * (load(u, TL_RNN_GRAD_CARRY, 0) - n) * z * (1 - z);
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 0, dr);
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 1, dz);
    store(u, TL_RNN_GRAD_D_FROM_INPUT, 2, dn);
    store(u, TL_RNN_GRAD_D_FROM_HIDDEN, 0, dr);
    store(u, TL_RNN_GRAD_D_FROM_HIDDEN, 1, dz);
    store(u, TL_RNN_GRAD_D_FROM_HIDDEN, 2, dn * r);
    store(u, TL_RNN_GRAD_D_CARRY, 0, dh * z);
}

TL_INLINE void step_grad(const units *u, tl_cell_kind kind)
{
    vec dh = load(u, TL_RNN_GRAD_D_HIDDEN, 0) + load_if_present(u, TL_RNN_GRAD_D_OUTPUT);
    if (kind == TL_CELL_LSTM) {
        lstm_grad(u, dh);
    } else if (kind == TL_CELL_GRU) {
        gru_grad(u, dh);
    } else {
        vec h = load(u, TL_RNN_GRAD_GATES, 0);
        store(u, TL_RNN_GRAD_D_FROM_INPUT, 0,
              kind == TL_CELL_TANH ? dh * (1 - h * h) : vec_only(~(h <= 0), dh));
    }
}

typedef struct {
    const tl_kernel_call *call;
    int64_t hidden;
    tl_partition samples;
} step_job;

static void run_samples(void *context, int64_t task, int64_t next, int thread)
{
    const step_job *job = context;
    const tl_kernel_call *call = job->call;
    tl_cell_kind kind = *(const tl_cell_kind *)call->params;
    bool is_grad = call->id == TL_KERNEL_RNN_STEP_GRAD;
    tl_range samples = tl_take_range(job->samples, &task);
    units u = {.hidden = job->hidden};
    for (int64_t sample = samples.first; sample < samples.first + samples.count; sample++) {
        for (int i = 0; i < call->array_count; i++)
            if (call->arrays[i].data)
                u.rows[i] = (real *)call->arrays[i].data + sample * call->arrays[i].strides[0];
        for (u.first = 0; u.first < u.hidden; u.first += LANES) {
            u.lanes = tl_imin(u.hidden - u.first, LANES);
            if (is_grad)
                step_grad(&u, kind);
            else
                step(&u, kind);
        }
    }
}

static tl_status run_step(const tl_kernel_call *call)
{
    for (int i = 0; i < call->array_count; i++) {
        const tl_array *array = tl_optional_array(call, i);
        if (array && array->shape[1] > 1 && array->strides[1] != 1)
            return TL_ERR_UNSUPPORTED;
    }
    bool is_grad = call->id == TL_KERNEL_RNN_STEP_GRAD;
    const tl_array *gates = &call->arrays[is_grad ? TL_RNN_GRAD_GATES : TL_RNN_GATES];
    double cycles = (double)gates->numel / LANES * (is_grad ? GRAD_CYCLES : STEP_CYCLES);
    int threads = tl_threads_for_cycles(cycles, tl_num_threads());
    step_job job = {call, gates->shape[1] / tl_gate_count(*(const tl_cell_kind *)call->params),
                    tl_partition_into(gates->shape[0], threads, 1)};
    /* This flushes subnormal numbers, at which a fading gradient would stay for good. */
    tl_run_tasks(threads, job.samples.count, run_samples, &job);
    return TL_OK;
}

void TL_TUNED(tl_install_recurrent)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_RNN_STEP][REAL_DTYPE] = run_step;
    kernels->tuned[TL_KERNEL_RNN_STEP_GRAD][REAL_DTYPE] = run_step;
}
