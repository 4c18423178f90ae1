/* What the machine offers this process. */
#ifndef TALLOW_BASE_CPU_H
#define TALLOW_BASE_CPU_H

#include <tallow/types.h>

typedef struct {
    bool avx2;   /* with FMA */
    bool avx512; /* F, DQ, BW and VL */
    bool neon;
} tl_cpu_features;

tl_cpu_features tl_detect_cpu_features(void);

/* CPUs that the affinity mask and the container's quota allow. At least 1. */
int tl_usable_cpus(void);

/* The tightest CPU quota, rounded up, on a control group or its ancestors under `root`, in either
 * version of the file system. Zero if there is none. */
int tl_cpu_quota(const char *root, const char *group);

#endif
