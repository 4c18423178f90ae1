#include "cpu/reference/install.h"

void tl_install_reference_softmax(tl_kernel_table *table)
{
}
