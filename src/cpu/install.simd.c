#include "cpu/install.h"

void TL_TUNED(tl_install_all)(tl_cpu_kernels *kernels)
{
    TL_TUNED(tl_install_copy)(kernels);
    TL_TUNED(tl_install_map)(kernels);
    TL_TUNED(tl_install_gate)(kernels);
    TL_TUNED(tl_install_reduce)(kernels);
    TL_TUNED(tl_install_cumsum)(kernels);
    TL_TUNED(tl_install_histogram)(kernels);
    TL_TUNED(tl_install_sort)(kernels);
    TL_TUNED(tl_install_index)(kernels);
    TL_TUNED(tl_install_nonzero)(kernels);
    TL_TUNED(tl_install_random)(kernels);
    TL_TUNED(tl_install_softmax)(kernels);
    TL_TUNED(tl_install_ctc)(kernels);
    TL_TUNED(tl_install_matmul)(kernels);
    TL_TUNED(tl_install_solve)(kernels);
    TL_TUNED(tl_install_conv)(kernels);
    TL_TUNED(tl_install_norm)(kernels);
    TL_TUNED(tl_install_pool)(kernels);
    TL_TUNED(tl_install_resample)(kernels);
    TL_TUNED(tl_install_resample_bytes)(kernels);
    TL_TUNED(tl_install_grid)(kernels);
    TL_TUNED(tl_install_recurrent)(kernels);
    TL_TUNED(tl_install_optim)(kernels);
}
