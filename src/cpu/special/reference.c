#include <string.h>

#include "base/parallel.h"
#include "cpu/reference.h"
#include "cpu/special/scalars.h"
#include "cpu/support/rows.h"
#include "kernel/map_formulas.h"
#include "kernel/special.h"

enum { GRAIN = 1024 };

static double erfcx(double x)
{
    if (x < -27)
        return INFINITY;
    if (x < 25) /* the last factor undoes the rounding of the square */
        return exp(x * x) * erfc(x) * (1 + fma(x, x, -(x * x)));
    double series = 1;
    for (int k = 8; k > 0; k--)
        series = 1 - (k - 0.5) / (x * x) * series;
    return series * (M_2_SQRTPI / 2) / x;
}

/* In the tails, Newton's method on the logarithm of erfc(t) / 2, which is concave. */
static double ndtri(double p)
{
    double tail = fmin(p, 1 - p);
    if (!(tail > 0 && tail < 0.05))
        return p < 0 ? NAN : M_SQRT2 * tl_real_erfinv(2 * p - 1);
    double target = log(tail), t = sqrt(-target);
    for (int i = 0; i < 6; i++) {
        double scaled = erfcx(t);
        t += (log(scaled / 2) - t * t - target) * scaled / M_2_SQRTPI;
    }
    return copysign(M_SQRT2 * t, p - 0.5);
}

/* The power series, whose terms are positive, until the asymptotic one converges. */
static double bessel_i(int n, double x, bool is_scaled)
{
    double size = fabs(x), sign = x < 0 && n % 2 ? -1 : 1, sum = 0, term = 1;
    if (isnan(x))
        return x;
    if (size > fmin(25 + n * n, 700)) {
        for (int k = 1; k < 50 && sum + term != sum; k++) {
            sum += term;
            term *= ((2 * k - 1) * (2 * k - 1) - 4.0 * n * n) / (8 * k * size);
        }
        sum *= sign / sqrt(2 * M_PI) / sqrt(size);
        return is_scaled ? sum : isinf(x) ? sign * size : sum * exp(size / 2) * exp(size / 2);
    }
    for (int k = 1; k <= n; k++)
        term *= size / (2 * k);
    for (int k = 1; sum + term != sum; k++) {
        sum += term;
        term *= size * size / (4.0 * k * (k + n));
    }
    return sign * sum * (is_scaled ? exp(-size) : 1);
}

static double evaluate(const tl_special_params *params, double x, double y, double z)
{
    uint64_t key;
    memcpy(&key, &x, sizeof key);
    switch (params->function) {
    case TL_SPECIAL_ERFCX: return erfcx(x);
    case TL_SPECIAL_NDTRI: return ndtri(x);
    case TL_SPECIAL_BESSEL_I: return bessel_i(params->order, x, false);
    case TL_SPECIAL_SCALED_BESSEL_I: return bessel_i(params->order, x, true);
    case TL_SPECIAL_GAMMA_DENSITY: return tl_gamma_density_at(x, y);
    case TL_SPECIAL_GAMMA_LOWER_TAIL: return tl_gamma_tail_at(x, y, false, params->order);
    case TL_SPECIAL_GAMMA_UPPER_TAIL: return tl_gamma_tail_at(x, y, true, params->order);
    case TL_SPECIAL_DRAW_GAMMA:
        return tl_real_clamp(tl_gamma_variate(key, y), params->floor, INFINITY);
    case TL_SPECIAL_DRAW_POISSON: return tl_poisson_variate(key, y);
    case TL_SPECIAL_DRAW_BINOMIAL: return tl_binomial_variate(key, y, z);
    }
    return NAN;
}

typedef struct {
    const tl_kernel_call *call;
    tl_iterator it;
} special_job;

static void evaluate_range(void *context, int64_t begin, int64_t end, int thread)
{
    const special_job *job = context;
    const tl_kernel_call *call = job->call;
    for (tl_cursor row = tl_cursor_over(&job->it, begin, end); tl_cursor_next(&row);) {
        for (int64_t i = 0; i < row.length; i++) {
            double of[4] = {0};
            for (int k = 1; k < call->array_count; k++)
                of[k] = tl_row_get(tl_row_at(&row, call->arrays, k), i);
            tl_row_set(tl_row_at(&row, call->arrays, 0), i,
                       evaluate(call->params, of[1], of[2], of[3]));
        }
    }
}

static tl_status special(const tl_kernel_call *call)
{
    special_job job = {call};
    tl_iterator_init(&job.it, call->arrays, call->array_count, TL_IN_MEMORY_ORDER);
    tl_parallel_for(tl_threads_for(job.it.total, GRAIN), job.it.total, evaluate_range, &job);
    return TL_OK;
}

void tl_install_reference_special(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_SPECIAL] = special;
}
