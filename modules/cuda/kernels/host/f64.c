#define GPU_COMPILES_F64
#include "kernels/host/entries.h"
