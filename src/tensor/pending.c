#include "tensor/pending.h"

#include <stdalign.h>

#include "base/memory.h"
#include "tensor/dependants.h"
#include "tensor/eviction.h"

/* A pending result's dependence on one of its inputs. */
typedef struct {
    tl_dependant dependant;
    tl_tensor *input;
    tl_storage *output; /* weak: valid only while this is in the list of the input's storage */
} deferred_read;

struct tl_pending {
    tl_compute_function *compute;
    void (*finalize)(const void *params);
    const tl_device *device;
    tl_dtype dtype;
    tl_layout layout;
    tl_attribution caller;
    const tl_thread *owner; /* NULL unless it expires; only compared */
    /* These three need the lock of `expiring`. */
    tl_pending *next;
    tl_storage *output; /* weak */
    int age;
    atomic_bool is_taken_over; /* a fused call has read its recipe */
    int input_count;
    deferred_read **reads; /* follows `params`; NULL for an absent input */
    alignas(max_align_t) char params[];
};

/* A result's own thread ages it quickly, yet leaves time for the layers of a shortcut. Others age
 * it slowly, in case that thread has ended. */
enum { MAX_AGE = 256, OWN_AGE_STEP = MAX_AGE / 4, MAX_EXPIRED = 8 };

static struct {
    tl_lock lock;
    tl_pending *newest;
} expiring;

static _Thread_local tl_attribution attributed_to;
_Thread_local int64_t tl_current_span;

tl_attribution tl_current_attribution(void)
{
    const tl_thread *thread = tl_this_thread();
    if (attributed_to.name)
        return attributed_to;
    return thread->node_name
               ? (tl_attribution){thread->node_name, thread->node_origin, tl_current_span}
               : (tl_attribution){thread->operator_name, tl_current_origin(), tl_current_span};
}

tl_attribution tl_swap_attribution(tl_attribution caller)
{
    tl_attribution previous = attributed_to;
    attributed_to = caller;
    return previous;
}

static void read_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((deferred_read *)self)->input, context);
}

static const tl_object_type read_type = {.references = read_references};

static bool must_run_first(const tl_dependant *self, const tl_write *write)
{
    const tl_storage *output = ((const deferred_read *)self)->output;
    return !(write && write->is_done) && output->object.count > 0 &&
           output->state & (TL_STORAGE_UNALLOCATED | TL_STORAGE_EVICTABLE);
}

/* The caller owns the result, which is NULL if the output is gone. */
static tl_storage *output_of(tl_dependant *self)
{
    deferred_read *read = (deferred_read *)self;
    tl_lock *list_lock = &read->input->storage->lock;
    tl_lock_acquire(list_lock);
    tl_storage *output = self->storage ? tl_try_retain(read->output) : NULL;
    tl_lock_release(list_lock);
    return output;
}

/* An access would also restore a storage that rests. */
static tl_status materialise_storage(tl_storage *storage)
{
    struct tl_resting *resting = NULL;
    if (!tl_is_allocated(storage))
        TL_TRY(tl_find_resting(storage, &resting));
    tl_release(resting);
    return TL_OK;
}

static tl_status materialise_output(tl_dependant *self, tl_write *write)
{
    tl_storage *output = output_of(self);
    if (!output)
        return TL_OK;
    tl_cancel_eviction(output);
    tl_status status = materialise_storage(output);
    tl_release(output);
    return status;
}

void tl_visit_readers(tl_storage *input, void (*visit)(tl_storage *result))
{
    tl_dependant *reads[TL_DEPENDANT_BATCH];
    for (int i = 0, count = tl_find_affected(input, NULL, reads); i < count; i++) {
        tl_storage *output = output_of(reads[i]);
        if (output)
            visit(output);
        tl_release(output);
        tl_release(reads[i]);
    }
}

static const tl_dependant_kind read_kind = {must_run_first, materialise_output,
                                            .is_deferred_read = true};

/* Reads through an alias, which keeps the memory even if `input` is given other data. */
static deferred_read *new_read(const tl_tensor *input, tl_storage *output)
{
    tl_tensor *alias = tl_alias(input, &input->layout);
    deferred_read *read = alias ? tl_object_new(&read_type, sizeof *read) : NULL;
    if (!read)
        return NULL;
    alias->is_number = input->is_number;
    read->dependant.kind = &read_kind;
    read->input = tl_retain(alias);
    read->output = output;
    return read;
}

static void start_expiring(tl_pending *pending, tl_storage *output)
{
    pending->owner = tl_this_thread();
    tl_lock_acquire(&expiring.lock);
    pending->output = output;
    pending->next = expiring.newest;
    expiring.newest = pending;
    tl_lock_release(&expiring.lock);
}

static void stop_expiring(const tl_pending *pending)
{
    tl_lock_acquire(&expiring.lock);
    tl_pending **link = &expiring.newest;
    while (*link && *link != pending)
        link = &(*link)->next;
    if (*link)
        *link = pending->next;
    tl_lock_release(&expiring.lock);
}

