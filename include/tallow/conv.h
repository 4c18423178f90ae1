/*  */
#ifndef TALLOW_CONV_H
#define TALLOW_CONV_H

#include <tallow/types.h>

#endif
