/* Each family of tuned kernels enters itself in the table of its instruction set. */
#ifndef TALLOW_CPU_INSTALL_H
#define TALLOW_CPU_INSTALL_H

#include "cpu/kernels.h"
#include "cpu/simd/simd.h"

void TL_TUNED(tl_install_copy)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_map)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_gate)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_reduce)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_cumsum)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_histogram)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_sort)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_index)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_nonzero)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_random)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_softmax)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_ctc)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_matmul)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_solve)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_conv)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_norm)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_pool)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_resample)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_resample_bytes)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_grid)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_recurrent)(tl_cpu_kernels *kernels);
void TL_TUNED(tl_install_optim)(tl_cpu_kernels *kernels);

void TL_TUNED(tl_install_all)(tl_cpu_kernels *kernels);

#endif
