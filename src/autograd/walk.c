#include "autograd/walk.h"

#include "base/memory.h"

static int64_t *slot_for(const tl_graph_walk *walk, const tl_node *node)
{
    uint64_t mask = 2 * (uint64_t)walk->task_capacity - 1;
    uint64_t at = (uintptr_t)node * 0x9E3779B97F4A7C15u >> 28 & mask;
    while (walk->slots[at] && walk->tasks[walk->slots[at] - 1].node != node)
        at = (at + 1) & mask;
    return &walk->slots[at];
}

int64_t tl_walk_find(const tl_graph_walk *walk, const tl_node *node)
{
    return walk->slots && node ? *slot_for(walk, node) - 1 : TL_NO_NODE_TASK;
}

static tl_status grow_tasks(tl_graph_walk *walk)
{
    size_t capacity = walk->task_capacity ? 4 * (size_t)walk->task_capacity : 16;
    tl_node_task *tasks = tl_reallocate(walk->tasks, capacity * sizeof *tasks);
    if (!tasks)
        return tl_failure();
    walk->tasks = tasks;
    int64_t *slots = tl_allocate_zeroed(2 * capacity, sizeof *slots);
    if (!slots)
        return tl_failure();
    tl_free(walk->slots);
    walk->slots = slots;
    walk->task_capacity = (int64_t)capacity;
    for (int64_t i = 0; i < walk->task_count; i++)
        *slot_for(walk, tasks[i].node) = i + 1;
    return TL_OK;
}

static tl_status find_or_add(tl_graph_walk *walk, tl_node *node, int64_t *task)
{
    if (walk->task_count == walk->task_capacity)
        TL_TRY(grow_tasks(walk));
    int64_t *slot = slot_for(walk, node);
    if (!*slot) {
        walk->tasks[walk->task_count] =
            (tl_node_task){.node = node, .first_output = walk->output_count};
        *slot = ++walk->task_count;
        walk->output_count += node->output_count;
        walk->max_inputs = (int)tl_imax(walk->max_inputs, node->input_count);
        walk->max_saved = (int)tl_imax(walk->max_saved, node->saved_count);
    }
    *task = *slot - 1;
    return TL_OK;
}

static tl_status follow_edges(tl_graph_walk *walk, int64_t task)
{
    const tl_node *node = walk->tasks[task].node;
    int64_t needed = walk->edge_count + node->input_count;
    if (!walk->targets || needed > walk->edge_capacity) {
        int64_t *targets =
            tl_reallocate(walk->targets, (size_t)(2 * needed + 32) * sizeof *targets);
        if (!targets)
            return tl_failure();
        walk->targets = targets;
        walk->edge_capacity = 2 * needed + 32;
    }
    walk->tasks[task].first_edge = walk->edge_count;
    for (int i = 0; i < node->input_count; i++) {
        int64_t target = TL_NO_NODE_TASK;
        if (node->inputs[i].node) {
            TL_TRY(find_or_add(walk, node->inputs[i].node, &target));
            walk->tasks[target].waiting_for++;
        }
        walk->targets[walk->edge_count++] = target;
    }
    return TL_OK;
}

tl_status tl_walk_from(tl_graph_walk *walk, tl_node *root)
{
    int64_t next = walk->task_count, task;
    TL_TRY(find_or_add(walk, root, &task));
    for (; next < walk->task_count; next++)
        TL_TRY(follow_edges(walk, next));
    return TL_OK;
}

void tl_walk_free(tl_graph_walk *walk)
{
    tl_free(walk->tasks);
    tl_free(walk->targets);
    tl_free(walk->slots);
    *walk = (tl_graph_walk){0};
}
