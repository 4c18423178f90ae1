/* The three passes of convolution by their definitions, summed in double. */
#include <math.h>

#include "cpu/kernels.h"
#include "cpu/reference.h"
#include "cpu/support/elements.h"

/* An element of a five-dimensional array: two leading indices, then a position. */
typedef struct {
    int64_t first, second, at[TL_CONV_AXES];
} place;

static int64_t offset_of(const tl_array *array, int64_t first, int64_t second, const int64_t *at)
{
    const int64_t *s = array->strides;
    return first * s[0] + second * s[1] + at[0] * s[2] + at[1] * s[3] + at[2] * s[4];
}

/* The sum of `count` products, stepping through `a` and `b` along one dimension of each. */
static double dot(const tl_array *a, int64_t a_start, int a_dim, const tl_array *b, int64_t b_start,
                  int b_dim, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum +=
            tl_get(a, a_start + i * a->strides[a_dim]) * tl_get(b, b_start + i * b->strides[b_dim]);
    return sum;
}

/* Steps through `sizes` in row-major order. False after the last position. */
static bool advance(int64_t at[TL_CONV_AXES], const int64_t sizes[TL_CONV_AXES])
{
    for (int axis = TL_CONV_AXES - 1; axis >= 0; axis--) {
        if (++at[axis] < sizes[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

/* The input under `tap` of the window of `output`. False if it is padding. */
static bool find_input(const tl_conv *conv, const int64_t *output, const int64_t *tap,
                       int64_t *input)
{
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        input[axis] = output[axis] * conv->stride[axis] - conv->padding[axis] +
                      tap[axis] * conv->dilation[axis];
        if (input[axis] < 0 || input[axis] >= conv->input[axis])
            return false;
    }
    return true;
}

/* The output whose window has `input` under `tap`. False if there is none. */
static bool find_output(const tl_conv *conv, const int64_t *input, const int64_t *tap,
                        int64_t *output)
{
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        int64_t start = input[axis] + conv->padding[axis] - tap[axis] * conv->dilation[axis];
        output[axis] = start / conv->stride[axis];
        if (start < 0 || start % conv->stride[axis] != 0 || output[axis] >= conv->output[axis])
            return false;
    }
    return true;
}

static double output_element(const tl_conv_operands *o, const place *y)
{
    const tl_conv *conv = o->conv;
    int64_t channel = y->second / conv->out_channels * conv->in_channels;
    int64_t tap[TL_CONV_AXES] = {0}, input[TL_CONV_AXES];
    double sum = 0;
    do {
        if (find_input(conv, y->at, tap, input))
            sum += dot(o->x, offset_of(o->x, y->first, channel, input), 1, o->w,
                       offset_of(o->w, y->second, 0, tap), 1, conv->in_channels);
    } while (advance(tap, conv->kernel));
    return sum;
}

static double input_element(const tl_conv_operands *o, const place *x)
{
    const tl_conv *conv = o->conv;
    int64_t filter = x->second / conv->in_channels * conv->out_channels;
    int64_t channel = x->second % conv->in_channels;
    int64_t tap[TL_CONV_AXES] = {0}, output[TL_CONV_AXES];
    double sum = 0;
    do {
        if (find_output(conv, x->at, tap, output))
            sum += dot(o->y, offset_of(o->y, x->first, filter, output), 1, o->w,
                       offset_of(o->w, filter, channel, tap), 0, conv->out_channels);
    } while (advance(tap, conv->kernel));
    return sum;
}

static double weight_element(const tl_conv_operands *o, const place *w)
{
    const tl_conv *conv = o->conv;
    int64_t channel = w->first / conv->out_channels * conv->in_channels + w->second;
    int64_t output[TL_CONV_AXES] = {0}, input[TL_CONV_AXES];
    /* Compensated, since so long a sum can drift past the bound for float64. */
    double sum = 0, lost = 0;
    do {
        if (!find_input(conv, output, w->at, input))
            continue;
        double term = dot(o->x, offset_of(o->x, 0, channel, input), 0, o->y,
                          offset_of(o->y, 0, w->first, output), 0, conv->batch);
        double next = sum + term;
        lost += fabs(sum) >= fabs(term) ? sum - next + term : term - next + sum;
        sum = next;
    } while (advance(output, conv->output));
    return isfinite(sum) ? sum + lost : sum;
}

static tl_status convolve(const tl_kernel_call *call)
{
    static double (*const elements[])(const tl_conv_operands *, const place *) = {
        output_element, input_element, weight_element};
    tl_conv_operands o = tl_conv_operands_of(call);
    const tl_array *out = &call->arrays[TL_CONV_RESULT];
    for (place p = {0}; p.first < out->shape[0]; p.first++) {
        for (p.second = 0; p.second < out->shape[1]; p.second++) {
            double bias = o.bias ? tl_get(o.bias, p.second * o.bias->strides[0]) : 0;
            do {
                double value = elements[o.pass](&o, &p) + bias;
                tl_set(out, offset_of(out, p.first, p.second, p.at), value);
            } while (advance(p.at, out->shape + 2));
        }
    }
    return TL_OK;
}

static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    const tl_conv *conv = job->operands.conv;
    plan->cost = tl_conv_products(conv) * (4 + 20 / (double)conv->in_channels);
    return true;
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    return convolve(job->call);
}

const tl_conv_algorithm tl_reference_conv = {"reference", estimate, .run = run, .takes_half = true};

void tl_install_reference_conv(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_CONV_FORWARD] = convolve;
    table->kernels[TL_KERNEL_CONV_INPUT_GRAD] = convolve;
    table->kernels[TL_KERNEL_CONV_WEIGHT_GRAD] = convolve;
}
