#include "base/region.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/integers.h"

typedef struct {
    uint8_t age;  /* from 1 while kept, and otherwise 0 */
    bool is_lazy; /* the system may take it */
} page;

struct tl_region {
    char *start;
    size_t page_count, mapped_bytes;
    tl_region *next;
    page pages[];
};

static tl_region *regions;
static size_t mapped_bytes, kept_pages, lazy_pages, max_firm_pages;

size_t tl_mapped_bytes(void)
{
    return mapped_bytes;
}

bool tl_keeps_pages(void)
{
    return kept_pages > 0;
}

static size_t index_of(const tl_region *region, const char *address)
{
    return (size_t)(address - region->start) / TL_HUGE_PAGE;
}

static void set_page(page *p, page state)
{
    kept_pages += (state.age > 0) - (p->age > 0);
    lazy_pages += state.is_lazy - p->is_lazy;
    *p = state;
}

static void read_memory_limit(void)
{
    int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    max_firm_pages =
        (size_t)tl_imin(machine / 4, tl_cgroup_limit(TL_CGROUP_BYTES) / 8) / TL_HUGE_PAGE;
}

tl_region *tl_region_map(size_t bytes, char **start)
{
    char *mapped = mmap(NULL, bytes + TL_HUGE_PAGE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapped % TL_HUGE_PAGE, count = bytes / TL_HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    *start = mapped + lead;
    munmap(*start + bytes, TL_HUGE_PAGE - lead);
    tl_region *region = calloc(1, sizeof *region + count * sizeof *region->pages);
    if (!region) {
        munmap(*start, bytes);
        return NULL;
    }
    madvise(*start, bytes, MADV_HUGEPAGE);
    *region = (tl_region){*start, count, bytes, regions};
    regions = region;
    mapped_bytes += bytes;
    read_memory_limit();
    return region;
}

void tl_region_unmap(tl_region *region, char *start, size_t bytes)
{
    tl_region_use(region, start, bytes);
    munmap(start, bytes);
    mapped_bytes -= bytes;
    if ((region->mapped_bytes -= bytes) > 0)
        return;
    tl_region **link = &regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    free(region);
}

void tl_region_use(tl_region *region, char *start, size_t bytes)
{
    for (size_t i = index_of(region, start); i <= index_of(region, start + bytes - 1); i++)
        set_page(&region->pages[i], (page){0});
}

void tl_region_keep(tl_region *region, char *start, size_t bytes)
{
    bool is_lazy = kept_pages - lazy_pages + bytes / TL_HUGE_PAGE > max_firm_pages;
    /* Pages that the system did not need come back without a fault. */
    if (is_lazy && madvise(start, bytes, MADV_FREE) != 0)
        madvise(start, bytes, MADV_DONTNEED);
    for (size_t i = index_of(region, start); i < index_of(region, start + bytes); i++)
        set_page(&region->pages[i], (page){1, is_lazy});
}

bool tl_region_keeps_any(const tl_region *region, const char *start, size_t bytes)
{
    for (size_t i = index_of(region, start); i < index_of(region, start + bytes); i++)
        if (region->pages[i].age)
            return true;
    return false;
}

static void advise_older_than(int age, int advice)
{
    for (tl_region *region = regions; region; region = region->next) {
        for (size_t first = 0, end = 0; first < region->page_count; first = ++end) {
            while (end < region->page_count && region->pages[end].age > age)
                end++;
            if (end > first)
                madvise(region->start + first * TL_HUGE_PAGE, (end - first) * TL_HUGE_PAGE, advice);
        }
    }
}

void tl_age_kept_pages(int limit)
{
    advise_older_than(limit, MADV_DONTNEED);
    for (tl_region *region = regions; region; region = region->next) {
        for (page *p = region->pages; p < region->pages + region->page_count; p++) {
            if (p->age > limit)
                set_page(p, (page){0});
            else if (p->age)
                p->age++;
        }
    }
}

void tl_withhold_kept_pages_from_fork(bool mode)
{
    advise_older_than(0, mode ? MADV_WIPEONFORK : MADV_KEEPONFORK);
}

static size_t left_under(rlim_t limit, size_t used_pages)
{
    size_t used = used_pages * (size_t)sysconf(_SC_PAGESIZE);
    return limit > used ? limit - used : 0;
}

size_t tl_address_space_left(void)
{
    struct rlimit space = {RLIM_INFINITY}, data = {RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    if (space.rlim_cur == RLIM_INFINITY && data.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    enum { SIZE_FIELD = 0, DATA_FIELD = 5 };
    char line[160] = "", *rest = line;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    bool is_read = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    size_t pages[DATA_FIELD + 1];
    for (int i = 0; i <= DATA_FIELD; i++)
        pages[i] = strtoull(rest, &rest, 10);
    size_t of_space = left_under(space.rlim_cur, pages[SIZE_FIELD]);
    size_t of_data = left_under(data.rlim_cur, pages[DATA_FIELD]);
    return !is_read ? 0 : of_space < of_data ? of_space : of_data;
}
