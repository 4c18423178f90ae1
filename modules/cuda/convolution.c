/* cuDNN accepts more layouts than it computes rightly, so it gets all three arrays packed in one of
 * the two usual orders. The shared adapter sees to that. */
#include "convolution.h"

#include <limits.h>

#include "kernel/elementwise.h"
#include "planner.h"
#include "tensor/dtype.h"

enum { ARRAY_DIMS = 2 + TL_CONV_AXES, MAX_ALIGNMENT = 32 };

typedef struct {
    gpu_work *work;
    const tl_kernel_call *original;
    plan_problem problem;
} job;

/* The padding after the input that gives the output's length; negative if none does. Equal padding
 * on both sides is preferred, since most engines take no other. */
static int64_t choose_padding_after(const tl_conv *conv, int axis)
{
    int64_t before = conv->padding[axis];
    int64_t min = tl_conv_padding_after(conv, axis), max = min + conv->stride[axis] - 1;
    return before < min ? min : before > max ? max : before;
}

/* Fills in what does not depend on the layouts. False if cuDNN cannot express it. */
static bool state_geometry(plan_problem *problem, const tl_conv *conv)
{
    problem->axes = conv->rank == 3 ? 3 : 2; /* one axis goes as two, with a height of 1 */
    for (int i = 0; i < problem->axes; i++) {
        int axis = TL_CONV_AXES - (int)problem->axes + i;
        uint64_t all_bits =
            (uint64_t)(conv->input[axis] | conv->output[axis] | conv->kernel[axis] |
                       conv->stride[axis] | conv->dilation[axis] | conv->padding[axis]);
        if (all_bits > INT_MAX / 2)
            return false;
        problem->before[i] = conv->padding[axis];
        problem->after[i] = choose_padding_after(conv, axis);
        problem->stride[i] = conv->stride[axis];
        problem->dilation[i] = conv->dilation[axis];
        if (problem->after[i] < 0 || problem->after[i] > INT_MAX / 2)
            return false;
    }
    return true;
}

static void state_array(plan_problem *problem, int which, const tl_array *array)
{
    for (int i = 0; i < 2 + problem->axes; i++) {
        int dim = i < 2 ? i : i + TL_CONV_AXES - (int)problem->axes;
        problem->shapes[which][i] = array->shape[dim];
        problem->strides[which][i] = array->strides[dim];
    }
    problem->dtypes[which] = array->dtype;
    uintptr_t address = (uintptr_t)array->data | MAX_ALIGNMENT;
    problem->alignments[which] = (int64_t)(address & -address);
}

static tl_status report(const job *self, const planner_outcome *outcome)
{
    bool is_memory = outcome->status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                     outcome->status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return library->fail(is_memory ? TL_ERR_MEMORY : TL_ERR_BACKEND,
                         "cuDNN failed on %s, in %s: %s%s%s. With backends.cudnn.enabled = False, "
                         "tallow's own kernel would run",
                         self->work->gpu->name, library->describe_conv(self->original).text,
                         cudnnGetErrorString(outcome->status), outcome->reason[0] ? ": " : "",
                         outcome->reason);
}

static tl_status run_packed(const tl_kernel_call *call, void *context)
{
    job *self = context;
    tl_conv_operands operands = library->conv_operands(call);
    state_array(&self->problem, PLAN_X, operands.x);
    state_array(&self->problem, PLAN_W, operands.w);
    state_array(&self->problem, PLAN_Y, operands.y);
    void *data[PLAN_TENSORS] = {operands.x->data, operands.w->data, operands.y->data};
    double start = library->now();
    planner_outcome outcome;
    planner_run(self->work->gpu, &self->problem, data, &outcome);
    if (outcome.status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
        gpu_empty_cache(self->work->gpu);
        planner_run(self->work->gpu, &self->problem, data, &outcome);
    }
    if (outcome.status)
        return report(self, &outcome);
    if (!outcome.has_run)
        return gpu_run_own(self->work, call);
    library->log_call("cudnn", call, start);
    return TL_OK;
}

static tl_status add_bias(gpu_work *work, const tl_array *output, const tl_array *bias)
{
    const int64_t shape[] = {bias->numel, 1, 1, 1}, strides[] = {bias->strides[0], 0, 0, 0};
    const tl_array arrays[] = {
        *output, *output, {bias->data, bias->dtype, ARRAY_DIMS - 1, bias->numel, shape, strides}};
    tl_map_params add = {TL_MAP_ADD};
    return gpu_run_own(work, &(tl_kernel_call){TL_KERNEL_MAP, tl_compute_dtype(output->dtype), 1, 3,
                                               arrays, &add});
}

/* With one channel or one pixel an image is in both layouts, and does not count as NHWC. */
static bool is_channels_last(const tl_array *image)
{
    return image->shape[1] > 1 && image->strides[1] == 1 &&
           image->numel > image->shape[0] * image->shape[1];
}

static bool is_depthwise(const tl_conv *conv)
{
    return conv->groups > 1 && conv->in_channels == 1;
}

/* Tensor cores want channels-last, and cuDNN would transpose any other array at each call. In
 * deterministic mode nothing rests, since a look at it would change the order of later sums. */
bool gpu_conv_prefers_channels_last(const tl_cuda_settings *settings, tl_dtype dtype,
                                    const tl_conv *conv)
{
    bool has_tensor_cores = tl_is_half(dtype) || (dtype == TL_F32 && settings->allows_conv_tf32);
    return settings->uses_cudnn && has_tensor_cores && !settings->is_deterministic &&
           !is_depthwise(conv);
}

static bool have_one_dtype(const tl_conv_operands *operands)
{
    return operands->x->dtype == operands->w->dtype && operands->x->dtype == operands->y->dtype;
}

tl_status gpu_convolve(const tl_device *device, gpu_work *work, const tl_kernel_call *call)
{
    tl_conv_operands operands = library->conv_operands(call);
    const tl_conv *conv = operands.conv;
    const tl_cuda_settings *settings = &work->settings;
    bool has_channels_last = is_channels_last(operands.x) || is_channels_last(operands.y);
    bool is_own_depthwise =
        is_depthwise(conv) && (!has_channels_last || tl_cuda_has_depthwise_packs(call));
    /* cuDNN does not support float64 in channels-last, though it may plan for it. */
    bool packs_channels_last = has_channels_last && call->dtype != TL_F64;
    job self = {
        work,
        call,
        {operands.pass, call->dtype, .is_deterministic = settings->is_deterministic,
         .allows_tf32 = settings->allows_conv_tf32, .is_benchmarked = settings->is_benchmarking},
    };
    if (!settings->uses_cudnn || is_own_depthwise || !have_one_dtype(&operands) ||
        !state_geometry(&self.problem, conv))
        return gpu_run_own(work, call);

    tl_array arrays[TL_CONV_ARRAYS] = {call->arrays[TL_CONV_RESULT], call->arrays[TL_CONV_SOURCE],
                                       call->arrays[TL_CONV_FILTER]};
    tl_kernel_call without_bias = *call;
    without_bias.arrays = arrays;
    TL_TRY(library->run_adapted(device, "cudnn", &without_bias,
                                packs_channels_last ? TL_TAKES_CHANNELS_LAST : TL_TAKES_ROW_MAJOR,
                                run_packed, &self));
    return operands.bias ? add_bias(work, &call->arrays[TL_CONV_RESULT], operands.bias) : TL_OK;
}
