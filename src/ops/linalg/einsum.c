/* Sums of products over labelled dimensions: einsum, tensordot and inner. */
#include "ops/common/operator.h"

/* Labels are A to Z, then a to z, then the dimensions that an ellipsis stands for. */
enum { LETTER_COUNT = 52, LABEL_COUNT = LETTER_COUNT + TL_MAX_DIMS };

typedef struct {
    int count;
    int items[TL_MAX_DIMS];
} labels;

/* A tensor with a label for each dimension. */
typedef struct {
    tl_tensor *tensor;
    labels labels;
} term;

typedef struct {
    int64_t sizes[LABEL_COUNT]; /* after broadcasting */
    int uses[LABEL_COUNT];      /* by the result, and the terms that are not yet multiplied in */
    int ranks[LABEL_COUNT];     /* the result's come first, in its order */
    bool is_present[LABEL_COUNT];
    /* Whether labels of size 1, and summed ones with that size, stay to the end. They decide the
     * result's strides, as in PyTorch. */
    bool keeps_unit_labels;
} label_table;

static int place_of(const labels *list, int label)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == label)
            return i;
    return -1;
}

static tl_status add_label(labels *list, int label)
{
    if (list->count == TL_MAX_DIMS)
        return tl_fail(TL_ERR_SHAPE, "needs a tensor of more than %d dimensions", TL_MAX_DIMS);
    list->items[list->count++] = label;
    return TL_OK;
}

static void remove_at(labels *list, int place)
{
    list->count--;
    memmove(list->items + place, list->items + place + 1,
            (size_t)(list->count - place) * sizeof(int));
}

/* A label that a term repeats picks a diagonal. */
static tl_status take_diagonals(term *t)
{
    for (int later = 1; later < t->labels.count; later++) {
        int label = t->labels.items[later], first = place_of(&t->labels, label);
        if (first == later)
            continue;
        if (tl_size(t->tensor, first) != tl_size(t->tensor, later))
            return tl_fail(TL_ERR_SHAPE,
                           "dimensions %d and %d of %s have one label, but differ in size", first,
                           later, tl_shape_string(t->tensor).text);
        t->tensor =
            tl_movedim(tl_diagonal(t->tensor, 0, first, later), TL_INTS(-1), TL_INTS(first));
        remove_at(&t->labels, later--);
        TL_TRY(tl_status_of(t->tensor));
    }
    return TL_OK;
}

static tl_status resolve_sizes(term *terms, int count, label_table *table)
{
    for (int label = 0; label < LABEL_COUNT; label++)
        table->sizes[label] = 1;
    for (term *t = terms; t < terms + count; t++) {
        TL_TRY(take_diagonals(t));
        for (int dim = 0; dim < t->labels.count; dim++) {
            int64_t size = tl_size(t->tensor, dim), *known = &table->sizes[t->labels.items[dim]];
            if (size != 1 && *known != 1 && size != *known)
                return tl_fail(
                    TL_ERR_SHAPE,
                    "dimension %d of operand %d, %s, does not broadcast with the size %" PRId64
                    " that it is paired with",
                    dim, (int)(t - terms), tl_shape_string(t->tensor).text, *known);
            *known = size == 1 ? *known : size;
            table->is_present[t->labels.items[dim]] = true;
        }
    }
    /* A broadcast dimension does not depend on its label, so it is dropped. */
    for (term *t = terms; t < terms + count; t++) {
        for (int dim = t->labels.count - 1; t->tensor && dim >= 0; dim--) {
            if (tl_size(t->tensor, dim) == table->sizes[t->labels.items[dim]]) {
                table->uses[t->labels.items[dim]]++;
            } else {
                t->tensor = tl_squeeze(t->tensor, TL_INTS(dim));
                remove_at(&t->labels, dim);
            }
        }
        TL_TRY(tl_status_of(t->tensor));
    }
    return TL_OK;
}

static void release_labels(const term *t, label_table *table)
{
    for (int dim = 0; dim < t->labels.count; dim++)
        table->uses[t->labels.items[dim]]--;
}

