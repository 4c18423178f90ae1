/* The part of a graph that lies behind some roots, numbered without marking the nodes, so that any
 * number of threads can walk one graph. The caller keeps the roots alive. */
#ifndef TALLOW_AUTOGRAD_WALK_H
#define TALLOW_AUTOGRAD_WALK_H

#include "autograd/node.h"

enum { TL_NO_NODE_TASK = -1 };

typedef struct {
    tl_node *node;
    int64_t first_edge;   /* in the walk's `targets` */
    int64_t first_output; /* in an array with a place for each output of each node */
    int64_t waiting_for;  /* edges that lead here */
    const tl_node *sender;
    int wanted_by; /* the last of the pass's inputs that lies here, counting from 1; or 0 */
    bool runs;
} tl_node_task;

typedef struct {
    tl_node_task *tasks;
    int64_t *targets; /* for each edge of each node, the task that it leads to */
    int64_t task_count, edge_count, output_count;
    int max_inputs, max_saved;

    int64_t task_capacity, edge_capacity;
    int64_t *slots; /* open addressing, twice `task_capacity`; a task's index plus one */
} tl_graph_walk;

/* Adds `root` and everything behind it. Start from a zeroed walk. */
tl_status tl_walk_from(tl_graph_walk *walk, tl_node *root);

/* The index of the node's task, or TL_NO_NODE_TASK. */
int64_t tl_walk_find(const tl_graph_walk *walk, const tl_node *node);

void tl_walk_free(tl_graph_walk *walk);

#endif
