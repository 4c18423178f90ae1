/* What the forms of dropout share. */
#ifndef TALLOW_OPS_RANDOM_DROPOUT_H
#define TALLOW_OPS_RANDOM_DROPOUT_H

#include "ops/common/operator.h"

typedef tl_tensor *tl_dropout_function(tl_tensor *input, tl_tensor *empty_mask, double p,
                                       bool inplace);

/* The mask varies along the first `varying_dims` dimensions, and is shared along the rest. */
tl_tensor *tl_apply_dropout(tl_dropout_function *apply, tl_tensor *input, double p, bool training,
                            bool inplace, int varying_dims);

tl_tensor *tl_refuse_dropout_dims(const tl_tensor *input, const char *needed);

#endif
