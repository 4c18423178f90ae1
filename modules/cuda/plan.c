#include "plan.h"

#include <stdlib.h>

static const int64_t tensor_ids[PLAN_TENSORS] = {'x', 'w', 'y'};

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

/* Creates a descriptor, and finalizes it with the attributes up to one that has no values. */
static cudnnStatus_t make(cudnnBackendDescriptor_t *descriptor, cudnnBackendDescriptorType_t type,
                          const attribute *attributes)
{
    cudnnStatus_t status = cudnnBackendCreateDescriptor(type, descriptor);
    if (status)
        *descriptor = NULL;
    for (const attribute *a = attributes; !status && a->values; a++)
        status = cudnnBackendSetAttribute(*descriptor, a->name, a->type, a->count, a->values);
    return status ? status : cudnnBackendFinalize(*descriptor);
}

static void destroy(cudnnBackendDescriptor_t *descriptor)
{
    if (*descriptor)
        cudnnBackendDestroyDescriptor(*descriptor);
    *descriptor = NULL;
}

static cudnnDataType_t data_type(int64_t dtype)
{
    switch (dtype) {
    case TL_F16: return CUDNN_DATA_HALF;
    case TL_BF16: return CUDNN_DATA_BFLOAT16;
    case TL_F64: return CUDNN_DATA_DOUBLE;
    default: return CUDNN_DATA_FLOAT;
    }
}

static cudnnStatus_t make_tensor(plan_graph *graph, const plan_problem *problem, int which)
{
    cudnnDataType_t type = data_type(problem->dtypes[which]);
    int64_t ndim = 2 + problem->axes;
    const attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, ndim, problem->shapes[which]},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, ndim, problem->strides[which]},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor_ids[which]},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &problem->alignments[which]},
        {0},
    };
    return make(&graph->tensors[which], CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes);
}

static cudnnStatus_t make_convolution(plan_graph *graph, const plan_problem *problem)
{
    cudnnDataType_t type = data_type(problem->dtype);
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t axes = problem->axes;
    const attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, problem->before},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, problem->after},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, problem->stride},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, problem->dilation},
        {0},
    };
    return make(&graph->convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes);
}

/* What each pass calls its parts. */
static const struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t x, w, y, convolution, alpha, beta;
} operations[TL_CONV_PASSES] = {
    [TL_CONV_FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    [TL_CONV_INPUT_GRAD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    [TL_CONV_WEIGHT_GRAD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

static cudnnStatus_t make_operation(plan_graph *graph, const plan_problem *problem)
{
    static const double doubles[] = {0, 1};
    static const float floats[] = {0, 1};
    bool is_wide = problem->dtype == TL_F64;
    cudnnBackendAttributeType_t real = is_wide ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT,
                                part = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    int64_t pass = problem->pass;
    const attribute attributes[] = {
        {operations[pass].x, part, 1, &graph->tensors[PLAN_X]},
        {operations[pass].w, part, 1, &graph->tensors[PLAN_W]},
        {operations[pass].y, part, 1, &graph->tensors[PLAN_Y]},
        {operations[pass].convolution, part, 1, &graph->convolution},
        {operations[pass].alpha, real, 1, is_wide ? (const void *)&doubles[1] : &floats[1]},
        {operations[pass].beta, real, 1, is_wide ? (const void *)&doubles[0] : &floats[0]},
        {0},
    };
    return make(&graph->operation, operations[pass].type, attributes);
}

cudnnStatus_t plan_graph_make(plan_graph *graph, cudnnHandle_t handle, const plan_problem *problem)
{
    *graph = (plan_graph){0};
    cudnnStatus_t status = make_convolution(graph, problem);
    for (int i = 0; i < PLAN_TENSORS && !status; i++)
        status = make_tensor(graph, problem, i);
    if (!status)
        status = make_operation(graph, problem);
    const attribute attributes[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph->operation},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
        {0},
    };
    return status ? status
                  : make(&graph->graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes);
}

void plan_graph_destroy(plan_graph *graph)
{
    destroy(&graph->graph);
    destroy(&graph->operation);
    destroy(&graph->convolution);
    for (int i = 0; i < PLAN_TENSORS; i++)
        destroy(&graph->tensors[i]);
}

void plan_destroy(plan *self)
{
    destroy(&self->descriptor);
    destroy(&self->config);
}

/* A transform would carry a NaN to results that do not depend on it. On float32 arrays, tensor
 * cores mean TF32. */
static bool is_forbidden(cudnnBackendNumericalNote_t note, const plan_problem *problem)
{
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS || note == CUDNN_NUMERICAL_NOTE_FFT ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && problem->is_deterministic) ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && problem->dtypes[PLAN_X] == TL_F32 &&
            !problem->allows_tf32);
}

static bool is_allowed(cudnnBackendDescriptor_t config, const plan_problem *problem)
{
    enum { MAX_NOTES = 32 }; /* a later cuDNN may know more than its header here */
    cudnnBackendDescriptor_t engine;
    if (cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine))
        return false;
    cudnnBackendNumericalNote_t notes[MAX_NOTES];
    int64_t count = 0;
    bool allowed = !cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) &&
                   !cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                             CUDNN_TYPE_NUMERICAL_NOTE, MAX_NOTES, &count, notes);
    for (int64_t i = 0; allowed && i < count && i < MAX_NOTES; i++)
        allowed = !is_forbidden(notes[i], problem);
    destroy(&engine);
    return allowed;
}

