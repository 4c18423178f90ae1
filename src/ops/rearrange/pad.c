/* Padding. Along each dimension the result has up to three parts, and each is a strided view of the
 * input, so padding is a few copies and its gradient a few sums. */
#include "kernel/elementwise.h"
#include "ops/common/image.h"

enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };
enum { MIDDLE, BEFORE, AFTER, PARTS };

static const char *const mode_names[] = {"constant", "reflect", "replicate", "circular"};

typedef struct {
    int mode, first_dim; /* dimensions before this one are not padded */
    int64_t before[TL_MAX_DIMS], after[TL_MAX_DIMS];
} padding;

/* `count` elements of the result from `start`, which read the input from `source` with stride
 * `step`. */
typedef struct {
    int64_t start, count, source, step;
} part;

/* Positions count from the input's first element, so those in the leading padding are negative. */
static part part_of(const padding *p, int dim, int64_t size, int which)
{
    int64_t before = p->before[dim], after = p->after[dim], low = -before, high = size + after;
    int64_t kept_low = tl_imax(low, 0), kept_high = tl_imin(high, size);
    int64_t begin = which == BEFORE ? low : which == MIDDLE ? kept_low : tl_imax(low, size);
    int64_t end = which == BEFORE ? tl_imin(high, 0) : which == MIDDLE ? kept_high : high;
    part result = {begin + before, tl_imax(end - begin, 0), begin, 1};
    if (which == MIDDLE)
        return result;
    int64_t edge = which == BEFORE ? 0 : size - 1;
    if (p->mode == CIRCULAR)
        result.source = which == BEFORE ? kept_high + begin : kept_low + begin - size;
    else
        result.source = p->mode == REFLECT ? edge - (begin - edge) : edge;
    result.step = p->mode == CIRCULAR ? 1 : p->mode == REFLECT ? -1 : 0;
    return result;
}

static void restrict_to(tl_layout *layout, int dim, int64_t start, int64_t count, int64_t step)
{
    layout->offset += start * layout->strides[dim];
    layout->shape[dim] = count;
    layout->strides[dim] *= step;
}

/* Corresponding regions of the unpadded and the padded tensor. */
typedef struct {
    tl_layout plain, padded;
    tl_dims repeated; /* where `plain` repeats one element */
} region;

static int count_regions(const padding *p, int ndim)
{
    int count = 1;
    for (int dim = p->first_dim; dim < ndim && p->mode != CONSTANT; dim++)
        count *= PARTS;
    return count;
}

/* The digits of `number` choose a part of each dimension; 0 is the middle. False if it is empty. */
static bool find_region(const padding *p, const tl_tensor *plain, const tl_tensor *padded,
                        int number, region *r)
{
    *r = (region){plain->layout, padded->layout};
    for (int dim = p->first_dim; dim < plain->layout.ndim; dim++, number /= PARTS) {
        part chosen = part_of(p, dim, plain->layout.shape[dim], number % PARTS);
        if (chosen.count == 0)
            return false;
        restrict_to(&r->plain, dim, chosen.source, chosen.count, chosen.step);
        restrict_to(&r->padded, dim, chosen.start, chosen.count, 1);
        if (chosen.step == 0)
            r->repeated.values[r->repeated.count++] = dim;
    }
    return padded->numel > 0;
}

static tl_status fill_borders(const padding *p, tl_tensor *padded, const tl_tensor *plain,
                              double value)
{
    for (int dim = p->first_dim; dim < plain->layout.ndim && padded->numel > 0; dim++) {
        for (int which = BEFORE; which <= AFTER; which++) {
            part border = part_of(p, dim, plain->layout.shape[dim], which);
            if (border.count == 0)
                continue;
            tl_layout slab = padded->layout;
            restrict_to(&slab, dim, border.start, border.count, 1);
            TL_TRY(tl_status_of(tl_fill_new(tl_alias(padded, &slab), value)));
        }
    }
    return TL_OK;
}

static tl_tensor *pad_grad(const tl_backward_context *ctx, int input);
static const tl_derivative pad_derivative = {"PadBackward", .grad = pad_grad};

static tl_tensor *pad_into(tl_tensor *padded, tl_tensor *plain, const padding *p, double value)
{
    if (!padded || (p->mode == CONSTANT && fill_borders(p, padded, plain, value)))
        return NULL;
    region r;
    for (int number = 0; number < count_regions(p, plain->layout.ndim); number++) {
        if (!find_region(p, plain, padded, number, &r))
            continue;
        tl_tensor *to = tl_alias(padded, &r.padded), *from = tl_alias(plain, &r.plain);
        if (!TL_PRESENT(to, from) || tl_copy_values(to, from))
            return NULL;
    }
    return tl_record(padded,
                     &(tl_node_spec){&pad_derivative, .inputs = TL_TENSORS(plain), TL_ARGS(*p)});
}

static tl_tensor *unpad_grad(const tl_backward_context *ctx, int input)
{
    return pad_into(tl_input_empty(ctx, 0), ctx->grad, ctx->args, 0);
}

static const tl_derivative unpad_derivative = {"PadBackwardBackward", .grad = unpad_grad};