static void keep_as_unit(int label, label_table *table)
{
    table->sizes[label] = 1;
    table->uses[label]++;
}

static void sort_by_rank(labels *list, const label_table *table)
{
    for (int i = 1; i < list->count; i++) {
        int label = list->items[i], place = i;
        for (; place > 0 && table->ranks[list->items[place - 1]] > table->ranks[label]; place--)
            list->items[place] = list->items[place - 1];
        list->items[place] = label;
    }
}

static void sort_dimensions(term *t, const label_table *table)
{
    labels sorted = t->labels;
    sort_by_rank(&sorted, table);
    tl_dims order = {sorted.count};
    for (int dim = 0; dim < sorted.count; dim++)
        order.values[dim] = place_of(&t->labels, sorted.items[dim]);
    *t = (term){tl_permute(t->tensor, tl_dims_ints(&order)), sorted};
}

/* Sums over the labels that neither `partner` nor anything later has. The rest are sorted first,
 * which gives the sums PyTorch's strides. Returns whether there were any. */
static bool sum_unshared(term *t, const labels *partner, label_table *table, tl_dtype dtype)
{
    sort_dimensions(t, table);
    tl_dims dims = {0};
    for (int dim = t->labels.count - 1; dim >= 0; dim--) {
        if (!table->uses[t->labels.items[dim]] && place_of(partner, t->labels.items[dim]) < 0) {
            dims.values[dims.count++] = dim;
            if (table->keeps_unit_labels)
                keep_as_unit(t->labels.items[dim], table);
            else
                remove_at(&t->labels, dim);
        }
    }
    if (dims.count)
        t->tensor = tl_sum_over(t->tensor, tl_dims_ints(&dims), table->keeps_unit_labels, dtype);
    return dims.count > 0;
}

/* The term with its dimensions in the order of `groups`, and those of each group merged. */
static tl_tensor *merged(const term *t, const labels groups[3], const label_table *table)
{
    tl_dims order = {0};
    int64_t shape[3] = {1, 1, 1};
    for (int g = 0; g < 3; g++) {
        for (int i = 0; i < groups[g].count; i++) {
            order.values[order.count++] = place_of(&t->labels, groups[g].items[i]);
            shape[g] *= table->sizes[groups[g].items[i]];
        }
    }
    return tl_reshape(tl_permute(t->tensor, tl_dims_ints(&order)), (tl_ints){shape, 3});
}

/* The term with a dimension for each of `all`, of size 1 for those that it lacks. In a sum,
 * these have row-major strides like the rest. */
static tl_tensor *expand_to_labels(const term *t, const labels *all, bool is_sum)
{
    tl_tensor *raised = t->tensor;
    tl_dims order = {all->count};
    for (int i = 0, added = t->labels.count; i < all->count; i++) {
        int place = place_of(&t->labels, all->items[i]);
        raised = place < 0 ? tl_unsqueeze(raised, -1) : raised;
        order.values[i] = place < 0 ? added++ : place;
    }
    raised = tl_permute(raised, tl_dims_ints(&order));
    return is_sum && raised ? tl_view(tl_flatten(raised, 0, -1), tl_shape_of(raised)) : raised;
}

/* The highest rank among the equation's labels that `list` lacks. */
static int last_rank_outside(const labels *list, const label_table *table)
{
    int last = -1;
    for (int label = 0; label < LABEL_COUNT; label++)
        if (table->is_present[label] && place_of(list, label) < 0)
            last = (int)tl_imax(last, table->ranks[label]);
    return last;
}

/* Gives `b` the labels of size 1 that `a` has. PyTorch counts them among the columns of a matrix
 * product, which decides the result's strides. */
