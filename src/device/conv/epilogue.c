#include "device/conv/epilogue.h"

#include "base/error.h"
#include "base/integers.h"
#include "cpu/kernels.h"
#include "kernel/conv_inference.h"
#include "kernel/norm.h"

static tl_status describe_norm(const tl_kernel_call *call, tl_coefficient_finder *find,
                               tl_conv_epilogue *epilogue, tl_buffer *coefficients)
{
    int64_t size = (int64_t)tl_dtype_size(call->dtype);
    int64_t used = call->arrays[TL_CONV_NORM_MEAN].numel * size;
    int64_t bytes = tl_round_up(used, TL_BUFFER_ALIGNMENT) + TL_BUFFER_ALIGNMENT;
    TL_TRY(tl_buffer_acquire(coefficients, 3 * (size_t)bytes));
    char *values = coefficients->data;
    find(call, values, bytes / size);
    epilogue->centre = values;
    epilogue->slope = values + bytes;
    epilogue->offset = values + 2 * bytes;
    return TL_OK;
}

static bool have_same_strides(const tl_array *a, const tl_array *b)
{
    for (int dim = 0; dim < a->ndim; dim++)
        if (a->shape[dim] > 1 && a->strides[dim] != b->strides[dim])
            return false;
    return true;
}

tl_status tl_offer_epilogue(const tl_kernel_call *call, tl_conv_epilogue *epilogue,
                            tl_buffer *coefficients, const tl_conv_epilogue **offered)
{
    const tl_inference_conv *params = call->params;
    const tl_array *residual = tl_optional_array(call, TL_CONV_RESIDUAL);
    tl_coefficient_finder *find = tl_cpu_coefficient_finder(call->dtype);
    *epilogue = (tl_conv_epilogue){0};
    *offered = NULL;
    if (!find)
        return TL_OK;
    if (tl_optional_array(call, TL_CONV_NORM_MEAN))
        TL_TRY(describe_norm(call, find, epilogue, coefficients));
    if (!residual || have_same_strides(residual, &call->arrays[TL_CONV_RESULT])) {
        epilogue->residual = residual ? residual->data : NULL;
        epilogue->activates = params->activates;
        epilogue->activation = params->activation;
    }
    *offered = epilogue->centre || epilogue->residual || epilogue->activates ? epilogue : NULL;
    return TL_OK;
}

tl_status tl_complete_epilogue(const tl_kernel_call *call, const tl_conv_epilogue *applied)
{
    const tl_inference_conv *params = call->params;
    const tl_array *a = call->arrays, y = a[TL_CONV_RESULT];
    tl_conv_epilogue done = applied ? *applied : (tl_conv_epilogue){0};
    if (a[TL_CONV_NORM_MEAN].data && !done.centre) {
        tl_array arrays[] = {[TL_BN_APPLY_Y] = y,
                             [TL_BN_APPLY_X] = y,
                             [TL_BN_APPLY_WEIGHT] = a[TL_CONV_NORM_WEIGHT],
                             [TL_BN_APPLY_BIAS] = a[TL_CONV_NORM_BIAS],
                             [TL_BN_APPLY_MEAN] = a[TL_CONV_NORM_MEAN],
                             [TL_BN_APPLY_VARIANCE] = a[TL_CONV_NORM_VARIANCE],
                             [TL_BN_APPLY_RESIDUAL] = a[TL_CONV_RESIDUAL]};
        tl_norm_params norm = {
            .eps = params->eps, .activates = params->activates, .activation = params->activation};
        tl_kernel_call rest = {TL_KERNEL_BN_FUSED_APPLY, call->dtype, 1,
                               TL_COUNT_OF(arrays),      arrays,      &norm};
        tl_status status =
            params->activates || a[TL_CONV_RESIDUAL].data ? tl_cpu_run(&rest) : TL_ERR_UNSUPPORTED;
        if (status != TL_ERR_UNSUPPORTED)
            return status;
        TL_TRY(
            tl_cpu_run(&(tl_kernel_call){TL_KERNEL_BN_APPLY, call->dtype, 1, TL_BN_APPLY_RESIDUAL,
                                         arrays, &(tl_norm_params){.eps = params->eps}}));
    }
    tl_array operands[] = {y, y, a[TL_CONV_RESIDUAL]};
    if (a[TL_CONV_RESIDUAL].data && !done.residual)
        TL_TRY(tl_cpu_run(&(tl_kernel_call){TL_KERNEL_MAP, call->dtype, 1, 3, operands,
                                            &(tl_map_params){TL_MAP_ADD}}));
    if (!params->activates || done.activates)
        return TL_OK;
    return tl_cpu_run(
        &(tl_kernel_call){TL_KERNEL_MAP, call->dtype, 1, 2, operands, &params->activation});
}
