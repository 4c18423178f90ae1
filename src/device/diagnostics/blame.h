/* Crediting a failure of queued work to the call that queued it. */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_BLAME_H
#define TALLOW_DEVICE_DIAGNOSTICS_BLAME_H

#include "device/modules/module.h"

tl_blame tl_current_blame(void);

/* Fails in the name of the blamed operator, with a note that gives its line. Returns `kind`. */
tl_status tl_fail_late(const tl_blame *blame, tl_status kind, const char *message);

#endif
