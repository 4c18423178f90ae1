#include "device/conv/kept.h"

#include <pthread.h>
#include <unistd.h>

#include <tallow/backends.h>
#include <tallow/runtime.h>

#include "base/cgroup.h"
#include "base/integers.h"
#include "base/settings.h"
#include "device/conv/run.h"

enum { DIMS = 2 + TL_CONV_AXES, MEGABYTE = 1 << 20, DEFAULT_MEGABYTES = 1024 };

/* In training, as when gradients are accumulated, more would save little time for the memory. */
enum { MAX_PIXELS = 512 };

/* One storage may hold all of a network's weights, or any number of slices that are used once. */
enum { LISTS = 16, MAX_FIRST_USES = 2048 };

/* Keys are in whole words, so that no padding hides among them. */

/* One pass over some weights of a storage, and the algorithm that packs them. A storage has at most
 * one entry for each. With no algorithm, the entry only records a first use. */
typedef struct {
    int64_t offset, pass, dtype, shape[DIMS], strides[DIMS];
    int64_t algorithm, format;
} slot;

/* All else that a packing depends on. */
typedef struct {
    int64_t bytes, bias_epoch, bias_offset, bias_stride, bias_dtype;
    int64_t groups, stride[TL_CONV_AXES], dilation[TL_CONV_AXES], padding[TL_CONV_AXES];
    /* Zero if the plan names its format. */
    int64_t threads, parts, modes, dtypes[2], shapes[2][DIMS], strides[2][DIMS];
} conditions;

/* Unchanged once it is listed, except for `next`. */
typedef struct entry {
    tl_object object;
    struct entry *next;
    slot slot;
    int64_t charged;  /* to the budget */
    tl_buffer packed; /* zero if the algorithm declined */
    conditions conditions[];
} entry;

/* A storage's `derived`. */
typedef struct {
    tl_object object;
    int64_t epoch;
    int first_uses;
    entry *lists[LISTS]; /* by offset */
} shelf;

static atomic_llong budget, kept_bytes;
static atomic_bool has_bad_setting;

static void read_budget(void)
{
    int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), megabytes;
    int64_t share = tl_imin(machine, tl_cgroup_limit(TL_CGROUP_BYTES)) / 8;
    const char *setting = tl_setting("TALLOW_PACKED_WEIGHTS_MB");
    if (!setting)
        budget = tl_imin(share, (int64_t)DEFAULT_MEGABYTES * MEGABYTE);
    else if (tl_parse_count(setting, 0, INT64_MAX / 2 / MEGABYTE, &megabytes))
        budget = megabytes * MEGABYTE;
    else
        has_bad_setting = true;
}

static int64_t current_budget(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_budget);
    return budget;
}

int64_t tl_swap_kept_budget(int64_t bytes)
{
    current_budget();
    return atomic_exchange(&budget, bytes);
}

int64_t tl_kept_bytes(void)
{
    return kept_bytes;
}

static bool charge(int64_t bytes)
{
    if (atomic_fetch_add(&kept_bytes, bytes) <= budget - bytes)
        return true;
    atomic_fetch_sub(&kept_bytes, bytes);
    return false;
}

static void finalize_entry(void *self)
{
    entry *e = self;
    tl_buffer_release(&e->packed);
    atomic_fetch_sub(&kept_bytes, e->charged);
}

static void shelf_references(void *self, tl_reference_visitor *visit, void *context)
{
    for (int i = 0; i < LISTS; i++) {
        for (entry *e = ((shelf *)self)->lists[i], *next; e; e = next) {
            next = e->next;
            visit(e, context);
        }
    }
}

static const tl_object_type entry_type = {finalize_entry};
static const tl_object_type shelf_type = {.references = shelf_references};

static slot slot_of(const tl_weight_use *use, const tl_conv_job *job, const tl_conv_plan *plan)
{
    const tl_array *w = job->operands.w;
    slot s = {use->offset, job->operands.pass, w->dtype};
    memcpy(s.shape, w->shape, sizeof s.shape);
    memcpy(s.strides, w->strides, sizeof s.strides);
    if (plan) {
        s.algorithm = (int64_t)(intptr_t)plan->algorithm;
        s.format = plan->packed_format;
    }
    return s;
}

