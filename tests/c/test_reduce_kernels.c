/* Kernels that work along dimensions: reductions, extremes, sorting, softmax and indexing. */
#include "kernel/elementwise.h"
#include "kernel/index.h"
#include "kernel/reduce.h"
#include "kernel/softmax.h"
#include "support/emulator.h"
#include "support/scattered.h"

static tl_dtype any_real_dtype(void)
{
    return one_time_in(3) ? TL_F64 : TL_F32;
}

static void plant_oddity(tl_tensor *tensor)
{
    static const double oddities[] = {NAN, INFINITY, -INFINITY, 0};
    if (one_time_in(3))
        plant(tensor, oddities[any_between(0, TL_COUNT_OF(oddities) - 1)]);
}

static tl_tensor *blank(tl_dtype dtype, tl_ints shape)
{
    return tl_new_tensor(&tl_cpu_device, dtype, shape, NULL);
}

static tl_dims some_axes_reduced(tl_dims shape)
{
    for (int d = 0; d < shape.count; d++)
        shape.values[d] = one_time_in(2) ? 1 : shape.values[d];
    return shape;
}

TEST(reductions_match_the_reference_over_any_axes)
{
    for (int round = 0; round < fewer_if_small(2000); round++) {
        tl_scope scope = tl_scope_open();
        tl_reduce_params params = {(tl_reduce_function)any_between(0, TL_REDUCE_COUNT_NONZERO)};
        tl_dtype dtype = any_real_dtype();
        tl_dims shape = any_shape(), kept = some_axes_reduced(shape);
        tl_tensor *in = scattered(dtype, tl_dims_ints(&shape));
        plant_oddity(in);

        /* Sums of one sign cannot cancel, so the tolerance can be tight. */
        bool is_sum = params.function == TL_REDUCE_SUM || params.function == TL_REDUCE_MEAN ||
                      params.function == TL_REDUCE_NORM2;
        if (is_sum)
            assert_ok(tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(in), TL_TENSORS(in),
                                &(tl_map_params){TL_MAP_ABS}));
        tl_dtype out_dtype = params.function == TL_REDUCE_COUNT_NONZERO ? TL_I64 : dtype;
        assert_matches_reference(TL_KERNEL_REDUCE, dtype,
                                 TL_TENSORS(scattered(out_dtype, tl_dims_ints(&kept))),
                                 TL_TENSORS(in), &params,
                                 !is_sum           ? 0
                                 : dtype == TL_F32 ? 5e-7
                                                   : 1e-13);
        tl_scope_close(scope);
    }
}

TEST(a_float64_norm_holds_where_its_squares_do_not)
{
    const double terms[][3] = {{3e200, 0, -4e200},  {3, 4, 0},
                               {4e-200, 3e-200, 0}, {0, 0, 0},
                               {1e308, 1e308, 1},   {INFINITY, 1e300, -INFINITY},
                               {1e300, NAN, 1},     {0x3p-1074, 0x4p-1074, 0}};
    const double norms[] = {5e200, 5, 5e-200, 0, M_SQRT2 * 1e308, INFINITY, NAN, 0x5p-1074};
    tl_tensor *rows = tl_from_values(terms, TL_F64, TL_INTS(TL_COUNT_OF(norms), 3));
    tl_tensor *columns = tl_clone(tl_transpose(rows, 0, 1), TL_CONTIGUOUS_FORMAT);
    for (int isa = 0; use_isa(isa); isa++) {
        for (int dim = 0; dim < 2; dim++) {
            const double *got = tl_data(tl_norm(dim ? rows : columns, 2, TL_INTS(dim), false));
            for (int i = 0; i < TL_COUNT_OF(norms); i++)
                assert_true(got[i] == norms[i] || fabs(got[i] / norms[i] - 1) < 1e-15 ||
                            (isnan(got[i]) && isnan(norms[i])));
        }
    }
}

