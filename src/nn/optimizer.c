/* Parameters and their state, for C programs. */
#include "nn/named.h"
#include "nn/optim_step.h"
#include "ops/common/operator.h"

enum { MAX_STATES = 3 };

typedef struct {
    tl_tensor *parameter;
    tl_tensor *states[MAX_STATES]; /* TL_NONE until the first step, and where unused */
    int64_t steps;
} entry;

typedef enum { SGD, ADAM, ADAMAX, NADAM, RADAM, ADADELTA, RMSPROP, ADAGRAD, RPROP } rule_kind;

typedef struct {
    rule_kind kind;
    bool uses_state[MAX_STATES]; /* in the order that the step takes them */
    union {
        tl_sgd_options sgd;
        tl_adam_options adam;
        tl_adadelta_options adadelta;
        tl_rmsprop_options rmsprop;
        tl_adagrad_options adagrad;
        tl_rprop_options rprop;
    };
} update_rule;

struct tl_optimizer {
    tl_object object;
    update_rule rule;
    double lr;
    int count;
    entry entries[];
};

static void optimizer_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_optimizer *optimizer = self;
    for (int i = 0; i < optimizer->count; i++) {
        visit(optimizer->entries[i].parameter, context);
        for (int k = 0; k < MAX_STATES; k++)
            visit(optimizer->entries[i].states[k], context);
    }
}

static const tl_object_type optimizer_type = {.references = optimizer_references};

static tl_status check_rule(const update_rule *rule, double lr)
{
    switch (rule->kind) {
    case SGD: return tl_check_sgd_options(lr, &rule->sgd);
    case ADAM: return tl_check_adam_options(lr, &rule->adam);
    case ADADELTA: return tl_check_adadelta_options(lr, &rule->adadelta);
    case RMSPROP: return tl_check_rmsprop_options(lr, &rule->rmsprop);
    case ADAGRAD: return tl_check_adagrad_options(lr, &rule->adagrad);
    case RPROP: return tl_check_rprop_options(lr, &rule->rprop);
    default: return tl_check_adam_variant_options(lr, &rule->adam);
    }
}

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

