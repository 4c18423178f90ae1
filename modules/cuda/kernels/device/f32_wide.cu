#define GPU_COMPILES_F32_WIDE
#include "kernels/device/entries.cuh"
