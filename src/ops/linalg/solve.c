/* Linear algebra on matrices with any leading dimensions, dtype and device. */
#include <float.h>

#include "ops/common/result_layout.h"
#include "ops/linalg/factor.h"
#include "tensor/meta.h"

/* The batch shape, dtype and device that results take from the arguments. */
typedef struct {
    tl_dims leading;
    tl_tensor_options options;
} result_format;

static tl_status format_of(tl_tensor *a, bool must_be_square, result_format *f)
{
    *f = (result_format){0};
    if (!TL_PRESENT(a))
        return tl_failure();
    int ndim = a->layout.ndim;
    if (ndim < 2 || (must_be_square && tl_size(a, -1) != tl_size(a, -2)))
        return tl_fail(TL_ERR_SHAPE, "got shape %s, but needs a %smatrix or a batch of them",
                       tl_shape_string(a).text, must_be_square ? "square " : "");
    if (a->dtype != TL_F32 && a->dtype != TL_F64)
        return tl_fail(TL_ERR_DTYPE, "got %s, but needs float32 or float64",
                       tl_dtype_name(a->dtype));
    *f = (result_format){tl_dims_of((tl_ints){a->layout.shape, ndim - 2}),
                         {a->dtype, a->storage->device}};
    return TL_OK;
}

static tl_dims result_shape(const result_format *f, tl_ints last)
{
    tl_dims shape = f->leading;
    for (int i = 0; i < last.count; i++)
        shape.values[shape.count++] = last.values[i];
    return shape;
}

static tl_ints matrix_shape(const tl_tensor *matrices)
{
    return matrices ? (tl_ints){matrices->layout.shape + matrices->layout.ndim - 2, 2} : TL_NO_INTS;
}

static tl_tensor *as_batch(tl_tensor *matrices, const result_format *f)
{
    tl_dims shape = result_shape(f, matrix_shape(matrices));
    const tl_device *device = tl_is_meta(matrices) ? NULL : &tl_cpu_device;
    tl_tensor *wide = tl_to(matrices, &(tl_tensor_options){TL_F64, device});
    wide = tl_expand(wide, tl_dims_ints(&shape));
    return f->leading.count ? tl_flatten(wide, 0, -3) : tl_unsqueeze(wide, 0);
}

/* Converts a flat float64 batch to the result's format. Each item gets the shape `last`. */
static tl_tensor *to_result_as(tl_tensor *batch, const result_format *f, tl_ints last)
{
    tl_dims shape = result_shape(f, last);
    tl_tensor_options copied = f->options;
    copied.copy = true;
    return tl_to(tl_reshape(batch, tl_dims_ints(&shape)), &copied);
}

static tl_tensor *to_result(tl_tensor *batch, const result_format *f)
{
    return to_result_as(batch, f, matrix_shape(batch));
}

tl_tensors tl_qr(tl_tensor *A, const char *mode)
{
    TL_OPERATOR("qr");
    TL_AUTOCAST(&A);
    result_format f;
    mode = mode ? mode : "reduced";
    bool is_complete = strcmp(mode, "complete") == 0, only_r = strcmp(mode, "r") == 0;
    if (!is_complete && !only_r && strcmp(mode, "reduced") != 0) {
        tl_fail(TL_ERR_ARGUMENT, "mode is \"%s\", but must be reduced, complete or r", mode);
        return TL_FAILED_LIST;
    }
    if (format_of(A, false, &f))
        return TL_FAILED_LIST;
    tl_qr_factors factors = tl_batch_qr(as_batch(tl_as_if_copied(A), &f), is_complete);
    tl_tensor *q =
        only_r ? tl_empty(TL_INTS(0), &f.options) : tl_in_column_major(to_result(factors.q, &f));
    return TL_LIST_RESULT(tl_list_of(TL_TENSORS(q, tl_in_column_major(to_result(factors.r, &f)))));
}

/* B as matrices that fit A. Broadcasts the format's batch shape with B's, and sets whether B held
 * vectors. */