static tl_status pass_on_unit_labels(term *a, term *b, const label_table *table)
{
    for (int dim = a->labels.count - 1; dim >= 0; dim--) {
        int label = a->labels.items[dim];
        if (table->sizes[label] != 1)
            continue;
        a->tensor = tl_squeeze(a->tensor, TL_INTS(dim));
        remove_at(&a->labels, dim);
        if (place_of(&b->labels, label) < 0) {
            TL_TRY(add_label(&b->labels, label));
            b->tensor = tl_unsqueeze(b->tensor, -1);
        }
    }
    return TL_PRESENT(a->tensor, b->tensor) ? TL_OK : tl_failure();
}

/* Multiplies `b` into `a`: as a batch of matrix products, if anything is summed. */
static tl_status multiply(term *a, term *b, label_table *table, const tl_call *call)
{
    bool a_is_sum = sum_unshared(a, &b->labels, table, a->tensor->dtype);
    bool b_is_sum = sum_unshared(b, &a->labels, table, b->tensor->dtype);
    bool sums = false;
    for (int dim = 0; dim < a->labels.count; dim++)
        sums |=
            !table->uses[a->labels.items[dim]] && place_of(&b->labels, a->labels.items[dim]) >= 0;
    if (sums && table->keeps_unit_labels)
        TL_TRY(pass_on_unit_labels(a, b, table));
    labels batch = {0}, rows = {0}, summed = {0}, columns = {0}, all = {0};
    for (int dim = 0; dim < a->labels.count; dim++) {
        int label = a->labels.items[dim];
        TL_TRY(add_label(place_of(&b->labels, label) < 0 ? &rows
                         : table->uses[label]            ? &batch
                                                         : &summed,
                         label));
    }
    for (int dim = 0; dim < b->labels.count; dim++)
        if (place_of(&a->labels, b->labels.items[dim]) < 0)
            TL_TRY(add_label(&columns, b->labels.items[dim]));
    /* The terms are swapped where PyTorch swaps them, which makes the result row-major. */
    bool swaps = summed.count && rows.count && columns.count &&
                 last_rank_outside(&a->labels, table) < table->ranks[rows.items[0]];
    labels first = swaps ? columns : rows, second = swaps ? rows : columns;
    const labels kept[] = {batch, first, table->keeps_unit_labels ? summed : (labels){0}, second};
    for (int g = 0; g < TL_COUNT_OF(kept); g++)
        for (int i = 0; i < kept[g].count; i++)
            TL_TRY(add_label(&all, kept[g].items[i]));
    if (summed.count == 0) {
        sort_by_rank(&all, table);
        *a = (term){
            tl_mul(expand_to_labels(a, &all, a_is_sum), expand_to_labels(b, &all, b_is_sum)), all};
        return tl_status_of(a->tensor);
    }
    tl_tensor *left = merged(swaps ? b : a, (const labels[]){batch, first, summed}, table);
    tl_tensor *right = merged(swaps ? a : b, (const labels[]){batch, summed, second}, table);
    for (int i = 0; table->keeps_unit_labels && i < summed.count; i++)
        keep_as_unit(summed.items[i], table);
    tl_dims shape = {all.count};
    for (int i = 0; i < all.count; i++)
        shape.values[i] = table->sizes[all.items[i]];
    if (call)
        TL_AUTOCAST_STEP(call, batch.count + first.count + second.count ? "bmm" : "dot", &left,
                         &right);
    *a = (term){tl_reshape_result(tl_bmm(left, right), tl_dims_ints(&shape)), all};
    return tl_status_of(a->tensor);
}

