/* An optimiser for C programs: its parameters, their state, and saving and loading it. */
#include "nn/optimizer.h"

#include <tallow/host.h>

#include "nn/named.h"
#include "nn/optim_step.h"
#include "ops/common/operator.h"

typedef struct {
    tl_tensor *parameter;
    tl_tensor *states[TL_MAX_STATES]; /* TL_NONE until the first step, and where unused */
    int64_t steps;
} entry;

struct tl_optimizer {
    tl_object object;
    tl_update_rule rule;
    double lr;
    int count;
    entry entries[];
};

static void optimizer_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_optimizer *optimizer = self;
    for (int i = 0; i < optimizer->count; i++) {
        visit(optimizer->entries[i].parameter, context);
        for (int k = 0; k < TL_MAX_STATES; k++)
            visit(optimizer->entries[i].states[k], context);
    }
}

static const tl_object_type optimizer_type = {.references = optimizer_references};

static tl_status check_parameters(tl_tensors parameters)
{
    if (!tl_list_present(parameters))
        return tl_failure();
    if (parameters.count == 0)
        return tl_fail(TL_ERR_VALUE, "got no parameters, but needs at least one");
    for (int i = 0; i < parameters.count; i++) {
        TL_TRY(tl_check_kind(parameters.items[i], "a parameter", TL_FLOATING));
        if (!tl_is_leaf(parameters.items[i]))
            return tl_fail(TL_ERR_VALUE,
                           "parameter %d is the result of an operator, but must be a leaf", i);
        for (int other = 0; other < i; other++)
            if (parameters.items[other] == parameters.items[i])
                return tl_fail(TL_ERR_VALUE,
                               "parameters %d and %d are one tensor, but each may be listed once",
                               other, i);
    }
    return TL_OK;
}

tl_optimizer *tl_optimizer_new(tl_tensors parameters, double lr, const tl_update_rule *rule)
{
    if (check_parameters(parameters) || tl_check_optimizer_option("lr", lr))
        return NULL;
    tl_optimizer *optimizer = tl_object_new(
        &optimizer_type, sizeof *optimizer + (size_t)parameters.count * sizeof(entry));
    if (!optimizer)
        return NULL;
    optimizer->rule = *rule;
    optimizer->lr = lr;
    optimizer->count = parameters.count;
    for (int i = 0; i < parameters.count; i++)
        optimizer->entries[i] =
            (entry){tl_retain(parameters.items[i]), {TL_NONE, TL_NONE, TL_NONE}};
    return tl_scope_adopt(optimizer);
}

/* State is at least float32: squares of small gradients vanish in float16. */
static tl_tensor *new_state(const tl_state_spec *spec, const tl_tensor *parameter, double lr)
{
    tl_tensor *state = spec->is_scalar ? tl_new_tensor(&tl_cpu_device, TL_F64, TL_NO_INTS, NULL)
                                       : tl_new_like(parameter, tl_compute_dtype(parameter->dtype));
    return tl_fill_new(state, spec->starts_at_lr ? lr : spec->start);
}

static tl_status make_states(const tl_optimizer *optimizer, entry *item)
{
    for (int k = 0; k < TL_MAX_STATES; k++) {
        const tl_state_spec *spec = &optimizer->rule.states[k];
        if (!spec->name || item->states[k] != TL_NONE)
            continue;
        tl_tensor *state = new_state(spec, item->parameter, optimizer->lr);
        TL_TRY(tl_status_of(state));
        item->states[k] = tl_retain(state);
    }
    return TL_OK;
}

/* The parameters that have gradients, as the lists that the steps take. */
typedef struct {
    int count;
    entry **entries;
    tl_tensor **params, **grads, **states[TL_MAX_STATES];
} step_lists;

