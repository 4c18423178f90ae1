/*  */
#ifndef TALLOW_REDUCE_H
#define TALLOW_REDUCE_H

#include <tallow/types.h>

#endif
