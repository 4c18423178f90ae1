/*  */
#ifndef TALLOW_VIEWS_H
#define TALLOW_VIEWS_H

#include <tallow/types.h>

#endif
