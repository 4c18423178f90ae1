/* Operators on boxes and regions. */
#ifndef TALLOW_VISION_H
#define TALLOW_VISION_H

#include <tallow/types.h>

#endif
