/* The part of MPI that the module uses, bound at run time in either of its two common ABIs.
 *
 * The two differ in their constants, and in that a handle is a pointer in Open MPI's and an int in
 * MPICH's. On x86-64 and AArch64 an int travels in the low half of the register or stack slot that
 * a pointer would take, so one set of prototypes serves both. A handle that a function returns must
 * be zero beforehand, and handles are never passed in arrays. */
#ifndef TALLOW_MODULES_MPI_ABI_H
#define TALLOW_MODULES_MPI_ABI_H

#include <stdbool.h>
#include <stdint.h>

/* MPICH's is also that of Intel MPI, MVAPICH and Cray's MPI. */
typedef enum { ABI_UNKNOWN, ABI_OPEN_MPI, ABI_MPICH } mpi_abi;

typedef uintptr_t mpi_handle;
typedef void mpi_combiner(void *given, void *kept, int *count, void *datatype);

/* The same in both ABIs, or for a length, the greater. */
enum { MPI_THREAD_SERIALIZED = 2, MPI_THREAD_MULTIPLE = 3 };
enum { MPI_MAX_ERROR_STRING = 512, MPI_MAX_LIBRARY_VERSION_STRING = 8192 };

/* Each member has its name in MPI, without the prefix. */
typedef struct {
    int (*Initialized)(int *answer);
    int (*Finalized)(int *answer);
    int (*Init_thread)(int *argc, char ***argv, int wanted, int *granted);
    int (*Query_thread)(int *granted);
    int (*Finalize)(void);
    int (*Abort)(mpi_handle comm, int status);
    int (*Get_library_version)(char *text, int *length);
    int (*Error_string)(int code, char *text, int *length);

    int (*Comm_rank)(mpi_handle comm, int *rank);
    int (*Comm_size)(mpi_handle comm, int *size);
    int (*Comm_group)(mpi_handle comm, mpi_handle *group);
    int (*Comm_create_group)(mpi_handle comm, mpi_handle group, int tag, mpi_handle *made);
    int (*Comm_set_errhandler)(mpi_handle comm, mpi_handle handler);
    int (*Comm_free)(mpi_handle *comm);
    int (*Group_incl)(mpi_handle group, int count, const int *ranks, mpi_handle *made);
    int (*Group_free)(mpi_handle *group);

    int (*Op_create)(mpi_combiner *function, int commutes, mpi_handle *made);
    int (*Type_contiguous)(int count, mpi_handle type, mpi_handle *made);
    int (*Type_create_resized)(mpi_handle type, intptr_t start, intptr_t extent, mpi_handle *made);
    int (*Type_commit)(mpi_handle *type);
    int (*Type_free)(mpi_handle *type);

    int (*Allreduce)(const void *source, void *destination, int count, mpi_handle type,
                     mpi_handle op, mpi_handle comm);
    int (*Iallreduce)(const void *source, void *destination, int count, mpi_handle type,
                      mpi_handle op, mpi_handle comm, mpi_handle *request);
    int (*Ireduce)(const void *source, void *destination, int count, mpi_handle type, mpi_handle op,
                   int root, mpi_handle comm, mpi_handle *request);
    int (*Iallgather)(const void *source, int count, mpi_handle type, void *destination,
                      int each_count, mpi_handle each_type, mpi_handle comm, mpi_handle *request);
    int (*Ibcast)(void *data, int count, mpi_handle type, int root, mpi_handle comm,
                  mpi_handle *request);
    int (*Isend)(const void *source, int count, mpi_handle type, int peer, int tag, mpi_handle comm,
                 mpi_handle *request);
    int (*Irecv)(void *destination, int count, mpi_handle type, int peer, int tag, mpi_handle comm,
                 mpi_handle *request);
    int (*Test)(mpi_handle *request, int *is_done, mpi_handle status);

    mpi_handle COMM_WORLD, ERRORS_RETURN, STATUS_IGNORE;
    mpi_handle BYTE, INT32_T, INT64_T, FLOAT, DOUBLE;
    mpi_handle SUM, PROD, MIN, MAX, BAND, BOR, BXOR;
    int ANY_SOURCE;
} mpi_interface;

extern mpi_interface mpi;

/* `library` is a handle for dlsym(). */
mpi_abi mpi_abi_of(void *library);

/* Fills in `mpi`. Returns the name of a symbol that the library lacks, or NULL. */
const char *mpi_bind(void *library);

#endif
