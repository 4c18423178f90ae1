/* Copies and elementwise functions: the plain kernels' edges, and the tuned ones against them. */
#include <float.h>

#include "cpu/support/block_sizes.h"
#include "kernel/elementwise.h"
#include "support/emulator.h"
#include "support/scattered.h"

/* A function ignores inputs beyond its own, so three suit any. */
static int input_count(tl_map_function function)
{
    switch (function) {
    case TL_MAP_NEG:
    case TL_MAP_LOGICAL_NOT: return 1;
    case TL_MAP_ADD:
    case TL_MAP_SUB:
    case TL_MAP_BITWISE_AND:
    case TL_MAP_LT: return 2;
    default: return 3;
    }
}

static tl_tensor *mapped(tl_map_params params, tl_dtype dtype, tl_tensors inputs)
{
    tl_tensor *out = tl_new_like(inputs.items[0], dtype);
    assert_ok(tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(out), inputs, &params));
    return out;
}

static int64_t of_integers(tl_map_function function, int64_t x, int64_t y)
{
    tl_tensors inputs =
        TL_TENSORS(tl_from_values(&x, TL_I64, TL_NO_INTS), tl_from_values(&y, TL_I64, TL_NO_INTS));
    return *(int64_t *)tl_data(mapped((tl_map_params){function}, TL_I64, inputs));
}

