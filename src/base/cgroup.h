/* Limits that control groups, of either version, put on this process. */
#ifndef TALLOW_BASE_CGROUP_H
#define TALLOW_BASE_CGROUP_H

#include <tallow/types.h>

typedef enum {
    TL_CGROUP_CPUS, /* the quota, rounded up */
    TL_CGROUP_BYTES,
} tl_cgroup_resource;

/* INT64_MAX if there is none. */
int64_t tl_cgroup_limit(tl_cgroup_resource resource);

/* The tightest limit on `group` or its ancestors under `root`. */
int64_t tl_cgroup_limit_under(tl_cgroup_resource resource, const char *root, const char *group);

#endif
