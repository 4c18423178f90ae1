/* The transport of host memory, on MPI.
 *
 * MPI counts in `int`, so a transfer goes in pieces, a few at a time. A process that no launcher
 * started is a job of one, and does without MPI, which would start a daemon for it. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "device/modules/module.h"
#include "device/modules/transport.h"

/* A reduction's pieces are small enough to stay in the cache while they are scaled and summed, and
 * for malloc to reuse the scratch memory that MPI takes for each. */
enum { PIECES_IN_FLIGHT = 4, REDUCED_PIECE_BYTES = 1 << 20, COPIED_PIECE_BYTES = 1 << 23 };

struct tl_channel {
    MPI_Comm communicator; /* unless it has one member */
    int size;
};

struct tl_request {
    tl_transfer transfer;
    tl_channel channel;
    size_t bytes, started_bytes, piece_bytes;
    MPI_Request pieces[PIECES_IN_FLIGHT];
    tl_buffer scratch; /* for a reduction: this rank's share of each piece in flight */
};

static const tl_library *library;
static bool is_in_use, is_ours;
static MPI_Op minimum, maximum;

static tl_status check(int code)
{
    if (code == MPI_SUCCESS)
        return TL_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, text, &length);
    return library->fail(TL_ERR_BACKEND, "MPI failed: %s", text);
}

/* A program that started MPI itself may also have ended it. */
static bool has_ended(void)
{
    int answer = 0;
    MPI_Finalized(&answer);
    return answer;
}

static tl_status refuse_after_end(void)
{
    return library->fail(TL_ERR_BACKEND, "the program has called MPI_Finalize");
}

/* MPI's own minimum and maximum drop or keep a NaN according to its rank. */
static void keep_extreme(const void *given, void *kept, int count, MPI_Datatype type, int sign)
{
    for (int i = 0; i < count; i++) {
        bool is_float = type == MPI_FLOAT;
        double a = is_float ? ((const float *)given)[i] : ((const double *)given)[i];
        double b = is_float ? ((float *)kept)[i] : ((double *)kept)[i];
        double extreme = isnan(a) || sign * a > sign * b ? a : b;
        if (is_float)
            ((float *)kept)[i] = (float)extreme;
        else
            ((double *)kept)[i] = extreme;
    }
}

static void keep_min(void *given, void *kept, int *count, MPI_Datatype *type)
{
    keep_extreme(given, kept, *count, *type, -1);
}

static void keep_greatest(void *given, void *kept, int *count, MPI_Datatype *type)
{
    keep_extreme(given, kept, *count, *type, 1);
}

static int number_from_launcher(const char *name)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* `tallow run --nproc` makes this folder, and ends the job when a rank fails. */
static const char *supervisor_folder(void)
{
    return getenv("TALLOW_JOB_FOLDER");
}

/* Until MPI has started, ranks cannot talk. So where all are on one machine, each leaves a mark in
 * the job's own folder, which the launcher makes and removes. */
static bool path_of_mark(int rank, char path[PATH_MAX])
{
    const char *folder = supervisor_folder();
    int size = number_from_launcher(folder ? "LOCAL_WORLD_SIZE" : "OMPI_COMM_WORLD_SIZE");
    if (!folder && size == number_from_launcher("OMPI_COMM_WORLD_LOCAL_SIZE"))
        folder = getenv("OMPI_MCA_orte_jobfam_session_dir");
    return folder && rank < size &&
           snprintf(path, PATH_MAX, "%s/tallow-joined-%d", folder, rank) < PATH_MAX;
}

static bool path_of_own_mark(char path[PATH_MAX])
{
    const char *variable = supervisor_folder() ? "LOCAL_RANK" : "OMPI_COMM_WORLD_RANK";
    return path_of_mark(number_from_launcher(variable), path);
}

static void leave_mark(void)
{
    char path[PATH_MAX];
    if (!path_of_own_mark(path))
        return;
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0)
        close(file);
}

