#include "cpu/reference/install.h"

void tl_install_reference_sort(tl_kernel_table *table)
{
}
