#include "cpu/install.h"

void TL_TUNED(tl_install_map)(tl_cpu_kernels *kernels)
{
}
