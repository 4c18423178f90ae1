#include "cpu/install.h"

void TL_TUNED(tl_install_pool)(tl_cpu_kernels *kernels)
{
}
