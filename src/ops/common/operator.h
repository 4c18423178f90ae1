/* The includes that every operator needs. Every tensor result belongs to the innermost scope. */
#ifndef TALLOW_OPS_COMMON_OPERATOR_H
#define TALLOW_OPS_COMMON_OPERATOR_H

#include <tallow/tallow.h>

#include "autograd/record.h"
#include "device/launch/launch.h"
#include "ops/autocast/autocast.h"
#include "ops/common/checks.h"
#include "ops/common/creation.h"
#include "ops/common/in_place.h"
#include "ops/common/precision.h"
#include "ops/common/results.h"

#endif
