/* A product out = a b is whichever pass of convolution finds its operands channels-last:
 *
 *     pass              a               b               the pixels
 *     forward           x, row-major    w transposed    the rows of out
 *     input gradient    y, row-major    w               the rows of out
 *     weight gradient   y transposed    x, row-major    the terms of each sum */
#include "device/conv/product.h"

#include <tallow/backends.h>

#include "base/error.h"
#include "device/conv/choice.h"
#include "kernel/matmul.h"
#include "tensor/dtype.h"

/* A smaller product would not repay asking for estimates. */
enum { MIN_PRODUCTS = 1 << 20, DIMS = 2 + TL_CONV_AXES };

typedef struct {
    int64_t size, stride;
} axis;

/* It points into itself: do not move. */
typedef struct {
    tl_kernel_call call;
    tl_conv conv;
    tl_array arrays[TL_CONV_ARRAYS];
    const tl_array *matrices[TL_CONV_ARRAYS]; /* that each of those is a view of */
    int64_t shapes[TL_CONV_ARRAYS][DIMS], strides[TL_CONV_ARRAYS][DIMS];
} view;

static axis rows_of(const tl_array *array)
{
    return (axis){array->shape[array->ndim - 2], array->strides[array->ndim - 2]};
}

static axis columns_of(const tl_array *array)
{
    return (axis){array->shape[array->ndim - 1], array->strides[array->ndim - 1]};
}

static void add_array(view *v, int index, const tl_array *matrices, int ndim, const axis *axes)
{
    int64_t numel = 1;
    for (int dim = 0; dim < ndim; dim++) {
        numel *= v->shapes[index][dim] = axes[dim].size;
        v->strides[index][dim] = axes[dim].stride;
    }
    v->matrices[index] = matrices;
    v->arrays[index] = (tl_array){matrices->data, matrices->dtype,  ndim,
                                  numel,          v->shapes[index], v->strides[index]};
}

static void add_image(view *v, int index, const tl_array *matrices, axis pixels, axis channels)
{
    add_array(v, index, matrices, DIMS, (axis[]){{1, 0}, channels, {1, 0}, {1, 0}, pixels});
}

static void add_filter(view *v, int index, const tl_array *matrices, axis outputs, axis inputs)
{
    add_array(v, index, matrices, DIMS, (axis[]){outputs, inputs, {1, 0}, {1, 0}, {1, 0}});
}

/* `bias` is an addend whose rows are alike, or NULL. */
static void view_as_conv(view *v, const tl_array *arrays, const tl_array *bias)
{
    const tl_array *out = &arrays[TL_MATMUL_OUT], *a = &arrays[TL_MATMUL_A],
                   *b = &arrays[TL_MATMUL_B];
    *v = (view){{TL_KERNEL_CONV_FORWARD, TL_F32, 1, TL_CONV_ARRAYS, v->arrays, &v->conv}};
    bool is_gradient = !bias && columns_of(b).stride == 1;
    if (is_gradient && rows_of(a).stride == 1) {
        v->call.id = TL_KERNEL_CONV_WEIGHT_GRAD;
        add_filter(v, TL_CONV_RESULT, out, rows_of(out), columns_of(out));
        add_image(v, TL_CONV_WEIGHT_GRAD_X, b, rows_of(b), columns_of(b));
        add_image(v, TL_CONV_WEIGHT_GRAD_Y, a, columns_of(a), rows_of(a));
    } else {
        v->call.id = is_gradient ? TL_KERNEL_CONV_INPUT_GRAD : TL_KERNEL_CONV_FORWARD;
        add_image(v, TL_CONV_RESULT, out, rows_of(out), columns_of(out));
        add_image(v, TL_CONV_SOURCE, a, rows_of(a), columns_of(a));
        add_filter(v, TL_CONV_FILTER, b, is_gradient ? rows_of(b) : columns_of(b),
                   is_gradient ? columns_of(b) : rows_of(b));
    }
    if (bias)
        add_array(v, TL_CONV_BIAS, bias, 1, (axis[]){columns_of(bias)});
    tl_conv_operands o = tl_conv_operands_of(&v->call);
    int64_t pixels = o.x->shape[DIMS - 1];
    v->conv = (tl_conv){.rank = 1,
                        .batch = 1,
                        .groups = 1,
                        .in_channels = o.w->shape[1],
                        .out_channels = o.w->shape[0],
                        .input = {1, 1, pixels},
                        .kernel = {1, 1, 1},
                        .output = {1, 1, pixels},
                        .stride = {1, 1, 1},
                        .dilation = {1, 1, 1}};
}

tl_status tl_offer_product(const tl_kernel_call *call)
{
    const tl_array *out = &call->arrays[TL_MATMUL_OUT],
                   *addend = tl_optional_array(call, TL_MATMUL_ADDEND);
    int64_t elements = rows_of(out).size * columns_of(out).size;
    double products = (double)elements * (double)columns_of(&call->arrays[TL_MATMUL_A]).size;
    if ((products < MIN_PRODUCTS && !*tl_preferred_conv_algorithm()) ||
        (addend && rows_of(addend).stride != 0))
        return TL_ERR_UNSUPPORTED;
    view v;
    view_as_conv(&v, call->arrays, addend);
    for (int64_t index = 0; index < out->numel / elements; index++) {
        for (int i = 0; i < TL_CONV_ARRAYS && v.matrices[i]; i++) {
            int64_t size = (int64_t)tl_dtype_size(v.matrices[i]->dtype);
            v.arrays[i].data =
                (char *)v.matrices[i]->data + tl_matrix_offset(v.matrices[i], index) * size;
        }
        TL_TRY(tl_run_conv_in_module(&v.call));
    }
    return TL_OK;
}
