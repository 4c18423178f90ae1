#define GPU_COMPILES_I64
#include "kernels/host/entries.h"
