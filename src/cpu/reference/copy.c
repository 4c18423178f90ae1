#include "cpu/reference/install.h"

void tl_install_reference_copy(tl_kernel_table *table)
{
}
