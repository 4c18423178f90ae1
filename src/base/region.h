/* The arena's mappings, and their kept pages: those that are free but still resident. They are
 * tracked by huge page, so a page's age survives the splitting and coalescing of blocks.
 *
 * Callers hold the arena's lock. Ranges are of whole huge pages, unless a comment says otherwise.
 */
#ifndef TALLOW_BASE_REGION_H
#define TALLOW_BASE_REGION_H

#include <tallow/types.h>

enum { TL_HUGE_PAGE = 2 << 20 };

typedef struct tl_region tl_region;

/* NULL if the system refuses. */
tl_region *tl_region_map(size_t bytes, char **start);

/* Unmapping the last of its pages frees the region. */
void tl_region_unmap(tl_region *region, char *start, size_t bytes);

/* Marks as in use each page that the range touches. It need not be aligned. */
void tl_region_use(tl_region *region, char *start, size_t bytes);

/* Beyond a share of the memory limit, kept pages get MADV_FREE, so the system can reclaim them. */
void tl_region_keep(tl_region *region, char *start, size_t bytes);

bool tl_region_keeps_any(const tl_region *region, const char *start, size_t bytes);

size_t tl_mapped_bytes(void);
bool tl_keeps_pages(void);

/* Returns to the system the kept pages that have outlasted `limit` such calls. */
void tl_age_kept_pages(int limit);

/* A forked child that shared the kept pages would make its parent copy each one on reuse. */
void tl_withhold_kept_pages_from_fork(bool mode);

/* What the limits on address space and on data leave. SIZE_MAX if there are none. */
size_t tl_address_space_left(void);

#endif
