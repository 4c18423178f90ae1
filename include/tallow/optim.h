/* Optimisers. */
#ifndef TALLOW_OPTIM_H
#define TALLOW_OPTIM_H

#include <tallow/types.h>

#endif
