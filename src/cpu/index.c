#include "cpu/install.h"

void TL_TUNED(tl_install_index)(tl_cpu_kernels *kernels)
{
}
