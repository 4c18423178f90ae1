#include "device/modules/registry.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "cpu/kernels.h"
#include "cpu/support/blocking.h"
#include "device/conv/choice.h"
#include "device/diagnostics/late_error.h"
#include "device/diagnostics/watch.h"
#include "device/launch/adapter.h"
#include "device/modules/services.h"
#include "device/modules/switches.h"

enum { MAX_NAME_LENGTH = 31, ABSENCES_KEPT = 8, REASON_BYTES = 768 };

typedef struct {
    char name[MAX_NAME_LENGTH + 1], reason[REASON_BYTES];
} absence;

/* A module is published by raising the count and is never unloaded, so readers take no lock. */
static const tl_backend *modules[TL_MAX_MODULES];
static atomic_int module_count;

static absence absences[ABSENCES_KEPT]; /* a ring buffer of the latest failed loads */
static unsigned absence_count;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static void lock_registry(void)
{
    pthread_mutex_lock(&loading);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&loading);
}

static const tl_library library = {
    .fail = tl_fail,
    .acquire = tl_buffer_acquire,
    .release = tl_buffer_release,
    .run_on_cpu = tl_run_on_cpu,
    .run_reference = tl_cpu_run_reference,
    .is_deterministic = tl_is_deterministic,
    .is_benchmarking = tl_is_benchmarking,
    .find_switch = tl_find_switch,
    .run_tasks = tl_run_tasks,
    .manifest_named = tl_manifest_named,
    .now = tl_now,
    .log_copy = tl_log_copy,
    .log_call = tl_log_call,
    .run_adapted = tl_run_adapted,
    .conv_operands = tl_conv_operands_of,
    .describe_conv = tl_describe_conv,
    .kernel_traits = tl_kernel_traits_of,
    .current_caller = tl_current_caller,
    .fail_late = tl_fail_late,
};

/* The folder of the file that holds this code: the library, the extension or a static program. */
static char library_folder[PATH_MAX];

/* Runs at load time, before a chdir() can invalidate a relative path. */
__attribute__((constructor)) static void find_library_folder(void)
{
    Dl_info symbol;
    struct link_map *file;
    bool is_shared =
        dladdr1(library_folder, &symbol, (void **)&file, RTLD_DL_LINKMAP) && file->l_name[0];
    char *slash = realpath(is_shared ? file->l_name : "/proc/self/exe", library_folder)
                      ? strrchr(library_folder, '/')
                      : NULL;
    *(slash ? slash : library_folder) = '\0';
    pthread_atfork(lock_registry, unlock_registry, unlock_registry);
}

static bool is_module_name(const char *name)
{
    size_t length = 0;
    while (name && (isalnum((unsigned char)name[length]) || name[length] == '_'))
        length++;
    return length > 0 && length <= MAX_NAME_LENGTH && !name[length];
}

const tl_backend *tl_backend_at(int index)
{
    return index < module_count ? modules[index] : NULL;
}

static const tl_backend *find_loaded(const char *name)
{
    for (int i = 0; i < module_count; i++)
        if (strcmp(modules[i]->name, name) == 0)
            return modules[i];
    return NULL;
}

static const absence *find_absence(const char *name)
{
    for (int i = 0; i < ABSENCES_KEPT; i++)
        if (strcmp(absences[i].name, name) == 0)
            return &absences[i];
    return NULL;
}

static bool refuse(char reason[REASON_BYTES], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static bool refuse(char reason[REASON_BYTES], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, REASON_BYTES, format, arguments);
    va_end(arguments);
    return false;
}

void tl_put_error_back(tl_error *earlier)
{
    if (earlier)
        tl_restore_error(earlier);
    else
        tl_clear_error();
    tl_release(earlier);
}

static bool start(const tl_backend *module, char reason[REASON_BYTES])
{
    tl_error *earlier = tl_retain(tl_last_error());
    bool has_started = !module->start || module->start(&library) == TL_OK ||
                       refuse(reason, "%s", tl_error_message(tl_last_error()));
    tl_put_error_back(earlier);
    return has_started;
}

static bool admit(const tl_backend *module, char reason[REASON_BYTES])
{
    if (!module)
        return refuse(reason, "it is not a module: it defines no tallow_module");
    if (module->version != TL_MODULE_VERSION || module->kernel_count != TL_KERNEL_COUNT)
        return refuse(reason,
                      "it was built for interface %d with %d kernels, but this library has "
                      "interface %d with %d",
                      module->version, module->kernel_count, TL_MODULE_VERSION, TL_KERNEL_COUNT);
    if (!is_module_name(module->name))
        return refuse(reason, "its name is not 1 to %d letters, digits or underscores",
                      MAX_NAME_LENGTH);
    const tl_backend *same_name = find_loaded(module->name);
    if (same_name)
        return same_name == module ||
               refuse(reason, "another module called %s is loaded", module->name);
    if (module_count == TL_MAX_MODULES)
        return refuse(reason, "%d modules are loaded, which is the limit", TL_MAX_MODULES);
    int conv_count = module->conv_count;
    for (int i = 0; i < module_count; i++)
        conv_count += modules[i]->conv_count;
    if (conv_count > TL_MAX_MODULE_CONVS)
        return refuse(reason, "modules would add %d convolution algorithms, but may add %d",
                      conv_count, TL_MAX_MODULE_CONVS);
    if (!start(module, reason))
        return false;
    modules[module_count] = module;
    module_count++;
    return true;
}

