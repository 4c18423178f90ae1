/*  */
#ifndef TALLOW_FUNCTION_H
#define TALLOW_FUNCTION_H

#include <tallow/types.h>

#endif
