/* The CPU's kernels.
 *
 * Each family has a folder. Its reference kernels serve every dtype. Sources that end in .simd.c
 * are compiled for each instruction set and each of float32 and float64, and replace the reference
 * wherever they install a kernel. All other sources are compiled once. */
#ifndef TALLOW_CPU_KERNELS_H
#define TALLOW_CPU_KERNELS_H

#include "kernel/conv_algorithm.h"
#include "tensor/dtype.h"

/* Writes the centre, slope and offset of the norm of kernel/conv_inference.h, `step` elements
 * apart, and fills the rest of each step. That is a whole number of vectors. */
typedef void tl_coefficient_finder(const tl_kernel_call *call, void *values, int64_t step);

/* One instruction set's kernels, by the dtype of the call. */
typedef struct {
    tl_kernel *tuned[TL_KERNEL_COUNT][TL_DTYPE_COUNT];
    tl_conv_algorithms conv[TL_DTYPE_COUNT]; /* in place of the three kernels of convolution */
    bool takes_half[TL_KERNEL_COUNT];        /* set by a kernel that converts half arrays itself */
    tl_coefficient_finder *find_coefficients[TL_DTYPE_COUNT];
    double (*multiply_in_registers)(int64_t rounds);
} tl_cpu_kernels;

/* Runs the call with the instruction set in use. */
tl_status tl_cpu_run(const tl_kernel_call *call);

/* Whether the instruction set in use wants this kernel's half-precision arrays unconverted. */
bool tl_cpu_takes_half(tl_kernel_id id);

/* Runs a call with the reference kernels, which also serves a tuned kernel in a rare case. */
tl_status tl_cpu_run_reference(const tl_kernel_call *call);

/* The convolution algorithms of the instruction set in use, the reference first. */
tl_status tl_cpu_conv_algorithms(tl_dtype dtype, tl_conv_algorithms *list);

/* NULL if none of them can take an epilogue. */
tl_coefficient_finder *tl_cpu_coefficient_finder(tl_dtype dtype);

extern const tl_conv_algorithm tl_reference_conv;

/* Does nothing but float32 multiply-adds, for measuring the peak. Returns the operations done. */
double tl_cpu_multiply_in_registers(int64_t rounds);

#endif
