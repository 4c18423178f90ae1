/* The modules that are loaded, and why others are not. */
#ifndef TALLOW_DEVICE_MODULES_REGISTRY_H
#define TALLOW_DEVICE_MODULES_REGISTRY_H

#include <tallow/error.h>

#include "base/text.h"
#include "device/modules/module.h"

enum { TL_MAX_MODULES = 16, TL_MAX_MODULE_CONVS = TL_MAX_CONV_ALGORITHMS / 4 };

/* The public name of the device type that tl_pin_memory() and tl_config() take for "the GPU". */
#define TL_DEFAULT_GPU_TYPE "cuda"

/* The module called `name`, loaded from the library's folder at the first request; else NULL.
 * Leaves the thread's error alone. */
const tl_backend *tl_backend_named(const char *name);

/* Whether the module is not loaded, and would find no device if it were. Its vendor's libraries can
 * take hundreds of megabytes. */
bool tl_backend_is_futile(const char *name);

/* As tl_backend_named(), but absence is an error of `kind`, worded "context: reason". */
const tl_backend *tl_require_backend(const char *name, tl_status kind, const char *context);

/* Makes `earlier`, which may be NULL, the thread's error again, and releases that reference. */
void tl_put_error_back(tl_error *earlier);

/* The loaded modules, oldest first; NULL past the last. */
const tl_backend *tl_backend_at(int index);

/* Adds a line for each module that is loaded or was looked for. */
void tl_describe_modules(tl_text *text);

#endif