static conditions conditions_of(const tl_weight_use *use, const tl_conv_job *job,
                                const tl_conv_plan *plan)
{
    const tl_conv *conv = job->operands.conv;
    const tl_array *bias = job->operands.bias;
    conditions c = {(int64_t)plan->packed_bytes, use->bias_epoch,        use->bias_offset,
                    bias ? bias->strides[0] : 0, bias ? bias->dtype : 0, conv->groups};
    memcpy(c.stride, conv->stride, sizeof c.stride);
    memcpy(c.dilation, conv->dilation, sizeof c.dilation);
    memcpy(c.padding, conv->padding, sizeof c.padding);
    if (plan->packed_format)
        return c;
    c.threads = job->threads;
    c.parts = job->parts;
    c.modes = tl_is_deterministic() | job->is_inference << 1 | (job->epilogue != NULL) << 2;
    for (int i = TL_CONV_RESULT; i <= TL_CONV_SOURCE; i++) {
        const tl_array *image = &job->call->arrays[i];
        c.dtypes[i] = image->dtype;
        memcpy(c.shapes[i], image->shape, sizeof c.shapes[i]);
        memcpy(c.strides[i], image->strides, sizeof c.strides[i]);
    }
    return c;
}

/* The link to the slot's entry, or the last one, which is NULL. Needs the storage's lock. */
static entry **link_to(shelf *s, const slot *wanted)
{
    entry **link = &s->lists[((uint64_t)wanted->offset * 0x9E3779B97F4A7C15u >> 56) % LISTS];
    while (*link && ((*link)->slot.offset != wanted->offset ||
                     memcmp(&(*link)->slot, wanted, sizeof *wanted) != 0))
        link = &(*link)->next;
    return link;
}

/* The caller owns the result, which may be NULL. Drops what was kept of older contents. */
static entry *find(const tl_weight_use *use, const slot *wanted)
{
    tl_lock_acquire(&use->storage->lock);
    shelf *s = (shelf *)use->storage->derived, *stale = s && s->epoch < use->epoch ? s : NULL;
    entry *found = s && s->epoch == use->epoch ? tl_retain(*link_to(s, wanted)) : NULL;
    if (stale)
        use->storage->derived = NULL;
    tl_lock_release(&use->storage->lock);
    tl_release(stale);
    return found;
}

/* Replaces the entry in its slot, unless the weights have changed meanwhile or the shelf is full.
 */
static tl_status list_entry(const tl_weight_use *use, entry *e)
{
    shelf *spare = tl_object_new(&shelf_type, sizeof *spare);
    if (!spare)
        return tl_failure();
    spare->epoch = use->epoch;
    entry *replaced = NULL;
    tl_lock_acquire(&use->storage->lock);
    if (!use->storage->derived)
        use->storage->derived = tl_retain(spare);
    shelf *s = (shelf *)use->storage->derived;
    if (s->epoch == use->epoch && (e->slot.algorithm || s->first_uses < MAX_FIRST_USES)) {
        s->first_uses += !e->slot.algorithm;
        entry **link = link_to(s, &e->slot);
        replaced = *link;
        e->next = replaced ? replaced->next : NULL;
        *link = tl_retain(e);
    }
    tl_lock_release(&use->storage->lock);
    tl_release(replaced);
    tl_release(spare);
    return TL_OK;
}

static tl_status locate(tl_storage *storage, const tl_array *array, int64_t *epoch, int64_t *offset)
{
    void *start;
    TL_TRY(tl_access_storage(storage, TL_ACCESS_READ, &start));
    *epoch = tl_content_epoch(storage);
    *offset = (char *)array->data - (char *)start;
    return TL_OK;
}

