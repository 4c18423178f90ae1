/* The types and the kernels of the variant being compiled. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_VARIANT_H
#define TALLOW_CUDA_KERNELS_BODIES_VARIANT_H

#include <assert.h>

#include "kernel/real.h"
#include "kernels/platform.h"

/* clang-format off */
#if defined(GPU_COMPILES_F32)
#define GPU_VARIANT GPU_F32
#define GPU_VARIANT_DTYPE TL_F32
#define GPU_VARIANT_LAUNCHER gpu_launch_f32
#define GPU_VARIANT_KERNELS(T, B) GPU_NUMBER_KERNELS(T, B) GPU_REAL_KERNELS(T, B) GPU_MOVING_KERNELS(T, B) GPU_TUNED_KERNELS(T, B)
typedef int32_t gpu_index;
typedef uint32_t gpu_unsigned;
typedef float gpu_number;
#elif defined(GPU_COMPILES_F32_WORDS)
#define GPU_VARIANT GPU_F32_WORDS
#define GPU_VARIANT_DTYPE TL_F32
#define GPU_VARIANT_LAUNCHER gpu_launch_f32_words
#define GPU_VARIANT_KERNELS(T, B) GPU_WORD_KERNELS(T, B)
typedef int32_t gpu_index;
typedef uint32_t gpu_unsigned;
typedef float gpu_number;
#elif defined(GPU_COMPILES_F32_WIDE)
#define GPU_VARIANT GPU_F32_WIDE
#define GPU_VARIANT_DTYPE TL_F32
#define GPU_VARIANT_LAUNCHER gpu_launch_f32_wide
#define GPU_VARIANT_KERNELS(T, B) GPU_NUMBER_KERNELS(T, B) GPU_REAL_KERNELS(T, B)
typedef int64_t gpu_index;
typedef uint64_t gpu_unsigned;
typedef float gpu_number;
#elif defined(GPU_COMPILES_F64)
#define GPU_VARIANT GPU_F64
#define GPU_VARIANT_DTYPE TL_F64
#define GPU_VARIANT_LAUNCHER gpu_launch_f64
#define GPU_VARIANT_KERNELS(T, B) GPU_NUMBER_KERNELS(T, B) GPU_REAL_KERNELS(T, B)
typedef int64_t gpu_index;
typedef uint64_t gpu_unsigned;
typedef double gpu_number;
#elif defined(GPU_COMPILES_I64)
#define GPU_VARIANT GPU_I64
#define GPU_VARIANT_DTYPE TL_I64
#define GPU_VARIANT_LAUNCHER gpu_launch_i64
#define GPU_VARIANT_KERNELS(T, B) GPU_NUMBER_KERNELS(T, B) GPU_MOVING_KERNELS(T, B) GPU_SINGLE_KERNELS(T, B)
typedef int64_t gpu_index;
typedef uint64_t gpu_unsigned;
typedef int64_t gpu_number;
#endif
/* clang-format on */

#define GPU_IS_INTEGRAL (GPU_VARIANT == GPU_I64)
#define GPU_VARIANT_LANES (GPU_VARIANT == GPU_F32_WORDS ? GPU_MAX_LANES : 1)

static_assert(sizeof(tl_real) == sizeof(gpu_number), "a float32 variant defines TL_REAL_IS_FLOAT");

#endif
