#include "cpu/reference/install.h"

void tl_install_reference_region(tl_kernel_table *table)
{
}
