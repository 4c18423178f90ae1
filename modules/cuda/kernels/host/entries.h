/* Makes a function of each kernel of a variant that runs one block, and the variant's launcher. */
#ifndef TALLOW_CUDA_KERNELS_HOST_ENTRIES_H
#define TALLOW_CUDA_KERNELS_HOST_ENTRIES_H

#include "kernels/host/primitives.h"

#include "kernels/host/collectives.h"

#include "kernels/bodies/all.h"

#define GPU_THREAD_ENTRY(name, type, call)                                           \
    static void name##_entry(const void *arguments, gpu_index block)                 \
    {                                                                                \
        const type *a = arguments;                                                   \
        GPU_EACH_THREAD (thread) {                                                   \
            __attribute__((unused)) gpu_index number = block * GPU_THREADS + thread; \
            call;                                                                    \
        }                                                                            \
    }

#define GPU_BLOCK_ENTRY(name, type, call)                            \
    static void name##_entry(const void *arguments, gpu_index block) \
    {                                                                \
        const type *a = arguments;                                   \
        call;                                                        \
    }

GPU_VARIANT_KERNELS(GPU_THREAD_ENTRY, GPU_BLOCK_ENTRY)

#define GPU_ENTRY_ROW(name, type, call) [name] = name##_entry,

int GPU_VARIANT_LAUNCHER(void *stream, gpu_kernel kernel, unsigned blocks, const void *arguments)
{
    static void (*const entries[GPU_KERNEL_COUNT])(const void *, gpu_index) = {
        GPU_VARIANT_KERNELS(GPU_ENTRY_ROW, GPU_ENTRY_ROW)
    };
    if (!entries[kernel])
        return GPU_NOT_IN_VARIANT;
    if (gpu_emulator.refusals > 0) {
        gpu_emulator.refusals--;
        return GPU_OUT_OF_MEMORY;
    }
    gpu_emulator.launches[GPU_VARIANT][kernel]++;
    if (gpu_emulator.skips_blocks)
        blocks = 0;
    for (unsigned i = 0; i < blocks; i++)
        entries[kernel](arguments, (gpu_index)(gpu_emulator.runs_backwards ? blocks - 1 - i : i));
    return 0;
}

#endif
