#include "cpu/install.h"

void TL_TUNED(tl_install_reduce)(tl_cpu_kernels *kernels)
{
}
