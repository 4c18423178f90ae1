#include "device/meta.h"

#include "device/modules/driver.h"

static void release(const tl_device *self, tl_buffer *buffer)
{
}

static tl_status upload(const tl_device *self, void *to, const void *from_host, size_t bytes,
                        bool may_lag)
{
    return TL_OK;
}

static tl_status download(const tl_device *self, void *to_host, const void *from, size_t bytes,
                          bool may_lag)
{
    return tl_refuse_meta();
}

static tl_status run(const tl_device *self, const tl_kernel_call *call, unsigned host_values)
{
    return TL_OK;
}

static bool takes_half(const tl_device *self, const tl_kernel_call *call)
{
    return true;
}

static const struct tl_driver driver = {upload, download, run, .takes_batches = true,
                                        .takes_half = takes_half};

const tl_device tl_meta_device = {"meta", -1, tl_acquire_nothing, release, &driver};