/* Each is tried once, so one that is too large to compute does not fail every later call. */
tl_status tl_expire_pending(void)
{
    tl_storage *expired[MAX_EXPIRED];
    int count = 0;
    tl_lock_acquire(&expiring.lock);
    for (tl_pending **link = &expiring.newest, *p; (p = *link) && count < MAX_EXPIRED;) {
        p->age += p->owner == tl_this_thread() ? OWN_AGE_STEP : 1;
        if (p->age <= MAX_AGE) {
            link = &p->next;
            continue;
        }
        *link = p->next;
        if (tl_try_retain(p->output))
            expired[count++] = p->output;
    }
    tl_lock_release(&expiring.lock);
    tl_status status = TL_OK;
    for (int i = 0; i < count; i++) {
        if (status == TL_OK)
            status = materialise_storage(expired[i]);
        tl_release(expired[i]);
    }
    return status;
}

/* Takes one off the list. The caller owns the result, which is NULL if none is left. */
static tl_storage *next_unfinished(void)
{
    tl_storage *output = NULL;
    tl_lock_acquire(&expiring.lock);
    for (tl_pending **link = &expiring.newest, *p; !output && (p = *link);) {
        if (p->owner == tl_this_thread() && !p->is_taken_over &&
            (output = tl_try_retain(p->output)))
            *link = p->next;
        else
            link = &p->next;
    }
    tl_lock_release(&expiring.lock);
    return output;
}

void tl_finish_pending(void)
{
    for (tl_storage *output; (output = next_unfinished()); tl_release(output))
        materialise_storage(output);
}

void tl_free_pending(tl_pending *pending)
{
    if (pending->owner)
        stop_expiring(pending);
    if (pending->finalize)
        pending->finalize(pending->params);
    for (int i = 0; i < pending->input_count; i++) {
        if (pending->reads[i])
            tl_stop_depending(&pending->reads[i]->dependant);
        tl_release(pending->reads[i]);
    }
    tl_free(pending);
}

static tl_pending *new_pending(const tl_tensor *output, const tl_pending_spec *spec)
{
    size_t reads_at = (size_t)tl_round_up((int64_t)spec->params_bytes, sizeof(void *));
    tl_pending *pending = tl_allocate_zeroed(1, sizeof *pending + reads_at +
                                                    (size_t)spec->inputs.count * sizeof(void *));
    if (!pending)
        return NULL;
    *pending = (tl_pending){.compute = spec->compute,
                            .device = output->storage->device,
                            .dtype = output->dtype,
                            .layout = output->layout,
                            .caller = tl_current_attribution(),
                            .input_count = spec->inputs.count,
                            .reads = (deferred_read **)(pending->params + reads_at)};
    if (spec->params_bytes > 0)
        memcpy(pending->params, spec->params, spec->params_bytes);
    for (int i = 0; i < spec->inputs.count; i++) {
        const tl_tensor *input = spec->inputs.items[i];
        if (input != TL_NONE &&
            !(input && (pending->reads[i] = new_read(input, output->storage)))) {
            tl_free_pending(pending);
            return NULL;
        }
    }
    pending->finalize = spec->finalize;
    return pending;
}

tl_status tl_materialise(const tl_tensor *tensor)
{
    return materialise_storage(tensor->storage);
}

static tl_status attach(tl_tensor *output, const tl_pending_spec *spec, bool is_computed)
{
    TL_OPERATOR(NULL);
    tl_pending *pending = output ? new_pending(output, spec) : NULL;
    if (!pending)
        return tl_failure();
    /* Once a read is listed, a writer on another thread may try to materialise the storage. */
    tl_storage *storage = output->storage;
    bool has_exposed_input = false;
    tl_lock_acquire(&storage->allocation_lock);
    storage->pending = pending;
    if (is_computed)
        storage->state |= TL_STORAGE_EVICTABLE;
    for (int i = 0; i < pending->input_count; i++) {
        deferred_read *read = pending->reads[i];
        if (!read)
            continue;
        if (is_computed)
            tl_put_to_sleep(read->input);
        tl_start_depending(&read->dependant, read->input);
        has_exposed_input |= tl_is_exposed(read->input->storage);
    }
    if (spec->expires)
        start_expiring(pending, storage);
    tl_lock_release(&storage->allocation_lock);
    if (!has_exposed_input)
        return TL_OK;
    tl_cancel_eviction(storage);
    return materialise_storage(storage);
}

tl_tensor *tl_defer(tl_tensor *output, const tl_pending_spec *spec)
{
    return attach(output, spec, false) ? NULL : output;
}

tl_status tl_keep_recipe(tl_tensor *output, const tl_pending_spec *spec)
{
    return attach(output, spec, true);
}

static tl_tensor *new_unallocated(const tl_device *device, tl_dtype dtype, const tl_layout *layout)
{
    tl_tensor *tensor =
        tl_new_unallocated(device, dtype, (tl_ints){layout->shape, layout->ndim}, NULL);
    if (tensor)
        tensor->layout = *layout;
    return tensor;
}

tl_tensor *tl_unallocated_as(const tl_tensor *model)
{
    return new_unallocated(model->storage->device, model->dtype, &model->layout);
}

