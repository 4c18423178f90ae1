/* Resizing and warping images. */
#ifndef TALLOW_RESAMPLE_H
#define TALLOW_RESAMPLE_H

#include <tallow/types.h>

#endif