TEST(bias_gradients_of_small_images_match_the_reference)
{
    for (int round = 0; round < fewer_if_small(60); round++) {
        tl_scope scope = tl_scope_open();
        int64_t channels = any_between(1, 40);
        tl_ints shape = TL_INTS(any_between(8, usual_or_small(100, 20)), channels,
                                any_between(1, 9), any_between(1, 9));
        tl_tensor *in = blank(TL_F32, shape);
        assert_ok(tl_launch(TL_KERNEL_MAP, TL_F32, TL_TENSORS(in),
                            TL_TENSORS(scattered(TL_F32, shape)), &(tl_map_params){TL_MAP_ABS}));
        tl_reduce_params params = {round % 2 ? TL_REDUCE_MEAN : TL_REDUCE_MAX};
        assert_matches_reference(TL_KERNEL_REDUCE, TL_F32,
                                 TL_TENSORS(scattered(TL_F32, TL_INTS(1, channels, 1, 1))),
                                 TL_TENSORS(in), &params, 5e-7);
        tl_scope_close(scope);
    }
}

TEST(reductions_of_narrow_dtypes_match_the_reference)
{
    static const tl_reduce_function functions[] = {TL_REDUCE_SUM, TL_REDUCE_MAX, TL_REDUCE_MIN,
                                                   TL_REDUCE_COUNT_NONZERO};
    for (int round = 0; round < fewer_if_small(600); round++) {
        tl_scope scope = tl_scope_open();
        tl_reduce_params params = {functions[round % TL_COUNT_OF(functions)]};
        tl_dtype stored = (tl_dtype)any_between(TL_BOOL, TL_BF16), dtype = tl_compute_dtype(stored);
        tl_dims shape = any_shape(), kept = some_axes_reduced(shape);
        tl_tensor *in = scattered(stored, tl_dims_ints(&shape));
        if (tl_is_floating(stored))
            assert_ok(tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(in), TL_TENSORS(in),
                                &(tl_map_params){TL_MAP_ROUND}));
        assert_matches_reference(TL_KERNEL_REDUCE, dtype,
                                 TL_TENSORS(scattered(dtype, tl_dims_ints(&kept))), TL_TENSORS(in),
                                 &params, 0);
        tl_scope_close(scope);
    }
}

LARGE_TEST(a_mean_of_millions_is_accurate_along_either_axis)
{
    enum { LONG = 2000000, SHORT = 3 };
    tl_tensor *tenth = tl_from_values(&(float){0.1f}, TL_F32, TL_NO_INTS);
    tl_tensor *tall = blank(TL_F32, TL_INTS(LONG, SHORT)),
              *wide = blank(TL_F32, TL_INTS(SHORT, LONG));
    tl_tensor *row = blank(TL_F32, TL_INTS(1, SHORT)), *column = blank(TL_F32, TL_INTS(SHORT, 1));
    assert_ok(tl_copy_values(tall, tenth));
    assert_ok(tl_copy_values(wide, tenth));
    tl_reduce_params mean = {TL_REDUCE_MEAN};
    for (int isa = 0; use_isa(isa); isa++) {
        assert_ok(tl_launch(TL_KERNEL_REDUCE, TL_F32, TL_TENSORS(row), TL_TENSORS(tall), &mean));
        assert_ok(tl_launch(TL_KERNEL_REDUCE, TL_F32, TL_TENSORS(column), TL_TENSORS(wide), &mean));
        for (int i = 0; i < SHORT; i++) {
            assert_true(fabs(((float *)tl_data(row))[i] - 0.1) < 1e-7);
            assert_true(fabs(((float *)tl_data(column))[i] - 0.1) < 1e-7);
        }
    }
}

