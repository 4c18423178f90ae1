#include "cpu/install.h"

void TL_TUNED(tl_install_optim)(tl_cpu_kernels *kernels)
{
}
