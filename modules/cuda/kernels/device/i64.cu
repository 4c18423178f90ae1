#define GPU_COMPILES_I64
#include "kernels/device/entries.cuh"
