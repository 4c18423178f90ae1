/* The tuned matrix product against the reference. */
#include "base/error.h"
#include "base/memory.h"
#include "cpu/kernels.h"
#include "kernel/conv.h"
#include "kernel/matmul.h"
#include "support/strided.h"
#include "tensor/dtype.h"

typedef struct {
    strided *out, *a, *b, *addend;
} problem;

static tl_status multiply(tl_kernel *kernel, const problem *p, strided *out)
{
    tl_array arrays[] = {out->array, p->a->array, p->b->array,
                         p->addend ? p->addend->array : (tl_array){0}};
    poison_strided(out);
    return kernel(
        &(tl_kernel_call){TL_KERNEL_MATMUL, tl_compute_dtype(out->array.dtype), 1, 4, arrays});
}

static strided *like_output(const problem *p, layout_kind layout)
{
    return new_strided(tl_compute_dtype(p->out->array.dtype),
                       (tl_ints){p->out->shape, p->out->array.ndim}, layout);
}

static problem dense_problem(int64_t rows, int64_t columns, int64_t depth)
{
    return (problem){new_strided(TL_F32, TL_INTS(rows, columns), ROW_MAJOR),
                     new_strided(TL_F32, TL_INTS(rows, depth), ROW_MAJOR),
                     new_strided(TL_F32, TL_INTS(depth, columns), ROW_MAJOR)};
}

static strided *random_matrices(tl_dtype dtype, tl_ints batch, int64_t rows, int64_t columns,
                                layout_kind wildest)
{
    int64_t shape[STRIDED_DIMS];
    memcpy(shape, batch.values, (size_t)batch.count * sizeof *shape);
    shape[batch.count] = rows;
    shape[batch.count + 1] = columns;
    return new_strided(dtype, (tl_ints){shape, batch.count + 2},
                       (layout_kind)any_between(0, wildest));
}

static problem random_problem(tl_dtype dtype)
{
    static const int64_t limits[] = {1, 4, 20, 20, 70, 300, 3000};
    tl_ints batch = {(int64_t[]){any_between(1, 3), any_between(1, 2)}, (int)any_between(0, 2)};
    int64_t sizes[3];
    do
        for (int i = 0; i < 3; i++)
            sizes[i] = any_between(0, 4) ? any_between(1, limits[any_between(0, 6)])
                                         : 16 * any_between(1, 4);
    while (sizes[0] * sizes[1] * sizes[2] > usual_or_small(1000000, 100000) >> batch.count);
    problem p = {0};
    p.out = random_matrices(dtype, batch, sizes[0], sizes[1], SCRAMBLED);
    p.a = random_matrices(dtype, batch, sizes[0], sizes[2], REPEATING);
    p.b = random_matrices(dtype, batch, sizes[2], sizes[1], REPEATING);
    if (any_between(0, 1))
        p.addend = random_matrices(dtype, batch, sizes[0], sizes[1], REPEATING);
    return p;
}

TEST(random_products_agree_with_the_reference)
{
    int threads = tl_num_threads();
    for (int64_t seed = 0; seed < cases_to_run(600); seed++) {
        tl_scope scope = tl_scope_open();
        restart_choices((uint64_t)seed);
        problem p = random_problem(any_between(0, 2) ? TL_F32 : TL_F64);
        strided *expected = like_output(&p, ROW_MAJOR);
        assert_ok(multiply(tl_cpu_run_reference, &p, expected));
        assert_ok(tl_set_num_threads((int)any_between(1, 3)));
        tl_set_deterministic(any_between(0, 1));
        for (int isa = 0; use_tuned_isa(isa); isa++) {
            assert_ok(multiply(tl_cpu_run, &p, p.out));
            if (!strided_agrees(p.out, expected, p.out->array.dtype == TL_F32 ? 2e-5 : 1e-13))
                fail_msg("seed %" PRId64 " on %s", seed, tl_isa());
        }
        tl_scope_close(scope);
    }
    tl_set_deterministic(false);
    assert_ok(tl_set_num_threads(threads));
}

/* A is shared in the first, and B in the second. The third reads B in place, but for its end. */
LARGE_TEST(operands_that_span_many_blocks_agree_with_the_reference)
{
    const int64_t sizes[][3] = {{70, 272, 600}, {200, 81, 600}, {20, 1101, 600}};
    for (int i = 0; i < 2 * TL_COUNT_OF(sizes); i++) {
        tl_scope scope = tl_scope_open();
        int64_t rows = sizes[i / 2][0], columns = sizes[i / 2][1], depth = sizes[i / 2][2];
        problem p = dense_problem(rows, columns, depth);
        if (i < 2) {
            p.a->strides[0] = 1;
            p.a->strides[1] = rows;
        }
        strided *expected = like_output(&p, ROW_MAJOR);
        assert_ok(multiply(tl_cpu_run_reference, &p, expected));
        tl_set_deterministic(i % 2);
        for (int isa = 0; use_tuned_isa(isa); isa++) {
            assert_ok(multiply(tl_cpu_run, &p, p.out));
            assert_true(strided_agrees(p.out, expected, 2e-5));
        }
        tl_scope_close(scope);
    }
    tl_set_deterministic(false);
}

