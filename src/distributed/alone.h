/* The transport of a process that is a whole job, for a tallow that has no MPI. */
#ifndef TALLOW_DISTRIBUTED_ALONE_H
#define TALLOW_DISTRIBUTED_ALONE_H

#include "device/modules/transport.h"

/* NULL if a launcher started this process, since it then has others to find. */
const tl_transport *tl_lone_transport(void);

#endif
