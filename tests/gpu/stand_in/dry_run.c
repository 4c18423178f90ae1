/* Counting the bytes that calls move, with or without computing them. */
#include <stdatomic.h>

#include "base/error.h"
#include "kernel/norm.h"
#include "kernels/host/emulator.h"
#include "launch.h"
#include "stand_in.h"

static atomic_bool is_dry;
static atomic_llong bytes_moved;

void stand_in_start_dry_run(void)
{
    is_dry = true;
    gpu_emulator.skips_blocks = true;
}

bool stand_in_is_dry(void)
{
    return is_dry;
}

int64_t stand_in_bytes_moved(void)
{
    return bytes_moved;
}

void stand_in_count_elements(int64_t count, tl_dtype dtype)
{
    bytes_moved += count * (int64_t)tl_element_bytes(dtype);
}

static int64_t distinct_elements(const tl_array *array)
{
    int64_t count = 1;
    for (int dim = 0; dim < array->ndim; dim++)
        count *= array->strides[dim] ? array->shape[dim] : 1;
    return count;
}

/* A norm that both sums and applies reads x again, and its gradient reads dy again too. */
static void count_second_pass(const tl_kernel_call *call)
{
    bool is_grad = call->id == TL_KERNEL_NORM_GRAD || call->id == TL_KERNEL_BN_FUSED_GRAD;
    if (is_grad || call->id == TL_KERNEL_NORM) {
        const tl_array *x = tl_norm_operands_of(call).x;
        stand_in_count_elements((is_grad ? 2 : 1) * x->numel, x->dtype);
    }
}

/* The linker gives the module's host code the wrapper in place of the function. */
tl_cuda_kernel *real_kernel_for(tl_kernel_id id) __asm__("__real_tl_cuda_kernel_for");
tl_cuda_kernel *counting_kernel_for(tl_kernel_id id) __asm__("__wrap_tl_cuda_kernel_for");

static tl_status run_and_count(const tl_cuda_launch *launch, const tl_kernel_call *call)
{
    TL_TRY(real_kernel_for(call->id)(launch, call));
    for (int i = 0; i < tl_total_arrays(call); i++)
        if (call->arrays[i].data)
            stand_in_count_elements(distinct_elements(&call->arrays[i]), call->arrays[i].dtype);
    count_second_pass(call);
    return TL_OK;
}

tl_cuda_kernel *counting_kernel_for(tl_kernel_id id)
{
    return real_kernel_for(id) ? run_and_count : NULL;
}
