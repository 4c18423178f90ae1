/* Random numbers and dropout. */
#ifndef TALLOW_RANDOM_H
#define TALLOW_RANDOM_H

#include <tallow/types.h>

#endif
