/* The blocking of GEMM, around the microkernel.
 *
 *     pack an operand that many blocks read, if it is small:  it is shared
 *     for each matrix, MC x NC block of C, and split of K:    a task
 *         for each K step of KC:
 *             pack B's KC x NC block, unless read in place    it stays in L2
 *             pack A's MC x KC block, if its strides demand
 *             queue the next step's operands for prefetch     if they are too large to be cached
 *             for each 6 rows of A:                           tl_microkernel(); they stay in L1
 *                 for each register tile along the columns: KC rank-1 updates
 *         store the accumulator, unless C was written in place
 *     if K was split: add the splits' accumulators in order, and store them
 *
 * Layouts. A packed operand or an accumulator is in planes (pack.h): B is [NC / LANES][KC][LANES],
 * A is [MC / LANES][KC][LANES], and the accumulator is [NC / LANES][MC][LANES]. A shared A is
 * [MC][KC]. Unlike in BLIS, each thread packs the rest for itself, so there are no barriers, and A
 * is usually read in place through a table of offsets. C is written in place if K is not split,
 * each of its rows is contiguous, and each row of the addend is contiguous or one broadcast
 * element.
 *
 * Half precision is never used in place. An A whose rows are contiguous is widened as [MC][KC], and
 * C is rounded once, as its accumulator is stored.
 *
 * Invariants. Tasks write disjoint memory, and the order of each sum depends on the plan alone, so
 * a result does not depend on which thread ran what. The addend is added once, by the first K step.
 *
 * Cost. Each block of rows packs B again, and each block of columns packs A again, unless
 * they are shared or read in place. Split-K repeats no packing, but takes an accumulator for each
 * task. */
#include "cpu/gemm/gemm.h"

enum {
    MAX_ROWS = 1536,
    MAX_PACKED_ROWS = 768,
    MAX_BUFFERED_ROWS = 192, /* when C is not written in place */
    MAX_COLUMNS = 1024,
    WIDE_B_KC = 8,          /* for a wide B read in place, whose every row is a prefetch stream */
    COLUMN_MAJOR_A_KC = 96, /* for an A that takes a cache line at each k */
    MAX_UNPACKED_N = 128,   /* so few columns do not repay packing A */
    MAX_UNPACKED_M = 200,   /* nor so few rows, packing B */
    MIN_DEEP_NC = 160,      /* KC grows only while a block of B still has this many columns */
    MIN_SPLIT_DEPTH = 1024,
    FETCHED_BYTES_PER_CYCLE = 32, /* by one core, from beyond its L2 */
    /* Packing an operand once for all tasks takes a parallel region, which these repay. */
    MIN_SHARING_ROWS = 192,
    MIN_SHARING_COLUMNS = 256,
    MIN_SHARED_ELEMENTS = 1024,
    SHARED_LINES = 64, /* that one task of that region packs */
};

/* Whether A is column-major, with a leading dimension small enough to read it in place. A multiple
 * of 512 bytes would map its columns to a few sets of the cache. */
static bool has_short_columns(const gemm_operand *f)
{
    int64_t bytes = tl_iabs(f->depth_step) * (int64_t)sizeof(real);
    return f->line_step == 1 && bytes < 4096 && bytes % 512 != 0;
}

static bool must_pack_left(const gemm_operand *f, const gemm_operand *right)
{
    int64_t step = tl_iabs(f->depth_step);
    if (f->is_half)
        return true;
    if (has_short_columns(f) && right->lines <= MAX_UNPACKED_N)
        return false;
    return step > 2 * LANES && step > tl_iabs(f->line_step) && !f->is_small;
}

/* Whether a K step of B would evict itself from L2, because its rows share a few sets. */
static bool has_aliased_rows(const gemm_operand *f, int64_t depth)
{
    int64_t bytes = f->depth_step * (int64_t)sizeof(real);
    return (bytes & -bytes) > tl_block_bytes(TL_BLOCK_GEMM_B) * 2 / tl_imin(depth, MAX_DEEP_KC);
}

