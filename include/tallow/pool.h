/* Pooling. */
#ifndef TALLOW_POOL_H
#define TALLOW_POOL_H

#include <tallow/types.h>

#endif