TEST(integer_arithmetic_is_exact_and_wraps)
{
    assert_int_equal(of_integers(TL_MAP_ADD, INT64_MAX - 1, 1), INT64_MAX);
    assert_int_equal(of_integers(TL_MAP_ADD, INT64_MAX, 1), INT64_MIN);
    assert_int_equal(of_integers(TL_MAP_MUL, INT64_MIN, 2), 0);
    assert_int_equal(of_integers(TL_MAP_ABS, INT64_MIN, 0), INT64_MIN);
    assert_int_equal(of_integers(TL_MAP_FLOOR_DIV, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(of_integers(TL_MAP_REMAINDER, INT64_MIN, -1), 0);
    assert_int_equal(of_integers(TL_MAP_FLOOR_DIV, -7, 2), -4);
    assert_int_equal(of_integers(TL_MAP_TRUNC_DIV, -7, 2), -3);
    assert_int_equal(of_integers(TL_MAP_REMAINDER, 7, -2), -1);
    assert_int_equal(of_integers(TL_MAP_POW, 3, 39), 4052555153018976267);
    assert_int_equal(of_integers(TL_MAP_POW, -1, -3), -1);
    assert_int_equal(of_integers(TL_MAP_POW, 2, -1), 0);
    assert_int_equal(of_integers(TL_MAP_LT, INT64_MAX - 1, INT64_MAX), 1);
}

TEST(real_floor_division_agrees_with_the_remainder)
{
    tl_tensors inputs = TL_TENSORS(VALUES(1, -7, 7, 1, 5), VALUES(0.1, 2, -2, 0, -INFINITY));
    assert_close(mapped((tl_map_params){TL_MAP_FLOOR_DIV}, TL_F64, inputs),
                 VALUES(9, -4, -4, INFINITY, -1), 0);
    assert_close(mapped((tl_map_params){TL_MAP_REMAINDER}, TL_F64, inputs),
                 VALUES(0.1, 1, -1, NAN, -INFINITY), 1e-15);
}

TEST(copies_match_the_reference_between_any_layouts_and_dtypes)
{
    for (int round = 0; round < fewer_if_small(1500); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims shape = any_shape();
        tl_dtype to = one_time_in(2) ? TL_F32 : any_dtype(),
                 from = one_time_in(2) ? to : any_dtype();
        tl_tensor *in = scattered_within(from, tl_dims_ints(&shape));
        plant(in, one_time_in(2) ? NAN : 1e30);
        assert_matches_reference(TL_KERNEL_COPY, to,
                                 TL_TENSORS(scattered(to, tl_dims_ints(&shape))), TL_TENSORS(in),
                                 NULL, 0);
        tl_scope_close(scope);
    }
}

TEST(every_half_and_every_midpoint_between_two_converts_as_the_reference_does)
{
    enum { COUNT = 1 << 16 };
    for (tl_dtype dtype = TL_F16; dtype <= TL_BF16; dtype++) {
        tl_tensor *halves = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(COUNT), NULL);
        tl_tensor *singles = tl_new_like(halves, TL_F32);
        assert_ok(tl_copy_values(singles, tl_number(0)));
        for (int i = 0; i < COUNT; i++)
            ((uint16_t *)tl_data(halves))[i] = (uint16_t)i;
        assert_matches_reference(TL_KERNEL_COPY, TL_F32, TL_TENSORS(singles), TL_TENSORS(halves),
                                 NULL, 0);
        assert_ok(tl_copy_values(singles, halves));
        assert_matches_reference(TL_KERNEL_COPY, dtype, TL_TENSORS(halves), TL_TENSORS(singles),
                                 NULL, 0);
        if (emulator_misrounds_ties(dtype)) {
            print_message("VCVTPS2PH is wrong here, so float16's midpoints are left out\n");
            continue;
        }

        float *values = tl_data(singles);
        for (int i = 0; i + 1 < COUNT; i++)
            values[i] = values[i] / 2 + values[i + 1] / 2;
        plant(singles, 65520);
        plant(singles, 65519.996);
        assert_matches_reference(TL_KERNEL_COPY, dtype, TL_TENSORS(halves), TL_TENSORS(singles),
                                 NULL, 0);
    }
}

/* Comparing values, as above, would pass any NaN. A step of 2 takes the strided path. */
static void check_float16_bits(int64_t step)
{
    enum { COUNT = (1 << 16) + 3 };
    tl_tensor *halves = tl_new_tensor(&tl_cpu_device, TL_F16, TL_INTS(COUNT, step), NULL);
    tl_tensor *singles = tl_new_like(halves, TL_F32);
    uint16_t *half = tl_data(halves);
    float *single = tl_data(singles);
    for (int64_t i = 0; i < COUNT; i++)
        half[i * step] = (uint16_t)i;
    assert_ok(tl_copy_values(tl_select(singles, 1, 0), tl_select(halves, 1, 0)));
    for (int64_t i = 0; i < COUNT; i++)
        assert_int_equal(tl_bits_of_float(single[i * step]),
                         tl_bits_of_float(tl_f16_to_float((uint16_t)i)));

    for (int64_t i = 0; i < COUNT; i++)
        single[i * step] = tl_float_of_bits((uint32_t)i * 0x9E3779B1u);
    assert_ok(tl_copy_values(tl_select(halves, 1, 0), tl_select(singles, 1, 0)));
    for (int64_t i = 0; i < COUNT; i++)
        assert_int_equal(half[i * step], tl_float_to_f16(single[i * step]));
}

TEST(float16_conversions_give_the_scalar_bits_even_for_nan)
{
    const char *best = tl_isa();
    for (int isa = 0; use_tuned_isa(isa); isa++) {
        check_float16_bits(1);
        check_float16_bits(2);
    }
    assert_ok(tl_set_isa(best));
}

static void check_random_map(tl_map_function function, tl_dtype dtype)
{
    tl_scope scope = tl_scope_open();
    tl_dims shape = any_shape();
    tl_tensor *out = scattered(tl_is_comparison(function) ? TL_BOOL : dtype, tl_dims_ints(&shape)),
              *inputs[3];
    for (int k = 0; k < input_count(function); k++)
        inputs[k] = scattered_within(one_time_in(5) ? any_dtype() : dtype, tl_dims_ints(&shape));
    if (one_time_in(5))
        inputs[any_between(0, input_count(function) - 1)] = out;
    tl_map_params params = {function, 0.3, 1.7};
    assert_matches_reference(TL_KERNEL_MAP, dtype, TL_TENSORS(out),
                             ((tl_tensors){inputs, input_count(function)}), &params,
                             dtype == TL_F32 ? 2e-6 : 1e-14);
    tl_scope_close(scope);
}

TEST(maps_match_the_reference_in_any_layouts)
{
    static const tl_map_function exact[] = {TL_MAP_NEG, TL_MAP_SUB, TL_MAP_LT, TL_MAP_WHERE};
    for (int round = 0; round < fewer_if_small(1200); round++)
        check_random_map(exact[round % TL_COUNT_OF(exact)], one_time_in(3) ? TL_F64 : TL_F32);
}

TEST(arithmetic_on_halves_matches_the_reference_exactly)
{
    for (int round = 0; round < fewer_if_small(120); round++) {
        tl_scope scope = tl_scope_open();
        tl_dtype dtype = one_time_in(2) ? TL_F16 : TL_BF16;
        tl_ints shape = TL_INTS(any_between(1, 3),
                                round % 20 ? any_between(50, 200) : usual_or_small(40001, 1001));
        tl_tensor *x = tl_contiguous(scattered(dtype, shape), TL_CONTIGUOUS_FORMAT);
        tl_tensor *y = tl_contiguous(scattered_within(dtype, shape), TL_CONTIGUOUS_FORMAT);
        bool avoids_ties = emulator_misrounds_ties(dtype);
        if (avoids_ties)
            assert_made(tl_round_(x) && tl_round_(y));
        plant(x, one_time_in(2) ? NAN : avoids_ties ? 32768 : 60000);
        assert_matches_reference(TL_KERNEL_MAP, TL_F32,
                                 TL_TENSORS(one_time_in(3) ? x : tl_zeros_like(x, NULL)),
                                 TL_TENSORS(x, y), &(tl_map_params){TL_MAP_ADD + round % 3}, 0);
        tl_scope_close(scope);
    }
}

TEST(logic_on_masks_matches_the_reference)
{
    static const tl_map_function functions[] = {
        TL_MAP_BITWISE_AND, TL_MAP_BITWISE_OR, TL_MAP_BITWISE_XOR, TL_MAP_LOGICAL_NOT,
        TL_MAP_MAXIMUM,     TL_MAP_LT,         TL_MAP_WHERE,       TL_MAP_ADD};
    for (int round = 0; round < fewer_if_small(300); round++) {
        tl_scope scope = tl_scope_open();
        tl_map_params params = {functions[round % TL_COUNT_OF(functions)]};
        tl_dims dims = any_shape();
        tl_ints shape = tl_dims_ints(&dims);
        tl_tensors inputs =
            TL_TENSORS(scattered_within(TL_BOOL, shape), scattered_within(TL_BOOL, shape),
                       scattered_within(TL_BOOL, shape));
        inputs.count = input_count(params.function);
        assert_matches_reference(TL_KERNEL_MAP, TL_I64, TL_TENSORS(scattered(TL_BOOL, shape)),
                                 inputs, &params, 0);
        tl_scope_close(scope);
    }
}

/* Small and huge, some with the bits of a signalling NaN or of -0. */
static tl_tensor *labels_within(tl_ints shape)
{
    tl_tensor *labels = scattered_within(TL_I64, shape);
    plant(labels, -0x1p63);
    plant(labels, -0x1p52 + 1);
    return labels;
}

TEST(arithmetic_on_labels_matches_the_reference)
{
    static const tl_map_function functions[] = {TL_MAP_ADD, TL_MAP_SUB,  TL_MAP_MUL, TL_MAP_EQ,
                                                TL_MAP_NE,  TL_MAP_LT,   TL_MAP_LE,  TL_MAP_GT,
                                                TL_MAP_GE,  TL_MAP_WHERE};
    for (int round = 0; round < fewer_if_small(300); round++) {
        tl_scope scope = tl_scope_open();
        tl_map_function function = functions[round % TL_COUNT_OF(functions)];
        tl_dims dims = any_shape();
        tl_ints shape = tl_dims_ints(&dims);
        tl_tensor *first =
            function == TL_MAP_WHERE ? scattered_within(TL_BOOL, shape) : labels_within(shape);
        tl_tensors inputs = TL_TENSORS(first, labels_within(shape), labels_within(shape));
        inputs.count = input_count(function);
        assert_matches_reference(
            TL_KERNEL_MAP, TL_I64,
            TL_TENSORS(scattered(tl_is_comparison(function) ? TL_BOOL : TL_I64, shape)), inputs,
            &(tl_map_params){function}, 0);
        tl_scope_close(scope);
    }
}

TEST(every_function_of_integers_matches_the_reference_in_any_widths)
{
    for (int round = 0; round < fewer_if_small(12) * TL_MAP_COUNT; round++) {
        tl_map_params params = {(tl_map_function)(round % TL_MAP_COUNT), -3,
                                one_time_in(2) ? 5 : INFINITY};
        tl_scope scope = tl_scope_open();
        tl_dims dims = any_shape();
        tl_ints shape = tl_dims_ints(&dims);
        tl_tensor *inputs[3];
        for (int k = 0; k < 3; k++) {
            inputs[k] = scattered_within(
                (tl_dtype)any_between(TL_BOOL, one_time_in(4) ? TL_I64 : TL_I32), shape);
            plant(inputs[k], one_time_in(2) ? -0x1p31 : 0x1p32 + 2);
        }
        assert_matches_reference(
            TL_KERNEL_MAP, TL_I64,
            TL_TENSORS(scattered((tl_dtype)any_between(TL_BOOL, TL_I64), shape)),
            ((tl_tensors){inputs, input_count(params.function)}), &params, 0);
        tl_scope_close(scope);
    }
}

/* Dense, and over the whole range of a byte. */
static tl_tensor *any_bytes(tl_dtype dtype, tl_ints shape)
{
    tl_tensor *bytes = tl_new_tensor(&tl_cpu_device, dtype, shape, NULL);
    uint8_t *values = tl_data(bytes);
    for (int64_t i = 0; i < bytes->numel * (int64_t)tl_dtype_size(dtype); i++)
        values[i] = (uint8_t)any_between(0, dtype == TL_BOOL ? 1 : UINT8_MAX);
    return bytes;
}

TEST(functions_of_bytes_match_the_reference_with_any_number)
{
    for (int round = 0; round < fewer_if_small(16) * TL_MAP_COUNT; round++) {
        tl_scope scope = tl_scope_open();
        tl_map_params params = {(tl_map_function)(round % TL_MAP_COUNT),
                                (double)any_between(-200, 300), (double)any_between(-200, 400)};
        tl_dtype dtype = one_time_in(3) ? TL_I8 : TL_U8;
        int64_t rows = any_between(1, 3), length = any_between(60, 300);
        tl_tensor *inputs[3];
        for (int k = 0; k < 3; k++)
            inputs[k] = one_time_in(3)   ? tl_integer(any_between(-140, 270))
                        : one_time_in(4) ? any_bytes(dtype, TL_INTS(rows, 1))
                                         : any_bytes(dtype, TL_INTS(rows, length));
        if (params.function == TL_MAP_WHERE)
            inputs[0] = any_bytes(TL_BOOL, TL_INTS(rows, length));
        tl_tensor *out =
            any_bytes(tl_is_comparison(params.function) ? TL_BOOL : dtype, TL_INTS(rows, length));
        inputs[0] = one_time_in(5) ? out : inputs[0];
        assert_matches_reference(TL_KERNEL_MAP, TL_I64, TL_TENSORS(out),
                                 ((tl_tensors){inputs, input_count(params.function)}), &params, 0);
        tl_scope_close(scope);
    }
}

TEST(integer_quotients_are_exact_on_both_sides_of_what_reals_hold)
{
    enum { COUNT = 200 };
    for (int bits = 1; bits < 62; bits++) {
        int64_t x[COUNT], y[COUNT], reach = INT64_C(1) << bits;
        for (int i = 0; i < COUNT; i++) {
            y[i] = any_between(1, INT64_C(1) << any_between(0, tl_imin(bits, 30)));
            x[i] = (reach - any_between(0, 100)) / y[i] * y[i] - any_between(0, 1);
            x[i] *= one_time_in(2) ? 1 : -1;
            y[i] *= one_time_in(2) ? 1 : -1;
        }
        tl_dtype dtype = bits < 31 ? TL_I32 : TL_I64;
        tl_tensor *xs = tl_cast(tl_from_values(x, TL_I64, TL_INTS(COUNT)), dtype);
        tl_tensor *ys = tl_cast(tl_from_values(y, TL_I64, TL_INTS(COUNT)), dtype);
        for (tl_map_params params = {TL_MAP_FLOOR_DIV}; params.function <= TL_MAP_FMOD;
             params.function++)
            assert_matches_reference(TL_KERNEL_MAP, TL_I64, TL_TENSORS(tl_new_like(xs, dtype)),
                                     TL_TENSORS(xs, ys), &params, 0);
    }
}

TEST(dense_casts_match_the_reference_for_any_bits)
{
    for (tl_dtype from = TL_BOOL; tl_is_dtype(from); from++) {
        tl_tensor *wild = any_bytes(from, TL_INTS(333)), *tame = tl_new_like(wild, from);
        assert_ok(tl_copy_values(tame, tl_linspace(-70000, 70000, 333, NULL)));
        for (tl_dtype to = TL_BOOL; tl_is_dtype(to); to++)
            for (int k = 0; k < 2; k++)
                assert_matches_reference(TL_KERNEL_COPY, to, TL_TENSORS(tl_new_like(wild, to)),
                                         TL_TENSORS(k ? wild : tame), NULL, 0);
    }
}

TEST(flips_and_moves_of_channels_match_the_reference)
{
    static const tl_dtype dtypes[] = {TL_U8, TL_U8, TL_I16, TL_I32, TL_I64};
    for (int round = 0; round < fewer_if_small(400); round++) {
        tl_scope scope = tl_scope_open();
        tl_dtype dtype = dtypes[round % TL_COUNT_OF(dtypes)];
        int64_t height = any_between(4, 9), width = any_between(30, 150),
                channels = any_between(1, 5);
        tl_tensor *in =
            one_time_in(3)
                ? tl_permute(any_bytes(dtype, TL_INTS(channels, height, width)), TL_INTS(1, 2, 0))
                : any_bytes(dtype, TL_INTS(height, width, channels));
        for (int dim = 0; dim < 3; dim++)
            in = tl_slice(in, dim, TL_NO_INT, TL_NO_INT,
                          (one_time_in(3) ? -1 : 1) * (one_time_in(6) ? 2 : 1));
        in = one_time_in(2) ? tl_permute(in, TL_INTS(2, 0, 1)) : in;
        assert_matches_reference(TL_KERNEL_COPY, dtype,
                                 TL_TENSORS(any_bytes(dtype, tl_shape_of(in))), TL_TENSORS(in),
                                 NULL, 0);
        tl_scope_close(scope);
    }
}

TEST(results_large_enough_to_bypass_the_caches_are_right)
{
    tl_fit_block_sizes((tl_cache_sizes){1, 1, 1});
    int64_t count = tl_block_items(TL_BLOCK_NON_TEMPORAL, sizeof(float)) + 48;
    tl_tensor *x = tl_arange(tl_number(0), tl_number((double)count), tl_number(1), NULL);
    assert_matches_reference(TL_KERNEL_MAP, TL_F32, TL_TENSORS(tl_new_like(x, TL_F32)),
                             TL_TENSORS(x, tl_number(3)), &(tl_map_params){TL_MAP_SUB}, 0);
    tl_fit_block_sizes(tl_detect_cache_sizes());
}

/* Every combination of these goes through every function. */
static const double landmarks[] = {0,    -0.0, 1,    -1,       0.5,       -0.5, 2,     3,
                                   -3,   2.5,  -1.5, 0.3,      1.7,       1e-5, -1e-5, 6.25,
                                   -5.5, 30.0, -30., INFINITY, -INFINITY, NAN};

/* A small run has every pair of landmarks, each with only one third. */
static tl_tensor *landmark_column(tl_dtype dtype, int input, int inputs)
{
    int64_t count = 1, period = 1;
    for (int k = 0; k < tl_imin(inputs, usual_or_small(3, 2)); k++) {
        period = k == input ? count : period;
        count *= TL_COUNT_OF(landmarks);
    }
    tl_tensor *column = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(count), NULL);
    bool follows_pair = input == 2 && is_small_run();
    for (int64_t i = 0; i < count; i++) {
        int64_t turn = follows_pair ? i + i / TL_COUNT_OF(landmarks) : i / period;
        tl_store_real((char *)tl_data(column) + (size_t)i * tl_dtype_size(dtype), dtype,
                      landmarks[turn % TL_COUNT_OF(landmarks)]);
    }
    return column;
}

