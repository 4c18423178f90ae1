/* Detects and describes mismatched calls, ranks that left early, and timeouts. */
#include "distributed/job.h"

enum { MAX_RANKS_NAMED = 16, MAX_CALLS_NAMED = 4 };

static bool is_same_call(const tl_header *a, const tl_header *b)
{
    return memcmp(a, b, offsetof(tl_header, sender)) == 0;
}

static void describe_contents(tl_text *text, const tl_header *header)
{
    tl_text_add(text, "%s %s", tl_dtype_name((tl_dtype)header->dtype),
                tl_ints_string((tl_ints){header->shape, header->ndim}).text);
}

static void describe_call(tl_text *text, const tl_group *group, const tl_header *header)
{
    static const char *const combiners[] = {"sum", "average", "product", "min",
                                            "max", "and",     "or",      "xor"};
    tl_text_add(text, "%s", header->label);
    if (!header->dtype)
        return;
    if (header->kind == TL_TRANSFER_ALL_REDUCE || header->kind == TL_TRANSFER_REDUCE)
        tl_text_add(text, " (%s)", combiners[header->combiner]);
    tl_text_add(text, " of ");
    describe_contents(text, header);
    if (header->kind == TL_TRANSFER_REDUCE || header->kind == TL_TRANSFER_BROADCAST)
        tl_text_add(text, " with root %d", group->job_ranks[header->root]);
    if (header->device_transport[0])
        tl_text_add(text, " through %s", header->device_transport);
}

typedef bool member_test(const tl_work *work, int member, int model);

/* Adds "rank 1" or "ranks 1, 3" for the members that pass the test, and counts them. */
static int name_members(tl_text *text, const tl_work *work, member_test *test, int model)
{
    const tl_group *group = work->group;
    int count = 0, named = 0;
    for (int i = 0; i < group->size; i++)
        count += test(work, i, model);
    for (int i = 0; i < group->size && named < MAX_RANKS_NAMED; i++)
        if (test(work, i, model))
            tl_text_add(text, "%s%d",
                        named++     ? ", "
                        : count > 1 ? "ranks "
                                    : "rank ",
                        group->job_ranks[i]);
    if (count > named)
        tl_text_add(text, " and %d more", count - named);
    return count;
}

static bool calls_alike(const tl_work *work, int member, int model)
{
    return is_same_call(&work->peer_headers[member], &work->peer_headers[model]);
}

static bool is_first_of_its_kind(const tl_work *work, int member)
{
    for (int i = 0; i < member; i++)
        if (calls_alike(work, member, i))
            return false;
    return true;
}

bool tl_check_agreement(const tl_work *work)
{
    const tl_group *group = work->group;
    bool is_agreed = true;
    for (int i = 1; i < group->size; i++)
        is_agreed &= calls_alike(work, i, 0);
    if (is_agreed)
        return true;
    tl_text text = {0};
    tl_text_add(&text, "the ranks disagree on collective %" PRId64 " of their group",
                work->header.serial + 1);
    for (int i = 0, named = 0; i < group->size && named < MAX_CALLS_NAMED; i++) {
        if (!is_first_of_its_kind(work, i))
            continue;
        tl_text_add(&text, named++ ? "; " : ": ");
        name_members(&text, work, calls_alike, i);
        tl_text_add(&text, " called ");
        describe_call(&text, group, &work->peer_headers[i]);
    }
    tl_break_out_of_step(&text);
    return false;
}

bool tl_check_message(const tl_work *work)
{
    const tl_header *sent = work->peer_headers, *expected = &work->header;
    if (!expected->dtype || (sent->dtype == expected->dtype &&
                             tl_ints_equal((tl_ints){sent->shape, sent->ndim},
                                           (tl_ints){expected->shape, expected->ndim})))
        return true;
    tl_text text = {0};
    tl_text_add(&text, "rank %d sent ", work->group->job_ranks[sent->sender]);
    describe_contents(&text, sent);
    tl_text_add(&text, ", but rank %d expected ", tl_job.rank);
    describe_contents(&text, expected);
    tl_break_out_of_step(&text);
    return false;
}

static bool is_partner(const tl_work *work, int member, int unused)
{
    int peer = work->transfer.peer;
    return member != work->group->rank &&
           (!tl_is_message(work) || peer == TL_ANY_RANK || peer == member);
}

/* A rank that left a failed job is not at fault: the message about the failure is on its way. */
static bool left_early(const tl_work *work, int member, int unused)
{
    const tl_peer *peer = &work->group->peers[member];
    if (!peer->has_left || peer->was_broken || !is_partner(work, member, 0))
        return false;
    switch (work->transfer.kind) {
    case TL_TRANSFER_SEND: return peer->last.received <= work->header.serial;
    case TL_TRANSFER_RECV: return !work->is_agreed && peer->last.sent <= peer->received;
    default: return peer->last.collectives <= work->header.serial;
    }
}

static bool is_absent(const tl_work *work, int member, int unused)
{
    return is_partner(work, member, 0) &&
           (tl_is_message(work) ||
            (!work->is_agreed && work->group->peers[member].reached <= work->header.serial));
}

static void describe_wait(tl_text *text, const tl_work *work)
{
    if (!tl_is_message(work)) {
        tl_text_add(text, "collective %" PRId64 " of the group, ", work->header.serial + 1);
        describe_call(text, work->group, &work->header);
        return;
    }
    tl_text_add(text, "%s", work->header.label);
    if (work->transfer.tag <= TL_MAX_TAG)
        tl_text_add(text, " with tag %d", work->transfer.tag);
}

void tl_check_for_leavers(const tl_work *work)
{
    int leavers = 0, size = work->group->size;
    for (int i = 0; i < size; i++)
        leavers += left_early(work, i, 0);
    if (leavers < (tl_is_message(work) && work->transfer.peer == TL_ANY_RANK ? size - 1 : 1))
        return;
    tl_text text = {0};
    name_members(&text, work, left_early, 0);
    tl_text_add(&text, " exited or left the group while rank %d waited in ", tl_job.rank);
    describe_wait(&text, work);
    tl_break_out_of_step(&text);
}

void tl_break_on_timeout(const tl_work *work, double seconds)
{
    tl_text text = {0};
    tl_text_add(&text, "rank %d timed out after %g s in ", tl_job.rank, seconds);
    describe_wait(&text, work);
    tl_text_add(&text, ": ");
    if (name_members(&text, work, is_absent, 0) > 0) {
        tl_text_add(&text, "%s",
                    work->awaits_grad
                        ? " still holds that tensor, and has run no backward pass through it"
                        : " never arrived");
    } else if (tl_is_on_device(work) && !work->is_launched) {
        tl_text_add(&text, "every rank arrived, but %s has not connected them",
                    work->header.device_transport);
    } else {
        name_members(&text, work, is_partner, 0);
        tl_text_add(&text, " arrived, but the data stopped moving");
    }
    tl_break_out_of_step(&text);
}
