/* Tensors of random values, new or overwritten. */
#include <float.h>

#include "ops/common/late_check.h"
#include "ops/common/result_layout.h"
#include "ops/random/random.h"

/* For each dtype, the range of integers that it represents exactly, and its largest value. */
static const struct {
    int64_t lowest, highest;
    double largest;
} ranges[TL_DTYPE_COUNT] = {
    [TL_BOOL] = {0, 1},
    [TL_U8] = {0, UINT8_MAX},
    [TL_U16] = {0, UINT16_MAX},
    [TL_U32] = {0, UINT32_MAX},
    [TL_U64] = {0, INT64_MAX}, /* bounds are int64 */
    [TL_I8] = {INT8_MIN, INT8_MAX},
    [TL_I16] = {INT16_MIN, INT16_MAX},
    [TL_I32] = {INT32_MIN, INT32_MAX},
    [TL_I64] = {INT64_MIN, INT64_MAX},
    [TL_F16] = {-(1 << 11), 1 << 11, 65504},
    [TL_BF16] = {-(1 << 8), 1 << 8, 0x1.FEp127},
    [TL_F32] = {-(1 << 24), 1 << 24, FLT_MAX},
    [TL_F64] = {-(INT64_C(1) << 53), INT64_C(1) << 53, DBL_MAX},
};

static const tl_random_params unit_uniform = {TL_RANDOM_UNIFORM, .b = 1};
static const tl_random_params unit_normal = {TL_RANDOM_NORMAL, .b = 1};

static tl_status check_integers(tl_dtype dtype, int64_t low, tl_optional_int high,
                                tl_random_params *params)
{
    int64_t lowest = ranges[dtype].lowest, highest = ranges[dtype].highest;
    if (high.given && low >= high.value)
        return tl_fail(TL_ERR_ARGUMENT,
                       "got low=%" PRId64 " and high=%" PRId64 ", but needs low < high", low,
                       high.value);
    int64_t last = high.given ? high.value - 1 : tl_imax(low, highest);
    if (low < lowest || last > highest)
        return tl_fail(TL_ERR_ARGUMENT,
                       "needs the whole numbers from %" PRId64 " to %" PRId64
                       ", but %s holds only those from %" PRId64 " to %" PRId64,
                       low, last, tl_dtype_name(dtype), lowest, highest);
    *params = (tl_random_params){TL_RANDOM_INTEGER, .lowest = low, .highest = last};
    return TL_OK;
}

static tl_tensor *new_reals(tl_ints size, tl_tensor *model, tl_random_params params,
                            tl_generator *generator, const tl_tensor_options *options)
{
    tl_tensor *result = tl_new_with_options(size, model, tl_default_dtype(), options);
    if (tl_check_kind(result, "the result", TL_FLOATING))
        return NULL;
    return tl_finish_creation(tl_draw(result, params, generator), options);
}

static tl_tensor *new_integers(tl_ints size, tl_tensor *model, int64_t low, int64_t high,
                               tl_generator *generator, const tl_tensor_options *options)
{
    tl_tensor *result = tl_new_with_options(size, model, TL_I64, options);
    tl_random_params params = {0};
    if (!result || check_integers(result->dtype, low, TL_INT(high), &params))
        return NULL;
    return tl_finish_creation(tl_draw(result, params, generator), options);
}

tl_tensor *tl_rand(tl_ints size, tl_generator *generator, const tl_tensor_options *options)
{
    TL_OPERATOR("rand");
    return TL_RESULT(new_reals(size, TL_NONE, unit_uniform, generator, options));
}

tl_tensor *tl_rand_like(tl_tensor *input, tl_generator *generator, const tl_tensor_options *options)
{
    TL_OPERATOR("rand_like");
    if (!TL_PRESENT(input))
        return NULL;
    return TL_RESULT(new_reals(tl_shape_of(input), input, unit_uniform, generator, options));
}

tl_tensor *tl_randn(tl_ints size, tl_generator *generator, const tl_tensor_options *options)
{
    TL_OPERATOR("randn");
    return TL_RESULT(new_reals(size, TL_NONE, unit_normal, generator, options));
}

tl_tensor *tl_randn_like(tl_tensor *input, tl_generator *generator,
                         const tl_tensor_options *options)
{
    TL_OPERATOR("randn_like");
    if (!TL_PRESENT(input))
        return NULL;
    return TL_RESULT(new_reals(tl_shape_of(input), input, unit_normal, generator, options));
}

tl_tensor *tl_randint(int64_t low, int64_t high, tl_ints size, tl_generator *generator,
                      const tl_tensor_options *options)
{
    TL_OPERATOR("randint");
    return TL_RESULT(new_integers(size, TL_NONE, low, high, generator, options));
}

tl_tensor *tl_randint_like(tl_tensor *input, int64_t low, int64_t high, tl_generator *generator,
                           const tl_tensor_options *options)
{
    TL_OPERATOR("randint_like");
    if (!TL_PRESENT(input))
        return NULL;
    return TL_RESULT(new_integers(tl_shape_of(input), input, low, high, generator, options));
}

