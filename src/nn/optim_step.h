/* The checks and coefficients that the optimiser steps share. */
#ifndef TALLOW_NN_OPTIM_STEP_H
#define TALLOW_NN_OPTIM_STEP_H

#include <tallow/optim.h>

#include "kernel/optim.h"

/* For Adamax, NAdam and RAdam. `options` may be NULL. */
tl_status tl_refuse_amsgrad(const tl_adam_options *options);

tl_status tl_check_rate(double lr);
tl_status tl_check_step_count(int64_t step);

/* Fails for a `beta` of Adam's whose bias correction, 1 - beta^step, would be zero or less. */
tl_status tl_check_correction(double beta, const char *name);

/* For the steps of Adamax, NAdam and RAdam. */
tl_status tl_check_adam_variant_step(double lr, int64_t step, const tl_adam_options *options);

/* State that is optional must be given exactly when `option` asks for it. */
tl_status tl_check_optional_state(tl_tensor *state, const char *role, bool is_needed,
                                  const char *option);

/* Fails unless a step may write `outputs`, which are the parameter and its state or TL_NONE.
 * Call it with recording off. */
tl_status tl_check_step_tensors(tl_tensors outputs, const char *const roles[], tl_tensor *grad);

tl_adam_params tl_adam_params_for(double lr, int64_t step, const tl_adam_options *options);

#endif
