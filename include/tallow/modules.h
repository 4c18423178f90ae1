/* Optional backends, and the configuration report. */
#ifndef TALLOW_MODULES_H
#define TALLOW_MODULES_H

#include <tallow/types.h>

#endif
