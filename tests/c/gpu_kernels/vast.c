/* Indices and offsets that do not fit 32 bits. */
#include <sys/mman.h>

#define GPU_COMPILES_I64
#include "gpu_kernels/agreement.h"
#include "kernels/host/primitives.h"
#include "kernels/plan.h"

#include "kernels/bodies/offsets.h"

TEST(division_is_exact_on_both_sides_of_the_largest_narrow_index)
{
    restart_choices(1);
    for (int i = 0; i < 100000; i++) {
        int64_t by = any_between(1, INT64_C(1) << any_between(0, 34));
        int64_t multiple = any_between(1, tl_imax(INT32_MAX / by, 1)) * by;
        const int64_t numerators[] = {multiple - 1, multiple, INT32_MAX, INT64_C(1) << 31,
                                      multiple << 20};
        gpu_divisor divisor = gpu_divisor_of(by);
        for (int k = 0; k < TL_COUNT_OF(numerators); k++)
            assert_int_equal(gpu_divide(numerators[k], &divisor), numerators[k] / by);
    }
}

/* Only the pages that hold elements are ever mapped. */
TEST(offsets_beyond_32_bits_reach_the_right_elements)
{
    const int64_t apart = (INT64_C(1) << 31) + 4, shape[] = {2, 4}, dense[] = {4, 1};
    size_t bytes = (size_t)(apart + 4) * sizeof(float), page = 1 << 16;
    float *vast = mmap(NULL, bytes + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(vast != MAP_FAILED);
    assert_int_equal(mprotect(vast, page, PROT_READ | PROT_WRITE), 0);
    assert_int_equal(mprotect(vast + apart - 4, page, PROT_READ | PROT_WRITE), 0);

    float near[] = {1, 2, 3, 4, 5, 6, 7, 8}, sums[4];
    tl_array small = {near, TL_F32, 2, 8, shape, dense},
             large = {vast, TL_F32, 2, 8, shape, (const int64_t[]){apart, 1}};
    tl_cuda_launch launch = {.multiprocessors = 132};
    gpu_emulator = (gpu_emulator_state){0};
    assert_ok(gpu_copy(
        &launch, &(tl_kernel_call){TL_KERNEL_COPY, TL_F32, 1, 2, (tl_array[]){large, small}}));
    assert_ok(gpu_map(&launch, &(tl_kernel_call){TL_KERNEL_MAP, TL_F32, 1, 3,
                                                 (tl_array[]){large, large, small},
                                                 &(tl_map_params){TL_MAP_MUL}}));
    assert_memory_equal(vast + apart, ((float[]){25, 36, 49, 64}), sizeof sums);
    assert_ok(gpu_reduce_array(&launch, TL_REDUCE_SUM,
                               (tl_array){sums, TL_F32, 2, 4, (const int64_t[]){1, 4}, dense},
                               large));
    assert_memory_equal(sums, ((float[]){26, 40, 58, 80}), sizeof sums);
    munmap(vast, bytes + page);
}
