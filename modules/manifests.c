/* Part of libtallow, whichever modules are built. */
#include "device/modules/manifest.h"

extern const tl_module_manifest tl_onednn_manifest;

const tl_module_manifest *const tl_module_manifests[] = {&tl_onednn_manifest, NULL};