TEST(integer_reductions_are_exact)
{
    int64_t values[] = {INT64_MAX - 2, 1, 1};
    tl_tensor *in = tl_from_values(values, TL_I64, TL_INTS(3)), *out = blank(TL_I64, TL_INTS(1));
    assert_ok(tl_launch(TL_KERNEL_REDUCE, TL_I64, TL_TENSORS(out), TL_TENSORS(in),
                        &(tl_reduce_params){TL_REDUCE_SUM}));
    assert_int_equal(*(int64_t *)tl_data(out), INT64_MAX);
    assert_ok(tl_launch(TL_KERNEL_REDUCE, TL_I64, TL_TENSORS(out), TL_TENSORS(in),
                        &(tl_reduce_params){TL_REDUCE_MAX}));
    assert_int_equal(*(int64_t *)tl_data(out), INT64_MAX - 2);
}

TEST(integers_beyond_float64_reduce_exactly)
{
    enum { COUNT = 100 };
    for (int bits = 40; bits < 63; bits++) {
        int64_t values[COUNT];
        uint64_t sum = 0;
        for (int i = 0; i < COUNT; i++)
            sum += (uint64_t)(values[i] = (INT64_C(1) << bits) + 2 * i + 1);
        tl_tensor *in = tl_from_values(values, TL_I64, TL_INTS(COUNT));
        for (int isa = 0; use_isa(isa); isa++) {
            assert_int_equal(*(uint64_t *)tl_data(tl_sum(in)), sum);
            assert_int_equal(*(int64_t *)tl_data(tl_amin(in, TL_NO_INTS, false)), values[0]);
        }
    }
}

TEST(extremes_match_the_reference_with_ties_and_nan)
{
    for (int round = 0; round < fewer_if_small(1000); round++) {
        tl_scope scope = tl_scope_open();
        tl_dtype dtype = any_real_dtype();
        tl_dims shape = any_shape(), kept = shape;
        tl_along_params params = {(int)any_between(0, shape.count - 1), one_time_in(2)};
        kept.values[params.dim] = 1;
        tl_tensor *in = scattered(dtype, tl_dims_ints(&shape));
        if (one_time_in(2))
            assert_ok(tl_launch(TL_KERNEL_MAP, dtype, TL_TENSORS(in), TL_TENSORS(in),
                                &(tl_map_params){TL_MAP_ROUND}));
        if (one_time_in(10))
            assert_ok(tl_copy_values(in, tl_number(one_time_in(2) ? INFINITY : -INFINITY)));
        plant_oddity(in);
        assert_matches_reference(TL_KERNEL_ARG_EXTREME, dtype,
                                 TL_TENSORS(scattered(dtype, tl_dims_ints(&kept)),
                                            scattered(TL_I64, tl_dims_ints(&kept))),
                                 TL_TENSORS(in), &params, 0);
        tl_scope_close(scope);
    }
}

TEST(sorting_is_stable_and_counts_nan_as_largest)
{
    tl_tensor *in = VALUES(2, NAN, 0, -0.0, -INFINITY, 2, -NAN, -1);
    tl_tensor *values = tl_new_like(in, TL_F64), *indices = tl_new_like(in, TL_I64);
    assert_ok(tl_launch(TL_KERNEL_SORT, TL_F64, TL_TENSORS(values, indices), TL_TENSORS(in),
                        &(tl_along_params){0, false}));
    assert_close(values, VALUES(-INFINITY, -1, 0, 0, 2, 2, NAN, NAN), 0);
    assert_close(indices, VALUES(4, 7, 2, 3, 0, 5, 1, 6), 0);
    assert_ok(tl_launch(TL_KERNEL_SORT, TL_F64, TL_TENSORS(values, indices), TL_TENSORS(in),
                        &(tl_along_params){0, true}));
    assert_close(indices, VALUES(1, 6, 0, 5, 2, 3, 7, 4), 0);
}

