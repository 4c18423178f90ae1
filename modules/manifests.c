/* Part of libtallow, whichever modules are built. */
#include "device/modules/manifest.h"

extern const tl_module_manifest tl_onednn_manifest;

const tl_module_manifest *const tl_module_manifests[] = {&tl_onednn_manifest, NULL};

const char *const tl_module_environment_prefixes[] = {"KMP_", "DNNL_", "ONEDNN_", "CUDA_", NULL};