static bool finish(plan *self, cudnnHandle_t handle)
{
    const attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &self->config},
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
        {0},
    };
    int64_t count;
    return !make(&self->descriptor, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes) &&
           !cudnnBackendGetAttribute(self->descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                     CUDNN_TYPE_INT64, 1, &count, &self->workspace_bytes);
}

/* The engine configurations that one kind of heuristic suggests. */
typedef struct {
    cudnnBackendDescriptor_t heuristic, *configs;
    int64_t room, count;
} suggestions;

static cudnnStatus_t ask(suggestions *list, const plan_graph *graph, cudnnBackendHeurMode_t mode)
{
    const attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph->graph},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        {0},
    };
    int64_t most = 0;
    cudnnStatus_t status = make(&list->heuristic, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes);
    if (!status)
        status = cudnnBackendGetAttribute(list->heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &most, NULL);
    if (status || most <= 0)
        return status;
    list->configs = calloc((size_t)most, sizeof *list->configs);
    if (!list->configs)
        return CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    list->room = most;
    for (int64_t i = 0; i < most && !status; i++)
        status =
            cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &list->configs[i]);
    /* Only this second count is the real one. */
    return status ? status
                  : cudnnBackendGetAttribute(list->heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &list->count,
                                             list->configs);
}

cudnnStatus_t plan_for_each(const plan_graph *graph, cudnnHandle_t handle,
                            const plan_problem *problem, plan_visitor *visit, void *context)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    bool goes_on = true;
    for (size_t m = 0; m < sizeof modes / sizeof *modes && goes_on; m++) {
        suggestions list = {0};
        cudnnStatus_t status = ask(&list, graph, modes[m]);
        for (int64_t i = 0; i < list.room; i++) {
            plan candidate = {list.configs[i]};
            if (!status && goes_on && i < list.count && is_allowed(candidate.config, problem) &&
                finish(&candidate, handle))
                goes_on = visit(&candidate, context);
            plan_destroy(&candidate);
        }
        free(list.configs);
        destroy(&list.heuristic);
        if (status && !plan_is_refusal(status))
            return status;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t plan_execute(const plan *self, cudnnHandle_t handle, void *const data[PLAN_TENSORS],
                           void *workspace)
{
    const attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, PLAN_TENSORS, tensor_ids},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, PLAN_TENSORS, data},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
        {0},
    };
    cudnnBackendDescriptor_t pack;
    cudnnStatus_t status = make(&pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes);
    if (!status)
        status = cudnnBackendExecute(handle, self->descriptor, pack);
    destroy(&pack);
    return status;
}
