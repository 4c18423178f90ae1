/* Exact samplers that need a varying number of uniform values. Large Poisson and binomial counts
 * are cut down by gamma variates (Ahrens and Dieter, 1974), in a number of steps like their
 * logarithm. */
#include "cpu/special/scalars.h"

#include "kernel/philox.h"

/* Up to this mean, inverting the distribution function is quicker. */
enum { SMALL_MEAN = 128 };

typedef struct {
    uint64_t key, used;
    uint32_t words[TL_PHILOX_WORDS];
} stream;

/* In (0, 1]. */
static double uniform(stream *from)
{
    uint64_t index = from->used++;
    if (index % 2 == 0)
        tl_philox(from->words, from->key, 0, index / 2);
    return 1 - tl_unit_double(from->words + index % 2 * 2);
}

/* Marsaglia and Tsang's rejection method (2000), for a finite shape of at least 1. */
static double gamma_variate(stream *from, double shape)
{
    double d = shape - 1.0 / 3, c = 1 / (3 * sqrt(d));
    for (;;) {
        double radius = sqrt(-2 * log(uniform(from))), z = radius * cos(2 * M_PI * uniform(from));
        double root = 1 + c * z, v = root * root * root, u = uniform(from);
        if (root > 0 &&
            (u < 1 - 0.0331 * z * z * z * z || log(u) < z * z / 2 + d * (1 - v + log(v))))
            return d * v;
    }
}

/* For a count whose mass at 0 is `first`, and grows by (a - b k) / (k + 1) from k to k + 1.
 * Rounding can leave the masses short of the target, and then it starts again. */
static double count_by_inversion(stream *from, double first, double a, double b)
{
    for (;;) {
        double target = uniform(from), mass = first;
        for (int k = 0; mass > 0; k++) {
            target -= mass;
            if (target <= 0)
                return k;
            mass *= (a - b * k) / (k + 1);
        }
    }
}

/* The middle one of n uniform values is a beta variate, and settles the half on one side of it. */
static double binomial_variate(stream *from, double n, double p)
{
    double count = 0;
    while (n * fmin(p, 1 - p) > SMALL_MEAN) {
        double rank = ceil(n / 2), below = gamma_variate(from, rank);
        double middle = 1 / (1 + gamma_variate(from, n + 1 - rank) / below);
        count += middle <= p ? rank : 0;
        n = middle <= p ? n - rank : rank - 1;
        p = middle <= p ? (p - middle) / (1 - middle) : p / middle;
    }
    if (!(p > 0 && p < 1))
        return p >= 1 ? count + n : count;
    double rarer = fmin(p, 1 - p), odds = rarer / (1 - rarer);
    double rare = count_by_inversion(from, exp(n * log1p(-rarer)), n * odds, odds);
    return count + (p <= 0.5 ? rare : n - rare);
}

double tl_gamma_variate(uint64_t key, double shape)
{
    stream from = {key};
    if (!(shape > 0) || isinf(shape))
        return shape < 0 ? NAN : shape;
    if (shape >= 1)
        return gamma_variate(&from, shape);
    double shrink = pow(uniform(&from), 1 / shape);
    return shrink * gamma_variate(&from, shape + 1);
}

double tl_binomial_variate(uint64_t key, double trials, double p)
{
    if (!isfinite(trials) || isnan(p))
        return NAN;
    return trials >= 1 ? binomial_variate(&(stream){key}, floor(trials), p) : 0;
}

/* Counts the arrivals before the time `rate`. That of arrival m is a gamma variate. */
double tl_poisson_variate(uint64_t key, double rate)
{
    stream from = {key};
    if (!(rate >= 0) || isinf(rate))
        return rate > 0 ? rate : NAN;
    double count = 0;
    while (rate > SMALL_MEAN) {
        double m = floor(rate - 2 * sqrt(rate)), arrival = gamma_variate(&from, m);
        if (arrival >= rate)
            return count + binomial_variate(&from, m - 1, rate / arrival);
        count += m;
        rate -= arrival;
    }
    return count + count_by_inversion(&from, exp(-rate), rate, 0);
}
