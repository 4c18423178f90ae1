/* Activation functions. */
#ifndef TALLOW_ACTIVATION_H
#define TALLOW_ACTIVATION_H

#include <tallow/types.h>

#endif
