#include <cub/device/device_radix_sort.cuh>

#include "kernels/platform.h"

/* Half of what fits, which leaves room for a thread to count past the end. */
int64_t gpu_index32_limit(void)
{
    return INT32_MAX / 2;
}

int gpu_radix_sort(void *stream, void *space, size_t *bytes, gpu_pairs *pairs, int low, int high)
{
    cub::DoubleBuffer<uint64_t> keys(pairs->keys[0], pairs->keys[1]);
    cub::DoubleBuffer<uint64_t> numbers(pairs->numbers[0], pairs->numbers[1]);
    cudaError_t error = cub::DeviceRadixSort::SortPairs(space, *bytes, keys, numbers, pairs->count,
                                                        low, high, (cudaStream_t)stream);
    *pairs = {
        {keys.Current(), keys.Alternate()}, {numbers.Current(), numbers.Alternate()}, pairs->count};
    return error;
}