static tl_tensor *right_hand_sides(tl_tensor *A, tl_tensor *B, result_format *f, bool *are_vectors)
{
    const tl_device *device;
    *are_vectors = false;
    if (!TL_PRESENT(B) || tl_check_same_dtype(A, B, "B") ||
        tl_common_device(TL_TENSORS(A, B), &device))
        return NULL;
    *are_vectors = B->layout.ndim == 1 ||
                   tl_ints_equal(tl_shape_of(B), (tl_ints){A->layout.shape, A->layout.ndim - 1});
    tl_tensor *sides = *are_vectors ? tl_unsqueeze(B, -1) : B;
    if (sides &&
        (sides->layout.ndim < 2 || tl_size(sides, -2) != tl_size(A, -2) ||
         !tl_broadcast_with(&f->leading, (tl_ints){sides->layout.shape, sides->layout.ndim - 2})))
        return tl_fail_null(TL_ERR_SHAPE,
                            "A is %s and B is %s, but they need as many rows, and leading "
                            "dimensions that broadcast",
                            tl_shape_string(A).text, tl_shape_string(B).text);
    return sides;
}

static tl_tensor *to_solution(tl_tensor *x, const result_format *f, bool are_vectors)
{
    if (!x)
        return NULL;
    return are_vectors ? to_result_as(x, f, TL_INTS(tl_size(x, 1)))
                       : tl_in_column_major(to_result(x, f));
}

/* Gives `x` PyTorch's strides: LAPACK returns a solution in the first rows of a right-hand side
 * that has at least `rows`. */
static tl_tensor *to_padded_solution(tl_tensor *x, int64_t rows, const result_format *f,
                                     bool are_vectors)
{
    if (!x)
        return NULL;
    int64_t used = tl_size(x, 1);
    tl_tensor *padded = tl_pad(x, TL_INTS(0, 0, 0, tl_imax(rows - used, 0)), NULL, 0);
    return tl_unlink_view(
        tl_narrow(to_solution(padded, f, are_vectors), are_vectors ? -1 : -2, 0, used));
}

tl_tensor *tl_solve(tl_tensor *A, tl_tensor *B, bool left)
{
    TL_OPERATOR("solve");
    TL_AUTOCAST(&A, &B);
    result_format f;
    bool are_vectors;
    if (format_of(A, true, &f) || !TL_PRESENT(B))
        return NULL;
    if (!left && B->layout.ndim < 2)
        return tl_fail_null(TL_ERR_SHAPE, "B is %s, but for X A = B it must hold matrices",
                            tl_shape_string(B).text);
    if (!left) {
        /* Leading dimensions of 1 keep the matrices from being taken for a batch of vectors. */
        tl_tensor *sides = tl_transposed(B);
        while (sides && sides->layout.ndim < A->layout.ndim)
            sides = tl_unsqueeze(sides, 0);
        return TL_RESULT(tl_unlink_view(tl_transposed(tl_solve(tl_transposed(A), sides, true))));
    }
    tl_tensor *sides = right_hand_sides(A, B, &f, &are_vectors);
    if (!sides)
        return NULL;
    tl_tensor *x = tl_batch_solve(as_batch(A, &f), as_batch(sides, &f));
    return TL_RESULT(tl_in_column_major(to_solution(x, &f, are_vectors)));
}

tl_tensor *tl_inverse(tl_tensor *A)
{
    TL_OPERATOR("inv");
    TL_AUTOCAST(&A);
    result_format f;
    if (format_of(A, true, &f))
        return NULL;
    tl_tensor *inverse = tl_batch_inverse(as_batch(tl_as_if_copied(A), &f));
    return TL_RESULT(tl_in_column_major(to_result(inverse, &f)));
}

tl_tensor *tl_det(tl_tensor *A)
{
    TL_OPERATOR("det");
    result_format f;
    if (format_of(A, true, &f))
        return NULL;
    return TL_RESULT(to_result_as(tl_batch_determinants(as_batch(A, &f)).value, &f, TL_NO_INTS));
}

tl_tensors tl_slogdet(tl_tensor *A)
{
    TL_OPERATOR("slogdet");
    result_format f;
    if (format_of(A, true, &f))
        return TL_FAILED_LIST;
    tl_determinants found = tl_batch_determinants(as_batch(A, &f));
    return TL_LIST_RESULT(tl_list_of(TL_TENSORS(to_result_as(found.sign, &f, TL_NO_INTS),
                                                to_result_as(found.logarithm, &f, TL_NO_INTS))));
}

tl_tensor *tl_logdet(tl_tensor *input)
{
    TL_OPERATOR("logdet");
    tl_tensors parts = tl_slogdet(input);
    if (parts.count < 0)
        return NULL;
    return TL_RESULT(
        tl_where(tl_lt(parts.items[0], tl_integer(0)), tl_number(NAN), parts.items[1]));
}

