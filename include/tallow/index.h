/*  */
#ifndef TALLOW_INDEX_H
#define TALLOW_INDEX_H

#include <tallow/types.h>

#endif
