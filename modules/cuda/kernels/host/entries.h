/* Makes a function of each grid of a unit that runs one block, and the unit's starter. */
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

GPU_UNIT_GRIDS(GPU_THREAD_ENTRY, GPU_BLOCK_ENTRY)

#define GPU_ENTRY_ROW(name, type, call) [name] = name##_entry,

int GPU_UNIT_STARTER(void *stream, gpu_grid grid, unsigned blocks, const void *arguments)
{
    static void (*const entries[GPU_GRID_COUNT])(const void *, gpu_index) = {
        GPU_UNIT_GRIDS(GPU_ENTRY_ROW, GPU_ENTRY_ROW)
    };
    if (!entries[grid])
        return GPU_NOT_IN_UNIT;
    if (gpu_emulator.refusals > 0) {
        gpu_emulator.refusals--;
        return GPU_OUT_OF_MEMORY;
    }
    gpu_emulator.launches[GPU_UNIT][grid]++;
    for (unsigned i = 0; i < blocks; i++)
        entries[grid](arguments, (gpu_index)(gpu_emulator.runs_backwards ? blocks - 1 - i : i));
    return 0;
}

#endif
