/* cuBLAS takes a batch of column-major matrices at a constant stride, each input perhaps
 * transposed. That covers nearly all strides as they are. Any other array is packed in scratch
 * memory. */
#include "matmul.h"

#include <cublas_v2.h>
#include <limits.h>

#include "kernel/matmul.h"
#include "tensor/dtype.h"

typedef struct {
    void *data;
    int64_t rows, columns, row_stride, column_stride, batch_stride;
} matrices;

/* A handle serves one thread at a time. */
static struct {
    pthread_mutex_t lock;
    cublasHandle_t handle;
} handles[MAX_GPUS];

__attribute__((constructor)) static void make_locks(void)
{
    for (int i = 0; i < MAX_GPUS; i++)
        pthread_mutex_init(&handles[i].lock, NULL);
}

static matrices transposed(matrices m)
{
    return (matrices){m.data, m.columns, m.rows, m.column_stride, m.row_stride, m.batch_stride};
}

static int64_t leading_dimension(matrices m)
{
    return m.columns == 1 ? m.rows : m.column_stride;
}

static bool is_column_major(matrices m)
{
    int64_t leading = leading_dimension(m);
    return (m.rows == 1 || m.row_stride == 1) && leading >= m.rows && leading <= INT_MAX;
}

/* Whether cuBLAS can take the array without a copy. */
static bool as_matrices(const tl_array *array, matrices *m)
{
    int last = array->ndim - 1;
    *m = (matrices){array->data, array->shape[last - 1], array->shape[last],
                    array->strides[last - 1], array->strides[last]};
    int64_t inner_count = 1;
    for (int dim = last - 2; dim >= 0; inner_count *= array->shape[dim--]) {
        if (inner_count == 1 && array->shape[dim] > 1)
            m->batch_stride = array->strides[dim];
        else if (array->shape[dim] > 1 && array->strides[dim] != m->batch_stride * inner_count)
            return false;
    }
    return m->batch_stride >= 0 && (is_column_major(*m) || is_column_major(transposed(*m)));
}

/* The matrices of an output must not interleave. */
static bool are_disjoint(matrices m)
{
    m = is_column_major(m) ? m : transposed(m);
    return m.batch_stride == 0 || m.batch_stride >= leading_dimension(m) * m.columns;
}

static tl_status copy(gpu_work *work, const tl_array *to, const tl_array *from)
{
    return gpu_run_own(
        work, &(tl_kernel_call){TL_KERNEL_COPY, to->dtype, 1, 2, (tl_array[]){*to, *from}});
}

/* Moves `array`, but not its values, to row-major scratch memory. */
static tl_status relocate(gpu_work *work, tl_array *array, int64_t strides[TL_MAX_DIMS])
{
    int64_t stride = 1;
    for (int dim = array->ndim - 1; dim >= 0; stride *= array->shape[dim--])
        strides[dim] = stride;
    size_t bytes;
    if (__builtin_mul_overflow((size_t)array->numel, tl_element_bytes(array->dtype), &bytes))
        bytes = SIZE_MAX;
    array->strides = strides;
    array->data = tl_cuda_scratch(&work->launch, bytes);
    return array->data ? TL_OK : TL_ERR_MEMORY;
}

