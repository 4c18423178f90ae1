/* Resize. The forms that PyTorch has go to tl_interpolate(). Any other is done an axis at a time,
 * as a weighted sum of gathered slices. */
#include "io/onnx/ops/operator.h"

typedef struct {
    const onnx_node *node;
    const char *mode, *coordinates;
    int64_t input[TL_MAX_DIMS], output[TL_MAX_DIMS];
    double scale[TL_MAX_DIMS];
} plan;

static bool is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

static tl_status set_axis(plan *p, int64_t axis, double scale, double size)
{
    if (!(scale > 0 && size >= 1 && size <= (double)ONNX_MAX_SIZE && p->input[axis]))
        return tl_raise(TL_ERR_SHAPE, "cannot resize axis %" PRId64 " from %" PRId64 " to %g", axis,
                        p->input[axis], size);
    p->scale[axis] = scale;
    p->output[axis] = (int64_t)size;
    return TL_OK;
}

static tl_status plan_by_sizes(plan *p, tl_ints axes, const double *sizes)
{
    const char *policy = tl_onnx_string(p->node, "keep_aspect_ratio_policy", "stretch");
    double common = NAN;
    for (int i = 0; i < axes.count; i++)
        common = (is(policy, "not_larger") ? fmin : fmax)(
            common, sizes[i] / (double)p->input[axes.values[i]]);
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.values[i];
        double input = (double)p->input[axis];
        if (is(policy, "stretch")
                ? sizes[i] != input && set_axis(p, axis, sizes[i] / input, sizes[i])
                : set_axis(p, axis, common, floor(common * input + 0.5)))
            return tl_last_status();
    }
    return TL_OK;
}

static tl_status make_plan(const onnx_call *c, plan *p)
{
    int rank = tl_ndim(c->in[0]);
    *p = (plan){c->node, tl_onnx_string(c->node, "mode", "nearest"),
                tl_onnx_string(c->node, "coordinate_transformation_mode", "half_pixel")};
    for (int axis = 0; axis < rank; axis++) {
        p->input[axis] = p->output[axis] = tl_size(c->in[0], axis);
        p->scale[axis] = 1;
    }
    tl_ints axes = tl_onnx_axes(tl_onnx_ints(c->node, "axes"), rank);
    bool has_sizes = tl_numel(c->in[3]) > 0;
    tl_tensor *given = c->in[has_sizes ? 3 : 2];
    double numbers[TL_MAX_DIMS];
    if (axes.count < 0)
        return tl_last_status();
    if (given == TL_NONE || tl_numel(given) != axes.count)
        return tl_raise(TL_ERR_SHAPE, "got %" PRId64 " sizes or scales for %d axes",
                        tl_numel(given), axes.count);
    if (tl_read(given, TL_F64, numbers, TL_MAX_DIMS))
        return tl_last_status();
    if (has_sizes)
        return plan_by_sizes(p, axes, numbers);
    /* The product is in float32, as the scale is, so that 10 times 0.7 is 7. */
    for (int i = 0; i < axes.count; i++)
        if (numbers[i] != 1 &&
            set_axis(p, axes.values[i], numbers[i],
                     floorf((float)numbers[i] * (float)p->input[axes.values[i]])))
            return tl_last_status();
    return TL_OK;
}

static bool keeps(const plan *p, int axis)
{
    return p->scale[axis] == 1 && p->output[axis] == p->input[axis];
}

/* The mode of tl_interpolate() that does the same, or NULL. */
static const char *native_mode(const plan *p, int rank)
{
    static const char *const linear[] = {"linear", "bilinear", "trilinear"};
    bool is_centred = is(p->coordinates, "half_pixel") || is(p->coordinates, "pytorch_half_pixel");
    if (rank < 3 || rank > 5 || !keeps(p, 0) || !keeps(p, 1) ||
        tl_onnx_int(p->node, "antialias", 0))
        return NULL;
    for (int axis = 2; axis < rank; axis++)
        if (p->output[axis] == 1 ||
            fabs(p->scale[axis] * (double)p->input[axis] / (double)p->output[axis] - 1) > 1e-7)
            return NULL;
    if (is(p->mode, "nearest")) {
        if (is_centred && tl_onnx_says(p->node, "nearest_mode", "round_prefer_ceil"))
            return "nearest-exact";
        return is(p->coordinates, "asymmetric") && tl_onnx_says(p->node, "nearest_mode", "floor")
                   ? "nearest"
                   : NULL;
    }
    if (!is_centred && !is(p->coordinates, "align_corners"))
        return NULL;
    if (is(p->mode, "linear"))
        return linear[rank - 3];
    return rank == 4 && tl_onnx_real(p->node, "cubic_coeff_a", -0.75) == -0.75 &&
                   !tl_onnx_int(p->node, "exclude_outside", 0)
               ? "bicubic"
               : NULL;
}

