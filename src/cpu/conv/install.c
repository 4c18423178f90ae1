#include "cpu/install.h"

void TL_TUNED(tl_install_conv)(tl_cpu_kernels *kernels)
{
}
