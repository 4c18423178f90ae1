/* The part of the module that is linked into libtallow: its switch and its cost model.
 *
 * The constants come from `bench_layers --all --random`, and lean high: a wrong choice of oneDNN
 * costs more than a missed one, since each new shape also has its kernel compiled. */
#include "device/modules/manifest.h"

#include <math.h>
#include <stdatomic.h>

#include <tallow/backends.h>
#include <tallow/runtime.h>

#include "base/integers.h"
#include "bfloat16.h"
#include "slices.h"

static atomic_bool is_disabled;

void tl_set_onednn_enabled(bool mode)
{
    is_disabled = !mode;
}

bool tl_is_onednn_enabled(void)
{
    return !is_disabled;
}

enum {
    MIN_PRODUCTS = 10 * 1000 * 1000,
    /* It may copy every array whole, where the native kernels need a few megabytes. */
    MAX_COPIED_ELEMENTS = (256 << 20) / sizeof(float),
    CALL_CYCLES = 300 * 1000,
    /* To reorder one vector. */
    IMAGE_CYCLES = 10,
    FILTER_CYCLES = 25,
    HALF_IMAGE_CYCLES = 15,
    UNMOVED_IMAGE_CYCLES = 4, /* to read or write one where it is */
};

/* 0 where oneDNN may have only its reference kernels. */
static int64_t count_lanes(void)
{
    const char *isa = tl_isa();
    return strcmp(isa, "avx512") == 0 ? 16 : strcmp(isa, "avx2") == 0 ? 8 : 0;
}

/* Taps that fall in the padding at one end of an axis, if its first window has `reach` there. */
static double count_taps_outside(int64_t reach, int64_t stride)
{
    double windows = (double)tl_divide_up(tl_imax(reach, 0), stride);
    return windows * ((double)reach - (double)stride * (windows - 1) / 2);
}

/* Its direct kernels skip the rows and slices of padding, which tallow's multiply if the filter
 * has too many taps for `tapwise`. */
static double count_products(const tl_conv *conv)
{
    double products = tl_conv_products(conv);
    for (int axis = 0; axis < TL_CONV_AXES - 1; axis++) {
        int64_t stride = conv->stride[axis], before = conv->padding[axis];
        double taps = (double)conv->output[axis] * (double)conv->kernel[axis];
        int64_t after = tl_conv_padding_after(conv, axis);
        products *=
            1 - (count_taps_outside(before, stride) + count_taps_outside(after, stride)) / taps;
    }
    return products;
}

static double cost_of_direct(const tl_conv_operands *o, int64_t lanes, int64_t slices)
{
    const tl_conv *conv = o->conv;
    double products = count_products(conv) / (double)lanes;
    products *= (double)tl_round_up(conv->out_channels, lanes) / (double)conv->out_channels;
    if (conv->in_channels > lanes || o->pass != TL_CONV_FORWARD)
        products *= (double)tl_round_up(conv->in_channels, lanes) / (double)conv->in_channels;
    double reordering = IMAGE_CYCLES * ((double)o->x->numel + (double)o->y->numel) +
                        FILTER_CYCLES * (double)o->w->numel * (double)slices;
    return 0.8 * products + reordering / (double)lanes;
}

static bool has_direct_kernel(const tl_conv_operands *o, int64_t lanes, bool may_stride)
{
    const tl_conv *conv = o->conv;
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        if (conv->dilation[axis] > 1 || (!may_stride && conv->stride[axis] > 1) ||
            conv->padding[axis] >= conv->kernel[axis] || conv->stride[axis] > conv->input[axis])
            return false;
    return conv->groups == 1 || (conv->in_channels % lanes == 0 && conv->out_channels % lanes == 0);
}

static bfloat16_unit find_bfloat16_unit(void)
{
    static _Atomic bfloat16_unit unit;
    if (!unit)
        unit = detect_bfloat16_unit();
    return unit;
}

static double padding_factor(int64_t count, int64_t block)
{
    return (double)tl_round_up(count, block) / (double)count;
}