static tl_tensor *to_result_rows(tl_tensor *rows, const result_format *f)
{
    return rows ? to_result_as(rows, f, TL_INTS(rows->layout.shape[2])) : NULL;
}

tl_tensor *tl_svdvals(tl_tensor *A)
{
    TL_OPERATOR("svdvals");
    TL_AUTOCAST(&A);
    result_format f;
    return format_of(A, false, &f) ? NULL
                                   : TL_RESULT(to_result_rows(tl_batch_svd(as_batch(A, &f)).s, &f));
}

/* A mask of the singular values above the cutoff. */
static tl_tensor *significant(tl_tensor *s, double rcond)
{
    return tl_gt(s, tl_mul(tl_slice(s, 2, TL_NO_INT, TL_INT(1), 1), tl_number(rcond)));
}

tl_tensor *tl_pinverse(tl_tensor *input, double rcond)
{
    TL_OPERATOR("pinverse");
    TL_AUTOCAST(&input);
    result_format f;
    if (format_of(input, false, &f))
        return NULL;
    tl_tensor *a = as_batch(input, &f);
    tl_svd_factors factors = tl_batch_svd(a);
    return TL_RESULT(
        to_result(tl_batch_pseudo_inverse(a, factors, significant(factors.s, rcond)), &f));
}

typedef struct {
    const char *name;
    bool gives_residuals, gives_rank, gives_singular_values;
} lstsq_driver;

static const lstsq_driver *driver_named(const char *name)
{
    static const lstsq_driver drivers[] = {
        {"gelsy", false, true, false},
        {"gels", true, false, false},
        {"gelsd", true, true, true},
        {"gelss", true, true, true},
    };
    for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++)
        if (!name || strcmp(name, drivers[i].name) == 0)
            return &drivers[i];
    return tl_fail_null(TL_ERR_ARGUMENT,
                        "driver is \"%s\", but must be gels, gelsy, gelsd or gelss", name);
}

tl_tensors tl_lstsq(tl_tensor *A, tl_tensor *B, tl_optional_real rcond, const char *driver)
{
    TL_OPERATOR("lstsq");
    TL_AUTOCAST(&A, &B);
    result_format f;
    bool are_vectors, is_full_rank;
    const lstsq_driver *how = format_of(A, false, &f) ? NULL : driver_named(driver);
    tl_tensor *sides = how ? right_hand_sides(A, B, &f, &are_vectors) : NULL;
    if (!sides)
        return TL_FAILED_LIST;
    int64_t rows = tl_size(A, -2), columns = tl_size(A, -1);
    double epsilon = A->dtype == TL_F32 ? FLT_EPSILON : DBL_EPSILON;
    double lowest =
        rcond.given ? fmax(rcond.value, epsilon) : epsilon * (double)tl_imax(rows, columns);

    tl_tensor *a = as_batch(A, &f), *b = as_batch(sides, &f);
    tl_svd_factors factors = tl_batch_svd(tl_detach(a));
    tl_tensor *counts = significant(factors.s, how->gives_rank ? lowest : 0);
    tl_tensor *x = tl_matmul(tl_batch_pseudo_inverse(a, factors, counts), b);
    if (tl_read_bool(tl_all(counts, TL_NO_INTS, false), &is_full_rank))
        return TL_FAILED_LIST;

    tl_tensor *residuals = tl_empty(TL_INTS(0), &f.options);
    if (how->gives_residuals && is_full_rank && rows > columns)
        residuals = to_result_rows(
            tl_sum_over(tl_square(tl_sub(tl_matmul(a, x), b)), TL_INTS(1), true, TL_F64), &f);
    tl_tensor *rank = how->gives_rank
                          ? to_result_as(tl_count_nonzero(counts, TL_INTS(2)), &f, TL_NO_INTS)
                          : tl_empty(TL_INTS(0), &f.options);
    tl_tensor *values = how->gives_singular_values ? to_result_rows(factors.s, &f)
                                                   : tl_empty(TL_INTS(0), &f.options);
    return TL_LIST_RESULT(tl_list_of(TL_TENSORS(to_padded_solution(x, rows, &f, are_vectors),
                                                residuals, tl_cast(rank, TL_I64), values)));
}
