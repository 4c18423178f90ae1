#include "cpu/reference/install.h"

void tl_install_reference_reduce(tl_kernel_table *table)
{
}
