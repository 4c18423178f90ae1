/* The types and the grids of the unit being compiled. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_UNIT_H
#define TALLOW_CUDA_KERNELS_BODIES_UNIT_H

#include <assert.h>

#include "kernel/real.h"
#include "kernels/machine.h"

/* clang-format off */
#if defined(GPU_COMPILES_F32)
#define GPU_UNIT GPU_F32
#define GPU_UNIT_DTYPE TL_F32
#define GPU_UNIT_STARTER gpu_start_f32
#define GPU_UNIT_GRIDS(T, B) GPU_NUMBER_GRIDS(T, B) GPU_REAL_GRIDS(T, B) GPU_MOVING_GRIDS(T, B) GPU_TUNED_GRIDS(T, B)
typedef int32_t gpu_index;
typedef uint32_t gpu_unsigned;
typedef float gpu_number;
#elif defined(GPU_COMPILES_F32_WIDE)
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

static_assert(sizeof(tl_real) == sizeof(gpu_number), "a float32 unit defines TL_REAL_IS_FLOAT");

#endif
