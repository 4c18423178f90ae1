/* The functions of TL_KERNEL_SPECIAL, on one element. Each takes bounded time for any argument. */
#ifndef TALLOW_CPU_SPECIAL_SCALARS_H
#define TALLOW_CPU_SPECIAL_SCALARS_H

#include <stdbool.h>
#include <stdint.h>

double tl_gamma_density_at(double a, double x);
double tl_gamma_tail_at(double a, double x, bool is_upper, int order);

double tl_gamma_variate(uint64_t key, double shape);
double tl_poisson_variate(uint64_t key, double rate);
double tl_binomial_variate(uint64_t key, double trials, double p);

#endif
