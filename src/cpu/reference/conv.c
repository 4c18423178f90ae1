#include "cpu/reference/install.h"

void tl_install_reference_conv(tl_kernel_table *table)
{
}
