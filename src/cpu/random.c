#include "cpu/install.h"

void TL_TUNED(tl_install_random)(tl_cpu_kernels *kernels)
{
}
