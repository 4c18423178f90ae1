/* Averages gradients while backward runs.
 *
 * Buckets are all-reduced in a fixed order, last parameters first, each as soon as it and those
 * before it are full. A large gradient is a bucket of its own, and is reduced in place. Small ones
 * are packed, and copied back. At the end of the pass the remaining buckets start with what they
 * have, and the ranks exchange which parameters they used.
 *
 * The reducer has a group of its own, since ranks that skip different parameters start their
 * buckets at different points among the model's own collectives. Collectives that every rank issues
 * at the same point use the user's group, so a rank that is a step ahead is reported at once as a
 * mismatch, and not as a timeout. */
#include <stdio.h>

#include "autograd/pass.h"
#include "base/memory.h"
#include "device/launch/launch.h"
#include "distributed/replicas.h"

enum { DEFAULT_BUCKET_BYTES = 4 << 20, LARGE_GRADIENT_BYTES = 1 << 20, NONE = -1 };

typedef struct {
    tl_reducer *reducer;
    tl_tensor *parameter;
    tl_hook *hook;
    tl_path name;
    int ndim;
    tl_order order; /* of the elements in the bucket: rank 0's */
    bool is_used;   /* on this rank, since the last average */

    /* For one pass. */
    int bucket, next_in_bucket;
    int64_t offset;
    bool is_ready;
} slot;

typedef struct {
    int first, unready;
    int64_t numel;
    uint64_t checksum;
    tl_tensor *flat; /* NULL for a gradient that is reduced in place */
    tl_work *work;
} bucket;

struct tl_reducer {
    tl_object object;
    tl_group *group, *users_group;
    pthread_t users_thread; /* of the latest forward pass */
    int64_t bucket_bytes;
    bool keeps_own_buffers, is_enabled;
    bool expects_backward, buffers_may_differ;

    int64_t pass_id; /* of the outermost pass that is being served, or NONE */
    bucket *buckets; /* they start from the last */
    int bucket_count, unstarted;

    int count;
    slot slots[];
};

static void end_pass(tl_reducer *reducer)
{
    for (int i = 0; i < reducer->bucket_count; i++) {
        tl_release(reducer->buckets[i].flat);
        tl_release(reducer->buckets[i].work);
    }
    reducer->bucket_count = reducer->unstarted = 0;
    reducer->pass_id = NONE;
}

static void finalize_reducer(void *self)
{
    tl_reducer *reducer = self;
    end_pass(reducer);
    tl_free(reducer->buckets);
    for (int i = 0; i < reducer->count; i++)
        tl_hook_remove(reducer->slots[i].hook);
}

static void reducer_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_reducer *reducer = self;
    visit(reducer->group, context);
    visit(reducer->users_group, context);
    for (int i = 0; i < reducer->count; i++) {
        visit(reducer->slots[i].parameter, context);
        visit(reducer->slots[i].hook, context);
    }
}

static const tl_object_type reducer_type = {finalize_reducer, reducer_references};

static int64_t bytes_of(const tl_tensor *tensor, int64_t numel)
{
    return numel * (int64_t)tl_element_bytes(tensor->dtype);
}

/* The latest bucket of small gradients of this kind, if it has room. */
static int bucket_for(const tl_reducer *reducer, const tl_tensor *parameter)
{
    if (bytes_of(parameter, parameter->numel) >= LARGE_GRADIENT_BYTES)
        return NONE;
    for (int i = reducer->bucket_count - 1; i >= 0; i--) {
        const bucket *open = &reducer->buckets[i];
        const tl_tensor *member = reducer->slots[open->first].parameter;
        if (member->dtype == parameter->dtype &&
            member->storage->device == parameter->storage->device &&
            bytes_of(member, member->numel) < LARGE_GRADIENT_BYTES)
            return bytes_of(member, open->numel + parameter->numel) <= reducer->bucket_bytes ? i
                                                                                             : NONE;
    }
    return NONE;
}

