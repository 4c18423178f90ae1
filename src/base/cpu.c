#include "base/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"

#if defined(__x86_64__)
tl_cpu_features tl_detect_cpu_features(void)
{
    __builtin_cpu_init();
    return (tl_cpu_features){
        .avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"),
        .avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"),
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

/* The number in a file's first or second field; zero for "max" or a missing file. */
static int64_t read_field(const char *folder, const char *name, bool second)
{
    char path[2 * PATH_MAX], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *field = fgets(line, sizeof line, file);
    fclose(file);
    if (field && second)
        field = strchr(line, ' ');
    return field ? strtoll(field, NULL, 10) : 0;
}

static int quota_of(const char *folder)
{
    int64_t quota = read_field(folder, "cpu.max", false);
    int64_t period = read_field(folder, "cpu.max", true);
    if (period <= 0) {
        quota = read_field(folder, "cpu.cfs_quota_us", false);
        period = read_field(folder, "cpu.cfs_period_us", false);
    }
    return quota > 0 && period > 0 ? (int)tl_lesser(tl_divide_up(quota, period), INT_MAX) : 0;
}

static int tighter(int limit, int other)
{
    return other > 0 && (limit == 0 || other < limit) ? other : limit;
}

int tl_cpu_quota(const char *root, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", root, group);
    int quota = 0;
    for (;;) {
        quota = tighter(quota, quota_of(folder));
        char *last = strrchr(folder, '/');
        if (!last || (size_t)(last - folder) < strlen(root))
            return quota;
        *last = '\0';
    }
}

static int container_quota(void)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return 0;
    int quota = 0;
    /* Each line is "id:controllers:path", with no controllers in version 2. */
    for (char line[1024]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        const char *controllers = strchr(line, ':');
        const char *path = controllers ? strchr(controllers + 1, ':') : NULL;
        if (path == NULL)
            continue;
        if (path == controllers + 1)
            quota = tighter(quota, tl_cpu_quota("/sys/fs/cgroup", path + 1));
        else if (strstr(controllers, "cpu,") || strstr(controllers, "cpu:"))
            quota = tighter(quota, tl_cpu_quota("/sys/fs/cgroup/cpu", path + 1));
    }
    fclose(groups);
    return quota;
}

int tl_usable_cpus(void)
{
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : sysconf(_SC_NPROCESSORS_ONLN);
    return tighter((int)tl_greater(cpus, 1), container_quota());
}
