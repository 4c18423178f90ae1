/* Not stable: for tallow's own Python binding and libtallow-io.
 *
 * This is what an interpreter must tell tallow, and needs from it. Anything here may change or go
 * in any release, so code that includes it must be built for the very release that it runs with. */
#ifndef TALLOW_HOST_H
#define TALLOW_HOST_H

#include <tallow/collectives.h>
#include <tallow/function.h>
#include <tallow/hooks.h>

/** A place in a program, interned. Zero is unknown. The interpreter numbers its own places, with
 * the highest bit set. */
typedef uint32_t tl_site;

/** A dotted module path such as "layer1.0.conv2", interned. Zero is none. */
typedef uint32_t tl_path;

/** Callbacks into the interpreter. Each may be NULL, and may be called on any thread. */
typedef struct {
    /** The user's line that is running on this thread; zero to use the C caller. */
    tl_site (*current_site)(void);
    /** Release and retake the GIL around a long kernel or a wait. No callback runs between. */
    void *(*suspend)(void);
    void (*resume)(void *token);
    /** Called between the nodes of a backward pass. Returning tl_raise() stops it. */
    tl_status (*poll)(void);
    /** Writes one of its sites as a traceback would show it, NUL-terminated, into `text`. Leaves
     * that as it is for a site that it does not know. */
    void (*describe_site)(tl_site site, char *text, size_t capacity);
    int64_t reserved[3];
} tl_host;

/** Installs the callbacks for the whole process, before any tensor is made. */
TL_API void tl_set_host(const tl_host *host);

/** The path with this text; zero when it is empty or memory is short. */
TL_API tl_path tl_path_intern(const char *text);

/** Sets the module that this thread's new nodes and writes are credited to. Returns the last. */
TL_API tl_path tl_swap_path(tl_path path);

/** A pointer that tallow stores and never uses: the tensor's object in the interpreter. */
TL_API void *tl_tensor_binding(const tl_tensor *tensor);
TL_API void tl_tensor_set_binding(tl_tensor *tensor, void *object);

/** Data that lives as long as the tensor. Setting it destroys what was there. */
TL_API tl_payload tl_tensor_payload(const tl_tensor *tensor);
TL_API tl_status tl_tensor_set_payload(tl_tensor *tensor, tl_payload payload);

/** tl_data() for a caller that is done with the address before the tensor is next used. Unlike
 * tl_data(), these leave tallow free to assume that it sees every write. The second is for filling
 * a new tensor. Both give NULL on failure. */
TL_API const void *tl_data_to_read(const tl_tensor *tensor);
TL_API void *tl_data_to_fill(tl_tensor *tensor);

/** Whether the memory is borrowed, or its address has been handed out, so that it may change
 * unseen.
 *
 * @python _has_exposed_memory(tensor)
 */
TL_API bool tl_has_exposed_memory(const tl_tensor *tensor);

/** Whether anyone besides the caller holds `handle`. */
TL_API bool tl_is_shared(const void *handle);

/** For memory from tl_scope_allocate(): a handle with which tl_retain() keeps it. */
TL_API void *tl_memory_handle(void *memory);

/** As in nn.h. */
typedef struct tl_module tl_module;

/** The payload that tl_nn_custom() got for the module, borrowed. */
TL_API tl_payload tl_module_payload(const tl_module *module);

/** For cycle collectors: visits each payload that would be destroyed if the caller released
 * `handle`, following only references with a single owner. Stops at a nonzero result and returns
 * it. Neither allocates nor recurses. */
TL_API int tl_visit_payloads(void *handle, int (*visit)(tl_payload payload, void *context),
                             void *context);

/** A pointer that tallow stores and never uses: the node's object in the interpreter. */
TL_API void *tl_node_binding(const tl_node *node);
TL_API void tl_node_set_binding(tl_node *node, void *object);

/** Data that lives as long as the node. Setting it destroys what was there. */
TL_API tl_payload tl_node_payload(const tl_node *node);
TL_API tl_status tl_node_set_payload(tl_node *node, tl_payload payload);

