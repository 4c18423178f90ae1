/* The contract between the module's host code and its kernels. It is C, and also CUDA C++.
 *
 * A kernel only queues work on the launch's stream, whose GPU is current. The caller checks
 * cudaGetLastError(). It keeps the rules of kernel/kernel.h, except that a fault in
 * the data itself is reported later, through a tl_cuda_reporter. */
#ifndef TALLOW_CUDA_LAUNCH_H
#define TALLOW_CUDA_LAUNCH_H

#ifdef __cplusplus
#include <tallow/types.h>
extern "C" {
#endif

#include "kernel/optim.h"

/* One kernel call in progress. */
typedef struct {
    void *stream; /* a cudaStream_t */
    int multiprocessors;
    /* Bit i is set if array i is one value in the host's memory, with no dimensions, which is to be
     * read now and passed as an argument. Only for kernels with `takes_host_scalars`. */
    unsigned host_values;
    bool is_deterministic; /* forbids sums whose order varies, such as atomic ones */
} tl_cuda_launch;

/* Returns TL_ERR_UNSUPPORTED, with no error set and nothing written, to leave a call to the CPU. */
typedef tl_status tl_cuda_kernel(const tl_cuda_launch *launch, const tl_kernel_call *call);

/* Defined in kernels/; NULL for a kernel that it lacks. Its matrix product and convolutions serve
 * where cuBLAS and cuDNN do not. */
tl_cuda_kernel *tl_cuda_kernel_for(tl_kernel_id id);

/* Whether that kernel reads and writes the call's half-precision arrays as they are. Asked only of
 * kernels without `takes_any_dtype`. */
bool tl_cuda_kernel_takes_half(const tl_kernel_call *call);

/* Whether a convolution is depthwise with channels last, in a form that has a kernel of its own. */
bool tl_cuda_has_depthwise_packs(const tl_kernel_call *call);

/* Uninitialised device memory, aligned to 256 bytes, for the work that this call queues. It is
 * released when the call returns. NULL, with TL_ERR_MEMORY set, if there is none. */
void *tl_cuda_scratch(const tl_cuda_launch *launch, size_t bytes);

/* If `error`, a cudaError_t, means out of memory, empties the cache and says to try again. CUDA
 * loads a kernel at its first launch, and needs memory for that. */
bool tl_cuda_make_room(const tl_cuda_launch *launch, int error);

/* Turns a cudaError_t, from CUB for instance, into a status. `doing` completes "failed while". */
tl_status tl_cuda_check(int error, const char *doing);

/* Sets the thread's error and returns `kind`. */
tl_status tl_cuda_fail(tl_status kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The first fault in the data, such as a bad index, since the GPU was last waited for. */
typedef struct tl_cuda_fault tl_cuda_fault;

/* All that a fault needs besides its values. A kernel takes it by value; its texts are static. */
typedef struct {
    tl_cuda_fault *record; /* which the device can write */
    tl_status kind;
    const char *format; /* with up to three %lld */
    const char *operator_name, *node_name;
    uint32_t site, path;
} tl_cuda_reporter;

struct tl_cuda_fault {
    unsigned is_claimed;
    tl_cuda_reporter reporter;
    long long values[3];
};

tl_cuda_reporter tl_cuda_reporter_for(const tl_cuda_launch *launch, tl_status kind,
                                      const char *format);

#ifdef __CUDACC__
#define TL_CUDA_REPORTS static __host__ __device__ inline
#else
#define TL_CUDA_REPORTS static inline
#endif

#ifdef __CUDA_ARCH__
#define TL_CUDA_CLAIM(flag) (atomicExch(flag, 1u) == 0)
#else
#define TL_CUDA_CLAIM(flag) (__atomic_exchange_n(flag, 1u, __ATOMIC_RELAXED) == 0)
#endif

/* Called by the thread that finds a fault. It must then go on without touching memory that is out
 * of bounds, so that the GPU stays usable. */
TL_CUDA_REPORTS void tl_cuda_report(const tl_cuda_reporter *reporter, long long first,
                                    long long second, long long third)
{
    tl_cuda_fault *record = reporter->record;
    if (!TL_CUDA_CLAIM(&record->is_claimed))
        return;
    record->reporter = *reporter;
    record->values[0] = first;
    record->values[1] = second;
    record->values[2] = third;
}

#ifdef __cplusplus
}
#endif

#endif
