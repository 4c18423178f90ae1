#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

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

static int64_t cpus_of(const char *folder)
{
    int64_t quota = read_field(folder, "cpu.max", false);
    int64_t period = read_field(folder, "cpu.max", true);
    if (period <= 0) {
        quota = read_field(folder, "cpu.cfs_quota_us", false);
        period = read_field(folder, "cpu.cfs_period_us", false);
    }
    return quota > 0 && period > 0 ? tl_divide_up(quota, period) : INT64_MAX;
}

static int64_t bytes_of(const char *folder)
{
    static const char *const files[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    int64_t limit = INT64_MAX;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        int64_t bytes = read_field(folder, files[i], false);
        limit = bytes > 0 ? tl_imin(limit, bytes) : limit;
    }
    return limit;
}

int64_t tl_cgroup_limit_under(tl_cgroup_resource resource, const char *root, const char *group)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", root, group);
    for (int64_t limit = INT64_MAX;;) {
        limit = tl_imin(limit, resource == TL_CGROUP_CPUS ? cpus_of(folder) : bytes_of(folder));
        char *last = strrchr(folder, '/');
        if (!last || (size_t)(last - folder) < strlen(root))
            return limit;
        *last = '\0';
    }
}

static bool lists(char *controllers, const char *wanted)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

int64_t tl_cgroup_limit(tl_cgroup_resource resource)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return INT64_MAX;
    const char *controller = resource == TL_CGROUP_CPUS ? "cpu" : "memory";
    int64_t limit = INT64_MAX;
    /* Each line is "id:controllers:path", with no controllers in version 2. */
    for (char line[1024]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *path = line, root[64];
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        bool is_unified = !*controllers;
        snprintf(root, sizeof root, "/sys/fs/cgroup/%s", is_unified ? "." : controller);
        if (is_unified || lists(controllers, controller))
            limit = tl_imin(limit, tl_cgroup_limit_under(resource, root, path));
    }
    fclose(groups);
    return limit;
}
