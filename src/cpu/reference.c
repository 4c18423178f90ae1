#include "cpu/reference.h"

void tl_install_reference(tl_kernel_table *table)
{
    tl_install_reference_copy(table);
    tl_install_reference_map(table);
    tl_install_reference_reduce(table);
    tl_install_reference_sort(table);
    tl_install_reference_index(table);
    tl_install_reference_random(table);
    tl_install_reference_special(table);
    tl_install_reference_softmax(table);
    tl_install_reference_likelihood(table);
    tl_install_reference_matmul(table);
    tl_install_reference_factor(table);
    tl_install_reference_conv(table);
    tl_install_reference_norm(table);
    tl_install_reference_running(table);
    tl_install_reference_pool(table);
    tl_install_reference_resample(table);
    tl_install_reference_grid(table);
    tl_install_reference_region(table);
    tl_install_reference_optim(table);
}
