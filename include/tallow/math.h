/*  */
#ifndef TALLOW_MATH_H
#define TALLOW_MATH_H

#include <tallow/types.h>

#endif
