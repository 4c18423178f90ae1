/* Moving bytes between the host and a device. */
#ifndef TALLOW_DEVICE_LAUNCH_TRANSFER_H
#define TALLOW_DEVICE_LAUNCH_TRANSFER_H

#include <tallow/types.h>

/* Exactly one of the two devices is the CPU. `may_lag` is as in device/modules/driver.h. */
tl_status tl_transfer(const tl_device *destination, void *to, const tl_device *source,
                      const void *from, size_t bytes, bool may_lag);

#endif