/* B can be read in place if its rows are contiguous. That is faster if it is in cache, or if so few
 * rows of register tiles read it that a copy would not pay. */
static bool must_pack_right(const gemm_operand *left, const gemm_operand *right, int64_t depth,
                            int64_t terms)
{
    bool is_whole = right->lines % LANES == 0;
    if (right->is_half || right->line_step != 1 || terms > 1)
        return true;
    if (is_whole && (left->lines <= TILE_ROWS || right->is_small))
        return false;
    return left->lines <= TILE_ROWS || left->lines > MAX_UNPACKED_M ||
           right->lines < TILE_COLUMNS || right->depth_step < right->lines ||
           has_aliased_rows(right, depth);
}

static bool packs_as_rows(const gemm_operand *left)
{
    return (left->is_half && left->depth_step == 1) || left->is_shared;
}

static bool can_write_directly(const gemm_operand *right)
{
    return !right->is_out_half && right->out_step == 1 &&
           (right->addend_step == 0 || right->addend_step == 1);
}

/* Decides what to pack, and returns the cycles for all matrices: the microkernel, packing, and the
 * store if it needs an accumulator. */
static double arrange(gemm_operand *left, gemm_operand *right, int64_t matrices, int64_t depth,
                      int64_t terms)
{
    double rows = (double)left->lines, vectors = (double)vectors_for(right->lines);
    double length = (double)depth * (double)terms, count = (double)matrices;
    bool is_by_columns = left->line_step == 1 && left->lines > 1 && left->depth_step > LANES;
    left->is_shared = left->can_be_shared &&
                      (is_by_columns || (left->is_half && left->depth_step == 1)) && terms == 1 &&
                      count * (double)right->lines >= MIN_SHARING_COLUMNS;
    left->is_packed = left->is_shared || must_pack_left(left, right);
    right->is_packed = must_pack_right(left, right, depth, terms);
    right->is_shared =
        right->is_packed && right->can_be_shared &&
        count * rows >= fmax(MIN_SHARING_ROWS, (matrices == 1) * (double)right->lines);

    double cost = count * microkernel_cost(rows, (double)right->lines, length);
    if (right->is_packed)
        cost += (right->is_shared ? 1 : count) * vectors * length *
                move_cost(right->line_step, right->depth_step);
    if (left->is_shared)
        cost += rows / LANES * length * move_cost(left->depth_step, 1);
    else if (left->is_packed)
        cost += count * rows / LANES * length *
                move_cost(packs_as_rows(left) ? 1 : left->line_step, left->depth_step);
    if (is_by_columns && !left->is_shared && !left->is_small)
        cost *= 1.08; /* its K steps are short */
    if (!can_write_directly(right))
        return cost + count * rows * vectors * (1 + move_cost(right->out_step, left->out_step));
    return cost + (right->lines % LANES ? 6 * count * rows : 0);
}

/* Sets what depends on the size of a whole operand. */
static void measure(gemm_operand *f, int64_t depth, int64_t terms)
{
    const tl_array *array = f->array;
    double elements = (double)terms;
    bool is_broadcast = true;
    for (int dim = 0; dim < array->ndim; dim++) {
        int64_t span = (array->shape[dim] - 1) * array->strides[dim];
        elements *= span ? (double)array->shape[dim] : 1;
        f->last_offset += tl_imax(span, 0);
        is_broadcast &= span == 0 || dim >= array->ndim - 2;
    }
    f->is_small =
        tl_iabs(f->depth_step) * depth <= tl_block_items(TL_BLOCK_GEMM_UNPACKED, sizeof(real));
    if (f->is_small && elements < MIN_SHARED_ELEMENTS)
        return;
    /* Packing pads a thin operand. */
    double packed = fmax((double)f->lines, LANES) * fmax((double)depth * (double)terms, 4 * LANES);
    f->is_uncached =
        elements > (double)tl_block_items(TL_BLOCK_GEMM_UNCACHED, size_as(array->dtype));
    f->can_be_shared =
        is_broadcast && packed <= (double)tl_block_items(TL_BLOCK_GEMM_SHARED, sizeof(real));
}