static cublasStatus_t make_handle(gpu *self, cublasHandle_t *handle)
{
    cublasHandle_t made;
    cublasStatus_t status = cublasCreate(&made);
    if (status) { /* it allocates, and does not reliably report running out */
        gpu_empty_cache(self);
        status = cublasCreate(&made);
    }
    if (status)
        return status;
    status = cublasSetStream(made, self->stream);
    if (!status) /* or the parts of a split sum would be added in half precision */
        status = cublasSetMathMode(made, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (status)
        cublasDestroy(made);
    else
        *handle = made;
    return status;
}

static cudaDataType data_type(tl_dtype dtype)
{
    switch (dtype) {
    case TL_F16: return CUDA_R_16F;
    case TL_BF16: return CUDA_R_16BF;
    case TL_F64: return CUDA_R_64F;
    default: return CUDA_R_32F;
    }
}

/* `dtype` is that of all three arrays. */
static cublasStatus_t gemm(const gpu_work *work, cublasHandle_t handle, tl_dtype dtype,
                           const matrices m[3], int count, bool adds)
{
    static const double doubles[] = {0, 1};
    static const float floats[] = {0, 1};
    matrices c = m[TL_MATMUL_OUT], a = m[TL_MATMUL_A], b = m[TL_MATMUL_B];
    if (!is_column_major(c)) {
        c = transposed(c);
        a = transposed(m[TL_MATMUL_B]);
        b = transposed(m[TL_MATMUL_A]);
    }
    bool flips_a = !is_column_major(a), flips_b = !is_column_major(b), is_wide = dtype == TL_F64;
    bool uses_tf32 = dtype == TL_F32 && work->settings.allows_matmul_tf32;
    cudaDataType type = data_type(dtype);
    cublasComputeType_t compute = is_wide     ? CUBLAS_COMPUTE_64F
                                  : uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                              : CUBLAS_COMPUTE_32F;
    const void *alpha = is_wide ? (const void *)&doubles[1] : &floats[1];
    const void *beta = is_wide ? (const void *)&doubles[adds] : &floats[adds];
    return cublasGemmStridedBatchedEx(
        handle, flips_a ? CUBLAS_OP_T : CUBLAS_OP_N, flips_b ? CUBLAS_OP_T : CUBLAS_OP_N,
        (int)c.rows, (int)c.columns, (int)a.columns, alpha, a.data, type,
        (int)leading_dimension(flips_a ? transposed(a) : a), a.batch_stride, b.data, type,
        (int)leading_dimension(flips_b ? transposed(b) : b), b.batch_stride, beta, c.data, type,
        (int)leading_dimension(c), c.batch_stride, count, compute, CUBLAS_GEMM_DEFAULT);
}

static tl_status call_cublas(gpu_work *work, tl_dtype dtype, const matrices m[3], int count,
                             bool adds)
{
    int index = work->gpu->index;
    pthread_mutex_lock(&handles[index].lock);
    cublasHandle_t *handle = &handles[index].handle;
    cublasStatus_t status = *handle ? CUBLAS_STATUS_SUCCESS : make_handle(work->gpu, handle);
    if (!status)
        status = gemm(work, *handle, dtype, m, count, adds);
    if (status == CUBLAS_STATUS_ALLOC_FAILED && *handle) {
        gpu_empty_cache(work->gpu);
        status = gemm(work, *handle, dtype, m, count, adds);
    }
    pthread_mutex_unlock(&handles[index].lock);
    if (!status)
        return TL_OK;
    const matrices *a = &m[TL_MATMUL_A], *b = &m[TL_MATMUL_B];
    return library->fail(status == CUBLAS_STATUS_ALLOC_FAILED ? TL_ERR_MEMORY : TL_ERR_BACKEND,
                         "cuBLAS failed on %s, in %d products of [%" PRId64 ", %" PRId64
                         "] and [%" PRId64 ", %" PRId64 "]: %s",
                         work->gpu->name, count, a->rows, a->columns, b->rows, b->columns,
                         cublasGetStatusString(status));
}

tl_status gpu_multiply(gpu_work *work, const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[TL_MATMUL_OUT], *a = &call->arrays[TL_MATMUL_A];
    int64_t rows = out->shape[out->ndim - 2], columns = out->shape[out->ndim - 1];
    int64_t count = out->numel / rows / columns;
    bool fits = (rows | columns | count | a->shape[a->ndim - 1]) <= INT_MAX;
    bool has_one_dtype = a->dtype == out->dtype && call->arrays[TL_MATMUL_B].dtype == out->dtype;
    if (!fits || !has_one_dtype || !tl_is_floating(out->dtype))
        return gpu_run_own(work, call);

    matrices m[3];
    tl_array arrays[3];
    int64_t strides[3][TL_MAX_DIMS];
    for (int i = 0; i < 3; i++) {
        arrays[i] = call->arrays[i];
        if (as_matrices(&arrays[i], &m[i]) && (i != TL_MATMUL_OUT || are_disjoint(m[i])))
            continue;
        TL_TRY(relocate(work, &arrays[i], strides[i]));
        if (i != TL_MATMUL_OUT)
            TL_TRY(copy(work, &arrays[i], &call->arrays[i]));
        as_matrices(&arrays[i], &m[i]);
    }
    const tl_array *result = &arrays[TL_MATMUL_OUT];
    bool adds = call->array_count > TL_MATMUL_ADDEND && call->arrays[TL_MATMUL_ADDEND].data;
    if (adds)
        TL_TRY(copy(work, result, &call->arrays[TL_MATMUL_ADDEND]));
    TL_TRY(call_cublas(work, out->dtype, m, (int)count, adds));
    return result->data == out->data ? TL_OK : copy(work, out, result);
}
