/* The sizes of the CPU's data caches. */
#ifndef TALLOW_BASE_CACHES_H
#define TALLOW_BASE_CACHES_H

#include <tallow/types.h>

/* In bytes, and zero where unknown. L1 and L2 hold a thread's own blocks, so they are divided among
 * the hardware threads that share them. L3 holds what all threads read, and is given whole. */
typedef struct {
    int64_t l1, l2, l3;
} tl_cache_sizes;

/* From sysfs, since in a virtual machine sysconf() may report the L3 of the whole socket. Always
 * those of CPU 0, so that on a hybrid CPU the answer does not vary from run to run. */
tl_cache_sizes tl_detect_cache_sizes(void);

/* From a folder laid out like /sys/devices/system/cpu/cpu0/cache. */
tl_cache_sizes tl_read_cache_sizes(const char *folder);

#endif
