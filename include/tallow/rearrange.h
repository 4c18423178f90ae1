/* Padding, patches and pixel shuffles. */
#ifndef TALLOW_REARRANGE_H
#define TALLOW_REARRANGE_H

#include <tallow/types.h>

#endif
