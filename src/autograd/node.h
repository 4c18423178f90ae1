/* The graph's nodes, as the parts of autograd share them.
 *
 * A node owns the nodes behind it and never a tensor that has history, so the graph
 * has no cycles of its own. Edges never change once the node is in use. */
#ifndef TALLOW_AUTOGRAD_NODE_H
#define TALLOW_AUTOGRAD_NODE_H

#include "autograd/operators.h"
#include "autograd/record.h"
#include "base/host.h"

/* What one of the operator's outputs looked like. All zero for one that was absent. */
typedef struct {
    tl_dtype dtype;
    int ndim;
    const tl_device *device;
    const int64_t *shape;
    int64_t *strides;
} tl_output_info;

enum { TL_NOT_AN_OUTPUT = -1 };

typedef struct {
    /* One of these three is set, until the node releases it. */
    tl_tensor *constant; /* a number, or TL_NONE */
    tl_snapshot *snapshot;
    struct tl_packed *packed; /* what saved-tensor hooks made of it */
    tl_edge history;          /* unless it is an output, whose history is this node */
    int output;
} tl_saved;

/* For a node that another process waits on. A pass that reaches it runs it even without a
 * gradient. */
typedef struct {
    /* Runs when the last reference to the node goes. May be NULL. */
    void (*forget)(tl_node *node);
    /* Such a pass also takes the node's companions as roots. Returns a new reference to the newest
     * companion whose sequence is below `limit`, or NULL. May be NULL. */
    tl_node *(*companion)(const tl_node *node, uint64_t limit);
} tl_awaited;

struct tl_node {
    tl_object object;
    const tl_derivative *derivative;
    const char *name;  /* lasts as long as the process */
    uint64_t sequence; /* in order of creation */
    tl_origin origin;

    /* For a node made during a backward pass: the forward node that it leads back to. */
    const char *ancestor_name;
    tl_origin ancestor_origin;

    tl_lock lock; /* guards `saved`, and an accumulator's leaf and gradient */
    bool is_custom, is_released, takes_deferred_sum;
    atomic_bool has_failed;
    tl_origin released_by;

    int input_count, output_count, saved_count;
    tl_edge *inputs;
    tl_output_info *outputs;
    tl_saved *saved;
    void *args;
    const tl_awaited *awaited;
    void *held; /* one reference that the kind of node needs */
    struct tl_hook_entry *_Atomic hooks;
    void *binding;
    tl_boxed_payload *payload;
};

/* What this thread is doing in a backward pass. */
typedef struct {
    struct tl_pass *pass;
    tl_node *node;
    bool is_in_own_code; /* as opposed to a hook or a custom function */
} tl_activity;

extern _Thread_local tl_activity tl_backward_activity;

/* A node in the innermost scope, with no edges yet and nothing saved. */
tl_node *tl_node_new(const tl_node_spec *spec, tl_tensors outputs);

/* Points the node's edges at the history of `inputs`. */
tl_status tl_node_connect(tl_node *node, tl_tensors inputs);

static inline tl_ints tl_info_shape(const tl_output_info *info)
{
    return (tl_ints){info->shape, info->ndim};
}

static inline const tl_output_info *tl_edge_info(tl_edge edge)
{
    return &edge.node->outputs[edge.output];
}

/* history.c */

/* Makes `tensor` an output of `node`, or a tensor without history if that is NULL. */
tl_status tl_set_history(tl_tensor *tensor, tl_node *node, int output);

/* The same after a write: if `target` is a view, it is the base that gets new history. */
tl_status tl_set_written_history(tl_tensor *target, tl_node *node, int output);

/* The part of tl_check_write() that concerns history. */
tl_status tl_check_history_can_follow(tl_tensor *target, tl_tensors sources);

/* Bumps the version after a write, and notifies the graphs that saved the values. */
void tl_note_write(const tl_tensor *target, bool is_recorded);

/* view.c */

