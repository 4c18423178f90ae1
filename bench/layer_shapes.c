#include "layer_shapes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"

const layer common_layers[] = {
    {"stem 7x7/2 3-64 @224", 2, 16, 3, 64, 224, 7, 2, 3},
    {"stem 3x3/2 3-32 @224", 2, 16, 3, 32, 224, 3, 2, 1},
    {"stem 5x5 3-32 @512 alone", 2, 1, 3, 32, 512, 5, 1, 2},
    {"stem 3x3 1-32 @28", 2, 64, 1, 32, 28, 3, 1, 0},
    {"stem 4x4/2 3-32 @64", 2, 32, 3, 32, 64, 4, 2, 1},
    {"stem 3x3x3 1-16 @48", 3, 2, 1, 16, 48, 3, 1, 1},
    {"text 2x16 1-64 @25", 2, 6400, 1, 64, 25, 2, 1, 0, 1, 1, 16},
    {"text 7x16 1-64 @25", 2, 6400, 1, 64, 25, 7, 1, 0, 1, 1, 16},
    {"head 3x3 64-3 @128", 2, 4, 64, 3, 128, 3, 1, 1},
    {"head 1x1 32-1 @128", 2, 4, 32, 1, 128, 1, 1, 0},
    {"dense 3x3 32-64 @26", 2, 64, 32, 64, 26, 3, 1, 0},
    {"dense 3x3 32-32 @128", 2, 4, 32, 32, 128, 3, 1, 1},
    {"dense 3x3 64-64 @56", 2, 16, 64, 64, 56, 3, 1, 1},
    {"dense 3x3 128-128 @28", 2, 16, 128, 128, 28, 3, 1, 1},
    {"dense 3x3 256-256 @14", 2, 16, 256, 256, 14, 3, 1, 1},
    {"dense 3x3 512-512 @7", 2, 16, 512, 512, 7, 3, 1, 1},
    {"dense 3x3 37-53 @45", 2, 8, 37, 53, 45, 3, 1, 1},
    {"dense 3x3 48-48 @384 alone", 2, 1, 48, 48, 384, 3, 1, 1},
    {"dense 3x3x3 16-16 @48", 3, 2, 16, 16, 48, 3, 1, 1},
    {"dense 3x3x3 64-32 @24", 3, 2, 64, 32, 24, 3, 1, 1},
    {"dense 3x3 256-256 @14 alone", 2, 1, 256, 256, 14, 3, 1, 1},
    {"wide 5x5 64-64 @32", 2, 16, 64, 64, 32, 5, 1, 2},
    {"strided 3x3/2 64-128 @56", 2, 16, 64, 128, 56, 3, 2, 1},
    {"strided 3x3/2 256-512 @14", 2, 16, 256, 512, 14, 3, 2, 1},
    {"strided 4x4/2 32-64 @32", 2, 32, 32, 64, 32, 4, 2, 1},
    {"strided 4x4/2 128-256 @8", 2, 32, 128, 256, 8, 4, 2, 1},
    {"strided 4x4/2 256-512 @8", 2, 16, 256, 512, 8, 4, 2, 1},
    {"strided 2x2/2 32-64 @128", 2, 4, 32, 64, 128, 2, 2, 0},
    {"strided 1x1/2 64-128 @56", 2, 16, 64, 128, 56, 1, 2, 0},
    {"pointwise 16-96 @112", 2, 16, 16, 96, 112, 1, 1, 0},
    {"pointwise 144-24 @56", 2, 16, 144, 24, 56, 1, 1, 0},
    {"pointwise 64-384 @14", 2, 16, 64, 384, 14, 1, 1, 0},
    {"pointwise 960-160 @7", 2, 16, 960, 160, 7, 1, 1, 0},
    {"pointwise 96-384 @40", 2, 8, 96, 384, 40, 1, 1, 0},
    {"depthwise 3x3/2 96 @112", 2, 16, 96, 96, 112, 3, 2, 1, 96},
    {"depthwise 3x3 144 @56", 2, 16, 144, 144, 56, 3, 1, 1, 144},
    {"depthwise 3x3 384 @14", 2, 16, 384, 384, 14, 3, 1, 1, 384},
    {"depthwise 3x3 960 @7", 2, 16, 960, 960, 7, 3, 1, 1, 960},
    {"depthwise 7x7 96 @56", 2, 16, 96, 96, 56, 7, 1, 3, 96},
    {"grouped 3x3 32x4 @56", 2, 16, 128, 128, 56, 3, 1, 1, 32},
    {"grouped 3x3 32x8 @28", 2, 16, 256, 256, 28, 3, 1, 1, 32},
    {"grouped 3x3 20x16 @14", 2, 16, 320, 320, 14, 3, 1, 1, 20},
    {"dilated 3x3 960-256 @20 by 12", 2, 4, 960, 256, 20, 3, 1, 12, 1, 12},
    {"dilated 3 64-64 @8192", 1, 4, 64, 64, 8192, 3, 1, 256, 1, 256},
    {"dilated 3x3 128-128 @32", 2, 8, 128, 128, 32, 3, 1, 2, 1, 2},
};