/* Where an element of the result lies in the input. */
static double source_of(const plan *p, int axis, double at)
{
    double input = (double)p->input[axis], output = (double)p->output[axis], scale = p->scale[axis];
    if (is(p->coordinates, "asymmetric"))
        return at / scale;
    if (is(p->coordinates, "align_corners"))
        return output > 1 ? at * (input - 1) / (output - 1) : 0;
    if (is(p->coordinates, "pytorch_half_pixel") && output == 1)
        return 0;
    double shift = is(p->coordinates, "half_pixel_symmetric") ? (input - output / scale) / 2 : 0;
    return shift + (at + 0.5) / scale - 0.5;
}

static double nearest_to(const plan *p, double source)
{
    const char *rule = tl_onnx_string(p->node, "nearest_mode", "round_prefer_floor");
    return is(rule, "floor")               ? floor(source)
           : is(rule, "ceil")              ? ceil(source)
           : is(rule, "round_prefer_ceil") ? floor(source + 0.5)
                                           : ceil(source - 0.5);
}

/* A triangle, or Keys's cubic. */
static double filter(const plan *p, double distance)
{
    double d = fabs(distance), a = tl_onnx_real(p->node, "cubic_coeff_a", -0.75);
    if (is(p->mode, "linear"))
        return fmax(1 - d, 0);
    return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (d - 1) * (d - 2) * (d - 2)
                   : 0;
}

/* Fills the `taps` positions and weights of one element of the result. */
static void find_taps(const plan *p, int axis, double source, int64_t taps, double squeeze,
                      int64_t *positions, double *weights)
{
    double last = (double)p->input[axis] - 1, total = 0;
    double first = taps == 1 ? nearest_to(p, source) : floor(source) + 1 - (double)taps / 2;
    bool excludes_outside = tl_onnx_int(p->node, "exclude_outside", 0);
    for (int64_t tap = 0; tap < taps; tap++) {
        double at = first + (double)tap, inside = fmin(fmax(at, 0), last);
        positions[tap] = (int64_t)inside;
        total += weights[tap] =
            excludes_outside && at != inside ? 0 : filter(p, (at - source) * squeeze);
    }
    for (int64_t tap = 0; tap < taps; tap++)
        weights[tap] /= total;
}

static tl_tensor *resize_axis(const plan *p, tl_tensor *x, int axis)
{
    /* To antialias is to widen the filter by as much as the axis shrinks. */
    double squeeze = tl_onnx_int(p->node, "antialias", 0) ? fmin(p->scale[axis], 1) : 1;
    int64_t length = p->output[axis];
    int64_t taps =
        is(p->mode, "nearest") ? 1 : 2 * (int64_t)ceil((is(p->mode, "linear") ? 1 : 2) / squeeze);
    int64_t *positions = tl_scope_allocate((size_t)length, (size_t)taps * sizeof *positions);
    double *weights = tl_scope_allocate((size_t)length, (size_t)taps * sizeof *weights);
    if (!positions || !weights)
        return NULL;
    for (int64_t i = 0; i < length; i++)
        find_taps(p, axis, source_of(p, axis, (double)i), taps, squeeze, positions + i * taps,
                  weights + i * taps);
    tl_tensor *slices =
        tl_index_select(x, axis, tl_onnx_upload(positions, TL_I64, TL_INTS(length * taps), x));
    if (taps == 1)
        return slices;
    tl_tensor *factors = tl_onnx_upload(weights, TL_F64, TL_INTS(length, taps), x);
    for (int later = axis + 1; later < tl_ndim(x); later++)
        factors = tl_unsqueeze(factors, -1);
    tl_tensor *terms =
        tl_mul(tl_unflatten(slices, axis, TL_INTS(length, taps)), tl_cast(factors, tl_dtype_of(x)));
    return tl_sum_over(terms, TL_INTS(axis + 1), false, TL_DTYPE_AUTO);
}

static const char *check_resize(onnx_node *node)
{
    return is(tl_onnx_string(node, "mode", "nearest"), "nearest") ? NULL
                                                                  : tl_onnx_check_floating(node);
}

static tl_tensor *resize(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    int rank = tl_ndim(x);
    plan p;
    if (make_plan(c, &p))
        return NULL;
    if (!tl_is_floating_point(x) && !is(p.mode, "nearest"))
        return ONNX_FAIL(TL_ERR_UNSUPPORTED, "mode %s needs floating point, but got %s", p.mode,
                         tl_dtype_name(tl_dtype_of(x)));
    const char *mode = tl_is_floating_point(x) ? native_mode(&p, rank) : NULL;
    if (mode)
        return tl_interpolate(
            x, &(tl_interpolate_options){{p.output + 2, rank - 2},
                                         .mode = mode,
                                         .align_corners = is(p.coordinates, "align_corners")});
    for (int axis = 0; x && axis < rank; axis++)
        if (!keeps(&p, axis))
            x = resize_axis(&p, x, axis);
    return x;
}

const onnx_operator tl_onnx_resizing[] = {
    {"Resize", 11, "x?ccc", resize,
     "mode:s=nearest|linear|cubic nearest_mode:s=round_prefer_floor|round_prefer_ceil|floor|ceil "
     "coordinate_transformation_mode:s=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
     "align_corners|asymmetric keep_aspect_ratio_policy:s=stretch|not_larger|not_smaller "
     "axes:I antialias:i cubic_coeff_a:f exclude_outside:i extrapolation_value:f",
     0, check_resize},
    {0},
};
