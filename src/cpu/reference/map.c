#include "cpu/reference/install.h"

void tl_install_reference_map(tl_kernel_table *table)
{
}
