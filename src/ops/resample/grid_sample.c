/* Sampling at the points of a grid. Kernels give the values and the first derivatives. Higher
 * orders come from the same sampling written with differentiable operators. */
#include "kernel/grid.h"
#include "ops/common/image.h"

static const char *const mode_names[] = {"bilinear", "nearest", "bicubic"};
static const char *const padding_names[] = {"zeros", "border", "reflection"};

/* For each of several taps and each point, [taps, points]: a pixel and its weight. */
typedef struct {
    tl_tensor *pixels, *weights;
} taps;

static tl_tensor *affine(tl_tensor *x, double slope, double offset)
{
    return tl_add(tl_mul(x, tl_number(slope)), tl_number(offset));
}

/* Applies the padding mode to pixel coordinates: reflects or clamps them into the input. */
static tl_tensor *apply_padding_mode(tl_tensor *place, double size, const tl_grid_params *s)
{
    double low = s->aligns_corners ? 0 : -0.5, period = 2 * (size - 1 - 2 * low);
    if (s->padding == TL_GRID_REFLECTION && period > 0) {
        tl_tensor *phase = tl_remainder(tl_abs(tl_sub(place, tl_number(low))), tl_number(period));
        tl_tensor *is_outward = tl_lt(phase, tl_number(period / 2));
        place =
            tl_add(tl_where(is_outward, phase, tl_sub(tl_number(period), phase)), tl_number(low));
    }
    return s->padding == TL_GRID_ZEROS ? place : tl_hardtanh(place, 0, size - 1);
}

/* Keys's cubic with slope -0.75, at distances up to 1 and from 1 to 2. */
static tl_tensor *near_cubic(tl_tensor *t)
{
    return tl_add(tl_mul(affine(t, 1.25, -2.25), tl_square(t)), tl_number(1));
}

static tl_tensor *far_cubic(tl_tensor *t)
{
    return tl_mul(affine(t, -0.75, 0.75), tl_square(tl_sub(t, tl_number(2))));
}

static tl_tensor *weights_at(tl_tensor *fraction, tl_grid_mode mode)
{
    /* A constant that still depends on the grid, whose gradient is then zero and not absent. */
    if (mode == TL_GRID_NEAREST)
        return tl_unsqueeze(tl_where(tl_boolean(true), tl_number(1), fraction), 0);
    tl_tensor *rest = tl_sub(tl_number(1), fraction), *one = tl_number(1);
    if (mode == TL_GRID_LINEAR)
        return tl_stack(TL_TENSORS(rest, fraction), 0);
    return tl_stack(TL_TENSORS(far_cubic(tl_add(fraction, one)), near_cubic(fraction),
                               near_cubic(rest), far_cubic(tl_add(rest, one))),
                    0);
}

/* Pixel indices are into the input padded with a border of zeros, which out-of-bounds taps read. */
static taps taps_along(tl_tensor *coordinate, int64_t length, const tl_grid_params *s)
{
    double size = (double)length;
    tl_tensor *near = tl_hardtanh(coordinate, -TL_GRID_MAX_COORDINATE, TL_GRID_MAX_COORDINATE);
    if (s->padding == TL_GRID_REFLECTION)
        near = tl_where(tl_isinf(coordinate), coordinate, near);
    tl_tensor *shifted = tl_add(near, tl_number(1));
    tl_tensor *place = s->aligns_corners ? tl_mul(shifted, tl_number((size - 1) / 2))
                                         : affine(shifted, size / 2, -0.5);
    if (s->mode != TL_GRID_CUBIC)
        place = apply_padding_mode(place, size, s);
    tl_tensor *base =
        s->mode == TL_GRID_NEAREST ? tl_round(tl_detach(place)) : tl_floor(tl_detach(place));

    int64_t first = s->mode == TL_GRID_CUBIC ? -1 : 0,
            end = s->mode == TL_GRID_NEAREST ? 1 : 2 - first;
    tl_tensor *steps = tl_arange(tl_integer(first), tl_integer(end), TL_NONE,
                                 &(tl_tensor_options){.device = tl_device_of(base)});
    tl_tensor *pixels = tl_add(base, tl_unsqueeze(steps, 1));
    if (s->mode == TL_GRID_CUBIC)
        pixels = apply_padding_mode(pixels, size, s);
    pixels = tl_clamp(tl_masked_fill_any_layout(pixels, tl_isnan(pixels), tl_number(-1)),
                      tl_number(-1), tl_number(size));
    pixels =
        tl_clamp(tl_add(tl_cast(pixels, TL_I64), tl_integer(1)), TL_NONE, tl_integer(length + 1));
    return (taps){pixels, weights_at(tl_sub(place, base), s->mode)};
}