/** A tensor that stands for `edge` among the outputs or inputs of a pass. It has no real values. */
TL_API tl_tensor *tl_edge_stand_in(tl_edge edge);

/** tl_register_hook(), for a hook that also runs when the gradient is absent, and gets TL_NONE. */
TL_API tl_hook *tl_register_unconditional_hook(tl_tensor *input, tl_tensor_hook *hook,
                                               tl_payload payload);

/** Whether this thread's innermost backward pass reaches the node that has the hook. */
TL_API bool tl_hook_is_reached(const tl_hook *hook);

/** How many times the tensor, or a view or detached alias of it, has been written in place. */
TL_API int64_t tl_tensor_version(const tl_tensor *tensor);

/** Counts a write that was made outside tallow. */
TL_API tl_status tl_increment_version(tl_tensor *tensor);

/** tl_detach(), with a version of its own: a write through the result leaves backward the values
 * that were saved from `tensor`. */
TL_API tl_tensor *tl_independent_alias(tl_tensor *tensor);

/** Whether the two are the same elements with the same history. */
TL_API bool tl_are_interchangeable(tl_tensor *a, tl_tensor *b);

/** A tensor's present values, kept as a node keeps a saved tensor. A reference-counted handle. */
typedef struct tl_snapshot tl_snapshot;

/** Copies nothing until the values are about to be overwritten. */
TL_API tl_snapshot *tl_take_snapshot(tl_tensor *tensor);

/** The values, with no history. Fails after a write for which a saved tensor would. */
TL_API tl_tensor *tl_snapshot_values(tl_snapshot *snapshot);

/** Until tl_pop_saved_tensor_hooks(), what this thread saves is copied away before any write. */
TL_API tl_status tl_push_copy_on_write(void);

/** Whether what this thread saves now goes to a pack hook. */
TL_API bool tl_is_packing_saved_tensors(void);

/** A forward pass that the binding has already run, without recording. */
typedef struct {
    tl_tensors inputs, outputs, saved, dirty, non_differentiable;
    int64_t reserved[4];
} tl_forward_result;

/** The second half of tl_function_apply(). Returns the outputs to use, which carry the history.
 * `function->output_count` is not read. */
TL_API tl_tensors tl_function_attach(const tl_function *function, const tl_forward_result *forward,
                                     tl_payload payload);

/** The payload of a custom function's node, borrowed; zero for any other node. */
TL_API tl_payload tl_function_payload(const tl_node *node);

/** tl_context_saved(), at any time. */
TL_API tl_tensors tl_function_saved(tl_node *node);

/** Copies each of an operator's results to the tensor of `outs` at its place, which is resized if
 * its shape differs. The result's kind must fit its dtype, and neither may need a gradient. Checks
 * all before it writes any. Errors are credited to the operator `name`. */
TL_API tl_status tl_write_results(const char *name, tl_tensors outs, tl_tensors results);

/** Fails unless `value` is in the range that a new optimiser needs for its option `name`.
 *
 * @python _check_optimizer_option(name, value)
 */
TL_API tl_status tl_check_optimizer_option(const char *name, double value);

/** Fails unless SGD with these options can use Nesterov's momentum.
 *
 * @python _check_nesterov(momentum, dampening)
 */
TL_API tl_status tl_check_nesterov(double momentum, double dampening);

/** tl_dist_report_error() in the binding's own words. `rank` is filled in. */
TL_API void tl_dist_report(const tl_job_failure *failure);

/** Sets what a failed backward pass calls in place of tl_dist_report_error(). */
TL_API void tl_dist_set_reporter(void (*reporter)(const tl_error *error));

/** The operator and caller that a thread's errors and new nodes are attributed to. */
typedef struct {
    const char *name;
    const void *caller;
} tl_credit;

/** Until tl_credit_end() gets the result, errors carry `name`, which is static, and they and new
 * nodes point to the return address `caller`. Where calls nest, the outermost counts. */
TL_API tl_credit tl_credit_begin(const char *name, const void *caller);
TL_API void tl_credit_end(const tl_credit *outer);

#endif
