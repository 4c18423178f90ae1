/* The transport of host memory, on MPI.
 *
 * MPI counts in `int`, so a transfer goes in pieces, a few at a time. A process that no launcher
 * started is a job of one, and does without MPI, which would start a daemon for it. */
#include <ctype.h>
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi.h"
#include "base/integers.h"
#include "device/modules/module.h"
#include "device/modules/transport.h"
#include "discovery.h"
#include "launcher.h"

/* A reduction's pieces are small enough to stay in the cache while they are scaled and summed, and
 * for malloc to reuse the scratch memory that MPI takes for each. */
enum { PIECES_IN_FLIGHT = 4, REDUCED_PIECE_BYTES = 1 << 20, COPIED_PIECE_BYTES = 1 << 23 };

struct tl_channel {
    mpi_handle communicator; /* unless it has one member */
    int size;
};

struct tl_request {
    tl_transfer transfer;
    tl_channel channel;
    size_t bytes, started_bytes, piece_bytes;
    mpi_handle pieces[PIECES_IN_FLIGHT]; /* zero where a slot is free */
    tl_buffer scratch; /* for a reduction: this rank's share of each piece in flight */
};

static const tl_library *library;
static mpi_installation installation;
static bool is_in_use, is_ours, has_heartbeat;
static mpi_handle float_min, float_max, double_min, double_max;

static tl_status check(int code)
{
    if (code == 0)
        return TL_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    mpi.Error_string(code, text, &length);
    return library->fail(TL_ERR_BACKEND, "MPI failed: %s", text);
}

/* A program that started MPI itself may also have ended it. */
static bool has_ended(void)
{
    int answer = 0;
    mpi.Finalized(&answer);
    return answer;
}

static tl_status refuse_after_end(void)
{
    return library->fail(TL_ERR_BACKEND, "the program has called MPI_Finalize");
}

/* MPI's own minimum and maximum drop or keep a NaN according to its rank. */
static void keep_extreme(const void *given, void *kept, int count, bool is_float, int sign)
{
    for (int i = 0; i < count; i++) {
        double a = is_float ? ((const float *)given)[i] : ((const double *)given)[i];
        double b = is_float ? ((float *)kept)[i] : ((double *)kept)[i];
        double extreme = isnan(a) || sign * a > sign * b ? a : b;
        if (is_float)
            ((float *)kept)[i] = (float)extreme;
        else
            ((double *)kept)[i] = extreme;
    }
}

static void keep_float_min(void *given, void *kept, int *count, void *type)
{
    keep_extreme(given, kept, *count, true, -1);
}

static void keep_float_max(void *given, void *kept, int *count, void *type)
{
    keep_extreme(given, kept, *count, true, 1);
}

static void keep_double_min(void *given, void *kept, int *count, void *type)
{
    keep_extreme(given, kept, *count, false, -1);
}

static void keep_double_max(void *given, void *kept, int *count, void *type)
{
    keep_extreme(given, kept, *count, false, 1);
}

