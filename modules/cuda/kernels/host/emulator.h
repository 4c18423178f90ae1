/* Controls and counts of the emulated GPU, for tests. Each thread has its own. */
#ifndef TALLOW_CUDA_KERNELS_HOST_EMULATOR_H
#define TALLOW_CUDA_KERNELS_HOST_EMULATOR_H

#include "kernels/platform.h"

enum { GPU_OUT_OF_MEMORY = 2 }; /* cudaErrorMemoryAllocation */

typedef struct {
    bool indexes_widely; /* forces 64-bit indices */
    bool runs_backwards; /* blocks and threads, which shows up any reliance on their order */
    bool skips_blocks;   /* so that launches are only counted */
    int refusals;        /* launches that will fail for want of memory */
    int64_t launches[GPU_VARIANT_COUNT][GPU_KERNEL_COUNT];
} gpu_emulator_state;

extern _Thread_local gpu_emulator_state gpu_emulator;

#endif
