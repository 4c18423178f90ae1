#include "cpu/reference/install.h"

void tl_install_reference_index(tl_kernel_table *table)
{
}
