/* The part of tallow._C behind tallow.distributed. */
#ifndef TALLOW_EXT_DISTRIBUTED_H
#define TALLOW_EXT_DISTRIBUTED_H

#include "host.h"

int add_distributed_functions(PyObject *module);

#endif
