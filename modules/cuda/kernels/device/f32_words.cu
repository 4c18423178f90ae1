#define GPU_COMPILES_F32_WORDS
#define TL_REAL_IS_FLOAT
#include "kernels/device/entries.cuh"
