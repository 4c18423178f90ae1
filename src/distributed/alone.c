#include "distributed/alone.h"

#include <stdlib.h>
#include <string.h>

/* A transfer is over when it has started, so neither has any state. */
struct tl_channel {
    char unused;
};

struct tl_request {
    char unused;
};

static tl_status join(int *rank, int *size)
{
    *rank = 0;
    *size = 1;
    return TL_OK;
}

static void finish(void)
{
}

static void abort_job(int exit_status, bool has_lost_rank)
{
}

static int next_absent(int from)
{
    return -1;
}

static bool needs_heartbeat(void)
{
    return false;
}

static tl_status open_channel(const tl_roster *roster, tl_channel **channel)
{
    static tl_channel only;
    *channel = &only;
    return TL_OK;
}

static void close_channel(tl_channel *channel)
{
}

static tl_status start_transfer(tl_channel *channel, const tl_transfer *transfer,
                                tl_request **request)
{
    static tl_request done;
    size_t bytes = (size_t)transfer->count * transfer->element_bytes;
    if (bytes > 0 && transfer->source && transfer->destination)
        memmove(transfer->destination, transfer->source, bytes);
    *request = &done;
    return TL_OK;
}

static tl_status test_request(tl_request *request, bool *is_done)
{
    *is_done = true;
    return TL_OK;
}

const tl_transport *tl_single_process_transport(void)
{
    static const tl_transport transport = {
        .join = join,
        .finish = finish,
        .abort = abort_job,
        .next_absent = next_absent,
        .needs_heartbeat = needs_heartbeat,
        .open = open_channel,
        .close = close_channel,
        .start = start_transfer,
        .test = test_request,
    };
    bool has_launcher = getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
    return has_launcher ? NULL : &transport;
}
