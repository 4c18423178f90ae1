/* Code that runs during a backward pass, or when a tensor is saved for one.
 *
 * Hooks run in the order they were added, each in a scope of its own, and get their payload's
 * data. One that fails, by tl_raise() or by passing a failure on, ends the pass. A hook may
 * replace gradients but must not write to them. An absent gradient is TL_NONE. */
#ifndef TALLOW_HOOKS_H
#define TALLOW_HOOKS_H

#include <tallow/graph.h>

/** A way to remove a hook. Releasing it leaves the hook in place. */
typedef struct tl_hook tl_hook;

/** Returns the gradient to use from here on, or TL_NONE to keep it. */
typedef tl_tensor *tl_tensor_hook(tl_tensor *grad, void *data);

/** Runs when the whole gradient for the present value of `input` is known. */
TL_API tl_hook *tl_register_hook(tl_tensor *input, tl_tensor_hook *hook, tl_payload payload);

/** Runs after a leaf's gradient has been added to. */
TL_API tl_hook *tl_register_post_accumulate_hook(tl_tensor *leaf,
                                                 tl_status (*hook)(tl_tensor *leaf, void *data),
                                                 tl_payload payload);

/** May replace any of the `count` entries of `grads`. Before the node runs they belong to the
 * operator's outputs; after it, to the inputs, and `output_grads` is what the node was given. */
typedef tl_status tl_node_hook(tl_tensor **grads, int count, tl_tensors output_grads, void *data);

/** Run before the node, and after it. */
TL_API tl_hook *tl_node_register_prehook(tl_node *node, tl_node_hook *hook, tl_payload payload);
TL_API tl_hook *tl_node_register_hook(tl_node *node, tl_node_hook *hook, tl_payload payload);

/** Destroys the hook's payload once no call of it is running. Safe to repeat, and inside a hook. */
TL_API void tl_hook_remove(tl_hook *hook);

/** Keeps something else in place of each saved tensor. Neither function records a graph. Writes
 * to a packed tensor are the hooks' concern, and are not detected. */
typedef struct {
    tl_status (*pack)(tl_tensor *tensor, tl_payload *packed, void *data);
    tl_tensor *(*unpack)(void *packed, void *data);
    int64_t reserved[4];
} tl_saved_tensor_hooks;

/** The innermost pair applies to what this thread saves until it is popped. */
TL_API tl_status tl_push_saved_tensor_hooks(const tl_saved_tensor_hooks *hooks, tl_payload payload);
TL_API tl_status tl_pop_saved_tensor_hooks(void);

#endif
