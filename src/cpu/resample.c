#include "cpu/install.h"

void TL_TUNED(tl_install_resample)(tl_cpu_kernels *kernels)
{
}
