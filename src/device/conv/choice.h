/* Chooses among the CPU's convolution algorithms, and runs the choice. */
#ifndef TALLOW_DEVICE_CONV_CHOICE_H
#define TALLOW_DEVICE_CONV_CHOICE_H

#include "cpu/kernels.h"
#include "device/conv/product.h"
#include "kernel/conv_algorithm.h"
#include "tensor/storage.h"

/* Runs the preferred algorithm, or a benchmark's fastest, if it accepts the call; else the cheapest
 * that does. TL_ERR_UNSUPPORTED, with no error set, if none does: float32 and float64 always have
 * one. */
tl_status tl_run_conv(const tl_kernel_call *call);

/* The same for arrays that lie in these storages, with which packed weights can be kept. */
tl_status tl_run_stored_conv(const tl_kernel_call *call, tl_storage *const *storages);

/* The same if the best is a module's. Otherwise, or if that declines, returns TL_ERR_UNSUPPORTED.
 */
tl_status tl_run_conv_in_module(const tl_kernel_call *call);

/* Runs any kernel. */
static inline tl_status tl_run_on_cpu(const tl_kernel_call *call)
{
    if (tl_kernel_traits_of(call->id)->is_convolution)
        return tl_run_conv(call);
    tl_status status = tl_is_half_product(call) ? tl_offer_product(call) : TL_ERR_UNSUPPORTED;
    return status == TL_ERR_UNSUPPORTED ? tl_cpu_run(call) : status;
}

/* The native algorithms of the instruction set in use, then those of the loaded modules. */
tl_status tl_list_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list);

/* Overrides TALLOW_CONV. NULL leaves the choice to cost. The name must outlive its use, and is
 * validated by the next convolution. */
void tl_prefer_conv_algorithm(const char *name);

#endif
