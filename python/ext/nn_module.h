/* The parts of nn.Module that run at every call of a layer. */
#ifndef TALLOW_EXT_NN_MODULE_H
#define TALLOW_EXT_NN_MODULE_H

#include "host.h"

int add_nn_module_functions(PyObject *module);

#endif
