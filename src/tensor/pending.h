/* Results that are computed only when they are needed.
 *
 * A pending tensor has a shape and strides, and can be viewed and saved, but its storage has no
 * buffer. It is materialised, once, at the first access to that storage, or just before the storage
 * of an input is written or exposed. If it is released before then, it is never computed. */
#ifndef TALLOW_TENSOR_PENDING_H
#define TALLOW_TENSOR_PENDING_H

#include "tensor/tensor.h"

/* Writes every element of `output` from `inputs`, which have no history, and keeps no reference to
 * `output`. It may run on any thread, under other settings than those of the original call, and
 * again after a failure. Pending inputs are materialised by recursion, so keep chains short. */
typedef tl_status tl_compute_function(tl_tensor *output, tl_tensors inputs, const void *params);

typedef struct {
    tl_compute_function *compute;
    tl_tensors inputs;  /* may include TL_NONE */
    const void *params; /* copied */
    size_t params_bytes;
    void (*finalize)(const void *params); /* may be NULL; runs before the inputs are released */
    bool expires;                         /* see tl_expire_pending() */
} tl_pending_spec;

/* Makes pending a tensor that has just come from tl_new_unallocated(), and returns it. If an input
 * is exposed, and so could change unseen, it is computed at once. */
tl_tensor *tl_defer(tl_tensor *output, const tl_pending_spec *spec);

/* Call this before deferring a result that `expires`. It computes those that have stayed pending
 * through several such calls. Otherwise a list of outputs would hold all their inputs. */
tl_status tl_expire_pending(void);

/* Computes all this thread's results that expire, except those whose work a fused call took over.
 * After a failure a result stays pending, and its reader gets the error. */
void tl_finish_pending(void);

/* An unallocated tensor with the device, dtype and layout of `model`, which covers its storage. */
tl_tensor *tl_unallocated_as(const tl_tensor *model);

/* The same for any model, with the strides of tl_new_like(). */
tl_tensor *tl_unallocated_like(const tl_tensor *model);

/* Computes the tensor now if it is pending, as an input must be to keep a chain short. */
tl_status tl_materialise(const tl_tensor *tensor);

typedef struct tl_pending tl_pending;

/* A pending computation, held open by an operator that does it as part of its own. Meanwhile its
 * inputs cannot be written, and any access to the result waits, on this thread for ever. */
typedef struct {
    tl_storage *storage;
    tl_pending *pending;
} tl_recipe;

/* False unless `tensor` is the whole of a result that `compute` has yet to produce. */
bool tl_open_recipe(tl_recipe *recipe, const tl_tensor *tensor, tl_compute_function *compute);
void tl_close_recipe(tl_recipe *recipe);

/* Both are borrowed until the recipe is closed. */
const void *tl_recipe_params(const tl_recipe *recipe);
tl_tensor *tl_recipe_input(const tl_recipe *recipe, int index);

/* Whether only the recipe can see this input. If so, the caller may overwrite it, and pass it to
 * tl_replace_result(). */
bool tl_claim_input(tl_recipe *recipe, int index);

/* Gives the result the contents and the recipe of `values`, which loses them. `values` has
 * the result's layout, and is claimed or has come from tl_unallocated_as(). */
void tl_replace_result(tl_recipe *recipe, tl_tensor *values);

/* Whom the profiler credits with this thread's kernels: a deferred call, or several fused ones.
 * Without a name, it is the call in progress. */
typedef struct {
    const char *name; /* never freed */
    tl_origin origin;
    int64_t span; /* the id of the tl_profile_span that asked for the work, or 0 */
} tl_attribution;

extern _Thread_local int64_t tl_current_span;

tl_attribution tl_current_attribution(void);

/* Returns the one to restore. */
tl_attribution tl_swap_attribution(tl_attribution caller);

/* The rest is for the storage, which owns its pending computation, and for its eviction. */

bool tl_covers_storage(const tl_tensor *tensor);

/* Gives a computed storage a recipe, and marks it as evictable. */
tl_status tl_keep_recipe(tl_tensor *output, const tl_pending_spec *spec);

/* Shows `visit` the results whose recipes read `input`, or the first few dozen. */
void tl_visit_readers(tl_storage *input, void (*visit)(tl_storage *result));

/* The values, in a new tensor that has its storage to itself. */
tl_tensor *tl_compute_pending(const tl_pending *pending);

void tl_free_pending(tl_pending *pending);

/* Moves computed contents to an unallocated storage. The caller holds both allocation locks. */
bool tl_can_give_contents(const tl_storage *storage);
void tl_move_contents(tl_storage *to, tl_storage *from);

#endif
