#include "cpu/install.h"

void TL_TUNED(tl_install_softmax)(tl_cpu_kernels *kernels)
{
}
