/*  */
#ifndef TALLOW_LINALG_H
#define TALLOW_LINALG_H

#include <tallow/types.h>

#endif