/* `axis` is 0 for A and 1 for B. A single line has no stride, and is given the one that suits
 * vectors. */
static gemm_operand operand_of(const tl_array *arrays, const tl_array *addend, int axis,
                               gemm_terms terms)
{
    const tl_array *array = &arrays[TL_MATMUL_A + axis], *out = &arrays[TL_MATMUL_OUT];
    int dim = out->ndim - 2 + axis, depth_dim = out->ndim - 1 - axis;
    int64_t depth_step = array->shape[depth_dim] > 1 ? array->strides[depth_dim] : 1;
    bool is_single = out->shape[dim] == 1;
    return (gemm_operand){
        .array = array,
        .lines = out->shape[dim],
        .line_step = is_single ? 1 : array->strides[dim],
        .depth_step = depth_step,
        .term_step = terms.steps[axis],
        .row_step = terms.row_steps[axis],
        .out_step = is_single ? 1 : out->strides[dim],
        .addend_step = addend && !is_single ? addend->strides[dim] : 0,
        .is_half = is_half(array->dtype),
        .is_out_half = is_half(out->dtype) || (addend && is_half(addend->dtype)),
    };
}

/* Makes more tasks: first by split-K, which repeats no packing, then by smaller blocks. */
static void split_for_threads(gemm_plan *plan, int64_t matrices, int64_t wanted)
{
    int64_t blocks = matrices * plan->rows.count * plan->columns.count;
    if (blocks >= wanted)
        return;
    int64_t max_splits = plan->depth.total * plan->terms.total / MIN_SPLIT_DEPTH;
    int64_t splits = tl_imax(1, tl_imin(tl_divide_up(wanted, blocks), max_splits));
    plan->splits = tl_partition_into(plan->splits.total, splits, 1);
    tl_partition *rows = &plan->rows, *columns = &plan->columns;
    while (matrices * rows->count * columns->count * plan->splits.count < wanted) {
        bool rows_can = rows->size > 4 * TILE_ROWS, columns_can = columns->size > TILE_COLUMNS;
        if (columns_can && (!rows_can || columns->size > (plan->right.is_shared ? 4 * rows->size
                                                                                : rows->size / 2)))
            *columns = tl_partition_into(columns->total, 2 * columns->count, TILE_COLUMNS);
        else if (rows_can)
            *rows = tl_partition_into(rows->total, 2 * rows->count, TILE_ROWS);
        else
            break;
    }
}

static void lay_out_workspace(gemm_plan *plan)
{
    int64_t depth = plan->depth.size * plan->terms.size, rows = plan->rows.size;
    int64_t vectors = vectors_for(plan->columns.size);
    plan->packed_step = staggered(depth * LANES);
    plan->accum_step = staggered(rows * LANES);
    plan->accum_size = plan->writes_directly ? 0 : vectors * plan->accum_step;

    size_t *local = &plan->thread_bytes;
    plan->offsets_at = tl_reserve(local, 2 * rows + depth, sizeof(int64_t));
    plan->runs_at = tl_reserve(local, plan->terms.size, sizeof(tl_run));
    plan->left_row_step =
        plan->left.is_packed && packs_as_rows(&plan->left) ? staggered(depth + LANES - 1) : 0;
    int64_t steps = plan->splits.total;
    if (plan->left.is_shared)
        plan->left.shared_at =
            tl_reserve(&plan->bytes, steps * plan->left.lines * plan->left_row_step, sizeof(real));
    if (plan->right.is_shared)
        plan->right.shared_at = tl_reserve(
            &plan->bytes, steps * vectors_for(plan->right.lines) * plan->packed_step, sizeof(real));
    if (plan->left_row_step)
        plan->left_at =
            tl_reserve(local, !plan->left.is_shared * rows * plan->left_row_step, sizeof(real));
    else if (plan->left.is_packed)
        plan->left_at = tl_reserve(local, vectors_for(rows) * plan->packed_step, sizeof(real));
    if (plan->right.is_packed ? !plan->right.is_shared : plan->right.lines % LANES != 0)
        plan->right_at = tl_reserve(local, vectors * plan->packed_step, sizeof(real));
    if (plan->left.is_out_half)
        plan->addend_at = tl_reserve(local, tl_imax(vectors_for(rows), vectors), sizeof(vec));

    int64_t accums = plan->splits.count > 1 ? plan->blocks * plan->splits.count : plan->threads;
    plan->threads_at = tl_reserve(&plan->bytes, plan->threads, *local);
    plan->accums_at = tl_reserve(&plan->bytes, accums * plan->accum_size, sizeof(real));
}