static tl_optimizer *new_optimizer(tl_tensors parameters, double lr, const update_rule *rule)
{
    if (check_parameters(parameters) || check_rule(rule, lr))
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

tl_optimizer *tl_sgd(tl_tensors parameters, double lr, const tl_sgd_options *options)
{
    TL_OPERATOR("SGD");
    tl_sgd_options given = options ? *options : (tl_sgd_options){0};
    update_rule rule = {SGD, {given.momentum != 0}, .sgd = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_adam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("Adam");
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    update_rule rule = {ADAM, {true, true, given.amsgrad}, .adam = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_adamw(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("AdamW");
    tl_adam_options decoupled = {0};
    if (options)
        decoupled = *options;
    decoupled.decoupled_weight_decay = true;
    return TL_RESULT(tl_adam(parameters, lr, &decoupled));
}

tl_optimizer *tl_adamax(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("Adamax");
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    update_rule rule = {ADAMAX, {true, true}, .adam = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_nadam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("NAdam");
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    update_rule rule = {NADAM, {true, true, true}, .adam = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_radam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("RAdam");
    tl_adam_options given = options ? *options : (tl_adam_options){0};
    update_rule rule = {RADAM, {true, true}, .adam = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_adadelta(tl_tensors parameters, double lr, const tl_adadelta_options *options)
{
    TL_OPERATOR("Adadelta");
    tl_adadelta_options given = options ? *options : (tl_adadelta_options){0};
    update_rule rule = {ADADELTA, {true, true}, .adadelta = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_rmsprop(tl_tensors parameters, double lr, const tl_rmsprop_options *options)
{
    TL_OPERATOR("RMSprop");
    tl_rmsprop_options given = options ? *options : (tl_rmsprop_options){0};
    update_rule rule = {RMSPROP, {true, given.momentum != 0, given.centered}, .rmsprop = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_adagrad(tl_tensors parameters, double lr, const tl_adagrad_options *options)
{
    TL_OPERATOR("Adagrad");
    tl_adagrad_options given = options ? *options : (tl_adagrad_options){0};
    update_rule rule = {ADAGRAD, {true}, .adagrad = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_rprop(tl_tensors parameters, double lr, const tl_rprop_options *options)
{
    TL_OPERATOR("Rprop");
    tl_rprop_options given = options ? *options : (tl_rprop_options){0};
    update_rule rule = {RPROP, {true, true}, .rprop = given};
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

/* State is at least float32: squares of small gradients vanish in float16. */
static tl_tensor *new_state(const tl_optimizer *optimizer, const tl_tensor *parameter, int place)
{
    const update_rule *rule = &optimizer->rule;
    if (rule->kind == NADAM && place == 2)
        return tl_ones(TL_NO_INTS, &(tl_tensor_options){.dtype = TL_F64});
    double start = rule->kind == ADAGRAD               ? rule->adagrad.initial_accumulator_value
                   : rule->kind == RPROP && place == 1 ? optimizer->lr
                                                       : 0;
    return tl_fill_new(tl_new_like(parameter, tl_compute_dtype(parameter->dtype)), start);
}

static tl_status make_states(const tl_optimizer *optimizer, entry *item)
{
    for (int k = 0; k < MAX_STATES; k++) {
        if (!optimizer->rule.uses_state[k] || item->states[k] != TL_NONE)
            continue;
        tl_tensor *state = new_state(optimizer, item->parameter, k);
        TL_TRY(tl_status_of(state));
        item->states[k] = tl_retain(state);
    }
    return TL_OK;
}

/* The parameters that have gradients, as the lists that the steps take. */
typedef struct {
    int count;
    entry **entries;
    tl_tensor **params, **grads, **states[MAX_STATES];
} step_lists;

/* Of `count` parameters from `first` on, which is one unless the rule takes_many(). */
static tl_status step_some(const tl_optimizer *optimizer, const step_lists *lists, int first,
                           int count)
{
    const update_rule *rule = &optimizer->rule;
    const entry *item = lists->entries[first];
    tl_tensors params = {lists->params + first, count}, grads = {lists->grads + first, count},
               all[MAX_STATES];
    for (int k = 0; k < MAX_STATES; k++)
        all[k] = (tl_tensors){lists->states[k] + first, rule->uses_state[k] ? count : 0};
    tl_tensor *p = item->parameter, *grad = grads.items[0], *const *s = item->states;
    int64_t step = item->steps + 1;
    double lr = optimizer->lr;
    switch (rule->kind) {
    case SGD: return tl_sgd_step(params, grads, all[0], step == 1, lr, &rule->sgd);
    case ADAM: return tl_adam_step(params, grads, all[0], all[1], all[2], step, lr, &rule->adam);
    case RADAM: return tl_radam_step(params, grads, all[0], all[1], step, lr, &rule->adam);
    case ADAMAX: return tl_adamax_step(p, grad, s[0], s[1], step, lr, &rule->adam);
    case NADAM: return tl_nadam_step(p, grad, s[0], s[1], s[2], step, lr, &rule->adam);
    case ADADELTA: return tl_adadelta_step(p, grad, s[0], s[1], lr, &rule->adadelta);
    case RMSPROP: return tl_rmsprop_step(p, grad, s[0], s[1], s[2], lr, &rule->rmsprop);
    case ADAGRAD: return tl_adagrad_step(p, grad, s[0], step, lr, &rule->adagrad);
    default: return tl_rprop_step(p, grad, s[0], s[1], &rule->rprop);
    }
}

static bool takes_many(rule_kind kind)
{
    return kind == SGD || kind == ADAM || kind == RADAM;
}

static tl_status make_lists(tl_optimizer *optimizer, step_lists *lists)
{
    size_t room = (size_t)optimizer->count;
    tl_tensor **items = tl_scope_allocate((2 + MAX_STATES) * room, sizeof(tl_tensor *));
    *lists = (step_lists){0, items ? tl_scope_allocate(room, sizeof(entry *)) : NULL, items};
    TL_TRY(tl_status_of(lists->entries));
    lists->grads = items + room;
    for (size_t k = 0; k < MAX_STATES; k++)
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
        for (int k = 0; k < MAX_STATES; k++)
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
        while (takes_many(optimizer->rule.kind) && end < lists.count &&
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

/* PyTorch's names, which files hold. */
static const char *const state_names[][MAX_STATES] = {
    [SGD] = {"momentum_buffer"},
    [ADAM] = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"},
    [ADAMAX] = {"exp_avg", "exp_inf"},
    [NADAM] = {"exp_avg", "exp_avg_sq", "mu_product"},
    [RADAM] = {"exp_avg", "exp_avg_sq"},
    [ADADELTA] = {"square_avg", "acc_delta"},
    [RMSPROP] = {"square_avg", "momentum_buffer", "grad_avg"},
    [ADAGRAD] = {"sum"},
    [RPROP] = {"prev", "step_size"},
};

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
        tl_scope_allocate(1 + (size_t)optimizer->count * (1 + MAX_STATES), sizeof *items);
    if (!items ||
        add_state(items, &count, "lr", tl_from_values(&optimizer->lr, TL_F64, TL_NO_INTS)))
        return TL_FAILED_NAMES;
    for (int i = 0; i < optimizer->count; i++) {
        const entry *item = &optimizer->entries[i];
        if (add_state(items, &count, state_name(i, "step"),
                      tl_from_values(&item->steps, TL_I64, TL_NO_INTS)))
            return TL_FAILED_NAMES;
        for (int k = 0; item->steps && k < MAX_STATES; k++)
            if (item->states[k] != TL_NONE &&
                add_state(items, &count, state_name(i, state_names[optimizer->rule.kind][k]),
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
    tl_optimizer *fresh =
        new_optimizer((tl_tensors){parameters, optimizer->count}, optimizer->lr, &optimizer->rule);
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
