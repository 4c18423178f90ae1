/* The two ends of a message that autograd has recorded.
 *
 * The receiver's end notifies the sender's of each gradient that it sends back, and of its own
 * release, so that a sender never waits for a tensor that is gone.
 *
 * Under create_graph a gradient is itself a recorded message. Its nodes are the companions of the
 * original message's nodes: a backward pass that reaches the original also starts from them, on
 * both ranks. No tensor keeps the node of a sent gradient alive, so its link does, for as long as
 * the other end exists. */
#include "autograd/node.h"
#include "distributed/job.h"

static atomic_int kept_nodes;

static void finalize_link(void *self)
{
    tl_link *link = self;
    if (!link->is_listed || !tl_is_in_job())
        return;
    TL_JOB_LOCKED();
    tl_link **place = &link->group->links;
    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    link->report.state = TL_LINK_DROPPED;
    if (!link->is_outgoing)
        tl_notify_sender(link->group, link->peer, link->report);
}

static void link_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((tl_link *)self)->group, context);
}

tl_link *tl_link_new(tl_group *group)
{
    static const tl_object_type link_type = {finalize_link, link_references};
    tl_link *link = group ? tl_scope_adopt(tl_object_new(&link_type, sizeof *link)) : NULL;
    if (link)
        link->group = tl_retain(group);
    return link;
}

void tl_link_register(tl_link *link, bool is_outgoing, int peer, int64_t serial)
{
    link->is_listed = true;
    link->is_outgoing = is_outgoing;
    link->peer = peer;
    link->report.serial = serial;
    link->next = link->group->links;
    link->group->links = link;
}

void tl_link_update(tl_group *group, int receiver, tl_link_report report)
{
    for (tl_link *link = group->links; link; link = link->next)
        if (link->is_outgoing && link->peer == receiver && link->report.serial == report.serial)
            link->report = report;
}

static void forget_node(tl_node *node)
{
    if (!tl_is_in_job())
        return;
    TL_JOB_LOCKED();
    ((tl_link *)node->held)->node = NULL;
}

static tl_node *find_companion(const tl_node *node, uint64_t limit)
{
    const tl_link *parent = node->held;
    if (!parent->is_parent || !tl_is_in_job())
        return NULL;
    TL_JOB_LOCKED();
    for (const tl_link *link = parent->group->links; link; link = link->next)
        if (link->node && link->parent == parent && link->node->sequence < limit &&
            tl_try_retain(link->node))
            return link->node;
    return NULL;
}

void tl_link_attach(tl_link *link, tl_node *node, tl_link *parent)
{
    static const tl_awaited by_other_end = {forget_node, find_companion};
    node->awaited = &by_other_end;
    node->held = tl_retain(link);
    TL_JOB_LOCKED();
    link->parent = parent;
    link->keeps_node = parent && link->is_outgoing;
    link->node = link->keeps_node ? tl_retain(node) : node;
    kept_nodes += link->keeps_node;
    if (parent)
        parent->is_parent = true;
}

static bool is_settled(const tl_link *link)
{
    const tl_group *group = link->group;
    return group->has_left ||
           (link->grads_received == link->report.grads_sent &&
            (link->report.state != TL_LINK_OPEN || group->peers[link->peer].has_left));
}

static tl_node *take_settled_node(tl_group *group)
{
    TL_JOB_LOCKED();
    for (tl_link *link = group->links; link; link = link->next) {
        if (link->keeps_node && is_settled(link)) {
            link->keeps_node = false;
            kept_nodes--;
            return link->node;
        }
    }
    return NULL;
}

void tl_release_settled_links(tl_group *group)
{
    for (tl_node *node; kept_nodes > 0 && (node = take_settled_node(group));)
        tl_release(node);
}
