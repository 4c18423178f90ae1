#include "autograd/walk.h"

#include "base/memory.h"

static int64_t *slot_for(const tl_graph_walk *walk, const tl_node *node)
{
    uint64_t mask = 2 * (uint64_t)walk->stop_capacity - 1;
    uint64_t at = (uintptr_t)node * 0x9E3779B97F4A7C15u >> 28 & mask;
    while (walk->slots[at] && walk->stops[walk->slots[at] - 1].node != node)
        at = (at + 1) & mask;
    return &walk->slots[at];
}

int64_t tl_walk_find(const tl_graph_walk *walk, const tl_node *node)
{
    return walk->slots && node ? *slot_for(walk, node) - 1 : TL_NO_STOP;
}

static tl_status grow_stops(tl_graph_walk *walk)
{
    size_t capacity = walk->stop_capacity ? 4 * (size_t)walk->stop_capacity : 16;
    tl_stop *stops = tl_reallocate(walk->stops, capacity * sizeof *stops);
    if (!stops)
        return tl_failure();
    walk->stops = stops;
    int64_t *slots = tl_allocate_zeroed(2 * capacity, sizeof *slots);
    if (!slots)
        return tl_failure();
    tl_free(walk->slots);
    walk->slots = slots;
    walk->stop_capacity = (int64_t)capacity;
    for (int64_t i = 0; i < walk->stop_count; i++)
        *slot_for(walk, stops[i].node) = i + 1;
    return TL_OK;
}

static tl_status find_or_add(tl_graph_walk *walk, tl_node *node, int64_t *stop)
{
    if (walk->stop_count == walk->stop_capacity)
        TL_TRY(grow_stops(walk));
    int64_t *slot = slot_for(walk, node);
    if (!*slot) {
        walk->stops[walk->stop_count] = (tl_stop){.node = node, .first_output = walk->output_count};
        *slot = ++walk->stop_count;
        walk->output_count += node->output_count;
        walk->most_inputs = (int)tl_greater(walk->most_inputs, node->input_count);
        walk->most_saved = (int)tl_greater(walk->most_saved, node->saved_count);
    }
    *stop = *slot - 1;
    return TL_OK;
}

static tl_status follow_edges(tl_graph_walk *walk, int64_t stop)
{
    const tl_node *node = walk->stops[stop].node;
    int64_t needed = walk->edge_count + node->input_count;
    if (!walk->targets || needed > walk->edge_capacity) {
        int64_t *targets =
            tl_reallocate(walk->targets, (size_t)(2 * needed + 32) * sizeof *targets);
        if (!targets)
            return tl_failure();
        walk->targets = targets;
        walk->edge_capacity = 2 * needed + 32;
    }
    walk->stops[stop].first_edge = walk->edge_count;
    for (int i = 0; i < node->input_count; i++) {
        int64_t target = TL_NO_STOP;
        if (node->inputs[i].node) {
            TL_TRY(find_or_add(walk, node->inputs[i].node, &target));
            walk->stops[target].waiting_for++;
        }
        walk->targets[walk->edge_count++] = target;
    }
    return TL_OK;
}

tl_status tl_walk_from(tl_graph_walk *walk, tl_node *root)
{
    int64_t next = walk->stop_count, stop;
    TL_TRY(find_or_add(walk, root, &stop));
    for (; next < walk->stop_count; next++)
        TL_TRY(follow_edges(walk, next));
    return TL_OK;
}

void tl_walk_free(tl_graph_walk *walk)
{
    tl_free(walk->stops);
    tl_free(walk->targets);
    tl_free(walk->slots);
    *walk = (tl_graph_walk){0};
}