/* With a `call`, autocast applies to each matrix product. */
static tl_tensor *contract(term *terms, int count, const labels *result, const tl_call *call)
{
    label_table table = {0};
    if (resolve_sizes(terms, count, &table))
        return NULL;
    for (int label = 0; label < LABEL_COUNT; label++)
        table.ranks[label] = result->count + label;
    for (int dim = 0; dim < result->count; dim++) {
        table.uses[result->items[dim]]++;
        table.ranks[result->items[dim]] = dim;
    }
    int present = 0;
    for (int label = 0; label < LABEL_COUNT; label++)
        present += table.is_present[label];
    table.keeps_unit_labels = call && count > 1 && present <= TL_MAX_DIMS;
    for (int label = 0; table.keeps_unit_labels && label < LABEL_COUNT; label++)
        table.uses[label] += table.sizes[label] == 1;
    release_labels(terms, &table);
    for (int i = 1; i < count; i++) {
        release_labels(&terms[i], &table);
        if (multiply(terms, &terms[i], &table, call))
            return NULL;
    }
    sum_unshared(terms, result, &table, TL_DTYPE_AUTO);
    if (table.keeps_unit_labels && present > result->count && terms->tensor)
        terms->tensor =
            tl_view(terms->tensor, (tl_ints){terms->tensor->layout.shape, result->count});
    return count > 1 ? tl_unlink_view(terms->tensor) : terms->tensor;
}

/* The subscripts of one operand, or of the result. */
typedef struct {
    labels letters;
    int ellipsis; /* how many letters come before it; -1 if there is none */
} subscripts;

/* Reads up to a comma, an arrow or the end. */
static tl_status read_subscripts(const char **cursor, subscripts *read)
{
    *read = (subscripts){.ellipsis = -1};
    for (const char *at = *cursor; *at && *at != ',' && strncmp(at, "->", 2) != 0; *cursor = ++at) {
        if (*at >= 'A' && *at <= 'Z') {
            TL_TRY(add_label(&read->letters, *at - 'A'));
        } else if (*at >= 'a' && *at <= 'z') {
            TL_TRY(add_label(&read->letters, *at - 'a' + LETTER_COUNT / 2));
        } else if (strncmp(at, "...", 3) == 0 && read->ellipsis < 0) {
            read->ellipsis = read->letters.count;
            at += 2;
        } else if (*at != ' ') {
            return tl_fail(TL_ERR_ARGUMENT,
                           "cannot read the equation at \"%s\": subscripts are letters, and at "
                           "most one ellipsis",
                           at);
        }
    }
    return TL_OK;
}

/* Ellipses of different widths line up at their ends, as in broadcasting. */
static tl_status expand_ellipsis(const subscripts *read, int width, labels *list)
{
    *list = (labels){0};
    for (int i = 0; i <= read->letters.count; i++) {
        for (int k = width; i == read->ellipsis && k > 0; k--)
            TL_TRY(add_label(list, LABEL_COUNT - k));
        if (i < read->letters.count)
            TL_TRY(add_label(list, read->letters.items[i]));
    }
    return TL_OK;
}

/* Without an arrow, the result has the ellipsis, then the letters that occur once, in order. */
static tl_status read_result(const char *cursor, const int occurrences[LABEL_COUNT], int width,
                             labels *result)
{
    subscripts read = {0};
    bool has_arrow = *cursor;
    for (int label = 0; !has_arrow && label < LETTER_COUNT; label++)
        if (occurrences[label] == 1)
            TL_TRY(add_label(&read.letters, label));
    cursor += has_arrow ? 2 : 0;
    const char *text = cursor;
    if (has_arrow)
        TL_TRY(read_subscripts(&cursor, &read));
    bool is_valid = !*cursor;
    for (int i = 0; i < read.letters.count; i++)
        is_valid &= occurrences[read.letters.items[i]] &&
                    place_of(&read.letters, read.letters.items[i]) == i;
    if (!is_valid)
        return tl_fail(
            TL_ERR_ARGUMENT,
            "the result's subscripts, \"%s\", must be distinct, and each be some operand's", text);
    return expand_ellipsis(&read, width, result);
}

