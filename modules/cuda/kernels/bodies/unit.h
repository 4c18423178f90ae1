/* The types and the grids of the unit being compiled. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_UNIT_H
#define TALLOW_CUDA_KERNELS_BODIES_UNIT_H

#include "kernels/machine.h"

/* clang-format off */
#if defined(GPU_COMPILES_F32)
#define TL_REAL_IS_FLOAT
#define GPU_UNIT GPU_F32
#define GPU_UNIT_DTYPE TL_F32
#define GPU_UNIT_STARTER gpu_start_f32
#define GPU_UNIT_GRIDS(T, B) GPU_NUMBER_GRIDS(T, B) GPU_REAL_GRIDS(T, B) GPU_MOVING_GRIDS(T, B) GPU_TUNED_GRIDS(T, B)
typedef int32_t gpu_index;
typedef uint32_t gpu_unsigned;
typedef float gpu_number;
#elif defined(GPU_COMPILES_F32_WIDE)
#define TL_REAL_IS_FLOAT
#define GPU_UNIT GPU_F32_WIDE
#define GPU_UNIT_DTYPE TL_F32
#define GPU_UNIT_STARTER gpu_start_f32_wide
#define GPU_UNIT_GRIDS(T, B) GPU_NUMBER_GRIDS(T, B) GPU_REAL_GRIDS(T, B)
typedef int64_t gpu_index;
typedef uint64_t gpu_unsigned;
typedef float gpu_number;
#elif defined(GPU_COMPILES_F64)
#define GPU_UNIT GPU_F64
#define GPU_UNIT_DTYPE TL_F64
#define GPU_UNIT_STARTER gpu_start_f64
#define GPU_UNIT_GRIDS(T, B) GPU_NUMBER_GRIDS(T, B) GPU_REAL_GRIDS(T, B)
typedef int64_t gpu_index;
typedef uint64_t gpu_unsigned;
typedef double gpu_number;
#elif defined(GPU_COMPILES_I64)
#define GPU_UNIT GPU_I64
#define GPU_UNIT_DTYPE TL_I64
#define GPU_UNIT_STARTER gpu_start_i64
#define GPU_UNIT_GRIDS(T, B) GPU_NUMBER_GRIDS(T, B) GPU_MOVING_GRIDS(T, B) GPU_SINGLE_GRIDS(T, B)
typedef int64_t gpu_index;
typedef uint64_t gpu_unsigned;
typedef int64_t gpu_number;
#endif
/* clang-format on */

#define GPU_IS_INTEGRAL (GPU_UNIT == GPU_I64)

#include "kernel/real.h"

#endif
