/*  */
#ifndef TALLOW_CREATE_H
#define TALLOW_CREATE_H

#include <tallow/types.h>

#endif
