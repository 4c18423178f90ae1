#include "kernel/optim.h"

#include "cpu/common/rows.h"
#include "cpu/reference/install.h"

typedef void element_step(const tl_row *rows, int64_t i, const void *params);

/* Without weight decay, an infinite parameter must not spoil the gradient. */
static double effective_gradient(double gradient, double sign, double parameter, double decay)
{
    return sign * gradient + (decay != 0 ? decay * parameter : 0);
}

static void sgd_element(const tl_row *rows, int64_t i, const void *params)
{
    const tl_sgd_params *sgd = params;
    tl_row parameter = rows[0], velocity = rows[1], gradient = rows[2];
    double p = tl_row_get(parameter, i);
    double g = effective_gradient(tl_row_get(gradient, i), sgd->sign, p, sgd->weight_decay);
    if (velocity.data) {
        double v =
            sgd->is_first ? g : sgd->momentum * tl_row_get(velocity, i) + (1 - sgd->dampening) * g;
        tl_row_set(velocity, i, v);
        g = sgd->nesterov ? g + sgd->momentum * v : v;
    }
    tl_row_set(parameter, i, p - sgd->lr * g);
}

static void adam_element(const tl_row *rows, int64_t i, const void *params)
{
    const tl_adam_params *adam = params;
    tl_row parameter = rows[0], mean = rows[1], square = rows[2], greatest = rows[3];
    double p = tl_row_get(parameter, i);
    double g = effective_gradient(tl_row_get(rows[4], i), adam->sign, p, adam->weight_decay);
    double m = adam->beta1 * tl_row_get(mean, i) + (1 - adam->beta1) * g;
    double v = adam->beta2 * tl_row_get(square, i) + (1 - adam->beta2) * g * g;
    tl_row_set(mean, i, m);
    tl_row_set(square, i, v);
    if (greatest.data) {
        double before = tl_row_get(greatest, i);
        v = before > v ? before : v;
        tl_row_set(greatest, i, v);
    }
    double spread = adam->root_scale * sqrt(v) + adam->eps;
    tl_row_set(parameter, i, adam->shrink * p - adam->step_size * m / spread);
}

static tl_status for_each_element(const tl_kernel_call *call, element_step *step)
{
    tl_iterator it;
    tl_iterator_init(&it, call->arrays, call->array_count, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);) {
        tl_row rows[TL_MAX_OPERANDS];
        for (int k = 0; k < call->array_count; k++)
            rows[k] = tl_row_at(&row, call->arrays, k);
        for (int64_t i = 0; i < row.length; i++)
            step(rows, i, call->params);
    }
    return TL_OK;
}

static tl_status sgd_step(const tl_kernel_call *call)
{
    return for_each_element(call, sgd_element);
}

static tl_status adam_step(const tl_kernel_call *call)
{
    return for_each_element(call, adam_element);
}

void tl_install_reference_optim(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_SGD_STEP] = sgd_step;
    table->kernels[TL_KERNEL_ADAM_STEP] = adam_step;
}