/* Done for each pass, so that parameters may be frozen, thawed and converted in between. */
static void plan_buckets(tl_reducer *reducer)
{
    for (int i = 0; i < reducer->count; i++) {
        slot *member = &reducer->slots[i];
        member->is_ready = false;
        member->bucket = NONE;
        if (!member->parameter->requires_grad)
            continue;
        if (member->ndim != member->parameter->layout.ndim)
            member->order = tl_row_major_order();
        member->bucket = bucket_for(reducer, member->parameter);
        if (member->bucket == NONE) {
            member->bucket = reducer->bucket_count++;
            reducer->buckets[member->bucket] = (bucket){.first = NONE};
        }
        bucket *home = &reducer->buckets[member->bucket];
        member->next_in_bucket = home->first;
        member->offset = home->numel;
        home->first = i;
        home->unready++;
        home->numel += member->parameter->numel;
        home->checksum = home->checksum * 1000003 + (uint64_t)i;
    }
    reducer->unstarted = reducer->bucket_count;
}

static tl_tensor *part_for(const bucket *home, const slot *member)
{
    return tl_packed_view(home->flat, member->offset, member->parameter, &member->order);
}

static tl_tensor *pack(const tl_reducer *reducer, bucket *home)
{
    const tl_tensor *model = reducer->slots[home->first].parameter;
    if (!(home->flat = tl_retain(tl_new_on_device_of(model, model->dtype, TL_INTS(home->numel)))))
        return NULL;
    for (int i = home->first; i != NONE; i = reducer->slots[i].next_in_bucket) {
        tl_tensor *part = part_for(home, &reducer->slots[i]);
        tl_tensor *grad = tl_grad(reducer->slots[i].parameter);
        if (grad == TL_NONE ? !tl_zero_(part) : tl_copy_values(part, grad) != TL_OK)
            return NULL;
    }
    return home->flat;
}

static tl_status start_bucket(const tl_reducer *reducer, bucket *home)
{
    TL_OPERATOR(NULL);
    const slot *member = &reducer->slots[home->first];
    tl_tensor *grad = tl_grad(member->parameter);
    bool stays = member->next_in_bucket == NONE && member->is_used && tl_exists(grad) &&
                 grad->dtype == member->parameter->dtype && grad->numel == home->numel &&
                 !grad->storage->is_read_only &&
                 tl_is_dense_in_order(&grad->layout, &member->order);
    tl_tensor *flat = stays
                          ? tl_alias(grad, &(tl_layout){1, grad->layout.offset, {home->numel}, {1}})
                          : pack(reducer, home);
    char label[sizeof(tl_header){0}.label];
    snprintf(label, sizeof label, "a data-parallel backward pass, with the bucket of %s",
             tl_path_text(member->name));
    tl_exchange exchange = {"all_reduce", label, home->checksum,    TL_TRANSFER_ALL_REDUCE,
                            flat,         flat,  TL_COMBINE_AVERAGE};
    return tl_status_of(home->work = tl_retain(tl_start_exchange(reducer->group, &exchange)));
}

static tl_status start_buckets(tl_reducer *reducer, bool only_full)
{
    while (reducer->unstarted > 0 &&
           !(only_full && reducer->buckets[reducer->unstarted - 1].unready > 0))
        TL_TRY(start_bucket(reducer, &reducer->buckets[--reducer->unstarted]));
    return TL_OK;
}

static tl_status unpack(const bucket *home, const slot *member)
{
    TL_OPERATOR(NULL);
    tl_tensor *grad = tl_grad(member->parameter);
    if (grad == TL_NONE) {
        grad = tl_new_like(member->parameter, member->parameter->dtype);
        TL_TRY(tl_set_grad(member->parameter, grad));
    }
    TL_TRY(tl_check_write(grad, TL_NO_TENSORS));
    TL_TRY(tl_copy_values(grad, part_for(home, member)));
    return tl_status_of(tl_record_write(grad, NULL));
}

static tl_status collect_averages(tl_reducer *reducer)
{
    TL_OPERATOR(NULL);
    TL_TRY(start_buckets(reducer, false));
    tl_tensor *flags = tl_new_tensor(&tl_cpu_device, TL_I32, TL_INTS(reducer->count), NULL);
    if (!flags)
        return tl_failure();
    int32_t *is_used_anywhere = tl_data_to_fill(flags);
    for (int i = 0; i < reducer->count; i++)
        is_used_anywhere[i] =
            reducer->slots[i].is_used && tl_grad(reducer->slots[i].parameter) != TL_NONE;
    tl_exchange exchange = {"all_reduce",
                            "the end of a data-parallel backward pass, with flags",
                            reducer->group->id,
                            TL_TRANSFER_ALL_REDUCE,
                            flags,
                            flags,
                            TL_COMBINE_OR};
    /* A background pass is not ordered against the user's own collectives. */
    bool is_in_turn = pthread_equal(pthread_self(), reducer->users_thread);
    TL_TRY(tl_work_wait(
        tl_start_exchange(is_in_turn ? reducer->users_group : reducer->group, &exchange)));
    for (int i = 0; i < reducer->bucket_count; i++)
        TL_TRY(tl_work_wait(reducer->buckets[i].work));

    for (int i = 0; i < reducer->count; i++) {
        slot *member = &reducer->slots[i];
        member->is_used = false;
        if (member->bucket == NONE)
            continue;
        const bucket *home = &reducer->buckets[member->bucket];
        if (home->flat && is_used_anywhere[i])
            TL_TRY(unpack(home, member));
    }
    return TL_OK;
}

