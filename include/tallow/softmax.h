/* Softmax and its logarithm. */
#ifndef TALLOW_SOFTMAX_H
#define TALLOW_SOFTMAX_H

#include <tallow/types.h>

#endif
