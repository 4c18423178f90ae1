#define GPU_COMPILES_F32
#include "kernels/device/entries.cuh"
