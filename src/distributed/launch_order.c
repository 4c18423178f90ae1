/* One order of launch for the collectives on a device, across all groups and on every rank.
 *
 * NCCL can deadlock if two ranks launch on two communicators in different orders. The order of the
 * calls will not do: ranks that skip different parameters start their buckets at different points
 * among the model's own collectives. So the ranks agree on an order, by Skeen's algorithm.
 *
 * Once every member has called a collective, each proposes a place later than any that it knows of,
 * and the latest proposal wins. A rank launches the collective with the earliest place, where one
 * that is not yet settled counts at this rank's proposal, since it can only move later. Nothing is
 * proposed before all have called, so no collective waits for one that a rank has yet to reach. */
#include "distributed/job.h"

static int64_t latest_place;
static tl_work *waiting, *running; /* weak; `running` has the oldest first */

static void append(tl_work **list, tl_work *work)
{
    while (*list)
        list = &(*list)->next_on_device;
    *list = work;
    work->next_on_device = NULL;
}

tl_status tl_propose_place(tl_work *work)
{
    work->proposed_place = ++latest_place;
    append(&waiting, work);
    tl_transfer transfer = {TL_TRANSFER_ALL_REDUCE, &work->proposed_place, &work->place, 1, TL_I64,
                            sizeof work->place,     TL_COMBINE_MAX};
    return tl_job.host->start(work->group->data, &transfer, &work->data_request);
}

void tl_accept_place(const tl_work *work)
{
    latest_place = tl_imax(latest_place, work->place);
}

static int64_t earliest_possible_place(const tl_work *work)
{
    return work->has_had_turn ? work->place : work->proposed_place;
}

/* Two collectives of one group never tie. */
static bool comes_before(const tl_work *a, const tl_work *b)
{
    int64_t first = earliest_possible_place(a), second = earliest_possible_place(b);
    return first != second ? first < second : a->group->id < b->group->id;
}

/* NULL if there is none, or if its place is not yet settled. */
static tl_work *next_to_launch(void)
{
    tl_work *first = waiting;
    for (tl_work *work = waiting; work; work = work->next_on_device)
        first = comes_before(work, first) ? work : first;
    return first && first->has_had_turn ? first : NULL;
}

typedef tl_status device_call(const tl_work *work, bool *is_done);

/* Opening is collective too, so it has the place of the first launch. */
static tl_status launch(const tl_work *work, bool *is_done)
{
    const tl_group *group = work->group;
    tl_device_channel *channel = group->device_channel;
    if (!channel->opened) {
        tl_roster roster = {group->rank, group->size, group->job_ranks, channel->device,
                            channel->invitation};
        TL_TRY(channel->transport->open(&roster, &channel->opened));
    }
    return channel->transport->launch(channel->opened, &work->transfer, work->device_request,
                                      is_done);
}

static tl_status test(const tl_work *work, bool *is_done)
{
    return work->group->device_channel->transport->test(work->device_request, is_done);
}

/* Any call may stall in the driver, and other threads must still be able to time out. */
static bool call_unlocked(device_call *call, const tl_work *work)
{
    tl_device_channel *channel = work->group->device_channel;
    bool is_done = false;
    channel->is_in_call = true;
    pthread_mutex_unlock(&tl_job.mutex);
    tl_status status = channel->is_closing ? tl_check_group(work->group) : call(work, &is_done);
    pthread_mutex_lock(&tl_job.mutex);
    channel->is_in_call = false;
    if (status != TL_OK)
        tl_break_on_error();
    return is_done && !tl_job.failure;
}

static bool launch_next(void)
{
    tl_work *work = next_to_launch();
    if (!work || tl_job.failure || !call_unlocked(launch, work))
        return false;
    tl_work **link = &waiting;
    while (*link != work)
        link = &(*link)->next_on_device;
    *link = work->next_on_device;
    append(&running, work);
    work->is_launched = true;
    tl_device_channel *channel = work->group->device_channel;
    if (!channel->has_launched)
        tl_leave_before_exit_handlers();
    channel->has_launched = true;
    return true;
}

static bool finish_oldest(void)
{
    tl_work *work = running;
    if (!work || tl_job.failure || !call_unlocked(test, work))
        return false;
    running = work->next_on_device;
    work->device_request = NULL;
    work->group->device_channel->unfinished--;
    return true;
}

bool tl_advance_launches(void)
{
    static bool is_advancing;
    if (is_advancing)
        return false;
    is_advancing = true;
    bool has_advanced = false;
    while (launch_next() || finish_oldest())
        has_advanced = true;
    is_advancing = false;
    return has_advanced;
}
