/* The contract between the library and a module.
 *
 * A module links against nothing of tallow's. It exports one tl_backend named `tallow_module`, and
 * calls the library only through the tl_library passed to `start`. */
#ifndef TALLOW_DEVICE_MODULES_MODULE_H
#define TALLOW_DEVICE_MODULES_MODULE_H

#include <stdatomic.h>

#include "base/origin.h"
#include "base/parallel.h"
#include "device/modules/driver.h"
#include "device/modules/manifest.h"

/* Incremented whenever anything here, or a header in src/kernel, changes its layout or meaning. */
enum { TL_MODULE_VERSION = 7 };

/* Bits of a set of dense layouts. */
typedef enum {
    TL_TAKES_ANY_STRIDES = 0,
    TL_TAKES_ROW_MAJOR = 1,
    TL_TAKES_CHANNELS_LAST = 2,
} tl_layout_set;

/* A convolution algorithm for the CPU. Its `estimate` and `plan` see the caller's strides. Its
 * `pack` and `run` see each array in one of `layouts`, copied there if need be. */
typedef struct {
    tl_conv_algorithm algorithm;
    tl_layout_set layouts;
} tl_backend_conv;

/* The operator and source line on whose behalf a thread is working. Strings are static, or NULL. */
typedef struct {
    const char *operator_name;
    const char *node_name; /* in a backward pass; the origin is then that of its forward call */
    tl_origin origin;
} tl_caller;

typedef tl_status tl_adapted_kernel(const tl_kernel_call *call, void *context);

/* Lives as long as the process. */
typedef struct {
    tl_status (*fail)(tl_status kind, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
    tl_status (*acquire)(tl_buffer *buffer, size_t bytes);
    void (*release)(tl_buffer *buffer);
    tl_kernel *run_on_cpu, *run_reference;
    bool (*is_deterministic)(void);
    bool (*is_benchmarking)(void);
    /* A named switch of switches.c, to read at any later time. NULL, with an error, if unknown. */
    const atomic_bool *(*find_switch)(const char *name);
    /* tl_parallel_tasks(), with subnormal numbers taken as zero. A module starts no threads. */
    void (*run_tasks)(int threads, int64_t count, tl_task_body *body, void *context);
    const tl_module_manifest *(*manifest_named)(const char *name);
    /* For TALLOW_VERBOSE: reports a copy of `array` that began at the time `start`. */
    double (*now)(void);
    void (*log_copy)(const char *who, const char *direction, const tl_array *array, double start);
    void (*log_call)(const char *who, const tl_kernel_call *call, double start);
    /* Runs `kernel` on `call`, whose arrays are on `device`, after copying them to
     * `layouts` where needed. See device/launch/adapter.h. */
    tl_status (*run_adapted)(const tl_device *device, const char *who, const tl_kernel_call *call,
                             tl_layout_set layouts, tl_adapted_kernel *kernel, void *context);
    tl_conv_operands (*conv_operands)(const tl_kernel_call *call);
    tl_conv_description (*describe_conv)(const tl_kernel_call *call);
    const tl_kernel_traits *(*kernel_traits)(tl_kernel_id id);
    /* For queued work: record the caller at launch, and report a later failure in its name. */
    tl_caller (*current_caller)(void);
    tl_status (*fail_late)(const tl_caller *caller, tl_status kind, const char *message);
} tl_library;

typedef struct {
    int version;      /* TL_MODULE_VERSION; these two fields stay first in every version */
    int kernel_count; /* TL_KERNEL_COUNT */
    const char *name; /* letters, digits and underscores */
    /* Called once, before anything below is read. A failure becomes the reason for its absence. */
    tl_status (*start)(const tl_library *library);
    const char *summary;                  /* a few words for the configuration report */
    const char *(*fact)(const char *key); /* for tl_backend_fact(); NULL for an unknown key */
    /* Gives the module's devices, in the order of their indexes, or fails with the reason for there
     * being none. It may be called at any time, and must always give the same result. */
    tl_status (*find_devices)(const tl_device **devices, int *count);
    const tl_backend_conv *convs;
    int conv_count;
    /* A table for a higher layer, which declares its type, such as a communicator's functions. */
    const void *services;
} tl_backend;

#define TL_MODULE_HEADER .version = TL_MODULE_VERSION, .kernel_count = TL_KERNEL_COUNT

TL_API extern const tl_backend tallow_module;

#endif
