/* Indexing by tensors, with good and bad indices. */
#include "gpu_kernels/agreement.h"

/* Indexes the middle dimension of a target [before, size, after]. */
typedef struct {
    tl_tensor *base, *offsets, *indices;
    tl_offset_params params;
} picking;

static picking picking_of(tl_tensor *target, tl_tensor *indices, bool wraps)
{
    tl_layout layout = target->layout;
    tl_offset_params params = {1, layout.shape[1], layout.strides[1], wraps};
    layout.shape[1] = indices->layout.shape[1];
    layout.strides[1] = 0;
    return (picking){tl_alias(target, &layout),
                     refilled(operand(TL_I64, tl_shape(indices)), 0, 0, 1), indices, params};
}

static gpu_case offsets_case(const picking *p)
{
    return (gpu_case){
        TL_KERNEL_ADD_OFFSETS, TL_I64, {&p->offsets, 1}, {&p->indices, 1}, &p->params};
}

static void index_case(void)
{
    tl_dtype dtype = one_time_in(2) ? any_real_dtype() : any_dtype();
    int64_t before = any_between(1, 6), size = any_between(1, 30), after = any_between(1, 20),
            count = one_time_in(6) ? 1 : any_between(1, 40);
    bool wraps = one_time_in(2);
    tl_tensor *indices =
        input((tl_dtype)any_between(TL_I8, TL_I64),
              TL_INTS(one_time_in(2) ? before : 1, count, one_time_in(2) ? after : 1));
    picking p = picking_of(operand(dtype, TL_INTS(before, size, after)),
                           refilled(indices, wraps ? -size : 0, size - 1, 1), wraps);
    gpu_case offsets = offsets_case(&p);
    check_agrees(&offsets, __FILE__, __LINE__);
    assert_ok(run_emulated(&offsets));

    tl_ints shape = tl_shape(p.base);
    assert_agrees(TL_KERNEL_TAKE, dtype, TL_TENSORS(operand(dtype, shape)),
                  TL_TENSORS(p.base, p.offsets));
    tl_tensors inputs = TL_TENSORS(
        one_time_in(2) ? input(dtype, shape) : scattered_within(dtype, shape), p.offsets);
    assert_agrees(TL_KERNEL_PUT, dtype, TL_TENSORS(p.base), inputs, &(tl_put_params){false});
    assert_agrees(TL_KERNEL_PUT, dtype, TL_TENSORS(p.base), inputs, &(tl_put_params){true},
                  dtype == TL_F32 ? 2e-6 : 1e-14, true);
}

TEST(indexing_agrees_and_the_last_of_repeated_writes_wins)
{
    for_each_seed(400, index_case);
    assert_reached("GPU_ADD_OFFSETS");
    assert_reached("GPU_TAKE");
    assert_reached("GPU_PUT");
}

static void bad_index_case(void)
{
    tl_tensor *target = tl_from_values((const double[]){1, 2, 3}, TL_F64, TL_INTS(1, 3, 1));
    tl_tensor *indices =
        tl_from_values((const int64_t[]){2, INT64_MAX, 1}, TL_I64, TL_INTS(1, 3, 1));
    picking p = picking_of(target, indices, true);
    gpu_case offsets = offsets_case(&p);
    assert_ok(run_emulated(&offsets));
    char text[128];
    assert_int_equal(take_fault(text, sizeof text), TL_ERR_INDEX);
    assert_string_equal(text,
                        "index 9223372036854775807 is out of range for dimension 1 of size 3");
    refilled(indices, 0, 0, 1); /* a good index for another dimension does not mend it */
    assert_ok(run_emulated(&offsets));

    tl_tensor *taken = tl_from_values((const double[]){9, 9, 9}, TL_F64, TL_INTS(1, 3, 1));
    assert_ok(run_emulated(
        &(gpu_case){TL_KERNEL_TAKE, TL_F64, TL_TENSORS(taken), TL_TENSORS(p.base, p.offsets)}));
    assert_close(tl_reshape(taken, TL_INTS(3)), VALUES(3, 0, 2), 0);
    tl_put_params params = {one_time_in(2)};
    tl_tensor *values = tl_reshape(VALUES(10, 20, 30), TL_INTS(1, 3, 1));
    assert_ok(run_emulated(&(gpu_case){TL_KERNEL_PUT, TL_F64, TL_TENSORS(p.base),
                                       TL_TENSORS(values, p.offsets), &params}));
    assert_close(tl_reshape(target, TL_INTS(3)),
                 params.accumulates ? VALUES(1, 32, 13) : VALUES(1, 30, 10), 0);
}

TEST(a_bad_index_is_reported_reads_zero_and_writes_nothing)
{
    for_each_seed(20, bad_index_case);
}

TEST(indexing_an_empty_dimension_fails_at_once)
{
    tl_tensor *offsets = scattered(TL_I64, TL_INTS(2)), *indices = scattered(TL_I64, TL_INTS(2));
    gpu_case c = {TL_KERNEL_ADD_OFFSETS, TL_I64, TL_TENSORS(offsets), TL_TENSORS(indices),
                  &(tl_offset_params){.dim = 1}};
    assert_fails(run_emulated(&c), TL_ERR_INDEX, "dimension 1, which is empty");
}
