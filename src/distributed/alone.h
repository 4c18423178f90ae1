/* The transport of a single-process job, for a machine without MPI. */
#ifndef TALLOW_DISTRIBUTED_ALONE_H
#define TALLOW_DISTRIBUTED_ALONE_H

#include "device/modules/transport.h"

/* NULL if a launcher started this process, since it then has others to find. */
const tl_transport *tl_single_process_transport(void);

#endif
