/* Layers and initialisers for C programs. */
#ifndef TALLOW_NN_H
#define TALLOW_NN_H

#include <tallow/types.h>

#endif
