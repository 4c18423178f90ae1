/* What the reductions share. */
#ifndef TALLOW_OPS_REDUCE_REDUCTION_H
#define TALLOW_OPS_REDUCE_REDUCTION_H

#include "kernel/reduce.h"
#include "ops/common/operator.h"

typedef struct {
    uint32_t dims; /* a bit for each that is reduced */
    bool keepdim;
    int64_t count; /* input elements for each result */
} tl_reduction;

/* An empty list means every dimension. */
tl_status tl_plan_reduction(tl_tensor *input, tl_ints dims, bool keepdim, tl_reduction *plan);

/* An uninitialised result, and in `*aligned` an alias of it with the input's dimensions. */
tl_tensor *tl_new_reduced(const tl_tensor *input, const tl_reduction *plan, tl_dtype dtype,
                          tl_tensor **aligned);

/* Runs the kernel. The result has no history. */
tl_tensor *tl_reduce(tl_tensor *input, const tl_reduction *plan, tl_reduce_function function,
                     tl_dtype dtype);

/* In the derivative of a node whose arguments are its tl_reduction: a tensor of the result's
 * shape, with the reduced dimensions back in place so that it broadcasts against the input. */
tl_tensor *tl_unreduce(const tl_backward_context *ctx, tl_tensor *reduced);

/* The derivative of such a node that saved its input and a result chosen from it: the elements
 * that equal the result share its gradient. */
tl_tensor *tl_shared_grad(const tl_backward_context *ctx, int input);

/* Fails if there is nothing to choose from. `dims` are those that the plan was made for. */
tl_status tl_check_has_elements(const tl_tensor *input, tl_ints dims, const tl_reduction *plan);

/* Scatters each gradient to the index that its value came from. */
tl_tensor *tl_selection_grad(const tl_backward_context *ctx, int input);

tl_selection tl_select_only_element(tl_tensor *input);

/* The input, cast if accumulation needs that, and in `*dtype` the dtype of the result. */
tl_tensor *tl_accumulation_input(tl_tensor *input, tl_dtype *dtype);

#endif
