/* Choosing one of the machine's MPIs. docs/distributed.md gives the order. */
#ifndef TALLOW_MODULES_MPI_DISCOVERY_H
#define TALLOW_MODULES_MPI_DISCOVERY_H

#include <limits.h>

#include "abi.h"

typedef struct {
    mpi_abi abi;
    void *library;         /* for dlsym() */
    char mpirun[PATH_MAX]; /* one that can start that library's processes; empty if none is found */
    char problem[512];     /* why there is no library */
} mpi_installation;

/* Loads the library. Returns whether there is one. */
bool mpi_discover(mpi_installation *found);

#endif