tl_tensor *tl_unallocated_like(const tl_tensor *model)
{
    tl_tensor *tensor =
        tl_new_unallocated(model->storage->device, model->dtype, tl_shape_of(model), NULL);
    if (tensor)
        tl_set_strides_like(&tensor->layout, &model->layout);
    return tensor;
}

static bool is_whole_result(const tl_tensor *tensor, const tl_pending *pending)
{
    const tl_layout *whole = &pending->layout;
    return tensor->dtype == pending->dtype && tensor->layout.offset == whole->offset &&
           tl_ints_equal(tl_shape_of(tensor), (tl_ints){whole->shape, whole->ndim}) &&
           tl_same_strides(&tensor->layout, whole);
}

/* A writer of an input first materialises the result, and so waits for the same lock. */
bool tl_open_recipe(tl_recipe *recipe, const tl_tensor *tensor, tl_compute_function *compute)
{
    tl_storage *storage = tensor->storage;
    if (tl_is_allocated(storage))
        return false;
    tl_lock_acquire(&storage->allocation_lock);
    tl_pending *pending = storage->pending;
    *recipe = (tl_recipe){storage, pending};
    if (pending && !(storage->state & TL_STORAGE_EVICTABLE) && pending->compute == compute &&
        is_whole_result(tensor, pending))
        return true;
    tl_lock_release(&storage->allocation_lock);
    return false;
}

void tl_close_recipe(tl_recipe *recipe)
{
    bool is_replaced = recipe->storage->pending != recipe->pending;
    tl_lock_release(&recipe->storage->allocation_lock);
    if (is_replaced)
        tl_free_pending(recipe->pending);
}

const void *tl_recipe_params(const tl_recipe *recipe)
{
    return recipe->pending->params;
}

tl_tensor *tl_recipe_input(const tl_recipe *recipe, int index)
{
    atomic_store_explicit(&recipe->pending->is_taken_over, true, memory_order_relaxed);
    const deferred_read *read = recipe->pending->reads[index];
    return read ? read->input : TL_NONE;
}

bool tl_covers_storage(const tl_tensor *tensor)
{
    return tl_is_dense(&tensor->layout) &&
           (size_t)tensor->numel * tl_dtype_size(tensor->dtype) == tensor->storage->bytes;
}

bool tl_claim_input(tl_recipe *recipe, int index)
{
    deferred_read *read = recipe->pending->reads[index];
    const tl_tensor *input = read->input;
    if (tl_is_shared(input) || tl_is_shared(input->storage) || !tl_covers_storage(input) ||
        input->storage->is_read_only || !tl_can_give_contents(input->storage))
        return false;
    tl_stop_depending(&read->dependant);
    return true;
}

static void redirect_reads(tl_pending *pending, tl_storage *output)
{
    if (pending->owner) {
        tl_lock_acquire(&expiring.lock);
        pending->output = output;
        tl_lock_release(&expiring.lock);
    }
    for (int i = 0; i < pending->input_count; i++) {
        deferred_read *read = pending->reads[i];
        if (!read)
            continue;
        tl_lock_acquire(&read->input->storage->lock);
        read->output = output;
        tl_lock_release(&read->input->storage->lock);
    }
}

void tl_replace_result(tl_recipe *recipe, tl_tensor *values)
{
    tl_storage *to = recipe->storage, *from = values->storage;
    tl_lock_acquire(&from->allocation_lock);
    tl_pending *pending = from->pending;
    from->pending = NULL;
    if (from->state & TL_STORAGE_EVICTABLE) {
        to->recipe_depth = from->recipe_depth;
        to->state |= TL_STORAGE_EVICTABLE;
    }
    if (pending)
        redirect_reads(pending, to);
    if (!pending || tl_is_allocated(from))
        tl_move_contents(to, from);
    from->state &= ~(unsigned)TL_STORAGE_EVICTABLE;
    to->pending = pending;
    tl_lock_release(&from->allocation_lock);
}

static void *note_origin(const tl_pending *pending)
{
    tl_text text = {0};
    tl_text_add(&text, "This happened while computing the result of %s, which was called at\n",
                pending->caller.name ? pending->caller.name : "an operator");
    tl_describe_origin(&text, pending->caller.origin);
    tl_add_note(&text);
    return NULL;
}

tl_tensor *tl_compute_pending(const tl_pending *pending)
{
    tl_tensor *output = new_unallocated(pending->device, pending->dtype, &pending->layout);
    tl_tensor **inputs = output ? tl_list_new(pending->input_count) : NULL;
    if (!inputs)
        return note_origin(pending);
    for (int i = 0; i < pending->input_count; i++) {
        inputs[i] = pending->reads[i] ? tl_retain(pending->reads[i]->input) : TL_NONE;
        if (inputs[i] != TL_NONE)
            tl_wake(inputs[i]);
    }
    tl_attribution outer = tl_swap_attribution(pending->caller);
    tl_status status =
        pending->compute(output, (tl_tensors){inputs, pending->input_count}, pending->params);
    tl_swap_attribution(outer);
    return status ? note_origin(pending) : output;
}
