/* The matrix product by its definition. Reals are summed in double, and integers wrap. */
#include "cpu/reference.h"
#include "kernel/matmul.h"
#include "tensor/dtype.h"

typedef struct {
    char *data;
    int64_t row_step, column_step; /* in bytes */
    tl_dtype dtype;
} matrix;

static matrix matrix_at(const tl_array *array, int64_t index)
{
    if (!array->data)
        return (matrix){0};
    int64_t size = (int64_t)tl_dtype_size(array->dtype);
    const int64_t *strides = array->strides + array->ndim - 2;
    return (matrix){(char *)array->data + tl_matrix_offset(array, index) * size, strides[0] * size,
                    strides[1] * size, array->dtype};
}

static void *element(matrix m, int64_t row, int64_t column)
{
    return m.data + row * m.row_step + column * m.column_step;
}

static double real_at(matrix m, int64_t row, int64_t column)
{
    return tl_load_real(element(m, row, column), m.dtype);
}

static void real_entry(const matrix m[4], int64_t i, int64_t j, int64_t depth)
{
    double sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += real_at(m[TL_MATMUL_A], i, k) * real_at(m[TL_MATMUL_B], k, j);
    if (m[TL_MATMUL_ADDEND].data)
        sum += real_at(m[TL_MATMUL_ADDEND], i, j);
    tl_store_real(element(m[TL_MATMUL_OUT], i, j), m[TL_MATMUL_OUT].dtype, sum);
}

static void integer_entry(const matrix m[4], int64_t i, int64_t j, int64_t depth)
{
    tl_dtype dtype = m[TL_MATMUL_OUT].dtype;
    uint64_t sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += (uint64_t)tl_load_integer(element(m[TL_MATMUL_A], i, k), dtype) *
               (uint64_t)tl_load_integer(element(m[TL_MATMUL_B], k, j), dtype);
    if (m[TL_MATMUL_ADDEND].data)
        sum += (uint64_t)tl_load_integer(element(m[TL_MATMUL_ADDEND], i, j), dtype);
    tl_store_integer(element(m[TL_MATMUL_OUT], i, j), dtype, (int64_t)sum);
}

static tl_status matmul(const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[TL_MATMUL_OUT];
    int last = out->ndim - 1;
    int64_t rows = out->shape[last - 1], columns = out->shape[last];
    int64_t depth = call->arrays[TL_MATMUL_A].shape[last];
    for (int64_t index = 0; index < out->numel / (rows * columns); index++) {
        matrix m[4] = {0};
        for (int i = 0; i < call->array_count; i++)
            m[i] = matrix_at(&call->arrays[i], index);
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                (tl_is_floating(call->dtype) ? real_entry : integer_entry)(m, i, j, depth);
    }
    return TL_OK;
}

void tl_install_reference_matmul(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_MATMUL] = matmul;
}
