/* Matrix products by cuBLAS. */
#ifndef TALLOW_CUDA_MATMUL_H
#define TALLOW_CUDA_MATMUL_H

#include "gpu.h"

/* TL_KERNEL_MATMUL, for any strides and dtype. */
tl_status gpu_multiply(gpu_work *work, const tl_kernel_call *call);

#endif
