/* Loss functions. */
#ifndef TALLOW_LOSS_H
#define TALLOW_LOSS_H

#include <tallow/types.h>

#endif
