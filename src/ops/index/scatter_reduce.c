/* scatter_reduce, which combines the values that share an index, built from plain gathers and
 * scatters. */
#include "ops/common/result_layout.h"
#include "ops/index/picking.h"

/* A target, and the values that go to it. Each has dimensions, and `src` the shape of `index`. */
typedef struct {
    tl_tensor *input, *index, *src;
    int64_t dim;
    bool includes_self;
} scattering;

/* A copy of the input with `identity` wherever its own value is left out. */
static tl_tensor *starting_values(const scattering *s, tl_tensor *input, int64_t identity)
{
    tl_tensor *copy = tl_clone(input, TL_PRESERVE_FORMAT);
    return s->includes_self ? copy : tl_scatter_(copy, s->dim, s->index, tl_integer(identity));
}

static tl_tensor *sums(const scattering *s)
{
    return tl_scatter_add_(starting_values(s, s->input, 0), s->dim, s->index, s->src);
}

static tl_tensor *means(const scattering *s)
{
    tl_tensor_options whole = {.dtype = TL_I64};
    tl_tensor *counts = tl_scatter_add_(starting_values(s, tl_ones_like(s->input, &whole), 0),
                                        s->dim, s->index, tl_ones_like(s->src, &whole));
    return tl_is_floating(s->input->dtype) ? tl_div(sums(s), counts)
                                           : tl_floor_divide(sums(s), counts);
}

/* Multiplies in one slice of the index at a time, since no two elements of a slice share a
 * target. */
static tl_tensor *products(const scattering *s)
{
    tl_tensor *result = starting_values(s, s->input, 1);
    tl_tensors factors = tl_split(s->src, 1, s->dim);
    for (int i = 0; result && i < factors.count; i++) {
        tl_tensor *slab = tl_narrow(s->index, s->dim, i, 1);
        result = tl_scatter_(result, s->dim, slab,
                             tl_mul(tl_gather(result, s->dim, slab), factors.items[i]));
    }
    return factors.items ? result : NULL;
}

enum { INPUT, SRC, INDEX, RESULT };

typedef struct {
    int64_t dim;
    bool includes_self;
} extreme_args;

/* Values that tie for an extreme share its gradient. */
static tl_tensor *extreme_grad(const tl_backward_context *ctx, int input)
{
    const extreme_args *args = ctx->args;
    tl_tensor *const *saved = ctx->saved;
    scattering s = {.index = saved[INDEX], .dim = args->dim, .includes_self = args->includes_self};
    tl_tensor *input_won = starting_values(&s, tl_eq(saved[INPUT], saved[RESULT]), 0);
    tl_tensor *src_won = tl_eq(saved[SRC], tl_gather(saved[RESULT], s.dim, s.index));
    tl_tensor *winners =
        tl_scatter_add_(tl_cast(input_won, TL_I64), s.dim, s.index, tl_cast(src_won, TL_I64));
    tl_tensor *share = tl_div(ctx->grad, tl_clamp(winners, tl_integer(1), TL_NONE));
    return input == INPUT ? tl_where(input_won, share, tl_number(0))
                          : tl_where(src_won, tl_gather(share, s.dim, s.index), tl_number(0));
}

static const tl_derivative extreme_derivative = {"ScatterReduceBackward0", extreme_grad};

/* The last value scattered to an element wins, so the values are sorted with the extreme last. NaN
 * sorts after everything. */
static tl_tensor *extremes(const scattering *s, bool is_min)
{
    tl_tensor *input = tl_detach(s->input), *src = tl_detach(s->src);
    bool negates = is_min && tl_is_floating_point(src);
    tl_tensor *order =
        tl_sort(negates ? tl_neg(src) : src, s->dim, is_min && !negates, true).indices;
    tl_tensor *result = tl_scatter(input, s->dim, tl_gather(s->index, s->dim, order),
                                   tl_gather(src, s->dim, order));
    if (s->includes_self)
        result = (is_min ? tl_minimum : tl_maximum)(result, input);
    extreme_args args = {s->dim, s->includes_self};
    return tl_record(result, &(tl_node_spec){&extreme_derivative, TL_TENSORS(s->input, s->src),
                                             TL_TENSORS(s->input, s->src, s->index, result),
                                             TL_ARGS(args)});
}

static tl_tensor *maxima(const scattering *s)
{
    return extremes(s, false);
}

static tl_tensor *minima(const scattering *s)
{
    return extremes(s, true);
}

typedef tl_tensor *reduction(const scattering *s);

static reduction *reduction_named(const char *name)
{
    static const struct {
        const char *name;
        reduction *run;
    } known[] = {{"sum", sums},   {"add", sums},    {"prod", products}, {"multiply", products},
                 {"mean", means}, {"amax", maxima}, {"amin", minima}};
    for (int i = 0; name && i < TL_COUNT_OF(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return known[i].run;
    tl_fail(TL_ERR_ARGUMENT, "reduce is '%s', but must be 'sum', 'prod', 'mean', 'amax' or 'amin'",
            name ? name : "");
    return NULL;
}

tl_tensor *tl_scatter_reduce(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src,
                             const char *reduce, bool include_self)
{
    TL_OPERATOR("scatter_reduce");
    reduction *run = TL_PRESENT(input, index, src) ? reduction_named(reduce) : NULL;
    scattering s = {tl_atleast_1d(input), tl_atleast_1d(index), NULL, dim, include_self};
    /* The gather checks the dimension and every index. */
    if (!run || !tl_gather(tl_detach(s.input), dim, s.index))
        return NULL;
    if (index->numel == 0)
        return TL_RESULT(tl_clone(input, TL_CONTIGUOUS_FORMAT));
    s.src = tl_scattered_values(src, s.input, tl_shape_of(s.index));
    if (src->is_number)
        s.src = tl_new_full(input, tl_shape_of(s.index), s.src, NULL);
    if (tl_check_same_dtype(input, s.src, "src"))
        return NULL;
    tl_tensor *result = tl_in_row_major(tl_cast(run(&s), input->dtype));
    return TL_RESULT(input->layout.ndim ? result : tl_reshape_result(result, TL_NO_INTS));
}

tl_tensor *tl_scatter_reduce_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src,
                              const char *reduce, bool include_self)
{
    TL_OPERATOR("scatter_reduce_");
    tl_tensor *before = tl_clone(input, TL_PRESERVE_FORMAT);
    return TL_RESULT(
        tl_copy_(input, tl_scatter_reduce(before, dim, index, src, reduce, include_self), false));
}

tl_tensor *tl_scatter_with(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src,
                           const char *reduce)
{
    TL_OPERATOR("scatter");
    return TL_RESULT(tl_scatter_reduce(input, dim, index, src, reduce, true));
}

tl_tensor *tl_scatter_with_(tl_tensor *input, int64_t dim, tl_tensor *index, tl_operand *src,
                            const char *reduce)
{
    TL_OPERATOR("scatter_");
    return TL_RESULT(tl_scatter_reduce_(input, dim, index, src, reduce, true));
}
