/* The contract between the library and a module.
 *
 * A module links against nothing of tallow's. It exports one tl_module named `tallow_module`, and
 * reaches the library only through the table that it is handed. */
#ifndef TALLOW_DEVICE_MODULE_H
#define TALLOW_DEVICE_MODULE_H

#include "kernel/conv_algorithm.h"
#include "tensor/storage.h"

/* Raised whenever anything here, or a header in src/kernel, changes its layout or meaning. */
enum { TL_MODULE_VERSION = 1 };

/* Bits of a set of dense layouts. */
typedef enum {
    TL_TAKES_ANY_STRIDES = 0,
    TL_TAKES_ROW_MAJOR = 1,
    TL_TAKES_CHANNELS_LAST = 2,
} tl_layout_set;

/* A convolution algorithm for the CPU. Its `accepts`, `cost` and `workspace` see the caller's
 * strides. Its passes see each array in one of `layouts`, copied there if need be. */
typedef struct {
    tl_conv_algorithm algorithm;
    tl_layout_set layouts;
} tl_module_conv;

/* Lives as long as the process. */
typedef struct {
    tl_status (*fail)(tl_status kind, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
    tl_status (*acquire)(tl_buffer *buffer, size_t bytes);
    void (*release)(tl_buffer *buffer);
    tl_kernel *run_on_cpu, *run_reference;
    bool (*is_deterministic)(void);
    /* Comes before any use of OpenMP's threads, so that a forked child knows to do without. */
    void (*share_threads)(int count);
    /* For TALLOW_VERBOSE: reports a copy of `array` that began at the time `start`. */
    double (*now)(void);
    void (*log_copy)(const char *who, const char *direction, const tl_array *array, double start);
} tl_library;

typedef struct {
    int version;      /* TL_MODULE_VERSION; these two fields stay first in every version */
    int kernel_count; /* TL_KERNEL_COUNT */
    const char *name; /* letters, digits and underscores */
    /* Called once, before anything below is read. A failure becomes the reason for its absence. */
    tl_status (*start)(const tl_library *library);
    const char *summary; /* a few words for the configuration report */
    const tl_device *device;
    const tl_module_conv *convs;
    int conv_count;
} tl_module;

#define TL_MODULE_HEADER .version = TL_MODULE_VERSION, .kernel_count = TL_KERNEL_COUNT

TL_API extern const tl_module tallow_module;

#endif