LARGE_TEST(a_sort_of_any_length_gives_the_first_of_the_stable_order)
{
    for (int round = 0; round < fewer_if_small(200); round++) {
        tl_scope scope = tl_scope_open();
        int64_t length = any_between(1, 600),
                wanted = one_time_in(2) ? length : any_between(1, length);
        tl_along_params params = {0, one_time_in(2)};
        tl_tensor *in = scattered(any_dtype(), TL_INTS(length));
        tl_tensor *values = blank(TL_F64, TL_INTS(wanted)),
                  *indices = blank(TL_I64, TL_INTS(wanted));
        assert_ok(tl_launch(TL_KERNEL_SORT, tl_compute_dtype(in->dtype),
                            TL_TENSORS(values, indices), TL_TENSORS(in), &params));

        double x[600];
        assert_ok(tl_read(in, TL_F64, x, TL_COUNT_OF(x)));
        for (int64_t i = 0; i < length; i++) {
            int64_t rank = 0;
            for (int64_t j = 0; j < length; j++)
                rank += x[j] == x[i] ? j < i : (x[j] > x[i]) == params.largest;
            if (rank < wanted) {
                assert_int_equal(((int64_t *)tl_data(indices))[rank], i);
                assert_true(((double *)tl_data(values))[rank] == x[i]);
            }
        }
        tl_scope_close(scope);
    }
}

/* With ties, or with values that agree in many leading bits, so that runs must be sorted again. */
static tl_tensor *lines_to_sort(tl_dtype dtype, tl_ints shape)
{
    tl_tensor *in = scattered(dtype, shape);
    if (one_time_in(2))
        assert_ok(
            tl_copy_values(in, tl_add(tl_mul(tl_randn(shape, NULL, &(tl_tensor_options){TL_F64}),
                                             tl_number(one_time_in(2) ? 1e-4 : 1e5)),
                                      tl_number(1))));
    if (one_time_in(2))
        plant(in, one_time_in(2) ? -0x1p62 : -0.0);
    plant_oddity(in);
    return in;
}

TEST(sorts_and_ranks_match_the_reference)
{
    for (int round = 0; round < fewer_if_small(300); round++) {
        tl_scope scope = tl_scope_open();
        tl_dtype dtype = one_time_in(2) ? any_real_dtype() : any_dtype();
        bool is_long = round % 10 == 0;
        int64_t length = any_between(1, is_long ? usual_or_small(50000, 3000) : 600),
                lines = is_long ? 1 : any_between(1, 3);
        int64_t wanted = one_time_in(3) ? length : any_between(1, 1 + length / 6);
        tl_along_params params = {0, one_time_in(2)};
        tl_tensor *in = lines_to_sort(dtype, TL_INTS(length, lines));
        tl_tensors sorted = TL_TENSORS(scattered(dtype, TL_INTS(wanted, lines)),
                                       scattered(TL_I64, TL_INTS(wanted, lines)));
        assert_matches_reference(TL_KERNEL_SORT, tl_compute_dtype(dtype), sorted, TL_TENSORS(in),
                                 &params, 0);

        int64_t rank = any_between(0, length - 1);
        assert_ok(tl_set_isa("reference"));
        tl_tensor *order = tl_argsort(in, 0, false, true);
        for (int isa = 0; use_isa(isa); isa++) {
            assert_close(tl_kthvalue(in, rank + 1, 0, false).indices, tl_select(order, 0, rank), 0);
            assert_close(tl_argsort(in, 0, false, true), order, 0);
        }
        tl_scope_close(scope);
    }
}

TEST(running_sums_match_the_reference_exactly)
{
    for (int round = 0; round < fewer_if_small(400); round++) {
        tl_scope scope = tl_scope_open();
        tl_dtype dtype = one_time_in(2) ? TL_F32 : any_dtype();
        tl_dims dims = round % 40 ? any_shape()
                                  : tl_dims_of(TL_INTS(usual_or_small(9000, 900), round % 7 + 1));
        tl_ints shape = tl_dims_ints(&dims);
        tl_along_params params = {(int)any_between(0, shape.count - 1)};
        tl_tensor *in = scattered(dtype, shape);
        if (emulator_misrounds_ties(dtype))
            assert_made(tl_round_(in));
        plant_oddity(in);
        assert_matches_reference(
            TL_KERNEL_CUMSUM, tl_compute_dtype(dtype),
            TL_TENSORS(scattered(tl_is_floating(dtype) ? dtype : TL_I64, shape)), TL_TENSORS(in),
            &params, 0);
        tl_scope_close(scope);
    }
}

