#include "base/cpu.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/integers.h"
#include "base/settings.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Older versions of Clang do not know this feature in __builtin_cpu_supports(). */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

tl_cpu_features tl_detect_cpu_features(void)
{
    __builtin_cpu_init();
    return (tl_cpu_features){
        .avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c(),
        .avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                  has_f16c(),
    };
}
#elif defined(__aarch64__)
tl_cpu_features tl_detect_cpu_features(void)
{
    return (tl_cpu_features){.neon = true};
}
#else
tl_cpu_features tl_detect_cpu_features(void)
{
    return (tl_cpu_features){0};
}
#endif

static int find_openmp(struct dl_phdr_info *file, size_t size, void *path)
{
    const char *name = basename(file->dlpi_name);
    if (!strstr(name, "libgomp") && !strstr(name, "libomp") && !strstr(name, "libiomp"))
        return 0;
    *(const char **)path = file->dlpi_name;
    return 1;
}

/* With OMP_PROC_BIND, an OpenMP runtime in the program pins the main thread to one place, and new
 * threads inherit that mask. Only the runtime still knows the other CPUs. */
static bool add_openmp_places(cpu_set_t *cpus)
{
    const char *path = NULL;
    if (tl_setting("OMP_PROC_BIND") || tl_setting("OMP_PLACES") || tl_setting("GOMP_CPU_AFFINITY"))
        dl_iterate_phdr(find_openmp, (void *)&path);
    void *runtime = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!runtime)
        return false;
    int (*count_places)(void) = dlsym(runtime, "omp_get_num_places");
    int (*count_cpus)(int place) = dlsym(runtime, "omp_get_place_num_procs");
    void (*list_cpus)(int place, int *ids) = dlsym(runtime, "omp_get_place_proc_ids");
    int places = count_places && count_cpus && list_cpus ? count_places() : 0;
    for (int place = 0; place < places; place++) {
        int ids[CPU_SETSIZE], count = count_cpus(place);
        if (count > CPU_SETSIZE)
            continue;
        list_cpus(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET(ids[i], cpus);
    }
    dlclose(runtime);
    return places > 0;
}

bool tl_cpus_beyond_openmp_place(cpu_set_t *cpus)
{
    return sched_getaffinity(0, sizeof *cpus, cpus) == 0 && add_openmp_places(cpus);
}

int tl_usable_cpus(void)
{
    cpu_set_t allowed;
    int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        add_openmp_places(&allowed);
        cpus = CPU_COUNT(&allowed);
    }
    return (int)tl_imin(tl_imax(cpus, 1), tl_cgroup_limit(TL_CGROUP_CPUS));
}