void tl_plan_gemm(gemm_plan *plan, const tl_array *arrays, const tl_array *addend, gemm_terms terms,
                  int threads, int parts)
{
    const tl_array *out = &arrays[TL_MATMUL_OUT];
    int64_t depth = arrays[TL_MATMUL_A].shape[out->ndim - 1], matrices = 1;
    for (int dim = 0; dim < out->ndim - 2; dim++)
        matrices *= out->shape[dim];
    gemm_operand a = operand_of(arrays, addend, 0, terms);
    gemm_operand b = operand_of(arrays, addend, 1, terms);
    measure(&a, depth, terms.count);
    measure(&b, depth, terms.count);
    plan->left = b;
    plan->right = a;
    double swapped = arrange(&plan->left, &plan->right, matrices, depth, terms.count);
    double as_given = arrange(&a, &b, matrices, depth, terms.count);
    plan->swaps = swapped < as_given;
    plan->cost = fmin(swapped, as_given);
    plan->term_rows = terms.rows;
    if (!plan->swaps) {
        plan->left = a;
        plan->right = b;
    }
    /* If the other operand is thin, there is no arithmetic to hide a prefetch behind. */
    plan->left.is_uncached &= plan->right.lines >= LANES && !plan->left.is_shared;
    plan->right.is_uncached &= plan->left.lines >= LANES && !plan->right.is_shared;

    /* Choose KC, then MC, then the NC that fills what is left of the cache budget. */
    bool is_wide_in_place = !plan->right.is_packed && plan->left.lines <= TILE_ROWS &&
                            !plan->right.is_small && plan->right.lines > 4 * TILE_COLUMNS;
    bool is_column_major = plan->left.lines > 1 && plan->left.line_step == 1 &&
                           plan->left.depth_step > 2 * LANES &&
                           !(plan->left.is_packed && packs_as_rows(&plan->left));
    int64_t block_b = tl_block_items(TL_BLOCK_GEMM_B, sizeof(real));
    int64_t deep = tl_imin(tl_imax(block_b / MIN_DEEP_NC, MAX_KC), MAX_DEEP_KC);
    int64_t max_depth = is_wide_in_place ? WIDE_B_KC : is_column_major ? COLUMN_MAJOR_A_KC : deep;
    plan->depth = tl_partition_evenly(depth, max_depth, WIDE_B_KC);
    plan->terms =
        tl_partition_evenly(terms.count, terms.count > 1 ? deep / plan->depth.size : 1, 1);
    /* One split holds every K step, until split_for_threads() divides them. */
    plan->splits = tl_partition_evenly(plan->depth.count * plan->terms.count, INT64_MAX, 1);
    int64_t prefetched = tl_block_items(TL_BLOCK_GEMM_PREFETCHED, sizeof(real));
    bool is_direct = can_write_directly(&plan->right);
    int64_t max_rows = !is_direct                                      ? MAX_BUFFERED_ROWS
                       : plan->left.is_packed && !plan->left.is_shared ? MAX_PACKED_ROWS
                                                                       : MAX_ROWS;
    if (plan->left.is_uncached && plan->right.lines * plan->depth.size <= block_b)
        max_rows = tl_imin(max_rows, tl_imax(prefetched / plan->depth.size, MAX_BUFFERED_ROWS));
    plan->rows = tl_partition_evenly(plan->left.lines, max_rows, TILE_ROWS);
    int64_t held = tl_imax(plan->depth.size * plan->terms.size, is_direct ? 1 : plan->rows.size);
    int64_t max_columns =
        tl_imin((plan->right.is_uncached && plan->rows.count == 1 ? prefetched : block_b) / held,
                MAX_COLUMNS);
    plan->columns = tl_partition_evenly(plan->right.lines, max_columns, TILE_COLUMNS);
    /* Fetching a wide B takes longer than its arithmetic. With one task each, the threads read long
     * streams, and find their shares in their own caches if the product is repeated. */
    double cycles = plan->cost;
    if (is_wide_in_place)
        cycles += (double)matrices * (double)plan->right.lines * (double)depth * sizeof(real) /
                  FETCHED_BYTES_PER_CYCLE;
    int deserved = tl_threads_for_cycles(cycles, parts);
    split_for_threads(plan, matrices, is_wide_in_place ? deserved : tl_tasks_wanted(deserved));

    plan->blocks = matrices * plan->rows.count * plan->columns.count;
    plan->writes_directly = is_direct && plan->splits.count == 1;
    plan->is_non_temporal =
        plan->writes_directly && plan->splits.total == 1 &&
        (plan->left.out_step == plan->columns.size || plan->columns.size >= 4 * TILE_COLUMNS) &&
        is_worth_streaming(matrices * plan->left.lines * plan->right.lines);
    plan->threads =
        (int)tl_imin(tl_threads_for_cycles(cycles, threads), plan->blocks * plan->splits.count);
    plan->bytes = plan->thread_bytes = plan->left_at = plan->right_at = 0;
    lay_out_workspace(plan);
}

