/* The matmul kernel, and the loop that measures the peak rate of multiply-adds. */
#include "base/arena.h"
#include "base/error.h"
#include "cpu/gemm/gemm.h"
#include "cpu/install.h"

enum { STACK_WORKSPACE_BYTES = 8192 };

static tl_status matmul(const tl_kernel_call *call)
{
    const tl_array *addend = &call->arrays[TL_MATMUL_ADDEND];
    if (call->array_count <= TL_MATMUL_ADDEND || !addend->data)
        addend = NULL;
    int threads = tl_num_threads();
    gemm_plan plan;
    tl_plan_gemm(&plan, call->arrays, addend, (gemm_terms){1}, threads, tl_parts_for(threads));
    if (plan.bytes <= STACK_WORKSPACE_BYTES) {
        _Alignas(TL_CACHE_LINE) char workspace[STACK_WORKSPACE_BYTES];
        tl_run_gemm(&plan, call->arrays, addend, workspace);
        return TL_OK;
    }
    tl_buffer workspace;
    TL_TRY(tl_buffer_acquire(&workspace, plan.bytes));
    tl_run_gemm(&plan, call->arrays, addend, workspace.data);
    tl_buffer_release(&workspace);
    return TL_OK;
}

static double multiply_in_registers(int64_t rounds)
{
    enum { SUMS = TILE_ROWS * TILE_VECTORS };
    volatile vec unknown = vec_splat(0.5);
    vec factor = unknown, sums[SUMS];
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        sums[i] = unknown;
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < SUMS; i++)
            sums[i] = vec_fma(sums[i], factor, factor);
    }
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; i++)
        unknown = sums[i];
    return 2.0 * SUMS * LANES * (double)rounds;
}

void TL_TUNED(tl_install_matmul)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_MATMUL][REAL_DTYPE] = matmul;
    kernels->takes_half[TL_KERNEL_MATMUL] = true;
    if (REAL_DTYPE == TL_F32)
        kernels->multiply_in_registers = multiply_in_registers;
}
