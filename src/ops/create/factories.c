/* New tensors. */
#include "kernel/elementwise.h"
#include "ops/common/elementwise.h"

/* `value` is TL_NONE to leave the memory as it is. */
static tl_tensor *create(tl_ints size, tl_tensor *model, tl_dtype dtype, tl_tensor *value,
                         const tl_tensor_options *options)
{
    tl_tensor *tensor = tl_new_with_options(size, model, dtype, options);
    if (tensor && value != TL_NONE &&
        (tl_check_fill_value(value, tensor->dtype) || tl_copy_values(tensor, value)))
        return NULL;
    return tl_finish_creation(tensor, options);
}

static tl_tensor *create_like(tl_tensor *input, tl_tensor *value, const tl_tensor_options *options)
{
    return TL_PRESENT(input) ? create(tl_shape_of(input), input, input->dtype, value, options)
                             : NULL;
}

static tl_tensor *create_with_defaults_of(tl_tensor *input, tl_ints size, tl_tensor *value,
                                          const tl_tensor_options *options)
{
    tl_tensor_options given = options ? *options : (tl_tensor_options){0};
    given.memory_format = given.memory_format ? given.memory_format : TL_CONTIGUOUS_FORMAT;
    return TL_PRESENT(input) ? create(size, input, input->dtype, value, &given) : NULL;
}

tl_tensor *tl_empty(tl_ints size, const tl_tensor_options *options)
{
    TL_OPERATOR("empty");
    return TL_RESULT(create(size, TL_NONE, tl_default_dtype(), TL_NONE, options));
}

tl_tensor *tl_empty_strided(tl_ints size, tl_ints stride, const tl_tensor_options *options)
{
    TL_OPERATOR("empty_strided");
    int64_t numel = 0, length = 1;
    if (tl_check_shape(size, &numel) || tl_check_ints(stride, "the list of strides"))
        return NULL;
    bool is_invalid = stride.count != size.count;
    for (int i = 0; !is_invalid && i < size.count; i++) {
        is_invalid = stride.values[i] < 0;
        int64_t span = tl_checked_mul(size.values[i] - 1, stride.values[i], &is_invalid);
        length = tl_checked_add(length, span, &is_invalid);
    }
    if (is_invalid)
        return tl_fail_null(TL_ERR_SHAPE,
                            "size %s needs one stride for each dimension, neither negative nor "
                            "overflowing, but got %s",
                            tl_ints_string(size).text, tl_ints_string(stride).text);
    tl_tensor *memory =
        tl_new_with_options(TL_INTS(numel ? length : 0), TL_NONE, tl_default_dtype(), options);
    return TL_RESULT(tl_finish_creation(tl_as_strided_(memory, size, stride, TL_NO_INT), options));
}

tl_tensor *tl_scalar_tensor(tl_operand *s, const tl_tensor_options *options)
{
    TL_OPERATOR("scalar_tensor");
    return TL_PRESENT(s) ? TL_RESULT(create(TL_NO_INTS, TL_NONE, tl_default_dtype(), s, options))
                         : NULL;
}

tl_tensor *tl_zeros(tl_ints size, const tl_tensor_options *options)
{
    TL_OPERATOR("zeros");
    return TL_RESULT(create(size, TL_NONE, tl_default_dtype(), tl_integer(0), options));
}

tl_tensor *tl_ones(tl_ints size, const tl_tensor_options *options)
{
    TL_OPERATOR("ones");
    return TL_RESULT(create(size, TL_NONE, tl_default_dtype(), tl_integer(1), options));
}

tl_tensor *tl_full(tl_ints size, tl_operand *fill_value, const tl_tensor_options *options)
{
    TL_OPERATOR("full");
    return TL_RESULT(
        TL_PRESENT(fill_value)
            ? create(size, TL_NONE, tl_result_dtype(TL_TENSORS(fill_value)), fill_value, options)
            : NULL);
}

tl_tensor *tl_empty_like(tl_tensor *input, const tl_tensor_options *options)
{
    TL_OPERATOR("empty_like");
    return TL_RESULT(create_like(input, TL_NONE, options));
}

tl_tensor *tl_zeros_like(tl_tensor *input, const tl_tensor_options *options)
{
    TL_OPERATOR("zeros_like");
    return TL_RESULT(create_like(input, tl_integer(0), options));
}

tl_tensor *tl_ones_like(tl_tensor *input, const tl_tensor_options *options)
{
    TL_OPERATOR("ones_like");
    return TL_RESULT(create_like(input, tl_integer(1), options));
}

tl_tensor *tl_full_like(tl_tensor *input, tl_operand *fill_value, const tl_tensor_options *options)
{
    TL_OPERATOR("full_like");
    return TL_RESULT(TL_PRESENT(fill_value) ? create_like(input, fill_value, options) : NULL);
}

tl_tensor *tl_new_empty(tl_tensor *input, tl_ints size, const tl_tensor_options *options)
{
    TL_OPERATOR("new_empty");
    return TL_RESULT(create_with_defaults_of(input, size, TL_NONE, options));
}

tl_tensor *tl_new_zeros(tl_tensor *input, tl_ints size, const tl_tensor_options *options)
{
    TL_OPERATOR("new_zeros");
    return TL_RESULT(create_with_defaults_of(input, size, tl_integer(0), options));
}

tl_tensor *tl_new_ones(tl_tensor *input, tl_ints size, const tl_tensor_options *options)
{
    TL_OPERATOR("new_ones");
    return TL_RESULT(create_with_defaults_of(input, size, tl_integer(1), options));
}

