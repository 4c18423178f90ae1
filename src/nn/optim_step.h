/* The checks of the optimiser steps, for callers that want to fail before the first step. */
#ifndef TALLOW_NN_OPTIM_STEP_H
#define TALLOW_NN_OPTIM_STEP_H

#include <tallow/optim.h>

tl_status tl_check_sgd_options(double lr, const tl_sgd_options *options);
tl_status tl_check_adam_options(double lr, const tl_adam_options *options);

#endif