static tl_status start_mpi(int *threading)
{
    /* Open MPI's plugins expect its symbols to be global. */
    Dl_info file;
    if (dladdr((void *)mpi.Init_thread, &file))
        dlopen(file.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
    int wanted = mpi_is_on_one_host() ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE;
    return check(mpi.Init_thread(NULL, NULL, wanted, threading));
}

/* A heartbeat calls MPI at any time. So the program's own calls must be safe beside it, and it must
 * not be the program that ends MPI. */
static tl_status agree_on_heartbeat(int threading)
{
    int32_t can_beat = is_ours && threading == MPI_THREAD_MULTIPLE, can_all = 0;
    if (mpi_is_on_one_host())
        return TL_OK;
    int code = mpi.Allreduce(&can_beat, &can_all, 1, mpi.INT32_T, mpi.MIN, mpi.COMM_WORLD);
    has_heartbeat = can_all;
    return check(code);
}

static tl_status join(int *rank, int *size)
{
    int was_started = 0, threading = 0;
    mpi.Initialized(&was_started);
    *rank = 0;
    *size = 1;
    if (!was_started && mpi_abi_of_launcher() == ABI_UNKNOWN)
        return TL_OK;
    if (has_ended())
        return refuse_after_end();

    mpi_leave_mark();
    tl_status status = was_started ? check(mpi.Query_thread(&threading)) : start_mpi(&threading);
    if (status != TL_OK)
        return status;
    if (threading < MPI_THREAD_SERIALIZED)
        return library->fail(TL_ERR_BACKEND,
                             "MPI runs at thread level %d, but tallow needs MPI_THREAD_SERIALIZED "
                             "or above; start it with MPI_Init_thread",
                             threading);
    is_in_use = true;
    is_ours = !was_started;
    mpi.Comm_rank(mpi.COMM_WORLD, rank);
    mpi.Comm_size(mpi.COMM_WORLD, size);
    mpi.Op_create(keep_float_min, true, &float_min);
    mpi.Op_create(keep_float_max, true, &float_max);
    mpi.Op_create(keep_double_min, true, &double_min);
    mpi.Op_create(keep_double_max, true, &double_max);
    return agree_on_heartbeat(threading);
}

static bool needs_heartbeat(void)
{
    return has_heartbeat;
}

/* MPICH 4.0 on UCX waits for ever in MPI_Finalize if a peer answered its request to disconnect
 * before calling that itself. The pause lets every rank make its last other call first. */
static void finish(void)
{
    if (is_ours && installation.abi == ABI_MPICH && !mpi_is_on_one_host())
        usleep(200000);
    if (is_ours && !has_ended())
        mpi.Finalize();
}

static void abort_job(int exit_status, bool has_lost_rank)
{
    if (mpi_is_supervised()) /* MPI_Abort would leave the others no time to save */
        _exit(exit_status);
    if (has_lost_rank)
        mpi_force_mpirun_to_end();
    if (is_in_use && !has_ended())
        mpi.Abort(mpi.COMM_WORLD, exit_status);
}

static tl_status make_communicator(const tl_roster *roster, mpi_handle *communicator)
{
    if (has_ended())
        return refuse_after_end();
    mpi_handle everyone = 0, members = 0;
    mpi.Comm_group(mpi.COMM_WORLD, &everyone);
    mpi.Group_incl(everyone, roster->size, roster->job_ranks, &members);
    int code = mpi.Comm_create_group(mpi.COMM_WORLD, members, 0, communicator);
    mpi.Group_free(&members);
    mpi.Group_free(&everyone);
    return check(code ? code : mpi.Comm_set_errhandler(*communicator, mpi.ERRORS_RETURN));
}

static tl_status open_channel(const tl_roster *roster, tl_channel **channel)
{
    tl_channel opened = {0, roster->size};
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
        mpi.Comm_free(&channel->communicator);
    free(channel);
}

static bool is_reduction(const tl_transfer *transfer)
{
    return transfer->kind == TL_TRANSFER_ALL_REDUCE || transfer->kind == TL_TRANSFER_REDUCE;
}

static mpi_handle datatype_for(tl_dtype dtype)
{
    switch (dtype) {
    case TL_F32: return mpi.FLOAT;
    case TL_F64: return mpi.DOUBLE;
    case TL_I32: return mpi.INT32_T;
    default: return mpi.INT64_T;
    }
}

static mpi_handle operation_for(const tl_transfer *transfer)
{
    bool is_float = transfer->dtype == TL_F32, is_double = transfer->dtype == TL_F64;
    switch (transfer->combiner) {
    case TL_COMBINE_PRODUCT: return mpi.PROD;
    case TL_COMBINE_MIN: return is_float ? float_min : is_double ? double_min : mpi.MIN;
    case TL_COMBINE_MAX: return is_float ? float_max : is_double ? double_max : mpi.MAX;
    case TL_COMBINE_AND: return mpi.BAND;
    case TL_COMBINE_OR: return mpi.BOR;
    case TL_COMBINE_XOR: return mpi.BXOR;
    default: return mpi.SUM;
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
    mpi_handle type = datatype_for(transfer->dtype);
    mpi_handle communicator = request->channel.communicator;
    if (transfer->kind == TL_TRANSFER_REDUCE)
        return mpi.Ireduce(share, destination, count, type, operation_for(transfer), transfer->peer,
                           communicator, &request->pieces[slot]);
    return mpi.Iallreduce(share, destination, count, type, operation_for(transfer), communicator,
                          &request->pieces[slot]);
}

/* The ranks' pieces lie a whole contribution apart. */
static int start_gathered_piece(tl_request *request, int slot, const char *source,
                                char *destination, int bytes)
{
    mpi_handle communicator = request->channel.communicator;
    if ((size_t)bytes == request->bytes)
        return mpi.Iallgather(source, bytes, mpi.BYTE, destination, bytes, mpi.BYTE, communicator,
                              &request->pieces[slot]);
    mpi_handle piece = 0, spaced = 0;
    mpi.Type_contiguous(bytes, mpi.BYTE, &piece);
    mpi.Type_create_resized(piece, 0, (intptr_t)request->bytes, &spaced);
    mpi.Type_commit(&spaced);
    int code = mpi.Iallgather(source, bytes, mpi.BYTE, destination, 1, spaced, communicator,
                              &request->pieces[slot]);
    mpi.Type_free(&spaced);
    mpi.Type_free(&piece);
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
    mpi_handle communicator = request->channel.communicator;
    mpi_handle *piece = &request->pieces[slot];
    switch (transfer->kind) {
    case TL_TRANSFER_ALL_GATHER:
        return start_gathered_piece(request, slot, source, destination, bytes);
    case TL_TRANSFER_BROADCAST:
        return mpi.Ibcast(source ? source : destination, bytes, mpi.BYTE, transfer->peer,
                          communicator, piece);
    case TL_TRANSFER_SEND:
        return mpi.Isend(source, bytes, mpi.BYTE, transfer->peer, transfer->tag, communicator,
                         piece);
    case TL_TRANSFER_RECV:
        return mpi.Irecv(destination, bytes, mpi.BYTE,
                         transfer->peer == TL_ANY_RANK ? mpi.ANY_SOURCE : transfer->peer,
                         transfer->tag, communicator, piece);
    default: return start_reduced_piece(request, slot, source, destination, bytes);
    }
}

static tl_status fill_slots(tl_request *request)
{
    int code = 0;
    for (int slot = 0; slot < PIECES_IN_FLIGHT && !code; slot++)
        if (!request->pieces[slot] && request->started_bytes < request->bytes)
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
    int code = 0;
    for (int slot = 0, ended; slot < PIECES_IN_FLIGHT && !code; slot++) {
        mpi_handle *piece = &request->pieces[slot];
        if (*piece && !(code = mpi.Test(piece, &ended, mpi.STATUS_IGNORE)) && ended)
            *piece = 0;
    }
    tl_status status = code ? check(code) : fill_slots(request);
    *is_done = status == TL_OK;
    for (int slot = 0; slot < PIECES_IN_FLIGHT; slot++)
        *is_done &= !request->pieces[slot];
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

/* Keeps the name and the version, with single spaces. */
static void write_summary(void)
{
    int length;
    mpi.Get_library_version(summary, &length);
    char *end = summary;
    for (const char *c = summary; *c && *c != ',' && *c != '\n'; c++)
        if (!isblank((unsigned char)*c) || !isblank((unsigned char)c[1]))
            *end++ = isblank((unsigned char)*c) ? ' ' : *c;
    *end = '\0';
}

static tl_status start(const tl_library *given)
{
    library = given;
    if (!mpi_discover(&installation))
        return library->fail(TL_ERR_BACKEND, "%s", installation.problem);
    const char *missing = mpi_bind(installation.library);
    if (missing)
        return library->fail(TL_ERR_BACKEND, "the MPI library lacks %s; tallow needs MPI 3.0",
                             missing);
    write_summary();
    return TL_OK;
}

static const char *fact(const char *key)
{
    if (strcmp(key, "mpirun") == 0)
        return installation.mpirun;
    if (strcmp(key, "abi") == 0)
        return installation.abi == ABI_OPEN_MPI ? "Open MPI" : "MPICH";
    return strcmp(key, "library") == 0 ? summary : NULL;
}

static const tl_transport transport = {
    .join = join,
    .finish = finish,
    .abort = abort_job,
    .next_absent = mpi_next_without_mark,
    .needs_heartbeat = needs_heartbeat,
    .open = open_channel,
    .close = close_channel,
    .start = start_transfer,
    .test = test_request,
};

const tl_backend tallow_module = {
    TL_MODULE_HEADER,   .name = "mpi", .start = start,
    .summary = summary, .fact = fact,  .services = &transport,
};