static bool add_remedy(const char *name, bool has_file, char reason[REASON_BYTES])
{
    const char *remedy = name ? tl_module_remedy(name, has_file) : NULL;
    size_t length = strlen(reason);
    if (remedy)
        snprintf(reason + length, REASON_BYTES - length, "; %s", remedy);
    return false;
}

/* The caller holds the lock. `name` may be NULL. A refused file stays mapped, since its code may
 * have left threads or exit handlers behind. */
static bool load(const char *path, const char *name, char reason[REASON_BYTES])
{
    if (access(path, F_OK) != 0) {
        refuse(reason, "there is no file %s", path);
        return add_remedy(name, false, reason);
    }
    /* A module may bring libgomp, which under OMP_PROC_BIND pins the thread that loads it. */
    cpu_set_t before, after;
    bool knows_cpus = sched_getaffinity(0, sizeof before, &before) == 0;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (knows_cpus && !sched_getaffinity(0, sizeof after, &after) && !CPU_EQUAL(&before, &after))
        sched_setaffinity(0, sizeof before, &before);
    if (handle)
        return admit(dlsym(handle, "tallow_module"), reason);
    refuse(reason, "%s", dlerror());
    return add_remedy(name, true, reason);
}

tl_status tl_load_backend(const char *path)
{
    TL_OPERATOR("load_module");
    if (!path || !*path || strlen(path) >= PATH_MAX)
        return tl_fail(TL_ERR_VALUE, "the path must have 1 to %d characters", PATH_MAX - 1);
    /* Given no slash, the system would search its own folders. */
    char anchored[PATH_MAX + 2], reason[REASON_BYTES];
    snprintf(anchored, sizeof anchored, "%s%s", strchr(path, '/') ? "" : "./", path);
    lock_registry();
    bool is_loaded = load(anchored, NULL, reason);
    unlock_registry();
    return is_loaded ? TL_OK : tl_fail(TL_ERR_BACKEND, "cannot use %s: %s", path, reason);
}

/* The caller holds the lock. Gives the reason if the module stays absent. */
static const tl_backend *look_for(const char *name, char reason[REASON_BYTES])
{
    const absence *known = find_absence(name);
    if (known) {
        refuse(reason, "%s", known->reason);
    } else if (!find_loaded(name)) {
        char path[PATH_MAX + 64];
        snprintf(path, sizeof path, "%s/tallow_%s.so", library_folder, name);
        if (load(path, name, reason) && !find_loaded(name))
            refuse(reason, "%s holds a module of another name", path);
        if (!find_loaded(name)) {
            absence *record = &absences[absence_count++ % ABSENCES_KEPT];
            snprintf(record->name, sizeof record->name, "%s", name);
            refuse(record->reason, "%s", reason);
        }
    }
    return find_loaded(name);
}

static const tl_backend *module_or_reason(const char *name, char reason[REASON_BYTES])
{
    if (!is_module_name(name)) {
        refuse(reason, "no module can have that name");
        return NULL;
    }
    const tl_backend *module = find_loaded(name);
    if (module)
        return module;
    lock_registry();
    module = look_for(name, reason);
    unlock_registry();
    return module;
}

const tl_backend *tl_backend_named(const char *name)
{
    char reason[REASON_BYTES];
    return module_or_reason(name, reason);
}

bool tl_backend_is_futile(const char *name)
{
    return is_module_name(name) && !find_loaded(name) && tl_module_lacks_driver(name);
}

bool tl_has_backend(const char *name)
{
    return tl_backend_named(name) != NULL;
}

void tl_describe_modules(tl_text *text)
{
    lock_registry();
    for (int i = 0; i < module_count; i++) {
        Dl_info file = {0};
        dladdr(modules[i], &file);
        tl_text_add(text, "module %s: %s, from %s\n", modules[i]->name,
                    modules[i]->summary ? modules[i]->summary : "loaded", file.dli_fname);
    }
    for (int i = 0; i < ABSENCES_KEPT; i++)
        if (absences[i].name[0] && !find_loaded(absences[i].name))
            tl_text_add(text, "module %s: absent: %s\n", absences[i].name, absences[i].reason);
    unlock_registry();
}

const tl_backend *tl_require_backend(const char *name, tl_status kind, const char *context)
{
    char reason[REASON_BYTES];
    const tl_backend *module = module_or_reason(name, reason);
    return module ? module : tl_fail_null(kind, "%s: %s", context, reason);
}

const void *tl_backend_services(const char *name)
{
    char context[MAX_NAME_LENGTH + 32];
    snprintf(context, sizeof context, "the %s module is absent", name);
    const tl_backend *module = tl_require_backend(name, TL_ERR_BACKEND, context);
    if (module && !module->services)
        tl_fail(TL_ERR_BACKEND, "the %s module offers no services", name);
    return module ? module->services : NULL;
}

const char *tl_backend_fact(const char *name, const char *key)
{
    const tl_backend *module = tl_backend_named(name);
    const char *fact = module && module->fact && key ? module->fact(key) : NULL;
    return fact ? fact : "";
}