typedef struct {
    tl_range rows, columns;
    int64_t matrix;
} block;

static block block_at(const gemm_plan *plan, int64_t index)
{
    block b;
    b.columns = tl_take_range(plan->columns, &index);
    b.rows = tl_take_range(plan->rows, &index);
    b.matrix = index;
    return b;
}

/* A block of C or of the addend, paired with the planes of an accumulator. */
static planes block_planes(const gemm_plan *plan, const block *b, const tl_array *array,
                           int64_t row_step, int64_t column_step, real *accum)
{
    tl_address first =
        tl_address_in(array, tl_matrix_offset(array, b->matrix) + b->rows.first * row_step +
                                 b->columns.first * column_step);
    return (planes){first, b->columns.count, column_step, accum, plan->accum_step};
}

static void store_accum(const gemm_plan *plan, const block *b, real *accum)
{
    int64_t row_step = plan->left.out_step;
    tl_runs rows = {&(tl_run){0, 0, b->rows.count}, 1, row_step, LANES};
    tl_unpack_planes(&rows,
                     block_planes(plan, b, plan->out, row_step, plan->right.out_step, accum));
}

/* The microkernel reads the addend itself if it writes C in place, and a widened copy of a bias for
 * half precision. Otherwise the addend is packed into the accumulator. */
