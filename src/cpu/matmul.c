#include "cpu/install.h"

void TL_TUNED(tl_install_matmul)(tl_cpu_kernels *kernels)
{
}
