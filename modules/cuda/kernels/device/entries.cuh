/* Makes a __global__ function of each kernel of a variant, and the variant's launcher. */
#ifndef TALLOW_CUDA_KERNELS_DEVICE_ENTRIES_CUH
#define TALLOW_CUDA_KERNELS_DEVICE_ENTRIES_CUH

#include "kernels/device/primitives.cuh"

#include "kernels/device/collectives.cuh"

#include "kernels/bodies/all.h"

namespace
{

/* The argument stays in constant memory, though bodies take its address. */
#define GPU_ENTRY(name, type, call, min_blocks)                                 \
    __global__ void __launch_bounds__(GPU_THREADS, min_blocks)                  \
        name##_entry(const __grid_constant__ type arguments)                    \
    {                                                                           \
        const type *a = &arguments;                                             \
        [[maybe_unused]] const int thread = (int)threadIdx.x;                   \
        [[maybe_unused]] const gpu_index block = blockIdx.x,                    \
                                         number = block * GPU_THREADS + thread; \
        call;                                                                   \
    }

/* Planners count on so many blocks being resident. Zero asks for nothing. */
#define GPU_THREAD_ENTRY(name, type, call) GPU_ENTRY(name, type, call, 0)
#define GPU_BLOCK_ENTRY(name, type, call) \
    GPU_ENTRY(name, type, call, GPU_VARIANT == GPU_F32_WORDS ? GPU_WORD_BLOCKS : 0)

GPU_VARIANT_KERNELS(GPU_THREAD_ENTRY, GPU_BLOCK_ENTRY)

#define GPU_ENTRY_CASE(name, type, call) \
    case name: return (const void *)name##_entry;

const void *entry_of(gpu_kernel kernel)
{
    switch (kernel) {
        GPU_VARIANT_KERNELS(GPU_ENTRY_CASE, GPU_ENTRY_CASE)
    default: return nullptr;
    }
}

} // namespace

int GPU_VARIANT_LAUNCHER(void *stream, gpu_kernel kernel, unsigned blocks, const void *arguments)
{
    const void *entry = entry_of(kernel);
    void *list[] = {const_cast<void *>(arguments)};
    if (!entry)
        return GPU_NOT_IN_VARIANT;
    return cudaLaunchKernel(entry, dim3(blocks), dim3(GPU_THREADS), list, 0, (cudaStream_t)stream);
}

#endif
