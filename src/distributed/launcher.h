/* What the launcher says about the job. */
#ifndef TALLOW_DISTRIBUTED_LAUNCHER_H
#define TALLOW_DISTRIBUTED_LAUNCHER_H

#include <tallow/types.h>

/* For a process whose world has size 1. MPI gives that to each process under a launcher that it
 * does not know, so this fails if several were started, unless WORLD_SIZE is 1. */
tl_status tl_check_job_of_one(void);

/* Under `tallow run --nproc`, the first rank whose process has ended; else -1. */
int tl_first_rank_to_end(void);

/* Whether the launcher has closed its PMI socket. MPICH's processes would go on without it. */
bool tl_launcher_has_ended(void);

#endif