/* Every pairing of the taps so far with those along the next axis, which has `size` pixels. */
static taps combined(taps outer, taps inner, int64_t size)
{
    tl_tensor *pixels =
        tl_add(tl_unsqueeze(tl_mul(outer.pixels, tl_integer(size)), 1), inner.pixels);
    tl_tensor *weights =
        outer.weights == TL_NONE
            ? inner.weights
            : tl_flatten(tl_mul(tl_unsqueeze(outer.weights, 1), inner.weights), 0, 1);
    return (taps){tl_flatten(pixels, 0, 1), weights};
}

static tl_tensor *sample_by_formula(tl_tensor *x, tl_tensor *grid, const tl_grid_params *s)
{
    int rank = x->layout.ndim - 2;
    int64_t batch = tl_size(x, 0), points = grid->numel / rank;
    tl_tensor *samples = tl_arange(TL_NONE, tl_integer(batch), TL_NONE,
                                   &(tl_tensor_options){.device = tl_device_of(x)});
    samples = tl_expand(tl_unsqueeze(samples, 1), TL_INTS(batch, points / batch));
    taps all = {tl_reshape(samples, TL_INTS(1, points)), TL_NONE};
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = tl_size(x, 2 + axis);
        tl_tensor *coordinate = tl_reshape(tl_select(grid, -1, rank - 1 - axis), TL_INTS(points));
        all = combined(all, taps_along(coordinate, size, s), size + 2);
    }

    const int64_t border[] = {0, 0, 1, 1, 1, 1, 1, 1};
    tl_tensor *channels_last = tl_movedim(x, TL_INTS(1), TL_INTS(-1));
    tl_tensor *table =
        tl_flatten(tl_pad(channels_last, (tl_ints){border, 2 + 2 * rank}, NULL, 0), 0, rank);
    tl_tensor *values = tl_embedding(all.pixels, table, NULL);
    values =
        tl_sum_over(tl_mul(values, tl_unsqueeze(all.weights, 2)), TL_INTS(0), false, TL_DTYPE_AUTO);

    tl_dims shape = tl_dims_of(tl_shape_of(grid));
    shape.values[rank + 1] = tl_size(x, 1);
    return tl_movedim(tl_reshape(values, tl_dims_ints(&shape)), TL_INTS(-1), TL_INTS(1));
}

enum { INPUT, GRID };

/* The copies keep the two gradients apart, even if the grid was computed from the input. */
static tl_status grads_by_formula(const tl_backward_context *ctx)
{
    tl_tensor *copies[] = {tl_clone(ctx->saved[INPUT], TL_PRESERVE_FORMAT),
                           tl_clone(ctx->saved[GRID], TL_PRESERVE_FORMAT)};
    if (!TL_PRESENT(copies[INPUT], copies[GRID]))
        return tl_failure();
    tl_tensor *y = sample_by_formula(copies[INPUT], copies[GRID], ctx->args);
    int first = ctx->needs[INPUT] ? INPUT : GRID, count = ctx->needs[INPUT] + ctx->needs[GRID];
    tl_tensors grads = tl_gradients(
        TL_TENSORS(y), (tl_tensors){copies + first, count},
        &(tl_backward_options){.gradients = TL_TENSORS(ctx->grad), .create_graph = true});
    for (int i = 0; grads.items && i < count; i++)
        ctx->results[first + i] = tl_copy_(tl_input_empty(ctx, first + i), grads.items[i], false);
    return tl_status_of(grads.items);
}

/* [N, h, w, 2] as [N, 1, h, w, 2], with no history. */
static tl_tensor *grid_volume(tl_tensor *grid)
{
    return tl_ndim(grid) == 4 ? tl_unsqueeze(tl_detach(grid), 1) : grid;
}