static strided *magnitudes_of(const strided *s)
{
    if (!s)
        return NULL;
    strided *sizes = new_strided(TL_F32, (tl_ints){s->shape, s->array.ndim}, ROW_MAJOR);
    for (int64_t i = 0; i < s->array.numel; i++)
        strided_set(sizes, i, fabs(strided_get(s, i)));
    return sizes;
}

TEST(half_precision_products_are_rounded_once)
{
    int threads = tl_num_threads();
    for (int64_t seed = 0; seed < cases_to_run(600) / 2; seed++) {
        tl_scope scope = tl_scope_open();
        restart_choices((uint64_t)seed);
        problem p = random_problem(seed % 2 ? TL_BF16 : TL_F16);
        strided **widened = (strided * *[]){&p.out, &p.a, &p.b}[any_between(0, 2)];
        if (one_time_in(4))
            *widened = new_strided(TL_F32, (tl_ints){(*widened)->shape, (*widened)->array.ndim},
                                   ROW_MAJOR);
        strided *expected = like_output(&p, ROW_MAJOR), *terms = like_output(&p, ROW_MAJOR);
        problem sizes = {terms, magnitudes_of(p.a), magnitudes_of(p.b), magnitudes_of(p.addend)};
        assert_ok(multiply(tl_cpu_run_reference, &p, expected));
        assert_ok(multiply(tl_cpu_run, &sizes, terms));
        assert_ok(tl_set_num_threads((int)any_between(1, 3)));
        tl_set_deterministic(any_between(0, 1));
        for (int isa = 0; use_tuned_isa(isa); isa++) {
            assert_ok(multiply(tl_cpu_run, &p, p.out));
            bool agrees = strided_agrees(p.out, expected, 2e-5);
            for (int64_t i = 0; i < terms->array.numel; i++) {
                double right = strided_get(expected, i), limit = 2e-5 * strided_get(terms, i);
                limit += tl_rounding_error(p.out->array.dtype, fabs(right) + limit);
                agrees &= fabs(strided_get(p.out, i) - right) <= limit;
            }
            if (!agrees)
                fail_msg("seed %" PRId64 " on %s", seed, tl_isa());
        }
        tl_scope_close(scope);
    }
    tl_set_deterministic(false);
    assert_ok(tl_set_num_threads(threads));
}

TEST(integer_products_wrap)
{
    int8_t a[] = {100, 100, -3, 4}, b[] = {2, 1}, addend[] = {1, 1}, out[2];
    const int64_t square[] = {2, 2}, column[] = {2, 1}, square_strides[] = {2, 1}, ones[] = {1, 1};
    tl_array arrays[] = {{out, TL_I8, 2, 2, column, ones},
                         {a, TL_I8, 2, 4, square, square_strides},
                         {b, TL_I8, 2, 2, column, ones},
                         {addend, TL_I8, 2, 2, column, ones}};
    assert_ok(tl_cpu_run(&(tl_kernel_call){TL_KERNEL_MATMUL, TL_I8, 1, 4, arrays}));
    assert_true(out[0] == 301 - 256 && out[1] == -1);
}

LARGE_TEST(a_deterministic_product_has_the_same_bits_for_any_thread_count)
{
    int threads = tl_num_threads();
    problem p = dense_problem(20, 24, 20000);
    strided *first = like_output(&p, ROW_MAJOR);
    tl_set_deterministic(true);
    for (int count = 1; count <= 5; count++) {
        assert_ok(tl_set_num_threads(count));
        assert_ok(multiply(tl_cpu_run, &p, count == 1 ? first : p.out));
        assert_true(count == 1 || strided_agrees(p.out, first, 0));
    }
    tl_set_deterministic(false);
    assert_ok(tl_set_num_threads(threads));
}

TEST(a_small_product_allocates_nothing)
{
    problem p = dense_problem(4, 16, 16);
    tl_audit_fail_after(0);
    tl_status status = multiply(tl_cpu_run, &p, p.out);
    tl_audit_fail_after(-1);
    assert_ok(status);
    assert_false(tl_audit_fault_fired());
}

static problem swept;

static tl_status multiply_swept(void)
{
    return multiply(tl_cpu_run, &swept, swept.out);
}

LARGE_TEST(a_failed_workspace_is_reported)
{
    swept = dense_problem(200, 300, 400); /* too large to be read in place */
    if (use_tuned_isa(0))
        sweep_allocation_faults(multiply_swept);
}
