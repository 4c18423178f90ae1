#include "cpu/reference/install.h"

void tl_install_reference_matmul(tl_kernel_table *table)
{
}
