#include "device/conv/split.h"

#include "base/error.h"
#include "base/integers.h"
#include "cpu/kernels.h"
#include "device/conv/run.h"
#include "device/launch/adapter.h"
#include "kernel/elementwise.h"

/* Native kernels add a hundred terms or more at a time. */
enum { DEFAULT_MAX_SUM_LENGTH = 1 << 19, DIMS = 2 + TL_CONV_AXES };

/* A call with some of another's terms. It points into itself: do not move. */
typedef struct {
    tl_kernel_call call;
    tl_conv conv;
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    int64_t shapes[TL_CONV_ARRAYS][DIMS];
} part;

static void copy_call(part *p, const tl_kernel_call *whole)
{
    p->call = *whole;
    p->conv = *(const tl_conv *)whole->params;
    p->call.params = &p->conv;
    p->call.arrays =
        memcpy(p->arrays, whole->arrays, (size_t)whole->array_count * sizeof(tl_array));
    for (int i = TL_CONV_SOURCE; i <= TL_CONV_FILTER; i++)
        p->arrays[i].shape = memcpy(p->shapes[i], whole->arrays[i].shape, sizeof p->shapes[i]);
}

/* Keeps [begin, end) along a dimension of input `index`, and returns that length. */
static int64_t narrow(part *p, int index, int dim, int64_t begin, int64_t end)
{
    tl_array *array = &p->arrays[index];
    array->data =
        (char *)array->data + begin * array->strides[dim] * (int64_t)tl_dtype_size(array->dtype);
    array->numel = array->numel / array->shape[dim] * (end - begin);
    return p->shapes[index][dim] = end - begin;
}

/* Half of the source channels. The first half keeps the bias. */
static void halve_channels(part *p, bool is_transposed, int half)
{
    int64_t *channels = is_transposed ? &p->conv.out_channels : &p->conv.in_channels;
    int64_t begin = half * (*channels / 2), end = half ? *channels : *channels / 2;
    narrow(p, TL_CONV_SOURCE, 1, begin, end);
    *channels = narrow(p, TL_CONV_FILTER, is_transposed ? 0 : 1, begin, end);
    if (half)
        p->arrays[TL_CONV_BIAS] = (tl_array){0};
}

/* Half of the images, or else of the outermost axis. False if its windows hold only padding. */
static bool halve_pixels(part *p, int half)
{
    tl_conv *c = &p->conv;
    int axis = c->output[0] > 1 ? 0 : c->output[1] > 1 ? 1 : 2;
    int64_t length = c->batch > 1 ? c->batch : c->output[axis];
    int64_t begin = half * (length / 2), end = half ? length : length / 2;
    if (c->batch > 1) {
        narrow(p, TL_CONV_WEIGHT_GRAD_X, 0, begin, end);
        c->batch = narrow(p, TL_CONV_WEIGHT_GRAD_Y, 0, begin, end);
        return true;
    }
    int64_t first = begin * c->stride[axis] - c->padding[axis];
    int64_t last = first + (end - begin - 1) * c->stride[axis] + tl_conv_window(c, axis) - 1;
    if (last < 0 || first >= c->input[axis])
        return false;
    c->padding[axis] = tl_imax(-first, 0);
    c->input[axis] = narrow(p, TL_CONV_WEIGHT_GRAD_X, 2 + axis, tl_imax(first, 0),
                            tl_imin(last + 1, c->input[axis]));
    c->output[axis] = narrow(p, TL_CONV_WEIGHT_GRAD_Y, 2 + axis, begin, end);
    return true;
}

static tl_status run_half(const tl_conv_algorithm *algorithm, const tl_conv_job *job, int half,
                          const tl_array *out)
{
    part p;
    copy_call(&p, job->call);
    p.arrays[TL_CONV_RESULT] = *out;
    if (job->operands.pass != TL_CONV_WEIGHT_GRAD)
        halve_channels(&p, job->operands.pass == TL_CONV_INPUT_GRAD, half);
    else if (!halve_pixels(&p, half))
        return tl_copy_array(out, &(tl_array){&(double){0}, TL_F64, 0, 1});
    tl_conv_job half_job = tl_conv_job_like(job, &p.call);
    return tl_run_conv_algorithm(algorithm, &half_job);
}

bool tl_has_long_sums(const tl_conv_plan *plan, const tl_conv_job *job)
{
    int64_t limit = plan->algorithm->max_sum_length;
    return tl_conv_products(job->operands.conv) >
           (double)(limit ? limit : DEFAULT_MAX_SUM_LENGTH) *
               (double)job->call->arrays[TL_CONV_RESULT].numel;
}

tl_status tl_run_conv_in_parts(const tl_conv_plan *plan, const tl_conv_job *job)
{
    const tl_conv_algorithm *algorithm = plan->algorithm;
    const tl_conv *conv = job->operands.conv;
    const tl_array *out = &job->call->arrays[TL_CONV_RESULT];
    if (!tl_has_long_sums(plan, job))
        return tl_run_conv_whole(plan, job);
    /* No array of half of every group's channels exists. */
    if (job->operands.pass != TL_CONV_WEIGHT_GRAD &&
        (conv->groups > 1 || job->call->arrays[TL_CONV_SOURCE].shape[1] == 1))
        return algorithm->max_sum_length ? TL_ERR_UNSUPPORTED : tl_run_conv_whole(plan, job);

    /* A half-precision result is rounded only by the last addition. */
    tl_dense_array wide = {0}, rest = {0};
    tl_dtype dtype = job->call->dtype;
    tl_status status = out->dtype == dtype ? TL_OK : tl_dense_like(&wide, out, dtype);
    const tl_array *first = out->dtype == dtype ? out : &wide.array;
    if (status == TL_OK)
        status = run_half(algorithm, job, 0, first);
    if (status == TL_OK)
        status = tl_dense_like(&rest, out, dtype);
    if (status == TL_OK)
        status = run_half(algorithm, job, 1, &rest.array);
    if (status == TL_OK)
        status = tl_cpu_run(&(tl_kernel_call){TL_KERNEL_MAP, dtype, 1, 3,
                                              (tl_array[]){*out, *first, rest.array},
                                              &(tl_map_params){TL_MAP_ADD}});
    tl_buffer_release(&wide.buffer);
    tl_buffer_release(&rest.buffer);
    return status;
}
