/* A GPU's state on the host. Each has one stream, which holds all of its kernels. */
#ifndef TALLOW_CUDA_GPU_H
#define TALLOW_CUDA_GPU_H

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>

#include "allocator.h"
#include "base/error.h"
#include "device/modules/module.h"
#include "launch.h"

enum { MAX_GPUS = 64 };

typedef struct gpu {
    int index;
    char name[16];
    atomic_bool is_started;

    /* Set at the first use. */
    cudaStream_t stream;
    int multiprocessors;
    tl_cuda_fault *fault; /* in pinned memory, which both sides can reach */

    pthread_mutex_t lock; /* guards initialisation, and reading the fault */
    gpu_pool pool;
} gpu;

extern const tl_library *library;

/* Counts the GPUs once. Fails with the reason if there is none. */
tl_status gpu_count(int *count);

gpu *gpu_at(int index);

/* Whether this process is the forked child of one that had found a GPU. CUDA does not work there,
 * and a lock may be held by a thread that is gone. */
bool gpu_is_lost_to_fork(void);

/* Comes before any CUDA call about a GPU: starts it if need be, and makes it current. */
tl_status gpu_enter(gpu *self);

/* Waits for the stream, and then fails with any fault. Call gpu_enter() first. */
tl_status gpu_wait(gpu *self);

/* Fails with the fault that finished work has recorded, if there is one, and clears it. */
tl_status gpu_raise_fault(gpu *self);

/* The switches of tl_set_cuda_switch(), combined with benchmark mode and deterministic mode. */
typedef struct {
    bool uses_cudnn, is_benchmarking, is_deterministic, allows_conv_tf32, allows_matmul_tf32;
} tl_cuda_settings;

/* A kernel call in progress. */
typedef struct {
    tl_cuda_launch launch; /* first, so that a kernel's pointer to it casts to this */
    gpu *gpu;
    tl_cuda_settings settings;
    gpu_block *scratch; /* a linked list */
} gpu_work;

/* Runs tallow's own kernel for `call`, as a part of `work`. */
tl_status gpu_run_own(gpu_work *work, const tl_kernel_call *call);

#endif
