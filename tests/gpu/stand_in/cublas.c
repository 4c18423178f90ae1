/* cuBLAS's batched product, as plain loops over column-major matrices. */
#include <cublas_v2.h>
#include <stdlib.h>

#include "stand_in.h"

struct cublasContext {
    cudaStream_t stream;
    cublasMath_t math;
};

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return "cuBLAS's reason";
}

typedef struct {
    const void *data;
    int64_t rows, columns, leading, stride;
    bool is_transposed;
} operand;

static void check(operand m, int count, tl_dtype dtype)
{
    int64_t rows = m.is_transposed ? m.columns : m.rows;
    int64_t columns = m.is_transposed ? m.rows : m.columns;
    REQUIRE(rows > 0 && columns > 0 && m.leading >= rows && m.stride >= 0);
    int64_t reach = (count - 1) * m.stride + (columns - 1) * m.leading + rows;
    REQUIRE(stand_in_is_on_gpu(m.data, (size_t)reach * tl_element_bytes(dtype)));
}

static int64_t place(operand m, int64_t matrix, int64_t row, int64_t column)
{
    return matrix * m.stride +
           (m.is_transposed ? row * m.leading + column : column * m.leading + row);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    bool is_wide = Ctype == CUDA_R_64F;
    tl_dtype dtype = is_wide                ? TL_F64
                     : Ctype == CUDA_R_16F  ? TL_F16
                     : Ctype == CUDA_R_16BF ? TL_BF16
                                            : TL_F32;
    tl_dtype scalar = tl_compute_dtype(dtype);
    operand a = {A, m, k, lda, strideA, transa == CUBLAS_OP_T},
            b = {B, k, n, ldb, strideB, transb == CUBLAS_OP_T}, c = {C, m, n, ldc, strideC};
    REQUIRE(stand_in_is_current(handle->stream) && Atype == Ctype && Btype == Ctype);
    REQUIRE(is_wide == (computeType == CUBLAS_COMPUTE_64F));
    REQUIRE(!tl_is_half(dtype) ||
            (computeType == CUBLAS_COMPUTE_32F &&
             handle->math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    REQUIRE(batchCount == 1 || (batchCount > 1 && strideC >= (int64_t)ldc * n));
    check(a, batchCount, dtype);
    check(b, batchCount, dtype);
    check(c, batchCount, dtype);
    if (computeType == CUBLAS_COMPUTE_32F_FAST_TF32)
        stand_in_called("a product in TF32");

    double scale = stand_in_load(alpha, 0, scalar), kept = stand_in_load(beta, 0, scalar);
    stand_in_count_elements(batchCount * ((int64_t)m * k + (int64_t)k * n + (int64_t)m * n), dtype);
    for (int64_t i = 0; i < (int64_t)batchCount * m * n && !stand_in_is_dry(); i++) {
        int64_t matrix = i / m / n, row = i % m, column = i / m % n;
        double sum = 0;
        for (int j = 0; j < k; j++)
            sum = stand_in_add(sum,
                               stand_in_load(A, place(a, matrix, row, j), dtype) *
                                   stand_in_load(B, place(b, matrix, j, column), dtype),
                               is_wide);
        int64_t at = place(c, matrix, row, column);
        stand_in_store(C, at, dtype,
                       scale * sum + (kept != 0 ? kept * stand_in_load(C, at, dtype) : 0));
    }
    return (cublasStatus_t)stand_in_called(__func__);
}