static tl_status grid_sample_grads(const tl_backward_context *ctx)
{
    bool is_empty = ctx->grad->numel == 0;
    if (tl_is_recording() && !is_empty)
        return grads_by_formula(ctx);
    if (ctx->needs[INPUT])
        ctx->results[INPUT] = tl_input_zeros(ctx, INPUT);
    if (ctx->needs[GRID])
        ctx->results[GRID] = is_empty ? tl_input_zeros(ctx, GRID) : tl_input_empty(ctx, GRID);
    if (is_empty)
        return TL_OK;
    return tl_launch_named(TL_KERNEL_GRID_SAMPLE_GRAD, ctx->grad->dtype,
                           TL_TENSORS([TL_GRID_GRAD_DX] = tl_as_volume(ctx->results[INPUT]),
                                      [TL_GRID_GRAD_DGRID] = grid_volume(ctx->results[GRID]),
                                      [TL_GRID_GRAD_DY] = tl_as_volume(ctx->grad),
                                      [TL_GRID_GRAD_X] = tl_as_volume(ctx->saved[INPUT]),
                                      [TL_GRID_GRAD_GRID] = grid_volume(ctx->saved[GRID])),
                           ctx->args);
}

static const tl_derivative grid_sample_derivative = {"GridSampleBackward",
                                                     .grads = grid_sample_grads};

static tl_tensor *sample(tl_tensor *x, tl_tensor *grid, const tl_grid_params *s)
{
    if (!TL_PRESENT(x, grid))
        return NULL;
    tl_dims shape = tl_dims_of(tl_shape_of(x));
    for (int dim = 2; dim < shape.count; dim++)
        shape.values[dim] = tl_size(grid, dim - 1);
    tl_tensor *y = tl_new_on_device_of(x, x->dtype, tl_dims_ints(&shape));
    if (tl_launch_named(
            TL_KERNEL_GRID_SAMPLE, x->dtype,
            TL_TENSORS([TL_GRID_SAMPLE_Y] = tl_as_volume(y), [TL_GRID_SAMPLE_X] = tl_as_volume(x),
                       [TL_GRID_SAMPLE_GRID] = grid_volume(grid)),
            s))
        return NULL;
    return tl_record(y, &(tl_node_spec){&grid_sample_derivative, .inputs = TL_TENSORS(x, grid),
                                        .saved = TL_TENSORS(x, grid), TL_ARGS(*s)});
}

static tl_status check_grid(const tl_tensor *input, const tl_tensor *grid, const tl_grid_params *s)
{
    int rank = input->layout.ndim - 2;
    if (rank != 2 && rank != 3)
        return tl_fail(TL_ERR_SHAPE, "input %s has %d dimensions, but needs 4 or 5",
                       tl_shape_string(input).text, rank + 2);
    if (grid->layout.ndim != rank + 2 || tl_size(grid, 0) != tl_size(input, 0) ||
        tl_size(grid, -1) != rank)
        return tl_fail(TL_ERR_SHAPE,
                       "grid has shape %s, but input %s needs [%" PRId64 ", %sh, w, %d]",
                       tl_shape_string(grid).text, tl_shape_string(input).text, tl_size(input, 0),
                       rank == 3 ? "d, " : "", rank);
    if (rank == 3 && s->mode == TL_GRID_CUBIC)
        return tl_fail(TL_ERR_ARGUMENT, "input %s has 5 dimensions, but mode \"bicubic\" needs 4",
                       tl_shape_string(input).text);
    TL_TRY(tl_check_image(input, rank));
    TL_TRY(tl_check_kind(input, "input", TL_FLOATING));
    return tl_check_same_dtype(input, grid, "grid");
}

tl_tensor *tl_grid_sample(tl_tensor *input, tl_tensor *grid, const tl_grid_sample_options *options)
{
    TL_OPERATOR("grid_sample");
    TL_AUTOCAST(&input, &grid);
    static const tl_grid_sample_options defaults;
    options = options ? options : &defaults;
    int mode, padding;
    if (!TL_PRESENT(input, grid) ||
        tl_choose_mode(options->mode, "mode", mode_names, TL_COUNT_OF(mode_names), TL_ERR_VALUE,
                       &mode) ||
        tl_choose_mode(options->padding_mode, "padding_mode", padding_names,
                       TL_COUNT_OF(padding_names), TL_ERR_VALUE, &padding))
        return NULL;
    tl_grid_params s = {(tl_grid_mode)mode, (tl_grid_padding)padding, options->align_corners};
    if (check_grid(input, grid, &s))
        return NULL;
    return TL_RESULT(tl_cast(sample(tl_widen(input), tl_widen(grid), &s), input->dtype));
}

