/* Attributes an asynchronous failure to the call that queued the work. */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_LATE_ERROR_H
#define TALLOW_DEVICE_DIAGNOSTICS_LATE_ERROR_H

#include "device/modules/module.h"

tl_caller tl_current_caller(void);

/* Fails in the name of the caller's operator, with a note that gives its line. Returns `kind`. */
tl_status tl_fail_late(const tl_caller *caller, tl_status kind, const char *message);

#endif
