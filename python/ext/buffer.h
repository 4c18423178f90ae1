/* Memory shared with NumPy and others through the buffer protocol, in both directions. */
#ifndef TALLOW_EXT_BUFFER_H
#define TALLOW_EXT_BUFFER_H

#include "host.h"

int add_buffer_functions(PyObject *module);

#endif
