/* Whether an operator should let its result be freed and computed again: see tensor/eviction.h. */
#ifndef TALLOW_OPS_COMMON_RECOMPUTE_H
#define TALLOW_OPS_COMMON_RECOMPUTE_H

#include "ops/common/operator.h"
#include "tensor/eviction.h"

/* For a call that is being recorded. Hooks that pack saved tensors manage the memory themselves. */
static inline bool tl_should_recompute(const tl_tensor *output)
{
    return tl_is_worth_evicting(output) && tl_is_fusion_enabled() && !tl_is_packing_saved_tensors();
}

#endif