/* If this rank could leave no mark, a missing one says nothing. */
static int next_absent(int from)
{
    char path[PATH_MAX];
    if (!path_of_own_mark(path) || access(path, F_OK))
        return -1;
    for (int rank = from; path_of_mark(rank, path); rank++)
        if (access(path, F_OK))
            return rank;
    return -1;
}

static tl_status join(int *rank, int *size)
{
    int was_started = 0, threading = MPI_THREAD_SINGLE;
    MPI_Initialized(&was_started);
    *rank = 0;
    *size = 1;
    if (!was_started && !getenv("OMPI_COMM_WORLD_SIZE") && !getenv("PMIX_RANK") &&
        !getenv("PMI_RANK") && !getenv("PMI_PORT"))
        return TL_OK;
    if (has_ended())
        return refuse_after_end();

    leave_mark();

    /* Open MPI's plugins expect its symbols to be global. */
    Dl_info mpi;
    if (dladdr((void *)MPI_Init_thread, &mpi))
        dlopen(mpi.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
    tl_status status =
        check(was_started ? MPI_Query_thread(&threading)
                          : MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading));
    if (status != TL_OK)
        return status;
    if (threading < MPI_THREAD_SERIALIZED)
        return library->fail(TL_ERR_BACKEND,
                             "MPI runs at thread level %d, but tallow needs MPI_THREAD_SERIALIZED "
                             "or above; start it with MPI_Init_thread",
                             threading);
    is_in_use = true;
    is_ours = !was_started;
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    MPI_Op_create(keep_min, true, &minimum);
    return check(MPI_Op_create(keep_greatest, true, &maximum));
}

static void finish(void)
{
    if (is_ours && !has_ended())
        MPI_Finalize();
}

static void abort_job(int exit_status)
{
    if (supervisor_folder()) /* MPI_Abort would leave the others no time to save */
        _exit(exit_status);
    if (is_in_use && !has_ended())
        MPI_Abort(MPI_COMM_WORLD, exit_status);
}

static tl_status make_communicator(const tl_roster *roster, MPI_Comm *communicator)
{
    if (has_ended())
        return refuse_after_end();
    MPI_Group everyone, members;
    MPI_Comm_group(MPI_COMM_WORLD, &everyone);
    MPI_Group_incl(everyone, roster->size, roster->job_ranks, &members);
    int code = MPI_Comm_create_group(MPI_COMM_WORLD, members, 0, communicator);
    MPI_Group_free(&members);
    MPI_Group_free(&everyone);
    return check(code ? code : MPI_Comm_set_errhandler(*communicator, MPI_ERRORS_RETURN));
}

static tl_status open_channel(const tl_roster *roster, tl_channel **channel)
{
    tl_channel opened = {MPI_COMM_NULL, roster->size};
    tl_status status = roster->size > 1 ? make_communicator(roster, &opened.communicator) : TL_OK;
    if (status != TL_OK)
        return status;
    if (!(*channel = malloc(sizeof opened)))
        return library->fail(TL_ERR_MEMORY, "out of memory for a communicator");
    **channel = opened;
    return TL_OK;
}

static void close_channel(tl_channel *channel)
{
    if (channel->size > 1 && !has_ended())
        MPI_Comm_free(&channel->communicator);
    free(channel);
}

static bool is_reduction(const tl_transfer *transfer)
{
    return transfer->kind == TL_TRANSFER_ALL_REDUCE || transfer->kind == TL_TRANSFER_REDUCE;
}

static MPI_Datatype datatype_for(tl_dtype dtype)
{
    switch (dtype) {
    case TL_F32: return MPI_FLOAT;
    case TL_F64: return MPI_DOUBLE;
    case TL_I32: return MPI_INT32_T;
    default: return MPI_INT64_T;
    }
}

