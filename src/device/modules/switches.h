/* Named on/off settings that modules read. The core stores them, so that setting one loads no
 * module, and gives them no meaning. */
#ifndef TALLOW_DEVICE_MODULES_SWITCHES_H
#define TALLOW_DEVICE_MODULES_SWITCHES_H

#include <stdatomic.h>

/* Valid for the life of the process. NULL, with TL_ERR_VALUE, for an unknown name. */
const atomic_bool *tl_find_switch(const char *name);

#endif
