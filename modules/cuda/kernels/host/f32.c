#define GPU_COMPILES_F32
#include "kernels/host/entries.h"
