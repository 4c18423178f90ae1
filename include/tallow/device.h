/* Devices other than the CPU, such as "cuda:0".
 *
 * A tensor gets to one through the `device` of tl_tensor_options, in a creation function, tl_to()
 * or tl_module_to(). A GPU queues its work. So a fault in the data, such as a bad index, is
 * reported by the next call that waits for the GPU, with the line that queued the work.
 *
 * On "meta", tensors have shapes and no memory. Operators run there, forward and backward, and
 * whatever needs a value fails with TL_ERR_UNSUPPORTED.
 *
 * A NULL device passes its failure on. Where a number is the result, a failure gives -1. */
#ifndef TALLOW_DEVICE_H
#define TALLOW_DEVICE_H

#include <tallow/tensor.h>

/** The device called `name`: "cpu", "meta", "cuda:1", or "cuda" for this thread's current GPU.
 * Check the result before it goes into options, where NULL would mean the default device.
 *
 * @python _device_named(name)
 */
TL_API const tl_device *tl_device_named(const char *name);

/** NULL stands for the CPU in these two. The index is 1 for "cuda:1", and -1 if there is none. */
TL_API const char *tl_device_name(const tl_device *device);
TL_API int tl_device_index(const tl_device *device);

/** How many devices of a `type` such as "cuda" can be used. Never fails: where it gives 0,
 * tl_device_named() says why.
 *
 * @python _device_count(type)
 */
TL_API int tl_device_count(const char *type);

/** Makes `device` this thread's current device of its type. The default is index 0.
 *
 * @python _set_device(device)
 */
TL_API tl_status tl_set_device(const tl_device *device);

/** Waits for the device's work, and fails with the first fault that it met.
 *
 * @python _synchronize(device)
 */
TL_API tl_status tl_synchronize(const tl_device *device);

/** How many copies between the host and any device this process has made.
 *
 * @python backends.transfer_count()
 */
TL_API int64_t tl_transfer_count(void);

/** A copy of a CPU tensor in memory that a GPU reads and writes without waiting, when tl_copy_() is
 * told `non_blocking`. The tensor itself if it is there already. The copy has no history.
 *
 * @python _pin_memory(input)
 */
TL_API tl_tensor *tl_pin_memory(tl_tensor *input);

/** Whether the tensor lies in memory from tl_pin_memory().
 *
 * @python Tensor.is_pinned(input)
 */
TL_API bool tl_is_pinned(const tl_tensor *input);

/** As tl_from_memory(), for the caller's memory on any device. */
TL_API tl_tensor *tl_from_device_memory(const tl_device *device, void *first, tl_dtype dtype,
                                        tl_ints shape, const tl_memory_options *options);

/* The rest needs a GPU, and fails with TL_ERR_DEVICE for any other device. */

/** The maker's name for the hardware.
 *
 * @python _device_model(device)
 */
TL_API const char *tl_device_model(const tl_device *device);

/** A number about the device. In bytes: "allocated" to tensors and workspaces, "reserved" from the
 * driver, "peak_allocated", "peak_reserved", "free" and "total". Also "major" and "minor" of the
 * compute capability, and "multiprocessors".
 *
 * @python _device_figure(device, name)
 */
TL_API int64_t tl_device_figure(const tl_device *device, const char *name);

/** Makes the peaks of tl_device_figure() start again from the present figures.
 *
 * @python _reset_device_peaks(device)
 */
TL_API tl_status tl_reset_device_peaks(const tl_device *device);

/** Returns the freed memory that tallow keeps for reuse to the driver.
 *
 * @python _empty_device_cache(device)
 */
TL_API tl_status tl_empty_device_cache(const tl_device *device);

/** The cudaStream_t that holds all of tallow's work on the device; 0 after a failure. It keeps
 * order with CUDA's legacy default stream, in both directions.
 *
 * @python _device_stream(device)
 */
TL_API uint64_t tl_device_stream(const tl_device *device);

/** Makes what is queued on another cudaStream_t from now on wait for tallow's work so far.
 *
 * @python _make_stream_wait(device, stream)
 */
TL_API tl_status tl_make_stream_wait(const tl_device *device, uint64_t stream);

/** Marks the present end of the device's queue. Gives the event's number, to be released.
 *
 * @python _record_event(device)
 */
TL_API int tl_record_event(const tl_device *device);

/** Whether the work before the event is done, after waiting for it if `waits`.
 *
 * @python _query_event(device, event, waits)
 */
TL_API bool tl_query_event(const tl_device *device, int event, bool waits);

/** Milliseconds between two events that are done; NaN after a failure.
 *
 * @python _time_events(device, start, end)
 */
TL_API double tl_time_events(const tl_device *device, int start, int end);

/** Gives an event's number back, for reuse.
 *
 * @python _release_event(device, event)
 */
TL_API void tl_release_event(const tl_device *device, int event);

#endif
