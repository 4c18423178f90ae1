/* Limiting the norm of gradients. Nothing here waits for a device. */
#include "ops/common/formula.h"

static tl_tensor *to_device_of(const tl_tensor *model, tl_tensor *tensor)
{
    return tl_to(tensor, &(tl_tensor_options){.device = tl_device_of(model)});
}

static tl_tensor *norm_of(tl_tensor *tensor, double norm_type)
{
    TL_OPERATOR(NULL);
    return TL_RESULT(tl_norm(tl_widen(tl_detach(tensor)), norm_type, TL_NO_INTS, false));
}

tl_tensor *tl_total_norm(tl_tensors tensors, double norm_type)
{
    TL_OPERATOR("total_norm");
    tl_tensor **norms = tl_list_present(tensors) ? tl_list_new(tensors.count) : NULL;
    if (!norms)
        return NULL;
    int count = 0;
    tl_dtype dtype = TL_DTYPE_AUTO;
    for (int i = 0; i < tensors.count; i++) {
        dtype = tl_promote_types(dtype, tensors.items[i]->dtype);
        if (tensors.items[i]->numel)
            norms[count++] =
                tl_retain(to_device_of(tensors.items[0], norm_of(tensors.items[i], norm_type)));
    }
    if (count == 0)
        return TL_RESULT(tl_zeros(TL_NO_INTS, &(tl_tensor_options){.dtype = dtype}));
    return TL_RESULT(tl_cast(norm_of(tl_stack((tl_tensors){norms, count}, 0), norm_type), dtype));
}

tl_status tl_limit_norm_(tl_tensors tensors, double max_norm, tl_tensor *total_norm)
{
    TL_OPERATOR("limit_norm_");
    if (!tl_list_present(tensors) || !TL_PRESENT(total_norm))
        return tl_failure();
    tl_tensor *norm = tl_add(tl_widen(tl_detach(total_norm)), tl_number(1e-6));
    tl_tensor *factor = tl_clamp(tl_div(tl_number(max_norm), norm), TL_NONE, tl_number(1));
    for (int i = 0; i < tensors.count; i++)
        if (!tl_mul_(tl_detach(tensors.items[i]), to_device_of(tensors.items[i], factor)))
            return tl_failure();
    return TL_OK;
}

tl_tensor *tl_clip_grad_norm_(tl_tensors parameters, double max_norm, double norm_type)
{
    TL_OPERATOR("clip_grad_norm_");
    tl_tensor **grads = tl_list_present(parameters) ? tl_list_new(parameters.count) : NULL;
    if (!grads)
        return NULL;
    tl_tensors found = {grads, 0};
    for (int i = 0; i < parameters.count; i++) {
        tl_tensor *grad = tl_grad(parameters.items[i]);
        if (grad != TL_NONE)
            grads[found.count++] = tl_retain(grad);
    }
    tl_tensor *norm = tl_total_norm(found, norm_type);
    return tl_limit_norm_(found, max_norm, norm) ? NULL : TL_RESULT(norm);
}