static MPI_Op operation_for(const tl_transfer *transfer)
{
    bool is_real = transfer->dtype == TL_F32 || transfer->dtype == TL_F64;
    switch (transfer->combiner) {
    case TL_COMBINE_PRODUCT: return MPI_PROD;
    case TL_COMBINE_MIN: return is_real ? minimum : MPI_MIN;
    case TL_COMBINE_MAX: return is_real ? maximum : MPI_MAX;
    case TL_COMBINE_AND: return MPI_BAND;
    case TL_COMBINE_OR: return MPI_BOR;
    case TL_COMBINE_XOR: return MPI_BXOR;
    default: return MPI_SUM;
    }
}

/* Open MPI reduces in place by a tree, whose cost grows with the number of ranks, so each piece is
 * copied aside. An average is divided on the way, which saves a pass over the whole. */
static void copy_share(const tl_request *request, void *restrict share, const void *restrict source,
                       int count)
{
    const tl_transfer *transfer = &request->transfer;
    int size = request->channel.size;
    if (transfer->combiner != TL_COMBINE_AVERAGE)
        memcpy(share, source, (size_t)count * transfer->element_bytes);
    else if (transfer->dtype == TL_F32)
        for (int i = 0; i < count; i++)
            ((float *)share)[i] = ((const float *)source)[i] / (float)size;
    else
        for (int i = 0; i < count; i++)
            ((double *)share)[i] = ((const double *)source)[i] / size;
}

static int start_reduced_piece(tl_request *request, int slot, const char *source, char *destination,
                               int bytes)
{
    const tl_transfer *transfer = &request->transfer;
    int count = bytes / (int)transfer->element_bytes;
    char *share = (char *)request->scratch.data + (size_t)slot * request->piece_bytes;
    copy_share(request, share, source, count);
    MPI_Datatype type = datatype_for(transfer->dtype);
    MPI_Comm communicator = request->channel.communicator;
    if (transfer->kind == TL_TRANSFER_REDUCE)
        return MPI_Ireduce(share, destination, count, type, operation_for(transfer), transfer->peer,
                           communicator, &request->pieces[slot]);
    return MPI_Iallreduce(share, destination, count, type, operation_for(transfer), communicator,
                          &request->pieces[slot]);
}

/* The ranks' pieces lie a whole contribution apart. */
static int start_gathered_piece(tl_request *request, int slot, const char *source,
                                char *destination, int bytes)
{
    MPI_Comm communicator = request->channel.communicator;
    if ((size_t)bytes == request->bytes)
        return MPI_Iallgather(source, bytes, MPI_BYTE, destination, bytes, MPI_BYTE, communicator,
                              &request->pieces[slot]);
    MPI_Datatype piece, spaced;
    MPI_Type_contiguous(bytes, MPI_BYTE, &piece);
    MPI_Type_create_resized(piece, 0, (MPI_Aint)request->bytes, &spaced);
    MPI_Type_commit(&spaced);
    int code = MPI_Iallgather(source, bytes, MPI_BYTE, destination, 1, spaced, communicator,
                              &request->pieces[slot]);
    MPI_Type_free(&spaced);
    MPI_Type_free(&piece);
    return code;
}

static int start_piece(tl_request *request, int slot)
{
    const tl_transfer *transfer = &request->transfer;
    size_t offset = request->started_bytes;
    int bytes = (int)tl_imin((int64_t)(request->bytes - offset), (int64_t)request->piece_bytes);
    request->started_bytes += (size_t)bytes;
    char *source = transfer->source ? (char *)transfer->source + offset : NULL;
    char *destination = transfer->destination ? (char *)transfer->destination + offset : NULL;
    MPI_Comm communicator = request->channel.communicator;
    MPI_Request *piece = &request->pieces[slot];
    switch (transfer->kind) {
    case TL_TRANSFER_ALL_GATHER:
        return start_gathered_piece(request, slot, source, destination, bytes);
    case TL_TRANSFER_BROADCAST:
        return MPI_Ibcast(source ? source : destination, bytes, MPI_BYTE, transfer->peer,
                          communicator, piece);
    case TL_TRANSFER_SEND:
        return MPI_Isend(source, bytes, MPI_BYTE, transfer->peer, transfer->tag, communicator,
                         piece);
    case TL_TRANSFER_RECV:
        return MPI_Irecv(destination, bytes, MPI_BYTE,
                         transfer->peer == TL_ANY_RANK ? MPI_ANY_SOURCE : transfer->peer,
                         transfer->tag, communicator, piece);
    default: return start_reduced_piece(request, slot, source, destination, bytes);
    }
}

