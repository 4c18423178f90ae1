#include "device/launch/adapter.h"

#include "base/error.h"
#include "base/integers.h"
#include "cpu/kernels.h"
#include "device/diagnostics/watch.h"

/* Describes the memory of `model` as dense in `layout`, and says whether it really is. */
static bool describe_as_dense(tl_dense_array *dense, const tl_array *model, tl_layout_set layout)
{
    dense->array = *model;
    dense->array.strides = dense->strides;
    bool moves_channels = layout == TL_TAKES_CHANNELS_LAST && model->ndim > 2, is_dense = true;
    int64_t stride = 1;
    for (int place = model->ndim - 1; place >= 0; place--) {
        int dim = !moves_channels || place == 0 ? place : place == model->ndim - 1 ? 1 : place + 1;
        dense->strides[dim] = stride;
        is_dense &= model->shape[dim] == 1 || model->strides[dim] == stride;
        stride *= model->shape[dim];
    }
    return is_dense;
}

static tl_status acquire(const tl_device *device, tl_dense_array *dense)
{
    size_t bytes = (size_t)dense->array.numel * tl_dtype_size(dense->array.dtype);
    tl_status status = device->driver ? device->acquire(device, &dense->buffer, bytes)
                                      : tl_buffer_acquire(&dense->buffer, bytes);
    dense->array.data = dense->buffer.data;
    return status;
}

static void release(const tl_device *device, tl_dense_array *dense)
{
    if (!device->driver)
        tl_buffer_release(&dense->buffer);
    else if (dense->buffer.data)
        device->release(device, &dense->buffer);
}

tl_status tl_dense_like(tl_dense_array *dense, const tl_array *model, tl_dtype dtype)
{
    describe_as_dense(dense, model, TL_TAKES_ROW_MAJOR);
    dense->array.dtype = dtype;
    return acquire(&tl_cpu_device, dense);
}

static tl_status copy_on(const tl_device *device, const tl_array *to, const tl_array *from)
{
    tl_kernel_call call = {TL_KERNEL_COPY, to->dtype, 1, 2, (tl_array[]){*to, *from}};
    return device->driver ? device->driver->run(device, &call, 0) : tl_cpu_run(&call);
}

tl_status tl_copy_array(const tl_array *to, const tl_array *from)
{
    return copy_on(&tl_cpu_device, to, from);
}

static tl_status adapt(tl_adapter *adapter, int index, tl_layout_set layouts)
{
    const tl_array *given = &adapter->original->arrays[index];
    tl_dense_array *dense = &adapter->dense[index];
    if (layouts & TL_TAKES_CHANNELS_LAST && describe_as_dense(dense, given, TL_TAKES_CHANNELS_LAST))
        return TL_OK;
    if (layouts & TL_TAKES_ROW_MAJOR && describe_as_dense(dense, given, TL_TAKES_ROW_MAJOR))
        return TL_OK;
    TL_TRY(acquire(adapter->device, dense));
    if (index < adapter->call.output_count)
        return TL_OK;
    double start = tl_now();
    TL_TRY(copy_on(adapter->device, &dense->array, given));
    tl_log_copy(adapter->who, "from", given, start);
    return TL_OK;
}

static void begin(tl_adapter *adapter, const tl_device *device, const char *who,
                  const tl_kernel_call *call, tl_layout_set layouts)
{
    *adapter = (tl_adapter){.call = *call, .device = device, .who = who, .original = call};
    adapter->call.arrays = adapter->arrays;
    for (int i = 0; i < call->array_count && adapter->status == TL_OK; i++) {
        if (call->arrays[i].data)
            adapter->status = adapt(adapter, i, layouts);
        adapter->arrays[i] = adapter->dense[i].array;
    }
}

void tl_adapter_begin(tl_adapter *adapter, const char *who, const tl_kernel_call *call,
                      tl_layout_set layouts)
{
    begin(adapter, &tl_cpu_device, who, call, layouts);
}

tl_status tl_adapter_end(tl_adapter *adapter)
{
    tl_status status = adapter->status;
    for (int i = 0; i < adapter->call.array_count; i++) {
        tl_dense_array *dense = &adapter->dense[i];
        if (status == TL_OK && i < adapter->call.output_count && dense->buffer.data) {
            double start = tl_now();
            status = copy_on(adapter->device, &adapter->original->arrays[i], &dense->array);
            tl_log_copy(adapter->who, "to", &adapter->original->arrays[i], start);
        }
        release(adapter->device, dense);
    }
    return status;
}

tl_status tl_run_adapted(const tl_device *device, const char *who, const tl_kernel_call *call,
                         tl_layout_set layouts, tl_adapted_kernel *kernel, void *context)
{
    tl_adapter adapter;
    begin(&adapter, device, who, call, layouts);
    if (adapter.status == TL_OK)
        adapter.status = kernel(&adapter.call, context);
    return tl_adapter_end(&adapter);
}