static void start_from_addend(const gemm_plan *plan, const block *b, char *local,
                              microkernel_args *p)
{
    int64_t row_step = plan->left.addend_step, column_step = plan->right.addend_step;
    planes addend = block_planes(plan, b, plan->addend, row_step, column_step, p->c);
    if (plan->writes_directly) {
        p->addend = addend.array.data;
        p->addend_row_step = row_step;
        p->addend_vector_step = column_step * LANES;
    } else if (plan->left.is_out_half && (row_step == 0 || column_step == 0)) {
        bool is_by_rows = column_step == 0;
        planes line = {addend.array, is_by_rows ? b->rows.count : b->columns.count,
                       is_by_rows ? row_step : column_step, (real *)(local + plan->addend_at),
                       LANES};
        tl_pack_planes(&(tl_runs){&(tl_run){0, 0, 1}, 1}, line);
        p->addend = line.buffer;
        p->addend_row_step = is_by_rows;
        p->addend_vector_step = is_by_rows ? 0 : LANES;
    } else {
        tl_pack_planes(&(tl_runs){&(tl_run){0, 0, b->rows.count}, 1, row_step, LANES}, addend);
        p->accumulates = true;
    }
}

/* The part of an operand that one K step of a block reads, with no buffer yet. Fills `runs`. */
static planes part_of(const gemm_plan *plan, const gemm_operand *f, const block *b, int64_t step,
                      tl_runs *runs)
{
    tl_range lines = f == &plan->left ? b->rows : b->columns;
    tl_range depth = tl_take_range(plan->depth, &step), terms = tl_take_range(plan->terms, &step);
    bool is_rows = f == &plan->left && plan->left_row_step;
    *runs = (tl_runs){runs->items, terms.count, f->depth_step, is_rows ? 1 : LANES};
    for (int64_t t = 0, term = terms.first; t < terms.count; t++, term++) {
        int64_t offset = plan->term_rows > 1 ? term / plan->term_rows * f->term_step +
                                                   term % plan->term_rows * f->row_step
                                             : term * f->term_step;
        runs->items[t] = (tl_run){offset, t * depth.count * runs->buffer_step, depth.count};
    }
    int64_t first = tl_matrix_offset(f->array, b->matrix) + lines.first * f->line_step +
                    depth.first * f->depth_step;
    return (planes){tl_address_in(f->array, first), lines.count, f->line_step, NULL,
                    is_rows ? plan->left_row_step : plan->packed_step};
}

static const real *pack(const tl_runs *runs, planes part, void *buffer)
{
    part.buffer = buffer;
    if (runs->buffer_step != 1) {
        tl_pack_planes(runs, part);
    } else if (runs->array_step == 1) {
        tl_pack_elements(runs, part);
    } else {
        /* Rows are made by a transpose, as planes with K in the lanes. */
        tl_runs lines = {&(tl_run){0, 0, part.channels}, 1, part.channel_step, part.plane_step};
        for (const tl_run *run = runs->items; run < runs->items + runs->count; run++)
            tl_pack_planes(&lines, (planes){tl_advance(part.array, run->array), run->count,
                                            runs->array_step, part.buffer + run->buffer, LANES});
    }
    return part.buffer;
}

/* Where a shared operand holds one K step of a block. */
static real *shared_part(const gemm_plan *plan, const gemm_operand *f, const block *b, int64_t step)
{
    real *first = (real *)(plan->workspace + f->shared_at);
    if (f == &plan->left)
        return first + (step * f->lines + b->rows.first) * plan->left_row_step;
    return first + (step * vectors_for(f->lines) + b->columns.first / LANES) * plan->packed_step;
}

static int64_t count_shared_parts(const gemm_plan *plan, const gemm_operand *f)
{
    return f->is_shared ? plan->splits.total * tl_divide_up(f->lines, SHARED_LINES) : 0;
}

static void pack_shared(void *context, int64_t task, int64_t next, int thread)
{
    const gemm_plan *plan = context;
    char *local = plan->workspace + plan->threads_at + (size_t)thread * plan->thread_bytes;
    int64_t left_parts = count_shared_parts(plan, &plan->left);
    const gemm_operand *f = task < left_parts ? &plan->left : &plan->right;
    task -= task < left_parts ? 0 : left_parts;
    int64_t step = task % plan->splits.total, first = task / plan->splits.total * SHARED_LINES;
    tl_range lines = {first, tl_imin(SHARED_LINES, f->lines - first)};
    block b = {lines, lines};
    tl_runs runs = {(tl_run *)(local + plan->runs_at)};
    pack(&runs, part_of(plan, f, &b, step, &runs), shared_part(plan, f, &b, step));
}