static tl_status fill_slots(tl_request *request)
{
    int code = MPI_SUCCESS;
    for (int slot = 0; slot < PIECES_IN_FLIGHT && !code; slot++)
        if (request->pieces[slot] == MPI_REQUEST_NULL && request->started_bytes < request->bytes)
            code = start_piece(request, slot);
    return check(code);
}

static tl_status start_transfer(tl_channel *channel, const tl_transfer *transfer,
                                tl_request **started)
{
    if (channel->size > 1 && has_ended())
        return refuse_after_end();
    tl_request *request = *started = malloc(sizeof *request);
    if (!request)
        return library->fail(TL_ERR_MEMORY, "out of memory for a request");
    size_t bytes = (size_t)transfer->count * transfer->element_bytes;
    *request = (tl_request){*transfer, *channel, bytes,
                            .piece_bytes =
                                is_reduction(transfer) ? REDUCED_PIECE_BYTES : COPIED_PIECE_BYTES};
    for (int slot = 0; slot < PIECES_IN_FLIGHT; slot++)
        request->pieces[slot] = MPI_REQUEST_NULL;
    if (channel->size == 1 || bytes == 0) {
        if (bytes > 0 && transfer->destination && transfer->destination != transfer->source)
            memcpy(transfer->destination, transfer->source, bytes);
        request->bytes = 0;
        return TL_OK;
    }
    size_t in_flight = (size_t)tl_imin((int64_t)bytes, PIECES_IN_FLIGHT * REDUCED_PIECE_BYTES);
    tl_status status =
        is_reduction(transfer) ? library->acquire(&request->scratch, in_flight) : TL_OK;
    return status ? status : fill_slots(request);
}

/* After a failure the request stays allocated, since MPI may go on using it. */
static tl_status advance(tl_request *request, bool *is_done)
{
    if (has_ended())
        return refuse_after_end();
    int ended, slots[PIECES_IN_FLIGHT];
    tl_status status =
        check(MPI_Testsome(PIECES_IN_FLIGHT, request->pieces, &ended, slots, MPI_STATUSES_IGNORE));
    if (status == TL_OK)
        status = fill_slots(request);
    *is_done = status == TL_OK;
    for (int slot = 0; slot < PIECES_IN_FLIGHT; slot++)
        *is_done &= request->pieces[slot] == MPI_REQUEST_NULL;
    return status;
}

static tl_status test_request(tl_request *request, bool *is_done)
{
    *is_done = request->bytes == 0;
    tl_status status = *is_done ? TL_OK : advance(request, is_done);
    if (*is_done) {
        library->release(&request->scratch);
        free(request);
    }
    return status;
}

static char summary[MPI_MAX_LIBRARY_VERSION_STRING];

static tl_status start(const tl_library *given)
{
    library = given;
    int length;
    MPI_Get_library_version(summary, &length);
    summary[strcspn(summary, ",\n")] = '\0';
    for (char *tab; (tab = strchr(summary, '\t'));)
        *tab = ' ';
    return TL_OK;
}

static const char *fact(const char *key)
{
    return strcmp(key, "library") == 0 ? summary : NULL;
}

static const tl_transport transport = {
    .join = join,
    .finish = finish,
    .abort = abort_job,
    .next_absent = next_absent,
    .open = open_channel,
    .close = close_channel,
    .start = start_transfer,
    .test = test_request,
};

const tl_backend tallow_module = {
    TL_MODULE_HEADER,   .name = "mpi", .start = start,
    .summary = summary, .fact = fact,  .services = &transport,
};