TEST(nonzero_matches_the_reference)
{
    for (int round = 0; round < fewer_if_small(200); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims shape = any_shape();
        tl_tensor *in = scattered(any_dtype(), tl_dims_ints(&shape));
        if (one_time_in(3))
            assert_ok(tl_copy_values(in, tl_integer(0)));
        plant(in, 1);
        int64_t count = (int64_t)tl_item(tl_count_nonzero(in, TL_NO_INTS));
        assert_matches_reference(TL_KERNEL_NONZERO, in->dtype,
                                 TL_TENSORS(scattered(TL_I64, TL_INTS(count, shape.count))),
                                 TL_TENSORS(in), NULL, 0);
        tl_scope_close(scope);
    }
}

TEST(nonzero_lists_indices_in_row_major_order)
{
    tl_tensor *mask = scattered(TL_BOOL, TL_INTS(3, 2, 300)), *found = blank(TL_I64, TL_INTS(3, 3));
    uint8_t truths[3][2][300] = {[0][0][1] = 1, [0][1][299] = 1, [2][1][0] = 1};
    assert_ok(tl_copy_values(mask, tl_from_values(truths, TL_BOOL, tl_shape_of(mask))));
    assert_ok(tl_launch(TL_KERNEL_NONZERO, TL_I64, TL_TENSORS(found), TL_TENSORS(mask), NULL));
    assert_memory_equal(tl_data(found), ((int64_t[]){0, 0, 1, 0, 1, 299, 2, 1, 0}),
                        9 * sizeof(int64_t));
}

TEST(infinite_logits_share_all_of_a_softmax)
{
    for (int isa = 0; use_isa(isa); isa++) {
        for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++) {
            tl_tensor *one = VALUES(INFINITY, 1), *two = VALUES(INFINITY, -INFINITY, INFINITY);
            assert_close(tl_softmax(one, 0, dtype), VALUES(1, 0), 0);
            assert_close(tl_log_softmax(one, 0, dtype), VALUES(0, -INFINITY), 0);
            assert_close(tl_softmax(two, 0, dtype), VALUES(0.5, 0, 0.5), 0);
            assert_close(tl_softmax(VALUES(INFINITY, NAN), 0, dtype), VALUES(NAN, NAN), 0);
            assert_close(tl_softmax(VALUES(-INFINITY, -INFINITY), 0, dtype), VALUES(NAN, NAN), 0);
        }
    }
}

TEST(softmax_and_its_gradient_match_the_reference)
{
    for (int round = 0; round < fewer_if_small(600); round++) {
        tl_scope scope = tl_scope_open();
        tl_dtype dtype = any_real_dtype();
        tl_dims dims = any_shape();
        tl_ints shape = tl_dims_ints(&dims);
        tl_softmax_params params = {(int)any_between(0, shape.count - 1), one_time_in(2)};
        tl_tensor *in = scattered(dtype, shape), *out = scattered(dtype, shape);
        plant_oddity(in);
        double tolerance = dtype == TL_F32 ? 2e-6 : 1e-13;
        assert_matches_reference(TL_KERNEL_SOFTMAX, dtype, TL_TENSORS(out), TL_TENSORS(in), &params,
                                 tolerance);

        /* Any values will do for the output, and these do not make the gradient cancel. */
        assert_matches_reference(TL_KERNEL_SOFTMAX_GRAD, dtype, TL_TENSORS(scattered(dtype, shape)),
                                 TL_TENSORS(scattered(dtype, shape), out), &params, 50 * tolerance);
        tl_scope_close(scope);
    }
}

