/* Normalisation. */
#ifndef TALLOW_NORM_H
#define TALLOW_NORM_H

#include <tallow/types.h>

#endif
