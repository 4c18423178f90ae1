/* Part of libtallow, whichever modules are built. */
#include "device/modules/manifest.h"

#include <dlfcn.h>
#include <pthread.h>

#include <tallow/runtime.h>

extern const tl_module_manifest tl_onednn_manifest;

const tl_module_manifest *const tl_module_manifests[] = {&tl_onednn_manifest, NULL};

const char *const tl_module_environment_prefixes[] = {"KMP_", "DNNL_", "ONEDNN_", "CUDA_", NULL};

static bool has_nvidia_driver;

static void look_for_nvidia_driver(void)
{
    has_nvidia_driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != NULL;
}

bool tl_module_lacks_driver(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strcmp(name, "cuda") != 0)
        return false;
    pthread_once(&once, look_for_nvidia_driver);
    return !has_nvidia_driver;
}

const char *tl_module_remedy(const char *name, bool has_file)
{
    if (strcmp(name, "cuda") == 0 || strcmp(name, "nccl") == 0)
        return "for Python, `pip install 'tallow[cuda]' tallow_cuda-" TL_VERSION "-*.whl`, in the "
               "folder of tallow's wheels, adds the module and NVIDIA's libraries";
    if (strcmp(name, "onednn") == 0 && has_file)
        return "it needs oneDNN, which `pip install 'tallow[onednn]'` adds to tallow's wheel, and "
               "libgomp (Debian: libgomp1)";
    return NULL;
}