const int common_layer_count = TL_COUNT_OF(common_layers);

tl_conv conv_of(const layer *l)
{
    int64_t groups = tl_imax(l->groups, 1);
    tl_conv conv = {l->rank, l->batch, groups, l->in / groups, l->out / groups};
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        bool is_used = axis >= TL_CONV_AXES - l->rank;
        bool is_spanned = l->width && axis == TL_CONV_AXES - 1;
        conv.input[axis] = is_spanned ? l->width : is_used ? l->size : 1;
        conv.kernel[axis] = is_spanned ? l->width : is_used ? l->kernel : 1;
        conv.stride[axis] = is_used ? l->stride : 1;
        conv.dilation[axis] = is_used ? tl_imax(l->dilation, 1) : 1;
        conv.padding[axis] = is_used ? l->padding : 0;
        int64_t reach = (conv.kernel[axis] - 1) * conv.dilation[axis] + 1;
        conv.output[axis] =
            (conv.input[axis] + 2 * conv.padding[axis] - reach) / conv.stride[axis] + 1;
    }
    return conv;
}

typedef unsigned short chance[3];

/* Each doubling is as likely as the next. */
static int64_t between(chance c, double least, double most)
{
    return llround(least * pow(most / least, erand48(c)));
}

static int64_t one_of(chance c, tl_ints choices)
{
    return choices.values[nrand48(c) % choices.count];
}

static int64_t some_channels(chance c)
{
    return tl_round_up(between(c, 8, 1024), one_of(c, TL_INTS(1, 8, 16, 32)));
}

typedef enum { DENSE, POINTWISE, STEM, HEAD, DEPTHWISE, GROUPED } layer_kind;

static layer draw_layer(chance c, layer_kind kind)
{
    layer l = {.rank = (int)one_of(c, TL_INTS(1, 2, 2, 2, 2, 3)), .groups = 1};
    l.batch = between(c, 1, 64);
    l.size = l.rank == 1 ? between(c, 32, 16384) : between(c, 4, l.rank == 2 ? 512 : 64);
    l.in = kind == STEM ? one_of(c, TL_INTS(1, 2, 3, 3, 3, 4)) : some_channels(c);
    l.out = kind == HEAD ? between(c, 1, 7) : some_channels(c);
    if (kind == DEPTHWISE)
        l.groups = l.out = l.in;
    if (kind == GROUPED) {
        l.groups = one_of(c, TL_INTS(2, 3, 4, 8, 16, 32));
        l.in = l.out = l.groups * one_of(c, TL_INTS(2, 4, 8, 12, 16, 24, 32, 64));
    }
    l.kernel = kind == POINTWISE ? 1 : one_of(c, TL_INTS(2, 3, 3, 3, 3, 4, 5, 5, 7, 9, 11));
    l.stride = one_of(c, TL_INTS(1, 1, 1, 1, 2, 2, l.kernel > 3 ? 4 : 1));
    l.dilation = l.stride > 1 || l.kernel == 1 ? 1 : one_of(c, TL_INTS(1, 1, 1, 1, 2, 4));
    l.padding = (l.kernel - 1) * l.dilation / 2;
    return l;
}

static bool is_usual(const layer *l)
{
    if ((l->kernel - 1) * l->dilation >= l->size)
        return false;
    tl_conv conv = conv_of(l);
    double products = tl_conv_products(&conv);
    double pixels = (double)l->batch * pow((double)l->size, l->rank);
    return products > 1e7 && products < 1e9 && pixels * (double)(l->in + l->out) < 3e7;
}

layer random_layer(int seed)
{
    uint64_t bits = (uint64_t)(seed + 1) * UINT64_C(0x9E3779B97F4A7C15);
    chance c = {(uint16_t)(bits >> 16), (uint16_t)(bits >> 32), (uint16_t)(bits >> 48)};
    layer_kind kind = (layer_kind)one_of(c, TL_INTS(DENSE, DENSE, DENSE, POINTWISE, POINTWISE, STEM,
                                                    STEM, HEAD, DEPTHWISE, GROUPED));
    layer l;
    do
        l = draw_layer(c, kind);
    while (!is_usual(&l));
    snprintf(l.name, sizeof l.name, "%dd n%d %d-%d @%d k%d s%d d%d g%d", l.rank, (int)l.batch,
             (int)l.in, (int)l.out, (int)l.size, (int)l.kernel, (int)l.stride, (int)l.dilation,
             (int)l.groups);
    return l;
}
