/* The configuration report. */
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <tallow/backends.h>
#include <tallow/runtime.h>

#include "base/cpu.h"
#include "base/error.h"
#include "device/modules/registry.h"

#ifdef __clang__
#define COMPILER "clang " __clang_version__
#else
#define COMPILER "gcc " __VERSION__
#endif

static void describe_cpu(tl_text *text)
{
    char line[256], model[128] = "unknown model";
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "model name : %127[^\n]", model) == 1)
            break;
    if (file)
        fclose(file);
    tl_cpu_features has = tl_detect_cpu_features();
    tl_text_add(text, "cpu: %s\ncpu features:%s%s%s%s\n", model, has.avx512 ? " avx512" : "",
                has.avx2 ? " avx2" : "", has.neon ? " neon" : "",
                has.avx512 || has.avx2 || has.neon ? "" : " none that tallow uses");
}

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static void describe_environment(tl_text *text)
{
    for (char **variable = environ; variable && *variable; variable++) {
        bool is_relevant = starts_with(*variable, "TALLOW_") || starts_with(*variable, "OMP_") ||
                           starts_with(*variable, "GOMP_");
        for (const char *const *prefix = tl_module_environment_prefixes; *prefix; prefix++)
            is_relevant |= starts_with(*variable, *prefix);
        if (is_relevant)
            tl_text_add(text, "environment: %s\n", *variable);
    }
}

/* The model of each of a module's GPUs, or the reason why it has none. */
static void describe_gpus_of(tl_text *text, const tl_backend *module)
{
    const tl_device *devices;
    int count;
    if (!tl_device_named(module->name) || module->find_devices(&devices, &count)) {
        tl_text_add(text, "%s: %s\n", module->name, tl_error_message(tl_last_error()));
        return;
    }
    for (const tl_device *gpu = devices; gpu < devices + count && gpu->driver->accelerator; gpu++) {
        const char *model = tl_device_model(gpu);
        tl_text_add(text, "%s: %s\n", gpu->name, model ? model : tl_error_message(tl_last_error()));
    }
}

static void describe_gpus(tl_text *text)
{
    tl_error *earlier = tl_retain(tl_last_error());
    tl_backend_named(TL_DEFAULT_GPU_TYPE);
    const tl_backend *module;
    for (int i = 0; (module = tl_backend_at(i)); i++)
        if (module->find_devices)
            describe_gpus_of(text, module);
    tl_put_error_back(earlier);
}

static const char *on_or_off(bool mode)
{
    return mode ? "on" : "off";
}

const char *tl_config(void)
{
    /* A bad setting must not keep the report from showing it. */
    const char *algorithms = tl_available_conv_algorithms();
    if (!algorithms && tl_last_status() == TL_ERR_MEMORY)
        return NULL;
    const char *preferred = tl_preferred_conv_algorithm();
    struct utsname system = {0};
    uname(&system);

    tl_text text = {0};
    tl_text_add(&text, "tallow: %s\ncompiler: %s\n", tl_version(), COMPILER);
    tl_text_add(&text, "system: %s %s %s\n", system.sysname, system.release, system.machine);
    describe_cpu(&text);
    tl_text_add(&text, "instruction set: %s, of: %s\n", tl_isa(), tl_available_isas());
    tl_text_add(&text, "threads: %d, for %d usable cpus\n", tl_num_threads(), tl_usable_cpus());
    tl_text_add(&text, "convolution algorithms: %s\npreferred algorithm: %s\n",
                algorithms ? algorithms : tl_error_message(tl_last_error()),
                *preferred ? preferred : "none");
    tl_text_add(&text, "deterministic: %s\nbenchmark: %s\n", on_or_off(tl_is_deterministic()),
                on_or_off(tl_is_benchmarking()));
    for (const tl_module_manifest *const *m = tl_module_manifests; *m; m++)
        tl_text_add(&text, "%s: %s\n", (*m)->name, (*m)->is_enabled() ? "allowed" : "forbidden");
    tl_text_add(&text, "verbose: %s\nguard: %s\ncheck: %s\nfusion: %s\n",
                on_or_off(tl_is_verbose()), on_or_off(tl_is_guarded()), on_or_off(tl_is_checked()),
                on_or_off(tl_is_fusion_enabled()));
    describe_gpus(&text);
    tl_has_backend("mpi"); /* a module is listed once it has been looked for */
    tl_describe_modules(&text);
    describe_environment(&text);
    return tl_text_finish(&text);
}
