#include "device/adapter.h"

#include "base/error.h"
#include "base/integers.h"
#include "cpu/kernels.h"
#include "device/watch.h"

/* Describes the memory of `model` as dense in `layout`, and says whether that is so. */
static bool restate(tl_dense_array *dense, const tl_array *model, tl_layout_set layout)
{
    dense->array = *model;
    dense->array.strides = dense->strides;
    bool moves_channels = layout == TL_TAKES_CHANNELS_LAST && model->ndim > 2, is_so = true;
    int64_t stride = 1;
    for (int place = model->ndim - 1; place >= 0; place--) {
        int dim = !moves_channels || place == 0 ? place : place == model->ndim - 1 ? 1 : place + 1;
        dense->strides[dim] = stride;
        is_so &= model->shape[dim] == 1 || model->strides[dim] == stride;
        stride *= model->shape[dim];
    }
    return is_so;
}

static tl_status acquire(tl_dense_array *dense)
{
    size_t bytes = (size_t)dense->array.numel * tl_dtype_size(dense->array.dtype);
    tl_status status = tl_buffer_acquire(&dense->buffer, bytes);
    dense->array.data = dense->buffer.data;
    return status;
}

tl_status tl_dense_like(tl_dense_array *dense, const tl_array *model)
{
    restate(dense, model, TL_TAKES_ROW_MAJOR);
    return acquire(dense);
}

tl_status tl_copy_array(const tl_array *to, const tl_array *from)
{
    return tl_cpu_run(&(tl_kernel_call){TL_KERNEL_COPY, to->dtype, 1, 2, (tl_array[]){*to, *from}});
}

static tl_status adapt(tl_adapter *adapter, int index, tl_layout_set layouts)
{
    const tl_array *given = &adapter->original->arrays[index];
    tl_dense_array *dense = &adapter->dense[index];
    if (layouts & TL_TAKES_CHANNELS_LAST && restate(dense, given, TL_TAKES_CHANNELS_LAST))
        return TL_OK;
    if (layouts & TL_TAKES_ROW_MAJOR && restate(dense, given, TL_TAKES_ROW_MAJOR))
        return TL_OK;
    TL_TRY(acquire(dense));
    if (index < adapter->call.output_count)
        return TL_OK;
    double start = tl_now();
    TL_TRY(tl_copy_array(&dense->array, given));
    tl_log_copy(adapter->who, "from", given, start);
    return TL_OK;
}

void tl_adapter_begin(tl_adapter *adapter, const char *who, const tl_kernel_call *call,
                      tl_layout_set layouts)
{
    *adapter = (tl_adapter){.call = *call, .who = who, .original = call};
    adapter->call.arrays = adapter->arrays;
    for (int i = 0; i < call->array_count && adapter->status == TL_OK; i++) {
        if (call->arrays[i].data)
            adapter->status = adapt(adapter, i, layouts);
        adapter->arrays[i] = adapter->dense[i].array;
    }
}

tl_status tl_adapter_end(tl_adapter *adapter)
{
    tl_status status = adapter->status;
    for (int i = 0; i < adapter->call.array_count; i++) {
        tl_dense_array *dense = &adapter->dense[i];
        if (status == TL_OK && i < adapter->call.output_count && dense->buffer.data) {
            double start = tl_now();
            status = tl_copy_array(&adapter->original->arrays[i], &dense->array);
            tl_log_copy(adapter->who, "to", &adapter->original->arrays[i], start);
        }
        tl_buffer_release(&dense->buffer);
    }
    return status;
}