static double value_at(const tl_tensor *dense, int64_t i)
{
    return tl_load_real((char *)tl_data(dense) + (size_t)i * tl_dtype_size(dense->dtype),
                        dense->dtype);
}

/* The size of the terms that may cancel in case `i`. */
static double size_of_terms(tl_map_function function, tl_tensor *const columns[], int64_t i)
{
    double x = value_at(columns[0], i), size = isfinite(x) ? fabs(x) : 0;
    if (function != TL_MAP_LOGIT_ENTROPY && function != TL_MAP_LOGIT_ENTROPY_SLOPE)
        return size;
    double target = value_at(columns[1], i), positive = target * value_at(columns[2], i);
    if (function == TL_MAP_LOGIT_ENTROPY && positive >= 0 && target <= 1)
        return 0;
    return isfinite(positive) ? (1 + size) * (fabs(positive) + fabs(1 - target)) : 0;
}

static void check_landmarks(tl_map_function function, tl_dtype dtype)
{
    tl_tensor *columns[3];
    tl_tensors inputs = {columns, input_count(function)};
    for (int k = 0; k < inputs.count; k++)
        columns[k] = landmark_column(dtype, k, inputs.count);
    tl_map_params params = {function, 0.3, 1.7};
    assert_ok(tl_set_isa("reference"));
    tl_tensor *expected = mapped(params, dtype, inputs);

    /* Terms may cancel, which leaves the rounding of the terms. */
    double epsilon = dtype == TL_F32 ? FLT_EPSILON : DBL_EPSILON;
    for (int isa = 0; use_isa(isa); isa++) {
        tl_tensor *actual = mapped(params, dtype, inputs);
        for (int64_t i = 0; i < expected->numel; i++) {
            double got = value_at(actual, i), wanted = value_at(expected, i),
                   x = value_at(columns[0], i);
            double scale = fabs(wanted) + size_of_terms(function, columns, i);
            if (got != wanted && !(isnan(got) && isnan(wanted)) &&
                !(isfinite(wanted) && fabs(got - wanted) <= 4 * epsilon * scale))
                fail_msg("%s, %s, function %d, case %d with x = %g: got %.17g, expected %.17g",
                         tl_isa(), tl_dtype_name(dtype), function, (int)i, x, got, wanted);
        }
    }
}