typedef struct tl_view_link {
    tl_object object;
    tl_tensor *base;             /* never itself a view */
    struct tl_view_link *parent; /* the step before, unless this one starts from the base */
    const tl_view_step *step;
    int depth; /* how many steps come before */
    /* The base's counters when this was last up to date. Any reading thread may update the
     * first. */
    _Atomic uint32_t history_seen;
    uint32_t data_seen;
    bool is_unrecorded;      /* made while nothing was being recorded */
    const char *custom_node; /* names the custom function whose history must stay */
    size_t args_size;
    int64_t args[];
} tl_view_link;

/* The tensor's link, unless it has none or the base has moved to other memory. */
static inline tl_view_link *tl_live_link(const tl_tensor *tensor)
{
    tl_view_link *link = tensor->view;
    return link && link->data_seen == link->base->data_changes ? link : NULL;
}

/* Whether the base has been given new history since the view got its own. */
static inline bool tl_is_stale(const tl_tensor *tensor)
{
    const tl_view_link *link = tl_live_link(tensor);
    return link && !link->is_unrecorded && link->history_seen != link->base->history_changes;
}

/* The same for a base that has moved to other memory, on which the steps cannot be replayed. */
static inline bool tl_has_lost_a_write(const tl_tensor *tensor)
{
    const tl_view_link *link = tensor->view;
    return link && !tl_live_link(tensor) && !link->is_unrecorded && link->base->node &&
           link->history_seen != link->base->history_changes;
}

/* Gives a stale view the history that follows from its base's. */
tl_status tl_refresh_view(tl_tensor *view);

/* A node for the base of `view`, once the view's elements have become `written`. */
tl_node *tl_node_for_written_view(const tl_tensor *view, tl_edge written);

/* saved.c */

/* With `survives_writes`, any write to the tensor first copies the saved values away. */
tl_status tl_save(tl_node *node, int slot, tl_tensor *tensor, int output, bool survives_writes);

/* Shares the snapshot in the slot before, as for x * x. False if that holds none. */
bool tl_save_again(tl_node *node, int slot);

/* The saved tensor, in the innermost scope. With `opened`, other threads cannot overwrite it until
 * tl_finish_reading() gets what was left there, which must be done after a failure too. */
tl_tensor *tl_unpack(tl_node *node, int slot, bool with_history, tl_snapshot **opened);
void tl_finish_reading(tl_snapshot *opened);

void tl_release_saved(tl_node *node, tl_origin backward_call);

/* leaf.c */

/* The node that holds the tensor's gradient, made on first use. Borrowed from the tensor. */
tl_node *tl_accumulator_of(tl_tensor *tensor);

bool tl_is_accumulator(const tl_node *node);

/* Adds to the gradient that an accumulator holds. */
tl_status tl_accumulate(tl_node *accumulator, tl_tensor *grad, bool owns_grad);

/* hooks.c */

typedef enum {
    TL_HOOK_TENSOR,
    TL_HOOK_RETAIN,
    TL_HOOK_BEFORE_NODE,
    TL_HOOK_AFTER_NODE,
    TL_HOOK_AFTER_ACCUMULATE,
} tl_hook_kind;

/* Runs the node's hooks of one kind on `grads`, whose entries are references that the caller owns.
 */
tl_status tl_run_hooks(tl_node *node, tl_hook_kind kind, tl_tensor **grads,
                       tl_tensors output_grads);

bool tl_has_hooks(tl_node *node, tl_hook_kind kind);

/* Makes, or stops making, the gradient at `edge` add up in `accumulator`. */
tl_status tl_add_retain_hook(tl_edge edge, tl_node *accumulator);
void tl_remove_retain_hook(tl_node *node, const tl_node *accumulator);

void tl_move_hooks(tl_node *from, tl_node *to);
void tl_free_hooks(tl_node *node);
void tl_visit_hooks(tl_node *node, tl_reference_visitor *visit, void *context);

/* engine.c */

/* Whether this thread's innermost pass delivers a gradient to the node. */
bool tl_pass_reaches(const tl_node *node);

/* explain.c */

/* Adds a note on the failing node to the thread's error. `sender` last gave it a gradient. */
void tl_explain_failure(tl_node *node, tl_tensor *const *grads, const tl_node *sender);

#endif