static tl_status check_theta(const tl_tensor *theta, tl_ints size)
{
    TL_TRY(tl_check_ints(size, "size"));
    int rank = size.count - 2;
    if (rank != 2 && rank != 3)
        return tl_fail(TL_ERR_UNSUPPORTED, "size %s has %d values, but needs 4 or 5",
                       tl_ints_string(size).text, size.count);
    if (!tl_is_floating(theta->dtype))
        return tl_fail(TL_ERR_VALUE, "theta is %s, but must be floating point",
                       tl_dtype_name(theta->dtype));
    for (int dim = 1; dim < size.count; dim++)
        if (size.values[dim] <= 0)
            return tl_fail(TL_ERR_VALUE, "size is %s, but all but the batch must be positive",
                           tl_ints_string(size).text);
    tl_ints needed = TL_INTS(size.values[0], rank, rank + 1);
    if (!tl_ints_equal(tl_shape_of(theta), needed)) {
        bool is_map =
            theta->layout.ndim == 3 && tl_size(theta, 1) == rank && tl_size(theta, 2) == rank + 1;
        return tl_fail(is_map ? TL_ERR_SHAPE : TL_ERR_VALUE,
                       "theta has shape %s, but size %s needs %s", tl_shape_string(theta).text,
                       tl_ints_string(size).text, tl_ints_string(needed).text);
    }
    int64_t count;
    return tl_check_shape(size, &count);
}

/* The offset, plus each axis's coordinate times its column of theta. */
/* [count, 1]: evenly from one end of an axis to the other, in the dtype that `model` computes in.
 */
static tl_tensor *coordinates_along(int64_t count, bool align_corners, const tl_tensor *model)
{
    tl_tensor_options like = {tl_compute_dtype(model->dtype), tl_device_of(model)};
    double reach = count == 1 ? 0 : align_corners ? 1 : 1 - 1 / (double)count;
    return tl_unsqueeze(tl_linspace(-reach, reach, count, &like), 1);
}

/* Each column of theta gets the gradient summed over the grid, weighted by its own coordinate. The
 * node saves nothing, so one grid can serve several passes. */
static tl_tensor *affine_grid_grad(const tl_backward_context *ctx, int input)
{
    const bool *align_corners = ctx->args;
    int rank = tl_ndim(ctx->grad) - 2;
    tl_ints axes = {(const int64_t[]){1, 2, 3}, rank};
    tl_tensor *g = tl_widen(ctx->grad), *columns[4];
    for (int column = 0; column < rank; column++) {
        int dim = rank - column;
        tl_tensor *coordinates =
            coordinates_along(tl_size(ctx->grad, dim), *align_corners, ctx->grad);
        tl_tensor *weighted = tl_mul(tl_movedim(g, TL_INTS(dim), TL_INTS(rank)), coordinates);
        columns[column] = tl_sum_over(weighted, axes, false, TL_DTYPE_AUTO);
    }
    columns[rank] = tl_sum_over(g, axes, false, TL_DTYPE_AUTO);
    return tl_stack((tl_tensors){columns, rank + 1}, -1);
}

static const tl_derivative affine_grid_derivative = {"AffineGridGeneratorBackward0",
                                                     affine_grid_grad};

tl_tensor *tl_affine_grid(tl_tensor *theta, tl_ints size, bool align_corners)
{
    TL_OPERATOR("affine_grid");
    TL_AUTOCAST(&theta);
    if (!TL_PRESENT(theta) || check_theta(theta, size))
        return NULL;
    int rank = size.count - 2;
    tl_tensor *maps = tl_widen(tl_detach(theta)), *grid = tl_select(maps, -1, rank);
    for (int axis = 0; axis < rank; axis++) {
        tl_tensor *coordinates = coordinates_along(size.values[2 + axis], align_corners, theta);
        maps = tl_unsqueeze(maps, 1);
        grid = tl_add(tl_unsqueeze(grid, -2),
                      tl_mul(coordinates, tl_select(maps, -1, rank - 1 - axis)));
    }
    grid = tl_cast(tl_contiguous(grid, TL_CONTIGUOUS_FORMAT), theta->dtype);
    return TL_RESULT(tl_record(
        grid, &(tl_node_spec){&affine_grid_derivative, TL_TENSORS(theta), TL_ARGS(align_corners)}));
}
