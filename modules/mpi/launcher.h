/* What can be known of the job before MPI has started, from its launcher. */
#ifndef TALLOW_MODULES_MPI_LAUNCHER_H
#define TALLOW_MODULES_MPI_LAUNCHER_H

#include <limits.h>

#include "abi.h"

/* The ABI of the libraries that best understand the launcher; ABI_UNKNOWN if there is none. */
mpi_abi mpi_abi_of_launcher(void);

/* The same for a launcher or its daemon, by the name of its file. */
mpi_abi mpi_abi_of_program(const char *path);

/* The nearest such program from which this process descends: its id in /proc, or 0, and its
 * path. */
int mpi_find_ancestor(mpi_abi abi, char path[PATH_MAX]);

/* Open MPI's mpirun ends a job only once each host has answered, or TCP has given up on it, unless
 * it is interrupted repeatedly. This does that, if mpirun itself started this process. */
void mpi_force_mpirun_to_end(void);

/* Whether `tallow run --nproc` started the job. It ends the job when a rank fails. */
bool mpi_is_supervised(void);

/* Whether an mpirun started every rank on this host, and so sees any of them die. srun may let the
 * others go on. */
bool mpi_is_on_one_host(void);

/* Until MPI has started, ranks cannot talk. So where all are on one host, each leaves a mark in the
 * job's own folder, which the launcher makes and removes. */
void mpi_leave_mark(void);
int mpi_next_without_mark(int from);

#endif