static tl_status read_equation(const char *equation, tl_tensors operands, term *terms,
                               labels *result)
{
    int occurrences[LABEL_COUNT] = {0}, widest = 0;
    const char *cursor = equation;
    for (int i = 0; i < operands.count; i++) {
        subscripts read;
        TL_TRY(read_subscripts(&cursor, &read));
        if ((*cursor == ',') != (i + 1 < operands.count))
            return tl_fail(TL_ERR_ARGUMENT, "the equation \"%s\" is not for %d operands", equation,
                           operands.count);
        cursor += *cursor == ',';
        terms[i].tensor = operands.items[i];
        int width = terms[i].tensor->layout.ndim - read.letters.count;
        if (width < 0 || (width > 0 && read.ellipsis < 0))
            return tl_fail(TL_ERR_SHAPE,
                           "operand %d has shape %s, but \"%s\" gives it %d subscripts", i,
                           tl_shape_string(terms[i].tensor).text, equation, read.letters.count);
        TL_TRY(expand_ellipsis(&read, width, &terms[i].labels));
        widest = (int)tl_imax(widest, width);
        for (int k = 0; k < read.letters.count; k++)
            occurrences[read.letters.items[k]]++;
    }
    return read_result(cursor, occurrences, widest, result);
}

tl_tensor *tl_einsum(const char *equation, tl_tensors operands)
{
    TL_OPERATOR("einsum");
    TL_AUTOCAST_LIST(&operands);
    if (!tl_list_present(operands))
        return NULL;
    if (!equation || operands.count == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "needs an equation and at least one operand");
    term *terms = tl_scope_allocate((size_t)operands.count, sizeof *terms);
    labels result = {0};
    if (!terms || read_equation(equation, operands, terms, &result))
        return NULL;
    return TL_RESULT(contract(terms, operands.count, &result, &this_call));
}

tl_tensor *tl_tensordot(tl_tensor *a, tl_tensor *b, tl_ints a_dims, tl_ints b_dims)
{
    TL_OPERATOR("tensordot");
    bool is_dot = a_dims.count == tl_ndim(a) && b_dims.count == tl_ndim(b);
    TL_AUTOCAST_AS(is_dot ? "dot" : "tensordot", &a, &b);
    uint32_t summed[2];
    if (!TL_PRESENT(a, b) || tl_check_same_dtype(a, b, "the other factor") ||
        tl_wrap_dims(a_dims, a->layout.ndim, &summed[0]) ||
        tl_wrap_dims(b_dims, b->layout.ndim, &summed[1]))
        return NULL;
    if (a_dims.count != b_dims.count || a_dims.count > tl_imin(a->layout.ndim, b->layout.ndim))
        return tl_fail_null(TL_ERR_SHAPE,
                            "dimensions %s of %s do not pair with dimensions %s of %s",
                            tl_ints_string(a_dims).text, tl_shape_string(a).text,
                            tl_ints_string(b_dims).text, tl_shape_string(b).text);
    term terms[2] = {{a, {a->layout.ndim}}, {b, {b->layout.ndim}}};
    labels result = {0};
    for (int i = 0; i < 2; i++) {
        for (int dim = 0; dim < terms[i].labels.count; dim++) {
            int label = terms[i].labels.items[dim] = i * TL_MAX_DIMS + dim;
            if (!(summed[i] >> dim & 1) && add_label(&result, label))
                return NULL;
        }
    }
    for (int i = 0; i < a_dims.count; i++)
        terms[1].labels.items[(b_dims.values[i] + b->layout.ndim) % b->layout.ndim] =
            (int)((a_dims.values[i] + a->layout.ndim) % a->layout.ndim);
    return TL_RESULT(tl_cast(contract(terms, 2, &result, NULL), a->dtype));
}

tl_tensor *tl_inner(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("inner");
    if (tl_ndim(input) == 0 || tl_ndim(other) == 0)
        return TL_RESULT(tl_mul(input, other));
    TL_AUTOCAST_AS(tl_ndim(input) == 1 && tl_ndim(other) == 1 ? "dot" : "inner", &input, &other);
    if (!TL_PRESENT(input, other))
        return NULL;
    if (tl_size(input, -1) != tl_size(other, -1))
        return tl_fail_null(TL_ERR_SHAPE, "shapes %s and %s must end in the same size",
                            tl_shape_string(input).text, tl_shape_string(other).text);
    return TL_RESULT(tl_tensordot(input, other, TL_INTS(-1), TL_INTS(-1)));
}
