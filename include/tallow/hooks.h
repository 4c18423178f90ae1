/*  */
#ifndef TALLOW_HOOKS_H
#define TALLOW_HOOKS_H

#include <tallow/types.h>

#endif
