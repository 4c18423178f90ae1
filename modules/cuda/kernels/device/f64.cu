#define GPU_COMPILES_F64
#include "kernels/device/entries.cuh"