static tl_status fold_region(tl_tensor *plain, tl_tensor *padded, region *r, bool is_first)
{
    tl_tensor *from = tl_alias(padded, &r->padded);
    if (r->repeated.count)
        from = tl_sum_over(from, tl_dims_ints(&r->repeated), true, TL_DTYPE_AUTO);
    for (int i = 0; i < r->repeated.count; i++)
        r->plain.shape[r->repeated.values[i]] = 1;
    tl_tensor *to = tl_alias(plain, &r->plain);
    if (!TL_PRESENT(to, from))
        return tl_failure();
    return is_first ? tl_copy_values(to, from)
                    : tl_launch(TL_KERNEL_MAP, tl_compute_dtype(to->dtype), TL_TENSORS(to),
                                TL_TENSORS(to, from), &(tl_map_params){TL_MAP_ADD});
}

static tl_tensor *pad_grad(const tl_backward_context *ctx, int input)
{
    const padding *p = ctx->args;
    int ndim = ctx->grad->layout.ndim;
    bool crops = false;
    for (int dim = p->first_dim; dim < ndim; dim++)
        crops |= p->before[dim] < 0 || p->after[dim] < 0;
    tl_tensor *dx = p->mode == CONSTANT ? tl_input_empty_as_grad(ctx) : tl_input_empty(ctx, 0);
    dx = crops ? tl_fill_new(dx, 0) : dx;
    region r;
    for (int number = 0; dx && number < count_regions(p, ndim); number++)
        if (find_region(p, dx, ctx->grad, number, &r) &&
            fold_region(dx, ctx->grad, &r, number == 0))
            return NULL;
    return tl_record(
        dx, &(tl_node_spec){&unpad_derivative, .inputs = TL_TENSORS(ctx->grad), TL_ARGS(*p)});
}

/* Why this padding of one dimension is invalid, or NULL if it is valid. */
static const char *padding_error(int mode, int64_t size, int64_t before, int64_t after)
{
    const int64_t limit = INT64_MAX / 8;
    if (before > limit || before < -limit || after > limit || after < -limit || size > limit)
        return "the size overflows";
    int64_t kept = size + tl_imin(before, 0) + tl_imin(after, 0), widest = tl_imax(before, after);
    if (mode == CONSTANT || mode == CIRCULAR ? kept < 0 : size + before + after < 1)
        return "more is cropped than there is";
    if (mode != CONSTANT && size == 0)
        return "there is nothing to repeat";
    if (mode == REFLECT && widest >= size)
        return "reflection needs each amount to be less than the size";
    if (mode == CIRCULAR && widest > kept)
        return "the padding would wrap around more than once";
    return NULL;
}

static tl_status read_amounts(const tl_tensor *input, tl_ints pad, padding *p, tl_dims *shape)
{
    int ndim = input->layout.ndim, count = pad.count / 2;
    if (pad.count < 0 || pad.count % 2 || count > ndim || (count && !pad.values))
        return tl_fail(TL_ERR_ARGUMENT,
                       "pad has %d values, but input %s needs an even number, at most %d",
                       pad.count, tl_shape_string(input).text, 2 * ndim);
    p->first_dim = ndim - count;
    if (p->mode != CONSTANT && (count < 1 || count > 3 || p->first_dim < 1 || p->first_dim > 2))
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "pad covers %d dimensions of input %s, but mode \"%s\" needs one to three, "
                       "after one or two others",
                       count, tl_shape_string(input).text, mode_names[p->mode]);
    *shape = tl_dims_of(tl_shape_of(input));
    for (int dim = p->first_dim; dim < ndim; dim++) {
        const int64_t *pair = pad.values + 2 * (ndim - 1 - dim);
        const char *fault = padding_error(p->mode, shape->values[dim], pair[0], pair[1]);
        if (fault)
            return tl_fail(TL_ERR_SHAPE,
                           "cannot pad dimension %d of input %s by %" PRId64 " and %" PRId64 ": %s",
                           dim, tl_shape_string(input).text, pair[0], pair[1], fault);
        p->before[dim] = pair[0];
        p->after[dim] = pair[1];
        shape->values[dim] += pair[0] + pair[1];
    }
    return TL_OK;
}

/* In PyTorch a crop is a copy of a slice, and circular padding is row-major. */
static tl_tensor *new_padded(const tl_tensor *input, const padding *p, const tl_dims *shape)
{
    bool only_crops = p->mode == CONSTANT;
    for (int dim = p->first_dim; dim < shape->count; dim++)
        only_crops &= p->before[dim] <= 0 && p->after[dim] <= 0;
    if (!only_crops)
        return (p->mode == CIRCULAR ? tl_new_on_device_of : tl_new_image)(input, input->dtype,
                                                                          tl_dims_ints(shape));
    tl_layout slice = input->layout;
    memcpy(slice.shape, shape->values, sizeof slice.shape);
    return tl_new_like(tl_alias(input, &slice), input->dtype);
}

tl_tensor *tl_pad(tl_tensor *input, tl_ints pad, const char *mode, double value)
{
    TL_OPERATOR("pad");
    padding p = {0};
    tl_dims shape = {0};
    if (!TL_PRESENT(input) ||
        tl_choose_mode(mode, "mode", mode_names, TL_COUNT_OF(mode_names), TL_ERR_UNSUPPORTED,
                       &p.mode) ||
        read_amounts(input, pad, &p, &shape))
        return NULL;
    if (p.mode != CONSTANT && value != 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "value is %g, but mode \"%s\" takes none", value,
                            mode_names[p.mode]);
    if (p.mode == REPLICATE || (p.mode == REFLECT && pad.count < 6))
        TL_AUTOCAST(&input);
    return input ? TL_RESULT(pad_into(new_padded(input, &p, &shape), input, &p, value)) : NULL;
}
