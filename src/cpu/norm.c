#include "cpu/install.h"

void TL_TUNED(tl_install_norm)(tl_cpu_kernels *kernels)
{
}
