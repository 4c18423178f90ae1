#include "cpu/reference/install.h"

void tl_install_reference_optim(tl_kernel_table *table)
{
}