/* Offsets into one dimension of `source`, and the base that goes with them. */
static tl_tensor *random_offsets(tl_tensor *source, tl_tensor **base)
{
    tl_layout layout = source->layout;
    int dim = (int)any_between(0, layout.ndim - 1);
    tl_offset_params params = {dim, layout.shape[dim], layout.strides[dim], true};
    layout.shape[dim] = any_between(1, 20);
    layout.strides[dim] = 0;
    *base = tl_alias(source, &layout);

    tl_tensor *offsets = scattered_within(TL_I64, tl_shape_of(*base));
    tl_tensor *indices = blank(TL_I32, tl_shape_of(offsets));
    for (int64_t i = 0; i < indices->numel; i++)
        ((int32_t *)tl_data(indices))[i] = (int32_t)any_between(-params.size, params.size - 1);
    assert_ok(tl_copy_values(offsets, tl_integer(0)));
    assert_ok(tl_launch(TL_KERNEL_ADD_OFFSETS, TL_I64, TL_TENSORS(offsets), TL_TENSORS(indices),
                        &params));
    return offsets;
}

TEST(take_matches_the_reference)
{
    for (int round = 0; round < fewer_if_small(400); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims shape = any_shape();
        tl_dtype dtype = any_dtype();
        tl_tensor *base, *offsets = random_offsets(scattered(dtype, tl_dims_ints(&shape)), &base);
        assert_matches_reference(TL_KERNEL_TAKE, dtype,
                                 TL_TENSORS(scattered(dtype, tl_shape_of(base))),
                                 TL_TENSORS(base, offsets), NULL, 0);
        tl_scope_close(scope);
    }
}

TEST(put_matches_the_reference_where_positions_repeat)
{
    for (int round = 0; round < fewer_if_small(400); round++) {
        tl_scope scope = tl_scope_open();
        tl_dims shape = any_shape();
        tl_dtype dtype = one_time_in(3) ? (tl_dtype)any_between(TL_I32, TL_I64) : any_real_dtype();
        tl_tensor *target = scattered(dtype, tl_dims_ints(&shape));
        tl_tensor *base, *offsets = random_offsets(target, &base);
        tl_tensors inputs = TL_TENSORS(scattered_within(dtype, tl_shape_of(base)), offsets);
        tl_put_params params = {one_time_in(2)};

        tl_tensor *before = tl_new_like(target, dtype), *expected = tl_new_like(target, dtype);
        assert_ok(tl_copy_values(before, target));
        assert_ok(tl_set_isa("reference"));
        assert_ok(tl_launch(TL_KERNEL_PUT, dtype, TL_TENSORS(base), inputs, &params));
        assert_ok(tl_copy_values(expected, target));
        for (int isa = 0; use_isa(isa); isa++) {
            assert_ok(tl_copy_values(target, before));
            assert_ok(tl_launch(TL_KERNEL_PUT, dtype, TL_TENSORS(base), inputs, &params));
            assert_close(target, expected, 0);
        }
        tl_scope_close(scope);
    }
}

TEST(the_first_index_out_of_range_is_named)
{
    tl_tensor *indices = tl_from_values((int64_t[]){2, -1, INT64_MIN}, TL_I64, TL_INTS(3));
    tl_tensor *offsets = tl_from_values((int64_t[]){0, 0, 0}, TL_I64, TL_INTS(3));
    tl_offset_params params = {.dim = 1, .size = 3, .stride = 5};
    assert_fails(
        tl_launch(TL_KERNEL_ADD_OFFSETS, TL_I64, TL_TENSORS(offsets), TL_TENSORS(indices), &params),
        TL_ERR_INDEX, "index -1 is out of range for dimension 1 of size 3");
}