tl_status tl_note_weight_use(tl_weight_use *use, tl_conv_job *job, tl_storage *const *storages)
{
    const tl_conv_operands *o = &job->operands;
    bool is_packing_cheap = !job->is_inference && o->y->numel / o->y->shape[1] > MAX_PIXELS;
    if (o->pass == TL_CONV_WEIGHT_GRAD || !tl_is_fusion_enabled())
        return TL_OK;
    if (current_budget() == 0)
        return has_bad_setting ? tl_fail(TL_ERR_VALUE, "TALLOW_PACKED_WEIGHTS_MB must be a whole "
                                                       "number of megabytes, or 0 to keep none")
                               : TL_OK;
    *use = (tl_weight_use){storages[TL_CONV_FILTER]};
    TL_TRY(locate(use->storage, o->w, &use->epoch, &use->offset));
    if (o->bias)
        TL_TRY(locate(storages[TL_CONV_BIAS], o->bias, &use->bias_epoch, &use->bias_offset));
    slot wanted = slot_of(use, job, NULL);
    entry *seen = find(use, &wanted);
    bool may_keep = !is_packing_cheap && !tl_is_exposed(use->storage) &&
                    !(o->bias && tl_is_exposed(storages[TL_CONV_BIAS]));
    job->keeps_packed = seen && may_keep;
    tl_status status = TL_OK;
    if (!seen && may_keep) {
        if (!(seen = tl_object_new(&entry_type, sizeof *seen)))
            return tl_failure();
        seen->slot = wanted;
        status = list_entry(use, seen);
    }
    tl_release(seen);
    return status;
}

/* Takes over a charge for the plan's packed bytes. The caller owns `*made`. */
static tl_status pack_entry(entry **made, const tl_weight_use *use, const tl_conv_plan *plan,
                            const tl_conv_job *job, void *workspace)
{
    int64_t bytes = (int64_t)plan->packed_bytes;
    entry *e = *made = tl_object_new(&entry_type, sizeof *e + sizeof *e->conditions);
    if (!e) {
        atomic_fetch_sub(&kept_bytes, bytes);
        return tl_failure();
    }
    e->slot = slot_of(use, job, plan);
    e->conditions[0] = conditions_of(use, job, plan);
    e->charged = bytes;
    TL_TRY(tl_buffer_acquire(&e->packed, plan->packed_bytes));
    tl_status status = plan->algorithm->pack(plan, job, e->packed.data, workspace);
    if (status == TL_ERR_UNSUPPORTED) {
        finalize_entry(e);
        e->charged = 0;
    } else {
        TL_TRY(status);
    }
    return list_entry(use, e);
}

static entry *find_packing(const tl_weight_use *use, const tl_conv_plan *plan,
                           const tl_conv_job *job)
{
    slot wanted = slot_of(use, job, plan);
    conditions now = conditions_of(use, job, plan);
    entry *e = find(use, &wanted);
    if (!e || memcmp(e->conditions, &now, sizeof now) == 0)
        return e;
    tl_release(e);
    return NULL;
}

tl_status tl_run_conv_with_kept(const tl_weight_use *use, const tl_conv_plan *plan,
                                const tl_conv_job *job)
{
    entry *e = find_packing(use, plan, job);
    if (!e && !charge((int64_t)plan->packed_bytes)) {
        /* The plan took packing to be free. */
        tl_conv_job once = *job;
        once.keeps_packed = false;
        return tl_run_conv_algorithm(plan->algorithm, &once);
    }
    tl_buffer workspace = {0};
    tl_status status =
        plan->workspace_bytes ? tl_buffer_acquire(&workspace, plan->workspace_bytes) : TL_OK;
    if (!e && status)
        atomic_fetch_sub(&kept_bytes, (int64_t)plan->packed_bytes);
    else if (!e)
        status = pack_entry(&e, use, plan, job, workspace.data);
    if (status == TL_OK)
        status = e->packed.data ? plan->algorithm->run(plan, job, e->packed.data, workspace.data)
                                : TL_ERR_UNSUPPORTED;
    tl_buffer_release(&workspace);
    tl_release(e);
    return status;
}
