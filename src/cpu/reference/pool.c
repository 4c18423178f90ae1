#include "cpu/reference/install.h"

void tl_install_reference_pool(tl_kernel_table *table)
{
}