static tl_status finish_pass(void *data)
{
    tl_reducer *reducer = data;
    tl_status status = reducer->bucket_count > 0 ? collect_averages(reducer) : TL_OK;
    reducer->expects_backward = false;
    end_pass(reducer);
    return status;
}

static tl_pass *outermost_pass(void)
{
    tl_pass *pass = tl_backward_activity.pass;
    while (pass->outer)
        pass = pass->outer;
    return pass;
}

static tl_status serve_this_pass(tl_reducer *reducer)
{
    tl_pass *pass = outermost_pass();
    if (pass->id == reducer->pass_id)
        return TL_OK;
    if (pass->creates_graph)
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "data parallelism cannot average gradients that have a history; for a "
                       "gradient penalty, use autograd.grad with create_graph, then backward");
    end_pass(reducer); /* an earlier one may have failed */
    plan_buckets(reducer);
    reducer->pass_id = pass->id;
    return tl_queue_callback_on(pass, finish_pass, (tl_payload){tl_retain(reducer), tl_release});
}

/* A nested pass may be one of several that add to the gradient, so it leaves it for the end. */
static tl_status on_accumulated(tl_tensor **unused, int count, tl_tensors grads, void *data)
{
    slot *member = data;
    tl_reducer *reducer = member->reducer;
    member->is_used |= grads.items[0] != TL_NONE;
    if (!reducer->expects_backward && outermost_pass()->id != reducer->pass_id)
        return TL_OK;
    TL_TRY(serve_this_pass(reducer));
    if (member->bucket == NONE)
        return TL_OK;
    if (member->bucket >= reducer->unstarted)
        return tl_fail(TL_ERR_AUTOGRAD,
                       "parameter %s got a gradient from a nested backward pass while its first "
                       "was being averaged; checkpoint with use_reentrant=False",
                       tl_path_text(member->name));
    if (tl_backward_activity.pass->outer || member->is_ready)
        return TL_OK;
    member->is_ready = true;
    reducer->buckets[member->bucket].unready--;
    return start_buckets(reducer, true);
}

/* Begins the pass on a rank that used no parameter, and for a second pass through one graph. */
static tl_status on_output(tl_tensor **unused, int count, tl_tensors no_grads, void *reducer)
{
    return tl_backward_activity.pass->captures ? TL_OK : serve_this_pass(reducer);
}

static tl_status watch_parameters(tl_reducer *reducer)
{
    for (int i = 0; i < reducer->count; i++) {
        slot *member = &reducer->slots[i];
        if (member->hook || !member->parameter->requires_grad)
            continue;
        tl_hook *hook = tl_node_register_hook(member->parameter->accumulator, on_accumulated,
                                              (tl_payload){member});
        TL_TRY(tl_status_of(member->hook = tl_retain(hook)));
    }
    return TL_OK;
}

static tl_status agree_on_orders(tl_reducer *reducer)
{
    tl_ints shape = TL_INTS(reducer->count, sizeof(tl_order));
    tl_tensor *table = tl_new_tensor(&tl_cpu_device, TL_I8, shape, NULL);
    if (!table)
        return tl_failure();
    tl_order *orders = tl_data_to_fill(table);
    for (int i = 0; i < reducer->count; i++)
        orders[i] = tl_order_like(&reducer->slots[i].parameter->layout);
    TL_TRY(tl_work_wait(tl_dist_start_broadcast(reducer->group, table, 0)));
    for (int i = 0; i < reducer->count; i++)
        reducer->slots[i].order = orders[i];
    return TL_OK;
}

