/* The steps that follow a convolution in kernel/conv_inference.h. An algorithm applies them as it
 * stores its results if it can, and whatever it leaves is done here by other kernels. */
#ifndef TALLOW_DEVICE_CONV_EPILOGUE_H
#define TALLOW_DEVICE_CONV_EPILOGUE_H

#include "base/arena.h"
#include "kernel/conv_algorithm.h"

/* Describes as many of the call's steps as an algorithm can take, and points `*offered` at
 * `epilogue` unless that is none. The caller releases `coefficients`. */
tl_status tl_offer_epilogue(const tl_kernel_call *call, tl_conv_epilogue *epilogue,
                            tl_buffer *coefficients, const tl_conv_epilogue **offered);

/* Applies the steps that are not in `applied`, which may be NULL. */
tl_status tl_complete_epilogue(const tl_kernel_call *call, const tl_conv_epilogue *applied);

#endif