TEST(every_function_matches_the_reference_at_its_landmarks)
{
    for (tl_map_function function = 0; function < TL_MAP_COUNT; function++)
        for (tl_dtype dtype = TL_F32; dtype <= TL_F64; dtype++)
            check_landmarks(function, dtype);
}

TEST(powers_with_short_cuts_match_the_reference)
{
    static const double exponents[] = {2, 1, 3, -1, 0.5, -0.5};
    for (int i = 0; i < TL_COUNT_OF(exponents); i++)
        for (int k = 0; k < TL_COUNT_OF(landmarks); k++)
            assert_matches_reference(TL_KERNEL_MAP, TL_F32,
                                     TL_TENSORS(scattered(TL_F32, TL_INTS(20))),
                                     TL_TENSORS(tl_number(landmarks[k]), tl_number(exponents[i])),
                                     &(tl_map_params){TL_MAP_POW}, 2 * FLT_EPSILON);
}

static long double exact_sigmoid(long double x)
{
    return x < 0 ? expl(x) / (1 + expl(x)) : 1 / (1 + expl(-x));
}

/* Half have any exponent, subnormal ones too, and half lie where the functions bend or overflow. */
static tl_tensor *spread_arguments(tl_dtype dtype, int64_t count)
{
    static const double reaches[] = {1, 2, 5, 20, 110, 750, 4096};
    int lowest = dtype == TL_F32 ? -149 : -1074, highest = dtype == TL_F32 ? 127 : 1023;
    tl_tensor *x = tl_new_tensor(&tl_cpu_device, dtype, TL_INTS(count), NULL);
    for (int64_t i = 0; i < count; i++) {
        double fraction =
            ((double)any_between(-(1 << 26), 1 << 26) + (double)any_between(0, 1 << 26) * 0x1p-26) *
            0x1p-26;
        double value = i % 2 ? ldexp(fraction, (int)any_between(lowest, highest))
                             : fraction * reaches[any_between(0, TL_COUNT_OF(reaches) - 1)];
        tl_store_real((char *)tl_data(x) + (size_t)i * tl_dtype_size(dtype), dtype, value);
    }
    return x;
}