/* One K step of one block. A negative step means none. */
typedef struct {
    block block;
    int64_t step;
} position;

static prefetch_queue *queue_next_step(const gemm_plan *plan, position next, char *local,
                                       const microkernel_args *p, prefetch_queue *queue)
{
    if (next.step < 0 || !(plan->left.is_uncached || plan->right.is_uncached))
        return NULL;
    clear_prefetches(queue);
    tl_runs runs = {(tl_run *)(local + plan->runs_at)};
    if (plan->right.is_uncached)
        tl_queue_prefetches(queue, &runs,
                            part_of(plan, &plan->right, &next.block, next.step, &runs));
    if (plan->left.is_uncached)
        tl_queue_prefetches(queue, &runs,
                            part_of(plan, &plan->left, &next.block, next.step, &runs));
    return pace_prefetches(queue, p->rows * vectors_for(p->columns) * p->depth);
}

/* The unused lanes of a row's last vector may read any element of B, but nothing after its last. */
static bool is_readable_in_vectors(const gemm_operand *f, const tl_runs *runs, planes part)
{
    int64_t first = (const real *)part.array.data - (const real *)f->array->data;
    int64_t last_row = first + (runs->items->count - 1) * f->depth_step;
    return part.channels % LANES == 0 ||
           last_row + vectors_for(part.channels) * LANES - 1 <= f->last_offset;
}

/* Packs and multiplies one K step, and leaves `p` set to add the next one to it. */
static void multiply_step(const gemm_plan *plan, position now, position next, char *local,
                          int64_t *a_depth, microkernel_args *p)
{
    tl_runs runs = {(tl_run *)(local + plan->runs_at)};
    planes right = part_of(plan, &plan->right, &now.block, now.step, &runs);
    bool is_in_place = !plan->right.is_packed && is_readable_in_vectors(&plan->right, &runs, right);
    p->b = is_in_place             ? right.array.data
           : plan->right.is_shared ? shared_part(plan, &plan->right, &now.block, now.step)
                                   : pack(&runs, right, local + plan->right_at);
    p->b_depth_step = is_in_place ? plan->right.depth_step : LANES;
    p->b_vector_step = is_in_place ? LANES : plan->packed_step;
    planes left = part_of(plan, &plan->left, &now.block, now.step, &runs);
    p->a = plan->left.is_shared   ? shared_part(plan, &plan->left, &now.block, now.step)
           : plan->left.is_packed ? pack(&runs, left, local + plan->left_at)
                                  : left.array.data;
    p->depth = 0;
    for (const tl_run *run = runs.items; run < runs.items + runs.count; run++) {
        fill_offsets(a_depth + p->depth, run->count,
                     plan->left.is_packed ? run->buffer : run->array,
                     plan->left.is_packed ? runs.buffer_step : runs.array_step);
        p->depth += run->count;
    }
    prefetch_queue queue;
    p->queue = queue_next_step(plan, next, local, p, &queue);
    tl_microkernel(p);
    p->accumulates = true;
    p->addend = NULL;
    p->queue = NULL;
}

static position start_of(const gemm_plan *plan, int64_t task)
{
    if (task == TL_NO_TASK)
        return (position){.step = -1};
    int64_t step = tl_take_range(plan->splits, &task).first;
    return (position){block_at(plan, task), step};
}

static real *accum_at(const gemm_plan *plan, int64_t index)
{
    return (real *)(plan->workspace + plan->accums_at) + index * plan->accum_size;
}

