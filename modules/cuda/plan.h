/* cuDNN's backend API: from a convolution to the plans that can run it. Nothing here sets the
 * thread's error. */
#ifndef TALLOW_CUDA_PLAN_H
#define TALLOW_CUDA_PLAN_H

#include <cudnn_graph.h>

#include "kernel/conv.h"

enum { PLAN_X, PLAN_W, PLAN_Y, PLAN_TENSORS };

/* All that a plan depends on. It has no padding between its fields, so its bytes are a key. Lists
 * hold `axes` spatial values, after batch and channels where they have those. */
typedef struct {
    int64_t pass, dtype, axes; /* `dtype` is that of accumulation */
    int64_t dtypes[PLAN_TENSORS];
    int64_t shapes[PLAN_TENSORS][2 + TL_CONV_AXES], strides[PLAN_TENSORS][2 + TL_CONV_AXES];
    int64_t alignments[PLAN_TENSORS];
    int64_t before[TL_CONV_AXES], after[TL_CONV_AXES]; /* the padding */
    int64_t stride[TL_CONV_AXES], dilation[TL_CONV_AXES];
    int64_t is_deterministic, allows_tf32, is_benchmarked;
} plan_problem;

/* The operation graph of a problem, with what it is made of, which must outlive its plans. */
typedef struct {
    cudnnBackendDescriptor_t tensors[PLAN_TENSORS], convolution, operation, graph;
} plan_graph;

typedef struct {
    cudnnBackendDescriptor_t config, descriptor; /* NULL for no plan */
    int64_t workspace_bytes;
} plan;

/* Each leaves what it makes to be destroyed, even after a failure. */
cudnnStatus_t plan_graph_make(plan_graph *graph, cudnnHandle_t handle, const plan_problem *problem);
void plan_graph_destroy(plan_graph *graph);
void plan_destroy(plan *self);

/* Sees a plan, and may take it by leaving it zero. Returns whether to go on to the next. */
typedef bool plan_visitor(plan *candidate, void *context);

/* Shows `visit` each plan that the problem's settings allow, cuDNN's favourite first. */
cudnnStatus_t plan_for_each(const plan_graph *graph, cudnnHandle_t handle,
                            const plan_problem *problem, plan_visitor *visit, void *context);

cudnnStatus_t plan_execute(const plan *self, cudnnHandle_t handle, void *const data[PLAN_TENSORS],
                           void *workspace);

/* Whether a status means only that cuDNN will not do this, so that another way may be tried. */
static inline bool plan_is_refusal(cudnnStatus_t status)
{
    return status >= CUDNN_STATUS_BAD_PARAM && status < CUDNN_STATUS_INTERNAL_ERROR;
}

#endif