tl_tensor *tl_new_full(tl_tensor *input, tl_ints size, tl_operand *fill_value,
                       const tl_tensor_options *options)
{
    TL_OPERATOR("new_full");
    return TL_RESULT(
        TL_PRESENT(fill_value) ? create_with_defaults_of(input, size, fill_value, options) : NULL);
}

static tl_tensor *sequence(int64_t count, tl_tensor *start, tl_tensor *step, tl_dtype dtype,
                           const tl_tensor_options *options)
{
    tl_tensor *tensor = tl_new_with_options(TL_INTS(count), TL_NONE, dtype, options);
    return tl_result_if_ok(
        tl_launch_named(TL_KERNEL_SEQUENCE, tl_dtype_of(step),
                        TL_TENSORS([TL_SEQUENCE_OUT] = tensor, [TL_SEQUENCE_START] = start,
                                   [TL_SEQUENCE_STEP] = step),
                        NULL),
        tensor);
}

/* Exact even where the span needs all 64 bits. Negative if the step points the wrong way. */
static double count_integers(const int64_t bounds[3])
{
    int64_t start = bounds[0], end = bounds[1], step = bounds[2];
    if (step == 0 || (step > 0 ? end < start : end > start))
        return -1;
    uint64_t span = step > 0 ? (uint64_t)end - (uint64_t)start : (uint64_t)start - (uint64_t)end;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = span / stride + (span % stride != 0);
    return (double)count;
}

tl_tensor *tl_arange(tl_operand *start, tl_operand *end, tl_operand *step,
                     const tl_tensor_options *options)
{
    TL_OPERATOR("arange");
    if (options && options->dtype == TL_BOOL)
        return tl_fail_null(TL_ERR_DTYPE, "dtype is bool, but must be one that can count");
    tl_tensor *given[] = {start == TL_NONE ? tl_integer(0) : start, end,
                          step == TL_NONE ? tl_integer(1) : step};
    double reals[3];
    int64_t integers[3];
    bool is_real = false, is_whole = true;
    for (int i = 0; i < 3; i++) {
        if (!TL_PRESENT(given[i]) || tl_check_fill_value(given[i], TL_F64) ||
            tl_read(given[i], TL_F64, &reals[i], 1) || tl_read(given[i], TL_I64, &integers[i], 1))
            return NULL;
        is_real |= tl_is_floating(given[i]->dtype);
        is_whole &= reals[i] == trunc(reals[i]);
    }
    if (options && options->dtype == TL_I64 && isfinite(reals[0] + reals[1] + reals[2]))
        is_real = false;
    double count =
        is_real || !is_whole ? (reals[1] - reals[0]) / reals[2] : count_integers(integers);
    if (!(count >= 0 && count < 0x1p62))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "steps of %g do not lead from %g to %g in a number that can be counted",
                            reals[2], reals[0], reals[1]);
    tl_tensor *values = is_real ? sequence((int64_t)ceil(count), tl_number(reals[0]),
                                           tl_number(reals[2]), tl_default_dtype(), options)
                                : sequence((int64_t)ceil(count), tl_integer(integers[0]),
                                           tl_integer(integers[2]), TL_I64, options);
    return TL_RESULT(tl_finish_creation(values, options));
}

/* An integer result runs between whole numbers. */
static double end_point(double value, const tl_tensor_options *options)
{
    return options && options->dtype && !tl_is_floating(options->dtype) ? trunc(value) : value;
}

tl_tensor *tl_linspace(double start, double end, int64_t steps, const tl_tensor_options *options)
{
    TL_OPERATOR("linspace");
    if (steps < 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "steps is %" PRId64 ", but cannot be negative", steps);
    start = end_point(start, options);
    end = end_point(end, options);
    double step = steps > 1 ? (end - start) / (double)(steps - 1) : 0;
    tl_tensor *values =
        sequence(steps, tl_number(start), tl_number(step), tl_default_dtype(), options);
    if (steps > 1 && tl_copy_values(tl_select(values, 0, -1), tl_number(end)))
        return NULL;
    return TL_RESULT(tl_finish_creation(values, options));
}

tl_tensor *tl_logspace(double start, double end, int64_t steps, double base,
                       const tl_tensor_options *options)
{
    TL_OPERATOR("logspace");
    tl_tensor_options exact = {TL_F64, options ? options->device : NULL};
    tl_tensor *powers =
        tl_pow(tl_number(base),
               tl_linspace(end_point(start, options), end_point(end, options), steps, &exact));
    tl_dtype dtype = options && options->dtype ? options->dtype : tl_default_dtype();
    return TL_RESULT(tl_finish_creation(tl_cast(powers, dtype), options));
}

tl_tensor *tl_eye(int64_t n, tl_optional_int m, const tl_tensor_options *options)
{
    TL_OPERATOR("eye");
    int64_t columns = tl_int_or(m, n);
    tl_tensor *matrix = tl_fill_new(
        tl_new_with_options(TL_INTS(n, columns), TL_NONE, tl_default_dtype(), options), 0);
    if (!matrix)
        return NULL;
    tl_layout diagonal = {.ndim = 1, .shape = {tl_imin(n, columns)}, .strides = {columns + 1}};
    return tl_fill_new(tl_alias(matrix, &diagonal), 1)
               ? TL_RESULT(tl_finish_creation(matrix, options))
               : NULL;
}
