/* What the machine offers this process. */
#ifndef TALLOW_BASE_CPU_H
#define TALLOW_BASE_CPU_H

#include <sched.h>

#include <tallow/types.h>

typedef struct {
    bool avx2;   /* with FMA */
    bool avx512; /* F, DQ, BW and VL */
    bool neon;
} tl_cpu_features;

tl_cpu_features tl_detect_cpu_features(void);

/* CPUs that the affinity mask and the container's quota allow. At least 1. */
int tl_usable_cpus(void);

/* If the program's OpenMP runtime binds threads: this thread's CPUs and those of all its places. */
bool tl_cpus_beyond_openmp_place(cpu_set_t *cpus);

#endif
