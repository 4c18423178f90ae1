#include "abi.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

mpi_interface mpi;

#define FUNCTION(name)          \
    {                           \
        "MPI_" #name, &mpi.name \
    }

static const struct {
    const char *symbol;
    void *member;
} functions[] = {
    FUNCTION(Initialized),
    FUNCTION(Finalized),
    FUNCTION(Init_thread),
    FUNCTION(Query_thread),
    FUNCTION(Finalize),
    FUNCTION(Abort),
    FUNCTION(Get_library_version),
    FUNCTION(Error_string),
    FUNCTION(Comm_rank),
    FUNCTION(Comm_size),
    FUNCTION(Comm_group),
    FUNCTION(Comm_create_group),
    FUNCTION(Comm_set_errhandler),
    FUNCTION(Comm_free),
    FUNCTION(Group_incl),
    FUNCTION(Group_free),
    FUNCTION(Op_create),
    FUNCTION(Type_contiguous),
    FUNCTION(Type_create_resized),
    FUNCTION(Type_commit),
    FUNCTION(Type_free),
    FUNCTION(Allreduce),
    FUNCTION(Iallreduce),
    FUNCTION(Ireduce),
    FUNCTION(Iallgather),
    FUNCTION(Ibcast),
    FUNCTION(Isend),
    FUNCTION(Irecv),
    FUNCTION(Test),
};

/* A predefined handle is the address of a symbol in Open MPI, and a number in MPICH. */
static const struct {
    mpi_handle *member;
    const char *open_mpi;
    mpi_handle mpich;
} constants[] = {
    {&mpi.COMM_WORLD, "ompi_mpi_comm_world", 0x44000000},
    {&mpi.ERRORS_RETURN, "ompi_mpi_errors_return", 0x54000001},
    {&mpi.BYTE, "ompi_mpi_byte", 0x4c00010d},
    {&mpi.INT32_T, "ompi_mpi_int32_t", 0x4c000439},
    {&mpi.INT64_T, "ompi_mpi_int64_t", 0x4c00083a},
    {&mpi.FLOAT, "ompi_mpi_float", 0x4c00040a},
    {&mpi.DOUBLE, "ompi_mpi_double", 0x4c00080b},
    {&mpi.MAX, "ompi_mpi_op_max", 0x58000001},
    {&mpi.MIN, "ompi_mpi_op_min", 0x58000002},
    {&mpi.SUM, "ompi_mpi_op_sum", 0x58000003},
    {&mpi.PROD, "ompi_mpi_op_prod", 0x58000004},
    {&mpi.BAND, "ompi_mpi_op_band", 0x58000006},
    {&mpi.BOR, "ompi_mpi_op_bor", 0x58000008},
    {&mpi.BXOR, "ompi_mpi_op_bxor", 0x5800000a},
};

mpi_abi mpi_abi_of(void *library)
{
    if (dlsym(library, "ompi_mpi_comm_world"))
        return ABI_OPEN_MPI;
    return dlsym(library, "MPIR_Dup_fn") ? ABI_MPICH : ABI_UNKNOWN; /* its MPI_COMM_DUP_FN */
}

const char *mpi_bind(void *library)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(library, functions[i].symbol);
        if (!address)
            return functions[i].symbol;
        memcpy(functions[i].member, (const void *)&address, sizeof address);
    }
    bool is_mpich = mpi_abi_of(library) == ABI_MPICH;
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        *constants[i].member =
            is_mpich ? constants[i].mpich : (mpi_handle)dlsym(library, constants[i].open_mpi);
        if (!*constants[i].member)
            return constants[i].open_mpi;
    }
    mpi.STATUS_IGNORE = is_mpich ? 1 : 0;
    mpi.ANY_SOURCE = is_mpich ? -2 : -1;
    return NULL;
}
