/* What the library knows of a module before loading it.
 *
 * A vendor's library is slow to load and large, so a module of CPU convolutions is loaded only for
 * a job that it would win. Its manifest is written in its own folder, needs nothing of the
 * vendor's, and is linked into libtallow. modules/manifests.c lists them. */
#ifndef TALLOW_DEVICE_MODULES_MANIFEST_H
#define TALLOW_DEVICE_MODULES_MANIFEST_H

#include <string.h>

#include "kernel/conv_algorithm.h"

typedef struct {
    const char *name; /* of the module, and of its algorithm */
    bool (*is_enabled)(void);
    /* As in a tl_conv_plan. INFINITY for a job that is no reason to load the module. */
    double (*conv_cost)(const tl_conv_job *job);
} tl_module_manifest;

/* Ends with NULL. */
extern const tl_module_manifest *const tl_module_manifests[];

/* How the names of the environment variables that modules' libraries read begin. Ends with NULL. */
extern const char *const tl_module_environment_prefixes[];

/* Whether the module's devices need a driver that is not installed. */
bool tl_module_lacks_driver(const char *name);

/* What to install for a module whose file is missing, or else will not load. May be NULL. */
const char *tl_module_remedy(const char *name, bool has_file);

/* NULL if the module has none. */
static inline const tl_module_manifest *tl_manifest_named(const char *name)
{
    const tl_module_manifest *const *manifest = tl_module_manifests;
    while (*manifest && strcmp((*manifest)->name, name) != 0)
        manifest++;
    return *manifest;
}

#endif
