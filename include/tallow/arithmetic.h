/*  */
#ifndef TALLOW_ARITHMETIC_H
#define TALLOW_ARITHMETIC_H

#include <tallow/types.h>

#endif