static tl_status check_named(tl_named_tensors tensors, const char *role, bool must_be_leaves)
{
    if (tensors.count < 0 || (tensors.count > 0 && !tensors.items))
        return tl_failure();
    for (int i = 0; i < tensors.count; i++) {
        tl_named_tensor item = tensors.items[i];
        if (!TL_PRESENT(item.tensor))
            return tl_failure();
        if (!item.name)
            return tl_fail(TL_ERR_VALUE, "%s %d has no name", role, i);
        if (must_be_leaves && !tl_is_leaf(item.tensor))
            return tl_fail(TL_ERR_VALUE, "%s %s must be a leaf, but has a history", role,
                           item.name);
    }
    return TL_OK;
}

tl_reducer *tl_reducer_new(tl_group *group, tl_named_tensors parameters, tl_named_tensors buffers,
                           const tl_reducer_options *options)
{
    TL_OPERATOR("data_parallel");
    tl_reducer_options given = options ? *options : (tl_reducer_options){0};
    int64_t bucket_bytes =
        given.bucket_bytes.given ? given.bucket_bytes.value : DEFAULT_BUCKET_BYTES;
    if (check_named(parameters, "parameter", true) || check_named(buffers, "buffer", false))
        return NULL;
    if (bucket_bytes < 0)
        return tl_fail_null(TL_ERR_VALUE, "a bucket of %" PRId64 " bytes cannot be negative",
                            bucket_bytes);
    size_t count = (size_t)parameters.count;
    tl_reducer *reducer =
        tl_scope_adopt(tl_object_new(&reducer_type, sizeof *reducer + count * sizeof(slot)));
    if (!reducer || !(reducer->buckets = tl_allocate_zeroed(count, sizeof(bucket))) ||
        !(reducer->group = tl_retain(tl_dist_subgroup(group, TL_NO_INTS, NULL))))
        return NULL;
    reducer->users_group = tl_retain(group);
    reducer->users_thread = pthread_self();
    reducer->bucket_bytes = bucket_bytes;
    reducer->keeps_own_buffers = given.keeps_own_buffers;
    reducer->is_enabled = reducer->buffers_may_differ = true;
    reducer->pass_id = NONE;
    for (; reducer->count < parameters.count; reducer->count++) {
        tl_named_tensor item = parameters.items[reducer->count];
        reducer->slots[reducer->count] =
            (slot){reducer, tl_retain(item.tensor), .name = tl_path_intern(item.name),
                   .ndim = item.tensor->layout.ndim};
    }
    bool copies = !given.keeps_own_start;
    if (tl_match_tensors(reducer->group, parameters, "parameter", copies) ||
        (!given.keeps_own_buffers && tl_match_tensors(reducer->group, buffers, "buffer", copies)) ||
        agree_on_orders(reducer) || watch_parameters(reducer))
        return NULL;
    return TL_RESULT(reducer);
}

tl_status tl_reducer_before_forward(tl_reducer *reducer, tl_tensors buffers)
{
    TL_OPERATOR("data_parallel");
    if (!reducer || !tl_list_present(buffers))
        return tl_failure();
    reducer->users_thread = pthread_self();
    bool copies = reducer->buffers_may_differ && !reducer->keeps_own_buffers;
    return copies ? tl_copy_buffers(reducer->users_group, buffers) : TL_OK;
}

tl_status tl_reducer_after_forward(tl_reducer *reducer, tl_tensors outputs)
{
    TL_OPERATOR("data_parallel");
    if (!reducer || !tl_list_present(outputs))
        return tl_failure();
    reducer->buffers_may_differ = tl_is_recording() && reducer->is_enabled;
    if (!tl_is_recording())
        return TL_OK;
    reducer->expects_backward = reducer->is_enabled;
    for (int i = 0; i < outputs.count && reducer->is_enabled; i++) {
        tl_edge edge;
        TL_TRY(tl_gradient_edge(outputs.items[i], &edge));
        if (edge.node && !tl_is_accumulator(edge.node) &&
            !tl_node_register_prehook(edge.node, on_output,
                                      (tl_payload){tl_retain(reducer), tl_release}))
            return tl_failure();
    }
    return watch_parameters(reducer);
}

bool tl_reducer_set_enabled(tl_reducer *reducer, bool mode)
{
    bool was_enabled = reducer && reducer->is_enabled;
    if (reducer)
        reducer->is_enabled = mode;
    return was_enabled;
}
