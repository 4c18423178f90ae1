#include "cpu/reference/install.h"

void tl_install_reference_norm(tl_kernel_table *table)
{
}