/* A task. `next` is the one that this thread will run after it, whose operands it prefetches. */
static void multiply_block(void *context, int64_t task, int64_t next, int thread)
{
    const gemm_plan *plan = context;
    char *local = plan->workspace + plan->threads_at + (size_t)thread * plan->thread_bytes;
    real *accum = accum_at(plan, plan->splits.count > 1 ? task : thread);
    tl_range steps = tl_take_range(plan->splits, &task);
    block b = block_at(plan, task);

    int64_t rows = b.rows.count, *a_rows = (int64_t *)(local + plan->offsets_at);
    int64_t *c_rows = a_rows + rows, *a_depth = c_rows + rows;
    bool is_direct = plan->writes_directly;
    if (plan->left_row_step)
        fill_offsets(a_rows, rows, 0, plan->left_row_step);
    else if (plan->left.is_packed)
        fill_lane_offsets(a_rows, rows, 0, plan->packed_step);
    else
        fill_offsets(a_rows, rows, 0, plan->left.line_step);
    fill_offsets(c_rows, rows, 0, is_direct ? plan->left.out_step : LANES);
    microkernel_args p = {
        .rows = rows,
        .columns = is_direct ? b.columns.count : vectors_for(b.columns.count) * LANES,
        .a_rows = a_rows,
        .a_depth = a_depth,
        .prefetches_a = plan->left.is_shared || (plan->left.depth_step == 1 &&
                                                 !plan->left.is_packed && !plan->left.is_uncached),
        .c = is_direct ? block_planes(plan, &b, plan->out, plan->left.out_step, 1, NULL).array.data
                       : accum,
        .c_rows = c_rows,
        .c_vector_step = is_direct ? LANES : plan->accum_step,
        .is_non_temporal = plan->is_non_temporal,
        .is_one_block = true,
    };
    if (plan->addend && steps.first == 0)
        start_from_addend(plan, &b, local, &p);
    for (int64_t step = steps.first, last = step + steps.count - 1; step <= last; step++) {
        position after = step < last ? (position){b, step + 1} : start_of(plan, next);
        multiply_step(plan, (position){b, step}, after, local, a_depth, &p);
    }
    if (!is_direct && plan->splits.count == 1)
        store_accum(plan, &b, accum);
}

/* The reduction of split-K, for one plane of one block. */
static void reduce_splits(void *context, int64_t task, int64_t next, int thread)
{
    const gemm_plan *plan = context;
    int64_t vectors = vectors_for(plan->columns.size), vector = task % vectors;
    block b = block_at(plan, task / vectors);
    b.columns.first += vector * LANES;
    b.columns.count = tl_imin(b.columns.count - vector * LANES, LANES);
    if (b.columns.count <= 0)
        return;
    real *plane = accum_at(plan, task / vectors * plan->splits.count) + vector * plan->accum_step;
    tl_reduce_split_k(plane, b.rows.count * LANES, plan->splits.count - 1, plan->accum_size);
    store_accum(plan, &b, plane);
}

void tl_run_gemm(gemm_plan *plan, const tl_array *arrays, const tl_array *addend, void *workspace)
{
    plan->out = &arrays[TL_MATMUL_OUT];
    plan->addend = addend;
    plan->left.array = &arrays[plan->swaps ? TL_MATMUL_B : TL_MATMUL_A];
    plan->right.array = &arrays[plan->swaps ? TL_MATMUL_A : TL_MATMUL_B];
    plan->is_non_temporal =
        plan->is_non_temporal && has_aligned_vectors(plan->out, plan->right.lines);
    plan->workspace = workspace;
    int64_t tasks = plan->blocks * plan->splits.count;
    int64_t parts = count_shared_parts(plan, &plan->left) + count_shared_parts(plan, &plan->right);
    if (parts)
        tl_run_tasks(plan->threads, parts, pack_shared, plan);
    tl_run_tasks(plan->threads, tasks, multiply_block, plan);
    if (plan->splits.count > 1)
        tl_run_tasks(tl_threads_for_cycles((double)(tasks * plan->accum_size) / 2, plan->threads),
                     plan->blocks * vectors_for(plan->columns.size), reduce_splits, plan);
}