static double error_in_ulps(double got, long double exact, tl_dtype dtype)
{
    double nearest = dtype == TL_F32 ? (float)exact : (double)exact;
    if (!isfinite(nearest) || !isfinite(got))
        return got == nearest || (isnan(got) && isnan(nearest)) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(nearest))
        return INFINITY;
    int digits = dtype == TL_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    int exponent =
        (int)tl_imax(ilogb(nearest), dtype == TL_F32 ? FLT_MIN_EXP - 1 : DBL_MIN_EXP - 1);
    return (double)ldexpl(fabsl(got - exact), digits - 1 - exponent);
}

TEST(elementary_functions_stay_within_their_stated_error)
{
    static const struct {
        tl_map_function function;
        long double (*exact)(long double);
        double ulps;
    } bounds[] = {
        {TL_MAP_EXP, expl, 1.5},   {TL_MAP_EXPM1, expm1l, 2.5}, {TL_MAP_LOG, logl, 1.5},
        {TL_MAP_LOG1P, log1pl, 2}, {TL_MAP_TANH, tanhl, 3.5},   {TL_MAP_SIGMOID, exact_sigmoid, 3},
        {TL_MAP_ERF, erfl, 3},     {TL_MAP_SIN, sinl, 2.5},     {TL_MAP_COS, cosl, 2.5},
        {TL_MAP_LOG2, log2l, 1},   {TL_MAP_LOG10, log10l, 2}};
    for (tl_dtype dtype = TL_F32; dtype <= TL_F64; dtype++) {
        tl_tensor *x = spread_arguments(dtype, usual_or_small(50000, 1001));
        for (int k = 0; k < TL_COUNT_OF(bounds); k++) {
            bool is_log = bounds[k].function >= TL_MAP_LOG && bounds[k].function <= TL_MAP_LOG10;
            if (is_log && dtype == TL_F64 && emulator_has_inexact_logl()) {
                print_message("FYL2X is wrong here, so function %d is left out in float64\n",
                              bounds[k].function);
                continue;
            }
            for (int isa = 0; use_isa(isa); isa++) {
                tl_tensor *y = mapped((tl_map_params){bounds[k].function}, dtype, TL_TENSORS(x));
                for (int64_t i = 0; i < x->numel; i++) {
                    long double exact = bounds[k].exact(value_at(x, i));
                    double error = error_in_ulps(value_at(y, i), exact, dtype);
                    if (error > bounds[k].ulps)
                        fail_msg("%s, %s, function %d at %.17g: %g ulps", tl_isa(),
                                 tl_dtype_name(dtype), bounds[k].function, value_at(x, i), error);
                }
            }
        }
    }
}

TEST(float32_powers_are_rounded_correctly_or_nearly)
{
    int64_t count = usual_or_small(20000, 2001);
    tl_tensor *x = spread_arguments(TL_F32, count), *y = spread_arguments(TL_F32, count);
    float *exponents = tl_data(y);
    for (int64_t i = 0; i < y->numel; i += 3)
        exponents[i] = (float)any_between(-20, 20);
    tl_tensors whole = TL_TENSORS(tl_cast(VALUES(10, 3, 2, 9), TL_F32), VALUES(7, 13, -140, 1.5));
    for (int isa = 0; use_isa(isa); isa++) {
        assert_close(mapped((tl_map_params){TL_MAP_POW}, TL_F32, whole),
                     VALUES(1e7, 1594323, 0x1p-140, 27), 0);
        tl_tensor *powers = mapped((tl_map_params){TL_MAP_POW}, TL_F32, TL_TENSORS(x, y));
        for (int64_t i = 0; i < x->numel; i++)
            if (error_in_ulps(value_at(powers, i), pow(value_at(x, i), exponents[i]), TL_F32) > 0.6)
                fail_msg("%s: %.9g ** %.9g", tl_isa(), value_at(x, i), exponents[i]);
    }
}
