/* One backward pass: planned on the calling thread, then run on any one thread. */
#ifndef TALLOW_AUTOGRAD_PASS_H
#define TALLOW_AUTOGRAD_PASS_H

#include "autograd/walk.h"

/* An edge that the caller named, and the gradient that starts there or was found there. */
typedef struct {
    tl_edge edge;
    tl_tensor *grad;
    int wanted_by; /* for an input: the previous input at the same node, as in a task */
} tl_terminal;

typedef struct tl_final_callback {
    tl_status (*run)(void *data);
    tl_boxed_payload *data;
} tl_final_callback;

typedef struct tl_pass {
    tl_object object;
    int64_t id;
    tl_origin origin;
    bool keeps_graph, creates_graph;
    bool captures; /* gradients are collected in `inputs`, and not added to leaves */
    tl_error *_Atomic cancellation;
    struct tl_pass *outer; /* while it runs: the pass on this thread that it was started from */

    tl_terminal *roots, *inputs;
    int root_count, input_count;
    tl_graph_walk walk;
    tl_tensor **sums; /* for each output of each node; NULL until a gradient arrives */

    int64_t *ready; /* a heap of tasks, the one to run next on top */
    int64_t ready_count;

    /* Scratch space for the running node. */
    tl_tensor **results, **unpacked;
    tl_snapshot **opened;
    bool *needs;

    tl_final_callback *callbacks;
    int callback_count, callback_capacity;
} tl_pass;

/* Checks the arguments and walks the graph. The pass belongs to the innermost scope. */
tl_pass *tl_plan_pass(tl_tensors outputs, tl_tensors inputs, const tl_backward_options *options,
                      bool captures);

/* Runs once, and leaves the thread's modes as they were. */
tl_status tl_run_pass(tl_pass *pass);

/* tl_queue_callback() for any pass that is running on this thread. */
tl_status tl_queue_callback_on(tl_pass *pass, tl_status (*callback)(void *data),
                               tl_payload payload);

/* If set, is called on the pass's thread when an outermost pass has failed. */
extern void (*_Atomic tl_on_failed_pass)(const tl_error *error);

#endif
