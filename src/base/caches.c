#include "base/caches.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

typedef struct {
    char text[1024];
} attribute;

/* Empty if the file is missing. */
static attribute read_attribute(const char *folder, int index, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/index%d/%s", folder, index, name);
    attribute value = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return value;
    if (!fgets(value.text, sizeof value.text, file))
        value.text[0] = '\0';
    fclose(file);
    return value;
}

/* The set bits of a hexadecimal CPU mask, such as "00000000,00000101". */
static int count_cpus(const char *mask)
{
    int count = 0;
    for (; *mask; mask++)
        count += __builtin_popcountl(strtoul((char[]){*mask, '\0'}, NULL, 16));
    return count;
}

tl_cache_sizes tl_read_cache_sizes(const char *folder)
{
    tl_cache_sizes sizes = {0};
    for (int index = 0;; index++) {
        long level = strtol(read_attribute(folder, index, "level").text, NULL, 10);
        if (level <= 0)
            return sizes;
        if (strstr(read_attribute(folder, index, "type").text, "Instruction"))
            continue;
        int64_t kibibytes = strtoll(read_attribute(folder, index, "size").text, NULL, 10);
        int64_t bytes = tl_imin(tl_imax(kibibytes, 0), INT32_MAX) << 10;
        int sharers = count_cpus(read_attribute(folder, index, "shared_cpu_map").text);
        if (level <= 2)
            *(level == 1 ? &sizes.l1 : &sizes.l2) = bytes / tl_imax(sharers, 1);
        else if (level == 3)
            sizes.l3 = bytes;
    }
}

tl_cache_sizes tl_detect_cache_sizes(void)
{
    return tl_read_cache_sizes("/sys/devices/system/cpu/cpu0/cache");
}