/* The order that sorts random 64-bit keys. Ties, which would favour one order, are negligible. */
tl_tensor *tl_randperm(int64_t n, tl_generator *generator, const tl_tensor_options *options)
{
    TL_OPERATOR("randperm");
    tl_tensor *result = tl_new_with_options(TL_INTS(n), TL_NONE, TL_I64, options);
    tl_random_params params = {0};
    if (!result || check_integers(result->dtype, 0, TL_INT(tl_imax(n, 1)), &params))
        return NULL;
    params.lowest = INT64_MIN;
    params.highest = INT64_MAX;
    tl_tensor *keys = result->dtype == TL_I64 ? result : tl_new_like(result, TL_I64);
    tl_tensor *order = tl_argsort(tl_draw(keys, params, generator), 0, false, true);
    return TL_RESULT(tl_finish_creation(tl_cast(order, result->dtype), options));
}

static tl_tensor *no_gradient(const tl_backward_context *ctx, int input)
{
    return tl_input_zeros(ctx, input);
}

static const tl_derivative random_derivative = {"RandomBackward", .grad = no_gradient};

static tl_tensor *overwrite(tl_tensor *input, tl_random_params params, tl_generator *generator)
{
    if (tl_check_write(input, TL_NO_TENSORS) || !tl_draw(input, params, generator))
        return NULL;
    return tl_record_write(input, &(tl_node_spec){&random_derivative, .inputs = TL_TENSORS(input)});
}

tl_tensor *tl_uniform_(tl_tensor *input, double a, double b, tl_generator *generator)
{
    TL_OPERATOR("uniform_");
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    double largest = ranges[input->dtype].largest;
    if (!(-largest <= a && a <= b && b <= largest && b - a <= largest))
        return tl_fail_null(
            TL_ERR_ARGUMENT,
            "got a=%g and b=%g, but needs a <= b, with both and their difference finite in %s", a,
            b, tl_dtype_name(input->dtype));
    return TL_RESULT(overwrite(input, (tl_random_params){TL_RANDOM_UNIFORM, a, b}, generator));
}

tl_tensor *tl_normal_(tl_tensor *input, double mean, double std, tl_generator *generator)
{
    TL_OPERATOR("normal_");
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    if (!(std >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "got std=%g, but needs at least 0", std);
    return TL_RESULT(overwrite(input, (tl_random_params){TL_RANDOM_NORMAL, mean, std}, generator));
}

tl_tensor *tl_random_(tl_tensor *input, int64_t low, tl_optional_int high, tl_generator *generator)
{
    TL_OPERATOR("random_");
    tl_random_params params = {0};
    if (!TL_PRESENT(input) || check_integers(input->dtype, low, high, &params))
        return NULL;
    return TL_RESULT(overwrite(input, params, generator));
}

tl_status tl_check_probabilities(tl_tensor *values, const char *role)
{
    if (!values || values->numel == 0)
        return tl_status_of(values);
    values = tl_detach(values);
    if (tl_is_queued(values))
        return tl_refuse_later(tl_ne(tl_clamp(values, tl_integer(0), tl_integer(1)), values),
                               "got a probability that does not lie between 0 and 1");
    double least, greatest;
    TL_TRY(tl_read(tl_amin(values, TL_NO_INTS, false), TL_F64, &least, 1));
    TL_TRY(tl_read(tl_amax(values, TL_NO_INTS, false), TL_F64, &greatest, 1));
    if (least >= 0 && greatest <= 1)
        return TL_OK;
    return tl_fail(TL_ERR_ARGUMENT, "%s holds %.9g, but probabilities lie between 0 and 1", role,
                   least >= 0 ? greatest : least);
}

/* Bernoulli trials: a bool tensor like `model`, true with the probabilities `p`. */
static tl_tensor *bernoulli_trials(tl_tensor *model, tl_tensor *p, tl_generator *generator)
{
    tl_tensor *chances = tl_new_like(model, p->dtype == TL_F64 ? TL_F64 : TL_F32);
    return tl_lt(tl_draw(chances, unit_uniform, generator), p);
}

tl_tensor *tl_bernoulli(tl_tensor *input, tl_generator *generator)
{
    TL_OPERATOR("bernoulli");
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING) ||
        tl_check_probabilities(input, "input"))
        return NULL;
    return TL_RESULT(
        tl_in_row_major(tl_cast(bernoulli_trials(input, input, generator), input->dtype)));
}

tl_tensor *tl_bernoulli_(tl_tensor *input, tl_operand *p, tl_generator *generator)
{
    TL_OPERATOR("bernoulli_");
    p = p == TL_NONE ? tl_number(0.5) : p;
    if (!TL_PRESENT(input, p) || tl_check_probabilities(p, "p"))
        return NULL;
    if (p->is_number)
        return TL_RESULT(
            overwrite(input, (tl_random_params){TL_RANDOM_BERNOULLI, tl_item(p), 1}, generator));
    if (!tl_broadcasts_to(tl_shape_of(p), tl_shape_of(input)))
        return tl_fail_null(TL_ERR_SHAPE, "p %s does not broadcast to input %s",
                            tl_shape_string(p).text, tl_shape_string(input).text);
    return TL_RESULT(tl_copy_(input, bernoulli_trials(input, p, generator), false));
}

tl_tensor *tl_bernoulli_like(tl_tensor *input, double p, tl_generator *generator)
{
    TL_OPERATOR("bernoulli");
    tl_tensor *blank =
        tl_empty_like(input, &(tl_tensor_options){.memory_format = TL_CONTIGUOUS_FORMAT});
    return TL_RESULT(tl_bernoulli_(blank, tl_number(p), generator));
}
