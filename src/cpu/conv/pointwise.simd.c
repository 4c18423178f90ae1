/* A 1x1 convolution with no padding, which is a GEMM for each image and group:
 *
 *     y = w x        dx = w^T dy        dw = sum over images of dy x^T
 *
 * x and y are [channels, pixels]. If pixels are evenly spaced across images too, as in NHWC, the
 * batch joins them in one GEMM. Only the weight gradient may have a stride, since its pixels are
 * terms of a sum. GEMM reads the weights in place or packs them itself, so there is no separate
 * packing step. */
#include "cpu/conv/algorithms.h"
#include "cpu/conv/tiling.h"
#include "cpu/gemm/gemm.h"

/* An array as matrices: [batch, group, row, column]. */
enum { BATCH, GROUP, ROW, COLUMN, DIMS };

typedef struct {
    tl_address first;
    int64_t shape[DIMS], strides[DIMS];
} matrices;

typedef struct {
    matrices views[4];
    tl_array arrays[4];
    const tl_array *addend;
    gemm_terms terms;
} pointwise;

_Static_assert(sizeof(gemm_plan) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

/* The pixels of x that are read. */
static tl_image sampled(const tl_conv_operands *o)
{
    tl_image x = tl_image_of(o->x);
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        x.size[1 + axis] = o->conv->output[axis];
        x.step[1 + axis] *= o->conv->output[axis] > 1 ? o->conv->stride[axis] : 0;
    }
    return x;
}

static bool accepts(const tl_conv_job *job)
{
    const tl_conv *conv = job->operands.conv;
    bool is_weight_grad = job->operands.pass == TL_CONV_WEIGHT_GRAD;
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        if (conv->kernel[axis] > 1 || conv->padding[axis] != 0 ||
            tl_conv_padding_after(conv, axis) > 0 ||
            (!is_weight_grad && conv->input[axis] != conv->output[axis]))
            return false;
    tl_image x = sampled(&job->operands), y = tl_image_of(job->operands.y);
    return (tl_is_evenly_spaced(&x, 1) && tl_is_evenly_spaced(&y, 1)) ||
           (is_weight_grad && conv->output[0] == 1);
}

/* Channels by pixels. */
static matrices image_matrices(const tl_image *image, int64_t batch, int64_t groups,
                               int64_t channels, int64_t pixels)
{
    int64_t step = image->channel_step;
    return (matrices){tl_image_address(image, 0),
                      {batch, groups, channels, pixels},
                      {image->step[0], channels * step, step, tl_pixel_step(image)}};
}

static matrices transposed(matrices m)
{
    return (matrices){m.first,
                      {m.shape[BATCH], m.shape[GROUP], m.shape[COLUMN], m.shape[ROW]},
                      {m.strides[BATCH], m.strides[GROUP], m.strides[COLUMN], m.strides[ROW]}};
}

static void view_as_gemm(pointwise *p, const tl_conv_job *job)
{
    const tl_conv_operands *o = &job->operands;
    const tl_conv *conv = o->conv;
    tl_image x_image = sampled(o), y_image = tl_image_of(o->y), w_image = tl_image_of(o->w);
    int64_t batch = conv->batch, pixels = conv->output[0] * conv->output[1] * conv->output[2];
    if (tl_is_evenly_spaced(&x_image, 0) && tl_is_evenly_spaced(&y_image, 0)) {
        pixels *= batch;
        batch = 1;
    }
    p->terms = (gemm_terms){1};
    if (o->pass == TL_CONV_WEIGHT_GRAD) {
        int64_t rows = tl_is_evenly_spaced(&x_image, 1) && tl_is_evenly_spaced(&y_image, 1)
                           ? 1
                           : conv->output[1];
        p->terms = (gemm_terms){batch * rows,
                                {y_image.step[0], x_image.step[0]},
                                rows,
                                {y_image.step[2], x_image.step[2]}};
        pixels /= rows;
        batch = 1;
    }
    matrices x = image_matrices(&x_image, batch, conv->groups, conv->in_channels, pixels);
    matrices y = image_matrices(&y_image, batch, conv->groups, conv->out_channels, pixels);
    matrices w = {tl_address_in(o->w, 0),
                  {batch, conv->groups, conv->out_channels, conv->in_channels},
                  {0, conv->out_channels * w_image.step[0], w_image.step[0], w_image.channel_step}};
    const matrices passes[TL_CONV_PASSES][3] = {
        {y, w, x}, {x, transposed(w), y}, {w, y, transposed(x)}};
    memcpy(p->views, passes[o->pass], sizeof passes[0]);

    matrices *out = &p->views[TL_MATMUL_OUT], *bias = &p->views[TL_MATMUL_ADDEND];
    int64_t step = o->bias && o->bias->numel > 1 ? o->bias->strides[0] : 0;
    *bias = (matrices){o->bias ? tl_address_in(o->bias, 0) : (tl_address){0},
                       .strides = {0, out->shape[ROW] * step, step}};
    memcpy(bias->shape, out->shape, sizeof bias->shape);
    for (int i = 0; i < 4; i++)
        p->arrays[i] = (tl_array){p->views[i].first.data, p->views[i].first.dtype, DIMS,
                                  .shape = p->views[i].shape, .strides = p->views[i].strides};
    p->addend = o->bias ? &p->arrays[TL_MATMUL_ADDEND] : NULL;
}

/* GEMM finds its cost and its blocking together, so this makes the whole plan. */
static bool estimate(tl_conv_plan *plan, const tl_conv_job *job)
{
    if (!accepts(job))
        return false;
    pointwise p;
    view_as_gemm(&p, job);
    gemm_plan *gemm = (gemm_plan *)plan->state;
    tl_plan_gemm(gemm, p.arrays, p.addend, p.terms, job->threads, job->parts);
    plan->cost = 1000 + gemm->cost;
    plan->workspace_bytes = gemm->bytes;
    return true;
}

static tl_status run(const tl_conv_plan *plan, const tl_conv_job *job, const void *packed,
                     void *workspace)
{
    pointwise p;
    view_as_gemm(&p, job);
    gemm_plan gemm = *(const gemm_plan *)plan->state;
    tl_run_gemm(&gemm, p.arrays, p.addend, workspace);
    return TL_OK;
}

const tl_conv_algorithm TL_TUNED(tl_pointwise_conv) = {"pointwise", estimate, .run = run,
                                                       .takes_half = true};
