/* Gradients. Operators record a graph as they run, and a backward pass follows it. */
#ifndef TALLOW_AUTOGRAD_H
#define TALLOW_AUTOGRAD_H

#include <tallow/error.h>

/** Whether this thread's operators record.
 *
 * @python is_grad_enabled()
 */
TL_API bool tl_is_grad_enabled(void);

/** Returns the mode that it replaces.
 *
 * @python _set_grad_enabled(mode)
 */
TL_API bool tl_set_grad_enabled(bool mode);

/** Whether this thread is in inference mode.
 *
 * @python is_inference_mode_enabled()
 */
TL_API bool tl_is_inference_mode(void);

/** In inference mode this thread records nothing, and the tensors that it makes can never be saved
 * for a backward pass, nor written to outside the mode. Returns the mode that it replaces.
 *
 * @python _set_inference_mode(mode)
 */
TL_API bool tl_set_inference_mode(bool mode);

/** Whether backward passes look for NaN and Inf.
 *
 * @python is_anomaly_enabled()
 */
TL_API bool tl_is_anomaly_enabled(void);

/** Makes every backward pass fail at the first node that returns NaN or Inf. Returns the mode that
 * it replaces.
 *
 * @python _set_anomaly_enabled(mode)
 */
TL_API bool tl_set_anomaly_enabled(bool mode);

/** Whether the tensor has no history.
 *
 * @python Tensor.is_leaf
 */
TL_API bool tl_is_leaf(const tl_tensor *input);

/** Whether the tensor was made in inference mode.
 *
 * @python is_inference|Tensor.is_inference(input)
 */
TL_API bool tl_is_inference(const tl_tensor *input);

/** Whether operators on the tensor are recorded. */
TL_API bool tl_requires_grad(const tl_tensor *input);

/** Only a floating-point leaf can be changed. Returns `input`.
 *
 * @python Tensor.requires_grad_(input, requires_grad=True)
 */
TL_API tl_tensor *tl_requires_grad_(tl_tensor *input, bool requires_grad);

/** The gradient that backward passes have added up, or TL_NONE. */
TL_API tl_tensor *tl_grad(tl_tensor *input);

/** `grad` is TL_NONE, or has the shape, dtype and device of `input`. */
TL_API tl_status tl_set_grad(tl_tensor *input, tl_tensor *grad);

/** Makes a tensor that is not a leaf keep its gradient as well.
 *
 * @python Tensor.retain_grad(input)
 */
TL_API tl_status tl_retain_grad(tl_tensor *input);

/** Whether tl_retain_grad() was called on the tensor.
 *
 * @python Tensor.retains_grad
 */
TL_API bool tl_retains_grad(const tl_tensor *input);

/** The same memory, with no history.
 *
 * @python detach|Tensor.detach(input)
 */
TL_API tl_tensor *tl_detach(tl_tensor *input);

/** Makes `input`, which is not a view, a leaf that needs no gradient.
 *
 * @python Tensor.detach_(input)
 */
TL_API tl_tensor *tl_detach_(tl_tensor *input);

/** Gives `input` the memory, layout and dtype of `data`. It keeps its identity, hooks and gradient.
 */
TL_API tl_status tl_set_data(tl_tensor *input, tl_tensor *data);

/** The tensor that `input` is a view of, or TL_NONE.
 *
 * @python Tensor._base
 */
TL_API tl_tensor *tl_base(tl_tensor *input);

/** Options of a backward pass. */
typedef struct {
    /** One for each output. TL_NONE, or an empty list, means 1 for an output with one element. */
    tl_tensors gradients;
    /** For a backward pass: the only tensors to add gradients to. All leaves if empty. */
    tl_tensors inputs;
    bool retain_graph;  /**< Keeps saved tensors, so that the graph can be run again. */
    bool create_graph;  /**< Records the pass itself, for higher orders. Retains the graph. */
    bool release_graph; /**< Frees saved tensors in spite of `create_graph`. */
    bool allow_unused;  /**< For tl_gradients(): TL_NONE, not an error, for an unused input. */
    int64_t reserved[4];
} tl_backward_options;

/** Adds the gradient of `loss`, which has one element, to every leaf behind it. */
TL_API tl_status tl_backward(tl_tensor *loss);

/** tl_backward() from any outputs, with options. */
TL_API tl_status tl_backward_from(tl_tensors outputs, const tl_backward_options *options);

/** Returns the gradient for each of `inputs`, and adds nothing to the leaves. */
TL_API tl_tensors tl_gradients(tl_tensors outputs, tl_tensors inputs,
                               const tl_backward_options *options);

/** A number unique to the innermost backward pass running on this thread; -1 outside any.
 *
 * @python _current_backward_id()
 */
TL_API int64_t tl_current_backward_id(void);

/** From a hook or a custom backward: runs `callback` once the pass has succeeded. */
TL_API tl_status tl_queue_callback(tl_status (*callback)(void *data), tl_payload payload);

/** A backward pass running in the background. Releasing the handle does not stop it. */
typedef struct tl_future tl_future;

/** Starts tl_backward_from() on a new thread. Bad arguments fail here, and all else there. */
TL_API tl_future *tl_backward_async(tl_tensors outputs, const tl_backward_options *options);

/** Whether the pass has ended, well or not. */
TL_API bool tl_future_done(tl_future *future);

/** Waits up to `seconds`, and returns tl_future_done(). */
TL_API bool tl_future_wait_for(tl_future *future, double seconds);

/** Waits for the end. If the pass failed, its error becomes that of each waiting thread. */
TL_API tl_status tl_future_wait(tl_future *future);

/** The error of a finished pass, or NULL. Borrowed from the future. */
TL_API tl_error *tl_future_error(tl_future *future);

/** Asks the pass to stop before its next node, and to fail with `reason`. The first error wins. */
TL_API void tl_future_cancel(tl_future *future, tl_error *reason);

/** Runs `callback` once the future is done: at once if it is, else on the pass's thread. */
TL_API tl_status tl_future_then(tl_future *future, void (*callback)(tl_future *future, void *data),
                                tl_payload payload);

#endif
