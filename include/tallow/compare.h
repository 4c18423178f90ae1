/*  */
#ifndef TALLOW_COMPARE_H
#define TALLOW_COMPARE_H

#include <tallow/types.h>

#endif
