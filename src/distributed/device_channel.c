/* The life of a group's channel for a device's memory.
 *
 * Closing one involves all members, and each frees its group when it likes, so a channel is closed
 * only once they have all left. A broken job abandons every channel at once, which stops the
 * collectives that would otherwise spin on the device for ever. Either may block, and one channel's
 * end may wait for another's, so each has a thread of its own. */
#include "device/diagnostics/watch.h"
#include "distributed/job.h"

/* How long an abandoned channel is waited for. */
static const double grace_seconds = 10;

static tl_device_channel *channels; /* the list owns them */

tl_status tl_add_device_channel(tl_group *group, const tl_device_transport *transport,
                                const tl_device *device)
{
    static const tl_object_type channel_type;
    tl_device_channel *channel = tl_object_new(&channel_type, sizeof *channel);
    if (!channel)
        return tl_failure();
    channel->transport = transport;
    channel->device = device;
    channel->group_id = group->id;
    channel->timeout = group->timeout;
    tl_leave_before_exit_handlers();
    TL_JOB_LOCKED();
    channel->has_left = group->has_left;
    for (int i = 0; i < group->size; i++)
        channel->remaining += !(i == group->rank ? group->has_left : group->peers[i].has_left);
    channel->next = channels;
    channels = channel;
    group->device_channel = tl_retain(channel);
    return TL_OK;
}

void tl_note_leaver(uint64_t group_id, bool is_self)
{
    for (tl_device_channel *channel = channels; channel; channel = channel->next) {
        if (channel->group_id == group_id) {
            channel->remaining--;
            channel->has_left |= is_self;
            pthread_cond_signal(&tl_job.changed);
        }
    }
}

static void *run_closer(void *data)
{
    tl_device_channel *channel = data;
    channel->transport->close(channel->opened, &channel->is_abandoned);
    channel->is_closed = true;
    return NULL;
}

static void start_closing(tl_device_channel *channel)
{
    channel->deadline = tl_now() + channel->timeout;
    channel->is_closed = !channel->opened;
    channel->is_closing =
        channel->is_closed || tl_start_job_thread(&channel->closer, run_closer, channel) == TL_OK;
    if (!channel->is_closing)
        tl_break_on_error();
}

/* Returns whether the channel is worth polling. */
static bool advance_channel(tl_device_channel *channel)
{
    bool is_late = channel->is_closing && tl_now() > channel->deadline;
    bool gives_up = !channel->is_abandoned && (tl_job.failure || is_late);
    if (gives_up)
        channel->is_abandoned = true;
    bool is_idle = channel->remaining == 0 && channel->unfinished == 0;
    if (!channel->is_closing && !channel->is_in_call && (is_idle || channel->is_abandoned))
        start_closing(channel);
    if (gives_up)
        channel->deadline = tl_now() + grace_seconds;
    return channel->is_abandoned ? tl_now() < channel->deadline : channel->has_left;
}

bool tl_close_device_channels(void)
{
    bool is_any_left = false;
    for (tl_device_channel **link = &channels, *channel; (channel = *link);) {
        if (!channel->is_closed) {
            is_any_left |= advance_channel(channel);
            link = &channel->next;
            continue;
        }
        if (channel->opened)
            pthread_join(channel->closer, NULL);
        *link = channel->next;
        tl_release(channel);
    }
    return is_any_left;
}
