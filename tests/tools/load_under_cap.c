/* load_under_cap MEGABYTES FILE...: reads each file by its suffix, with only so many more addresses
 * to use, and prints a line about it. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <tallow/io.h>
#include <tallow/tallow.h>

static bool cap_addresses(long megabytes)
{
    tl_empty(TL_INTS(1 << 20), NULL); /* the allocator has now reserved its addresses */
    char pages[32];
    FILE *usage = fopen("/proc/self/statm", "r");
    if (!usage || !fgets(pages, sizeof pages, usage) || fclose(usage))
        return false;
    rlim_t cap = (rlim_t)(strtol(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + (megabytes << 20));
    return setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}) == 0;
}

static bool load(const char *path)
{
    const char *suffix = strrchr(path, '.');
    if (strcmp(suffix, ".safetensors") == 0)
        return tl_load_safetensors(path, NULL).items;
    return strcmp(suffix, ".npy") == 0 ? tl_load_npy(path) : tl_load_idx(path);
}

int main(int argc, char **argv)
{
    if (argc < 2 || !cap_addresses(strtol(argv[1], NULL, 10)))
        return 2;
    for (int i = 2; i < argc; i++) {
        tl_scope scope = tl_scope_open();
        if (load(argv[i]))
            puts("loaded");
        else
            printf("%s: %s\n",
                   tl_last_status() == TL_ERR_FORMAT   ? "format"
                   : tl_last_status() == TL_ERR_MEMORY ? "memory"
                                                       : "other",
                   tl_error_message(tl_last_error()));
        tl_scope_close(scope);
    }
    return 0;
}
