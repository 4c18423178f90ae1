#include "cpu/reference/install.h"

void tl_install_reference_random(tl_kernel_table *table)
{
}
