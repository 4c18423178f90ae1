/* Making groups, and leaving them. */
#include <stdio.h>

#include "base/memory.h"
#include "distributed/job.h"

void tl_group_leave(tl_group *group)
{
    if (group->has_left || !group->data)
        return;
    group->has_left = true;
    tl_announce(group);
    tl_note_leaver(group->id, true);
}

static void close_channels(tl_group *group)
{
    TL_JOB_LOCKED();
    tl_group_leave(group);
    for (tl_group **link = &tl_job.groups; *link; link = &(*link)->next) {
        if (*link == group) {
            *link = group->next;
            break;
        }
    }
    if (group->data)
        tl_job.host->close(group->data);
    tl_job.host->close(group->headers);
}

static void finalize_group(void *self)
{
    tl_group *group = self;
    if (group->headers && tl_is_in_job())
        close_channels(group);
    tl_free(group->job_ranks);
    tl_free(group->peers);
}

static void group_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((tl_group *)self)->device_channel, context);
}

static const tl_object_type group_type = {finalize_group, group_references};

/* The group is listed before the mutex is unlocked, so no message for it arrives too early. */
static tl_status open_channels(tl_group *group, const tl_roster *roster)
{
    TL_JOB_LOCKED();
    if (tl_job.host->open(roster, &group->headers) || tl_job.host->open(roster, &group->data)) {
        tl_break_on_error();
        return tl_failure();
    }
    group->next = tl_job.groups;
    tl_job.groups = group;
    return TL_OK;
}

tl_group *tl_group_open(const tl_roster *roster, uint64_t id, double timeout)
{
    tl_group *group = tl_scope_adopt(tl_object_new(&group_type, sizeof *group));
    size_t size = (size_t)roster->size;
    if (!group || !(group->job_ranks = tl_allocate(size * sizeof *group->job_ranks)) ||
        !(group->peers = tl_allocate_zeroed(size, sizeof *group->peers)))
        return NULL;
    memcpy(group->job_ranks, roster->job_ranks, size * sizeof *group->job_ranks);
    group->id = id;
    group->rank = roster->rank;
    group->size = roster->size;
    group->timeout = timeout;
    return roster->rank >= 0 && open_channels(group, roster) ? NULL : group;
}

tl_status tl_check_group(const tl_group *group)
{
    if (!group)
        return tl_failure();
    if (!tl_is_in_job())
        return tl_fail(TL_ERR_VALUE, "only the process that joined a job can communicate in it, "
                                     "and this one is a forked child or is exiting");
    if (tl_job.failure)
        return tl_raise_job_failure();
    if (group->rank < 0 || group->has_left)
        return tl_fail(TL_ERR_VALUE, "rank %d %s this group", tl_job.rank,
                       group->has_left ? "has left" : "is not a member of");
    return TL_OK;
}

tl_status tl_check_rank(const tl_group *group, int64_t rank)
{
    if (rank < 0 || rank >= group->size)
        return tl_fail(TL_ERR_VALUE, "got rank %" PRId64 ", but the group has ranks 0 to %d", rank,
                       group->size - 1);
    return TL_OK;
}

tl_status tl_check_timeout(double seconds)
{
    return seconds > 0
               ? TL_OK
               : tl_fail(TL_ERR_VALUE, "the timeout is %g s, but must be positive", seconds);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9E3779B97F4A7C15U + 1;
    return hash ^ hash >> 29;
}

/* Fills in `roster`, whose list belongs to the innermost scope. */
static tl_status pick_members(const tl_group *parent, tl_ints ranks, tl_roster *roster)
{
    if (ranks.count < 0 || (ranks.count > 0 && !ranks.values))
        return tl_fail(TL_ERR_ARGUMENT, "the list of ranks is malformed");
    int size = ranks.count ? ranks.count : parent->size;
    int *members = tl_scope_allocate((size_t)size, sizeof *members);
    bool *is_taken = tl_scope_allocate((size_t)parent->size, sizeof *is_taken);
    if (!members || !is_taken)
        return tl_failure();
    *roster = (tl_roster){-1, size, members};
    for (int i = 0; i < size; i++) {
        int64_t rank = ranks.count ? ranks.values[i] : i;
        TL_TRY(tl_check_rank(parent, rank));
        if (is_taken[rank])
            return tl_fail(TL_ERR_VALUE, "got rank %" PRId64 " twice", rank);
        is_taken[rank] = true;
        members[i] = parent->job_ranks[rank];
        if (rank == parent->rank)
            roster->rank = i;
    }
    return TL_OK;
}

/* Opening a channel has no timeout, so a barrier, which has one, comes first. */
static tl_status barrier_for(tl_group *parent, const tl_roster *roster)
{
    char label[sizeof(tl_header){0}.label] = "new_group of ranks";
    uint64_t checksum = 0;
    for (int i = 0; i < roster->size; i++) {
        size_t used = strlen(label);
        snprintf(label + used, sizeof label - used, " %d", roster->job_ranks[i]);
        checksum = mix(checksum, (uint64_t)roster->job_ranks[i]);
    }
    return tl_checked_barrier(parent, "new_group", label, checksum);
}

tl_group *tl_dist_subgroup(tl_group *parent, tl_ints ranks, const tl_group_options *options)
{
    TL_OPERATOR("new_group");
    if (tl_check_group(parent))
        return NULL;
    double timeout = options && options->timeout.given ? options->timeout.value : parent->timeout;
    uint64_t id = mix(mix(1, parent->id), (uint64_t)parent->posted);
    tl_roster roster = {0};
    if (tl_check_timeout(timeout) || pick_members(parent, ranks, &roster) ||
        barrier_for(parent, &roster))
        return NULL;
    tl_group *group = tl_group_open(&roster, id, timeout);
    if (group)
        group->avoids_device_transport =
            options ? options->without_nccl : parent->avoids_device_transport;
    return TL_RESULT(group);
}

void tl_dist_leave(tl_group *group)
{
    if (!group || !tl_is_in_job())
        return;
    {
        TL_JOB_LOCKED();
        tl_group_leave(group);
    }
    tl_release_settled_links(group);
}

int tl_dist_rank(const tl_group *group)
{
    return group ? group->rank : -1;
}

int tl_dist_size(const tl_group *group)
{
    return group ? group->size : 0;
}