/* Each slice reorders the whole of the array that is not cut. */
static double cost_of_moving(const tl_conv_job *job, double parts)
{
    const tl_conv_operands *o = &job->operands;
    slice_axis axis = choose_axis(o, job->threads);
    double slices = count_slices(o, job->threads);
    bool stays = o->pass == TL_CONV_FORWARD && (axis <= PIXELS || slices == 1) &&
                 o->x->strides[1] == 1 && o->y->strides[1] == 1;
    double images = (double)o->x->numel * (axis == OUT_CHANNELS ? slices : 1) +
                    (double)o->y->numel * (axis == IN_CHANNELS ? slices : 1);
    double filters = (double)o->w->numel * (axis <= PIXELS ? slices : 1);
    double results = (double)job->call->arrays[TL_CONV_RESULT].numel * (parts - 1);
    return (images * (stays ? UNMOVED_IMAGE_CYCLES : HALF_IMAGE_CYCLES) +
            (filters + 2 * results) * FILTER_CYCLES) /
           16;
}

static double cost_in_bfloat16(const tl_conv_job *job)
{
    /* For a vector of products. Only the second was measured. */
    static const double cycles[] = {[SLOW_VECTORS] = 0.5, [FAST_VECTORS] = 0.28, [AMX_TILES] = 0.1};
    const tl_conv_operands *o = &job->operands;
    const tl_conv *conv = o->conv;
    bool is_weight_grad = o->pass == TL_CONV_WEIGHT_GRAD;
    bfloat16_unit unit = find_bfloat16_unit();
    if (unit == NO_BFLOAT16 || !has_direct_kernel(o, 16, true) ||
        (is_weight_grad && !trusts_weight_grad(conv)))
        return INFINITY;
    int64_t block = unit == AMX_TILES ? 32 : 16;
    double products = count_products(conv) / 16 * padding_factor(conv->in_channels, block) *
                      padding_factor(conv->out_channels, block) * (is_weight_grad ? 1.3 : 1);
    double terms = tl_conv_products(conv) / (double)job->call->arrays[TL_CONV_RESULT].numel;
    double parts = exp2(fmax(ceil(log2(terms / MAX_SUM_LENGTH)), 0));
    int64_t blocks = count_blocks(*conv, choose_axis(o, job->threads));
    return parts * CALL_CYCLES * (double)tl_divide_up(job->threads, 2) +
           (cycles[unit] * products + cost_of_moving(job, parts)) *
               padding_factor(blocks, job->threads);
}

static double conv_cost(const tl_conv_job *job)
{
    const tl_conv_operands *o = &job->operands;
    if (job->call->dtype != TL_F32 || tl_conv_products(o->conv) < MIN_PRODUCTS ||
        tl_is_deterministic())
        return INFINITY;
    int64_t lanes = count_lanes();
    double elements = (double)o->x->numel + (double)o->w->numel + (double)o->y->numel;
    if (lanes == 16 && job->call->arrays[TL_CONV_SOURCE].dtype == TL_BF16)
        return elements > 2 * MAX_COPIED_ELEMENTS ? INFINITY : cost_in_bfloat16(job);
    if (!lanes || elements > MAX_COPIED_ELEMENTS || o->pass == TL_CONV_WEIGHT_GRAD ||
        tl_has_half(job->call))
        return INFINITY;
    /* Each thread takes whole images, and reorders the filters for itself. */
    int64_t batch = o->conv->batch, slices = tl_imin(job->threads, batch);
    double imbalance = (double)(tl_divide_up(batch, job->threads) * job->threads) / (double)batch;
    double direct = has_direct_kernel(o, lanes, o->pass == TL_CONV_FORWARD)
                        ? cost_of_direct(o, lanes, slices)
                        : INFINITY;
    return CALL_CYCLES * (double)tl_divide_up(job->threads, 2) + direct * imbalance;
}

const tl_module_manifest tl_onednn_manifest = {"onednn", tl_is_onednn_enabled, conv_cost};
