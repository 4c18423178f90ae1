/* Two instructions that Bochs 2.7 computes wrongly. Each function tries the instruction itself, so
 * a kernel's fault cannot pass for the emulator's. Both are false outside a small run. */
#ifndef TALLOW_TESTS_EMULATOR_H
#define TALLOW_TESTS_EMULATOR_H

#include "support/harness.h"

/* Whether this is float16 and VCVTPS2PH rounds 2049 to 2050, not to the even 2048. A test that
 * compares bits then needs values that make no ties. */
bool emulator_misrounds_ties(tl_dtype dtype);

/* Whether FYL2X, and so logl() and its kin, is only as precise as a double. */
bool emulator_has_inexact_logl(void);

#endif
