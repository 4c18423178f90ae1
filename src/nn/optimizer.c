/* Parameters and their state, for C programs. */
#include "nn/optim_step.h"
#include "ops/support.h"

enum { MOST_STATES = 3 };

typedef struct {
    tl_tensor *parameter;
    tl_tensor *states[MOST_STATES]; /* TL_NONE until the first step, and where unused */
    int64_t steps;
} entry;

typedef struct {
    bool is_adam;
    int state_count;
    tl_sgd_options sgd;
    tl_adam_options adam;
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
        for (int k = 0; k < MOST_STATES; k++)
            visit(optimizer->entries[i].states[k], context);
    }
}

static const tl_object_type optimizer_type = {.references = optimizer_references};

static tl_status check_rule(const update_rule *rule, double lr)
{
    return rule->is_adam ? tl_check_adam_options(lr, &rule->adam)
                         : tl_check_sgd_options(lr, &rule->sgd);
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
    update_rule rule = {0};
    if (options)
        rule.sgd = *options;
    rule.state_count = rule.sgd.momentum != 0;
    return TL_RESULT(new_optimizer(parameters, lr, &rule));
}

tl_optimizer *tl_adam(tl_tensors parameters, double lr, const tl_adam_options *options)
{
    TL_OPERATOR("Adam");
    update_rule rule = {.is_adam = true};
    if (options)
        rule.adam = *options;
    rule.state_count = rule.adam.amsgrad ? 3 : 2;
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

/* State is at least float32: squares of small gradients vanish in float16. */
static tl_status make_states(entry *item, int count)
{
    for (int k = 0; k < count; k++) {
        if (item->states[k] != TL_NONE)
            continue;
        tl_tensor *state = tl_new_like(item->parameter, tl_compute_dtype(item->parameter->dtype));
        TL_TRY(tl_status_of(tl_fill_new(state, 0)));
        item->states[k] = tl_retain(state);
    }
    return TL_OK;
}

static tl_status step_one(const tl_optimizer *optimizer, entry *item, tl_tensor *grad)
{
    const update_rule *rule = &optimizer->rule;
    tl_tensor **states = item->states;
    if (rule->is_adam)
        TL_TRY(tl_adam_step(item->parameter, grad, states[0], states[1], states[2], item->steps + 1,
                            optimizer->lr, &rule->adam));
    else
        TL_TRY(tl_sgd_step(item->parameter, grad, states[0], item->steps == 0, optimizer->lr,
                           &rule->sgd));
    item->steps++;
    return TL_OK;
}

tl_status tl_optimizer_step(tl_optimizer *optimizer)
{
    TL_OPERATOR("optimizer_step");
    if (!tl_exists(optimizer))
        return tl_failure();
    tl_tensor **grads = tl_scope_allocate((size_t)optimizer->count, sizeof(tl_tensor *));
    TL_TRY(tl_status_of(grads));
    for (int i = 0; i < optimizer->count; i++) {
        grads[i] = tl_grad(optimizer->entries[i].parameter);
        TL_TRY(tl_status_of(grads[i]));
        if (grads[i] != TL_NONE)
            TL_TRY(make_states(&optimizer->entries[i], optimizer->rule.state_count));
    }
    for (int i = 0; i < optimizer->count; i++)
        if (grads[i] != TL_NONE)
            TL_TRY(step_one(optimizer, &optimizer->entries[i], grads[i]));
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
    TL_TRY(check_rule(&optimizer->rule, lr));
    optimizer->lr = lr;
    return TL_OK;
}

double tl_optimizer_lr(const tl_optimizer *optimizer)
{
    return tl_exists(optimizer) ? optimizer->lr : (double)NAN;
}
