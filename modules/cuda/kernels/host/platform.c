#include "kernels/host/emulator.h"

_Thread_local gpu_emulator_state gpu_emulator;

int64_t gpu_index32_limit(void)
{
    return gpu_emulator.indexes_widely ? 0 : INT32_MAX / 2;
}

int gpu_radix_sort(void *stream, void *space, size_t *bytes, gpu_pairs *pairs, int low, int high)
{
    if (!space) {
        *bytes = (UINT8_MAX + 2) * sizeof(int64_t);
        return 0;
    }
    for (int shift = low; shift < high; shift += 8) {
        int64_t *starts = memset(space, 0, *bytes);
        uint64_t mask = high - shift < 8 ? (1u << (high - shift)) - 1 : UINT8_MAX;
        gpu_pairs from = *pairs;
        *pairs = (gpu_pairs){
            {from.keys[1], from.keys[0]}, {from.numbers[1], from.numbers[0]}, from.count};
        for (int64_t i = 0; i < from.count; i++)
            starts[(from.keys[0][i] >> shift & mask) + 1]++;
        for (int digit = 1; digit <= UINT8_MAX; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < from.count; i++) {
            int64_t to = starts[from.keys[0][i] >> shift & mask]++;
            pairs->keys[0][to] = from.keys[0][i];
            pairs->numbers[0][to] = from.numbers[0][i];
        }
    }
    return 0;
}
