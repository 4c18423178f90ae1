/* Memory shared with NumPy, files and other processes, in both directions. */
#ifndef TALLOW_EXT_BUFFER_H
#define TALLOW_EXT_BUFFER_H

#include "host.h"

/* Adds those of buffer.c, buffer_storage.c and buffer_dlpack.c. */
int add_buffer_functions(PyObject *module);

extern PyMethodDef storage_functions[], dlpack_functions[];

/* Tensor's side of the buffer protocol. */
int tensor_get_buffer(PyObject *self, Py_buffer *view, int flags);

#endif
