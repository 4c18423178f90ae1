/* The negative log likelihood reads one score at each position, so it has no vector form; it is
 * threaded here. */
#include "kernel/likelihood.h"

#include "base/error.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/reference.h"
#include "cpu/support/rows.h"

enum { GRAIN = 1 << 13, MAX_PARTS = 64 };

typedef struct {
    double loss, weight;
    bool has_bad_class;
    int64_t bad_class;
} part_totals;

/* The partition of the positions ignores the number of threads, so the sums do not depend on it. */
typedef struct {
    const tl_kernel_call *call;
    tl_nll_operands o;
    tl_iterator positions;
    int64_t part_size;
    part_totals parts[MAX_PARTS];
} job;

static double weight_of(const tl_array *weight, int64_t chosen)
{
    if (!weight->data)
        return 1;
    int64_t stride = weight->strides[0] * (int64_t)tl_element_bytes(weight->dtype);
    return tl_row_get((tl_row){weight->data, stride, weight->dtype}, chosen);
}

static part_totals add_row(const job *work, const tl_cursor *row, part_totals totals)
{
    const tl_nll_operands *o = &work->o;
    const tl_nll_params params = *(const tl_nll_params *)work->call->params;
    tl_row classes = tl_row_at(row, o->walked, TL_NLL_WALK_CLASSES);
    tl_row scores = tl_row_at(row, o->walked, TL_NLL_WALK_SCORES);
    tl_row losses = tl_row_at(row, o->walked, TL_NLL_WALK_LOSS);
    int64_t class_bytes = o->class_stride * (int64_t)tl_element_bytes(scores.dtype);
    bool is_grad = work->call->id == TL_KERNEL_NLL_GRAD;
    double scale = is_grad && o->total.data ? -1 / *(const double *)o->total.data : -1;
    for (int64_t i = 0; i < row->length; i++) {
        int64_t chosen = tl_load_integer(tl_row_from(classes, i).data, classes.dtype);
        double loss = 0;
        if (chosen != params.ignored && chosen >= 0 && chosen < o->class_count) {
            char *score = tl_row_from(scores, i).data + chosen * class_bytes;
            double weight = weight_of(&o->weight, chosen);
            if (is_grad)
                tl_store_real(score, scores.dtype, scale * weight * tl_row_get(losses, i));
            else
                loss = tl_class_loss(weight, tl_load_real(score, scores.dtype));
            totals.loss += loss;
            totals.weight += weight;
        } else if (chosen != params.ignored && !totals.has_bad_class) {
            totals.has_bad_class = true;
            totals.bad_class = chosen;
        }
        if (!is_grad && !params.sums)
            tl_row_set(losses, i, loss);
    }
    return totals;
}

static void run_parts(void *context, int64_t begin, int64_t end, int thread)
{
    job *work = context;
    for (int64_t part = begin; part < end; part++) {
        int64_t first = part * work->part_size;
        int64_t last = tl_imin(first + work->part_size, work->positions.total);
        part_totals totals = {0};
        for (tl_cursor row = tl_cursor_over(&work->positions, first, last); tl_cursor_next(&row);)
            totals = add_row(work, &row, totals);
        work->parts[part] = totals;
    }
}

/* Returns the number of parts. */
static int64_t visit_positions(job *work, const tl_kernel_call *call)
{
    work->call = call;
    tl_find_nll_operands(&work->o, call);
    tl_iterator_init(&work->positions, work->o.walked, TL_NLL_WALKED, TL_IN_MEMORY_ORDER);
    int64_t total = work->positions.total;
    work->part_size = tl_imax(tl_divide_up(total, MAX_PARTS), GRAIN);
    int64_t parts = tl_divide_up(total, work->part_size);
    tl_parallel_for(tl_threads_for(total, GRAIN), parts, run_parts, work);
    return parts;
}

static tl_status nll(const tl_kernel_call *call)
{
    const tl_nll_params *params = call->params;
    job work;
    double loss = 0, weight = 0;
    for (int64_t i = 0, parts = visit_positions(&work, call); i < parts; i++) {
        if (work.parts[i].has_bad_class)
            return tl_fail(TL_ERR_INDEX, TL_BAD_CLASS_FORMAT, (long long)work.parts[i].bad_class,
                           (long long)work.o.class_count, (long long)params->ignored);
        loss += work.parts[i].loss;
        weight += work.parts[i].weight;
    }
    double *total = work.o.total.data;
    if (total)
        *total = weight;
    if (params->sums)
        tl_store_real(call->arrays[TL_NLL_LOSS].data, call->dtype, total ? loss / weight : loss);
    return TL_OK;
}

static tl_status nll_grad(const tl_kernel_call *call)
{
    job work;
    visit_positions(&work, call);
    return TL_OK;
}

void tl_install_reference_likelihood(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_NLL] = nll;
    table->kernels[TL_KERNEL_NLL_GRAD] = nll_grad;
}