/* Of `count` parameters from `first` on, which is one unless the rule has step_many(). */
static tl_status step_some(const tl_optimizer *optimizer, const step_lists *lists, int first,
                           int count)
{
    const tl_update_rule *rule = &optimizer->rule;
    const entry *item = lists->entries[first];
    int64_t step = item->steps + 1;
    if (rule->step_one) {
        tl_single_step_args one = {item->parameter, lists->grads[first], item->states, step,
                                   optimizer->lr};
        return rule->step_one(&one, &rule->options);
    }
    tl_step_args many = {{lists->params + first, count},
                         {lists->grads + first, count},
                         .step = step,
                         .lr = optimizer->lr};
    for (int k = 0; k < TL_MAX_STATES; k++)
        many.states[k] = (tl_tensors){lists->states[k] + first, rule->states[k].name ? count : 0};
    return rule->step_many(&many, &rule->options);
}

static tl_status make_lists(tl_optimizer *optimizer, step_lists *lists)
{
    size_t room = (size_t)optimizer->count;
    tl_tensor **items = tl_scope_allocate((2 + TL_MAX_STATES) * room, sizeof(tl_tensor *));
    *lists = (step_lists){0, items ? tl_scope_allocate(room, sizeof(entry *)) : NULL, items};
    TL_TRY(tl_status_of(lists->entries));
    lists->grads = items + room;
    for (size_t k = 0; k < TL_MAX_STATES; k++)
        lists->states[k] = items + (2 + k) * room;
    for (entry *item = optimizer->entries; item < optimizer->entries + room; item++) {
        tl_tensor *grad = tl_grad(item->parameter);
        TL_TRY(tl_status_of(grad));
        if (grad == TL_NONE)
            continue;
        TL_TRY(make_states(optimizer, item));
        int i = lists->count++;
        lists->entries[i] = item;
        lists->params[i] = item->parameter;
        lists->grads[i] = grad;
        for (int k = 0; k < TL_MAX_STATES; k++)
            lists->states[k][i] = item->states[k];
    }
    return TL_OK;
}

tl_status tl_optimizer_step(tl_optimizer *optimizer)
{
    TL_OPERATOR("optimizer_step");
    step_lists lists;
    if (!tl_exists(optimizer) || make_lists(optimizer, &lists))
        return tl_failure();
    for (int first = 0; first < lists.count;) {
        int end = first + 1;
        while (optimizer->rule.step_many && end < lists.count &&
               lists.entries[end]->steps == lists.entries[first]->steps)
            end++;
        TL_TRY(step_some(optimizer, &lists, first, end - first));
        for (; first < end; first++)
            lists.entries[first]->steps++;
    }
    return TL_OK;
}

tl_status tl_optimizer_zero_grad(tl_optimizer *optimizer)
{
    TL_OPERATOR("optimizer_zero_grad");
    if (!tl_exists(optimizer))
        return tl_failure();
    for (int i = 0; i < optimizer->count; i++)
        TL_TRY(tl_set_grad(optimizer->entries[i].parameter, TL_NONE));
    return TL_OK;
}

tl_status tl_optimizer_set_lr(tl_optimizer *optimizer, double lr)
{
    TL_OPERATOR("optimizer_set_lr");
    if (!tl_exists(optimizer))
        return tl_failure();
    TL_TRY(tl_check_rate(lr));
    optimizer->lr = lr;
    return TL_OK;
}

double tl_optimizer_lr(const tl_optimizer *optimizer)
{
    return tl_exists(optimizer) ? optimizer->lr : (double)NAN;
}

static const char *state_name(int position, const char *state)
{
    tl_text text = {0};
    tl_text_add(&text, "%d.%s", position, state);
    return tl_text_finish(&text);
}

static tl_status add_state(tl_named_tensor *items, int *count, const char *name, tl_tensor *tensor)
{
    items[(*count)++] = (tl_named_tensor){name, tensor};
    return name && tensor ? TL_OK : tl_failure();
}

