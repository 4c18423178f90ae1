#include "cpu/reference/install.h"

void tl_install_reference_resample(tl_kernel_table *table)
{
}
