/* The regularised incomplete gamma functions, with their derivatives in the shape a.
 *
 * The tail on the far side of x from the mean is computed, as x^a e^-x / Gamma(a + 1) times a sum,
 * and the other is its complement. Each quantity is a jet: the Taylor coefficients, up to `order`,
 * of its value at a + e. */
#include "cpu/special/scalars.h"

#include "kernel/gamma_formulas.h"
#include "kernel/special.h"

/* Above this shape the series and the fraction converge slowly, and Stirling's series is exact. */
enum { LARGE = 100, MAX_STEPS = 1000 };

typedef double jet[TL_MAX_TAIL_ORDER + 1];

/* e^s - 1 - s, without cancellation. */
static double exp_excess(double s)
{
    if (!(fabs(s) < 0.1))
        return expm1(s) - s;
    double sum = 1;
    for (int k = 11; k > 2; k--)
        sum = 1 + s / k * sum;
    return s * s / 2 * sum;
}

static double log_ratio(double x, double a)
{
    return fabs(x - a) < a / 2 ? log1p((x - a) / a) : log(x / a);
}

static double log_prefactor(double a, double x)
{
    if (a <= LARGE)
        return a * log(x) - x - tl_real_lgamma(a + 1);
    double r = 1 / (a * a), stirling = (1.0 / 12 - r * (1.0 / 360 - r / 1260)) / a;
    return -a * exp_excess(log_ratio(x, a)) - (log(2 * M_PI) + log(a)) / 2 - stirling;
}

static void prefactor(jet out, double a, double x, int order)
{
    jet slopes; /* k times coefficient k of the logarithm */
    double r = 1 / (a * a);
    out[0] = exp(log_prefactor(a, x));
    for (int n = 1; n <= order; n++) {
        if (n > 1)
            slopes[n] = (n % 2 ? 1 : -1) * tl_real_zeta(n, a + 1);
        else if (a <= LARGE)
            slopes[n] = log(x) - tl_real_digamma(a + 1);
        else
            slopes[n] = log_ratio(x, a) - 0.5 / a + r * (1.0 / 12 - r * (1.0 / 120 - r / 252));
        out[n] = 0;
        for (int k = 1; k <= n; k++)
            out[n] += slopes[k] * out[n - k] / n;
    }
}

/* The lower tail's sum, of x^n / ((a + 1) ... (a + n)). */
static void sum_series(jet sum, double a, double x, int order)
{
    jet term = {1};
    sum[0] = 1;
    for (int n = 1; n < MAX_STEPS; n++) {
        double reciprocal = 1 / (a + n);
        bool has_converged = n > order;
        for (int k = 0; k <= order; k++) {
            term[k] = (x * term[k] - (k ? term[k - 1] : 0)) * reciprocal;
            has_converged &= sum[k] + term[k] == sum[k];
            sum[k] += term[k];
        }
        if (has_converged)
            return;
    }
}

/* Step n of Wallis's recurrence for Legendre's fraction. The result replaces `older`. */
static void step_fraction(jet older, const jet newer, int n, double a, double x, int order)
{
    for (int k = order; k >= 0; k--)
        older[k] = (x + 2 * n + 1 - a) * newer[k] + n * (a - n) * older[k] +
                   (k ? n * older[k - 1] - newer[k - 1] : 0);
}

/* The upper tail's sum, over a. */
static void sum_fraction(jet sum, double a, double x, int order)
{
    jet above[2] = {{1}, {0}}, below[2] = {{x + 1 - a, -1}, {1}};
    /* A bound on the last change, which does not vanish where a is whole: the derivatives go on. */
    double change = 1;
    int n = 0;
    while (change > 1e-18 && ++n < MAX_STEPS) {
        double replaced = below[n % 2][0];
        step_fraction(above[n % 2], above[1 - n % 2], n, a, x, order);
        step_fraction(below[n % 2], below[1 - n % 2], n, a, x, order);
        double scale = 1 / below[n % 2][0];
        change *= n * (fabs(a - n) + 1) * fabs(replaced * scale);
        for (int i = 0; i < 2; i++) {
            for (int k = 0; k <= order; k++) {
                above[i][k] *= scale;
                below[i][k] *= scale;
            }
        }
    }
    for (int k = 0; k <= order; k++) {
        sum[k] = above[n % 2][k];
        for (int j = 1; j <= k; j++)
            sum[k] -= below[n % 2][j] * sum[k - j];
    }
}

/* Either tail's sum over a, as the integral of exp(a s - x (e^s - 1)) on one side of s = 0, by a
 * double exponential rule. */
static void sum_integral(jet sum, double a, double x, bool is_upper, int order)
{
    const double step = 0.125, width = 1 / (fabs(a - x) + sqrt(x));
    for (int node = -30; node <= 34; node++) {
        double squeeze = exp(-node * step), distance = width * exp(node * step - squeeze);
        double s = is_upper ? distance : -distance;
        double term = exp((a - x) * s - x * exp_excess(s)) * distance * (1 + squeeze) * step;
        for (int k = 0; k <= order; k++) {
            sum[k] += term;
            term *= s / (k + 1);
        }
    }
}

static double far_tail(double a, double x, bool is_upper, int order)
{
    jet factor, sum = {0};
    prefactor(factor, a, x, order);
    if (factor[0] == 0)
        return 0;
    if (a > LARGE)
        sum_integral(sum, a, x, is_upper, order);
    else
        (is_upper ? sum_fraction : sum_series)(sum, a, x, order);
    double derivative = 0;
    for (int k = 0; k <= order; k++) {
        double term = a > LARGE || is_upper ? a * sum[k] + (k ? sum[k - 1] : 0) : sum[k];
        derivative += term * factor[order - k];
    }
    for (int k = 2; k <= order; k++)
        derivative *= k;
    return derivative;
}

double tl_gamma_tail_at(double a, double x, bool is_upper, int order)
{
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return NAN;
    bool upper_is_far = x > a + 1;
    if (a == 0 && order == 0)
        return !is_upper;
    bool is_empty = x == 0 || isinf(x) || isinf(a);
    double far = is_empty ? 0 : far_tail(a, x, upper_is_far, order);
    return is_upper == upper_is_far ? far : (order == 0) - far;
}

double tl_gamma_density_at(double a, double x)
{
    if (!(a >= 0 && x >= 0))
        return NAN;
    if (x == 0)
        return pow(x, a - 1);
    return isinf(x) || isinf(a) ? 0 : exp(log_prefactor(a, x) + (log(a) - log(x)));
}