/* The list holds its tensors through the scope, so it outlasts a load that replaces them. */
tl_named_tensors tl_optimizer_state_dict(tl_optimizer *optimizer)
{
    if (!tl_exists(optimizer)) {
        tl_failure();
        return TL_FAILED_NAMES;
    }
    int count = 0;
    tl_named_tensor *items =
        tl_scope_allocate(1 + (size_t)optimizer->count * (1 + TL_MAX_STATES), sizeof *items);
    if (!items ||
        add_state(items, &count, "lr", tl_from_values(&optimizer->lr, TL_F64, TL_NO_INTS)))
        return TL_FAILED_NAMES;
    for (int i = 0; i < optimizer->count; i++) {
        const entry *item = &optimizer->entries[i];
        if (add_state(items, &count, state_name(i, "step"),
                      tl_from_values(&item->steps, TL_I64, TL_NO_INTS)))
            return TL_FAILED_NAMES;
        for (int k = 0; item->steps && k < TL_MAX_STATES; k++)
            if (item->states[k] != TL_NONE &&
                add_state(items, &count, state_name(i, optimizer->rule.states[k].name),
                          tl_scope_adopt(tl_retain(item->states[k]))))
                return TL_FAILED_NAMES;
    }
    return (tl_named_tensors){items, count};
}

/* Leaves `value` alone if there is no such number, which tl_check_state() then reports. */
static tl_status read_number(tl_named_tensors sorted, const char *name, tl_dtype dtype, void *value)
{
    TL_TRY(tl_status_of(name));
    tl_tensor *number = tl_look_up(sorted, name);
    return tl_numel(number) == 1 ? tl_read(number, dtype, value, 1) : TL_OK;
}

/* Gives a new optimiser the state. */
static tl_status restore(tl_optimizer *fresh, tl_named_tensors sorted)
{
    TL_TRY(read_number(sorted, "lr", TL_F64, &fresh->lr));
    TL_TRY(tl_check_rate(fresh->lr));
    for (int i = 0; i < fresh->count; i++) {
        entry *item = &fresh->entries[i];
        TL_TRY(read_number(sorted, state_name(i, "step"), TL_I64, &item->steps));
        if (item->steps < 0 || item->steps > INT64_MAX / 2)
            return tl_fail(TL_ERR_VALUE, "'%d.step' is %" PRId64 ", which is no count of steps", i,
                           item->steps);
        if (item->steps)
            TL_TRY(make_states(fresh, item));
    }
    tl_named_tensors own = tl_optimizer_state_dict(fresh);
    TL_TRY(tl_check_state(own, sorted, "optimiser"));
    for (int i = 0; i < own.count; i++) {
        tl_tensor *saved = tl_detach(tl_look_up(sorted, own.items[i].name));
        TL_TRY(tl_status_of(tl_copy_(own.items[i].tensor, saved, false)));
    }
    return TL_OK;
}

tl_status tl_optimizer_load_state_dict(tl_optimizer *optimizer, tl_named_tensors state)
{
    TL_OPERATOR("optimizer_load_state_dict");
    tl_named_tensors sorted = tl_sorted_by_name(state);
    if (!tl_exists(optimizer) || !sorted.items)
        return tl_failure();
    tl_tensor **parameters = tl_scope_allocate((size_t)optimizer->count, sizeof(tl_tensor *));
    TL_TRY(tl_status_of(parameters));
    for (int i = 0; i < optimizer->count; i++)
        parameters[i] = optimizer->entries[i].parameter;
    tl_optimizer *fresh = tl_optimizer_new((tl_tensors){parameters, optimizer->count},
                                           optimizer->lr, &optimizer->rule);
    if (!fresh || restore(fresh, sorted))
        return tl_failure();
    optimizer->lr = fresh->lr;
    for (int i = 0; i < optimizer->count; i++) {
        entry old = optimizer->entries[i];
        optimizer->entries[i] = fresh->entries[i];
        fresh->entries[i] = old;
    }
    return TL_OK;
}
