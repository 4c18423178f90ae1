/* The reference kernels, which define each result. Tests compare the tuned kernels with them. */
#ifndef TALLOW_CPU_REFERENCE_H
#define TALLOW_CPU_REFERENCE_H

#include "kernel/kernel.h"

void tl_install_reference_copy(tl_kernel_table *table);
void tl_install_reference_map(tl_kernel_table *table);
void tl_install_reference_reduce(tl_kernel_table *table);
void tl_install_reference_sort(tl_kernel_table *table);
void tl_install_reference_index(tl_kernel_table *table);
void tl_install_reference_random(tl_kernel_table *table);
void tl_install_reference_special(tl_kernel_table *table);
void tl_install_reference_softmax(tl_kernel_table *table);
void tl_install_reference_likelihood(tl_kernel_table *table);
void tl_install_reference_matmul(tl_kernel_table *table);
void tl_install_reference_factor(tl_kernel_table *table);
void tl_install_reference_conv(tl_kernel_table *table);
void tl_install_reference_norm(tl_kernel_table *table);
void tl_install_reference_running(tl_kernel_table *table);
void tl_install_reference_pool(tl_kernel_table *table);
void tl_install_reference_resample(tl_kernel_table *table);
void tl_install_reference_grid(tl_kernel_table *table);
void tl_install_reference_region(tl_kernel_table *table);
void tl_install_reference_optim(tl_kernel_table *table);

void tl_install_reference(tl_kernel_table *table);

#endif
