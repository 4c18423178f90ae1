#include "cpu/install.h"

void TL_TUNED(tl_install_copy)(tl_cpu_kernels *kernels)
{
}
