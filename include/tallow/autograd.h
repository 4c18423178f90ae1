/*  */
#ifndef TALLOW_AUTOGRAD_H
#define TALLOW_AUTOGRAD_H

#include <tallow/types.h>

#endif
