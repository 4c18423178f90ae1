/* Random numbers and dropout.
 *
 * The numbers are Philox4x32-10's. They depend on the seed, on how many calls have used the
 * generator since, and on an element's row-major position: never on threads, strides or the
 * instruction set. They are not PyTorch's. Where `generator` is NULL, the default one is used. */
#ifndef TALLOW_RANDOM_H
#define TALLOW_RANDOM_H

#include <tallow/create.h>

/** A reference-counted handle, which any number of threads may use at once. */
typedef struct tl_generator tl_generator;

/** Check the result: as an argument, NULL would mean the default generator.
 *
 * @python _generator_new(seed)
 */
TL_API tl_generator *tl_generator_new(uint64_t seed);

/** Lives as long as the process. Until it is seeded, its seed comes from the system.
 *
 * @python _default_generator()
 */
TL_API tl_generator *tl_default_generator(void);

/** Starts the generator afresh.
 *
 * @python _manual_seed(generator, seed)
 */
TL_API void tl_generator_seed(tl_generator *generator, uint64_t seed);

/** tl_generator_seed() for the default generator. */
TL_API void tl_manual_seed(uint64_t seed);

/** The seed that the generator last started from.
 *
 * @python initial_seed()
 * @python _initial_seed(generator)
 */
TL_API uint64_t tl_initial_seed(tl_generator *generator);

/** How many operators have drawn from the generator since it was seeded.
 *
 * @python _generator_draws(generator)
 */
TL_API uint64_t tl_generator_draws(tl_generator *generator);

/** The generator's state, as uint8 [5056]. PyTorch's CPU generator accepts it too.
 *
 * @python get_rng_state()
 * @python _get_rng_state(generator)
 */
TL_API tl_tensor *tl_rng_state(tl_generator *generator);

/** Restores a state that tl_rng_state() returned earlier. It also takes a state of PyTorch's CPU
 * generator, which stands for a stream of tallow's, and uint8 [16]: the seed and the number of
 * draws, little-endian.
 *
 * @python set_rng_state(new_state)
 * @python _set_rng_state(generator, new_state)
 */
TL_API tl_status tl_set_rng_state(tl_generator *generator, tl_tensor *new_state);

/** Uniform in [0, 1).
 *
 * @python rand(*size, generator=None, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_rand(tl_ints size, tl_generator *generator, const tl_tensor_options *options);

/** Like `input`, and uniform in [0, 1).
 *
 * @python rand_like(input, *, generator=None, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_rand_like(tl_tensor *input, tl_generator *generator,
                               const tl_tensor_options *options);

/** Normal, with mean 0 and variance 1.
 *
 * @python randn(*size, generator=None, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_randn(tl_ints size, tl_generator *generator, const tl_tensor_options *options);

/** Like `input`, and normal with mean 0 and variance 1.
 *
 * @python randn_like(input, *, generator=None, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_randn_like(tl_tensor *input, tl_generator *generator,
                                const tl_tensor_options *options);

/** Integers in [low, high); int64 by default.
 *
 * @python randint(high, size, *, generator=None, dtype=None, device=None, requires_grad=False, out=None)
 * @python randint(low, high, size, *, generator=None, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_randint(int64_t low, int64_t high, tl_ints size, tl_generator *generator,
                             const tl_tensor_options *options);

/** Like `input`, with integers in [low, high).
 *
 * @python randint_like(input, high, *, generator=None, dtype=None, device=None, requires_grad=False, memory_format=None)
 * @python randint_like(input, low, high, *, generator=None, dtype=None, device=None, requires_grad=False, memory_format=None)
 */
TL_API tl_tensor *tl_randint_like(tl_tensor *input, int64_t low, int64_t high,
                                  tl_generator *generator, const tl_tensor_options *options);

/** 0 to n - 1 in random order; int64 by default.
 *
 * @python randperm(n, *, generator=None, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_randperm(int64_t n, tl_generator *generator, const tl_tensor_options *options);

/** 1 with the probability that each element of `input` gives, else 0. Has no gradient.
 *
 * @python bernoulli|Tensor.bernoulli(input, *, generator=None, out=None)
 */
TL_API tl_tensor *tl_bernoulli(tl_tensor *input, tl_generator *generator);

/** Like `input`, and 1 with the probability `p`, else 0.
 *
 * @python bernoulli|Tensor.bernoulli(input, p, *, generator=None)
 */
TL_API tl_tensor *tl_bernoulli_like(tl_tensor *input, double p, tl_generator *generator);

/** Normal, with a mean and a standard deviation (1 if TL_NONE) that broadcast. One of them is not a
 * number. Their gradients are zero.
 *
 * @python normal(mean, std=None, *, generator=None, out=None)
 */
TL_API tl_tensor *tl_normal(tl_operand *mean, tl_operand *std, tl_generator *generator);

/** Normal, of the given size.
 *
 * @python normal(mean, std, size, *, generator=None, dtype=None, device=None, requires_grad=False, out=None)
 */
TL_API tl_tensor *tl_normal_sized(double mean, double std, tl_ints size, tl_generator *generator,
                                  const tl_tensor_options *options);

/** int64: indices into each row of `input`, drawn in proportion to its weights.
 *
 * @python multinomial|Tensor.multinomial(input, num_samples, replacement=False, *, generator=None, out=None)
 */
TL_API tl_tensor *tl_multinomial(tl_tensor *input, int64_t num_samples, bool replacement,
                                 tl_generator *generator);

/** Poisson counts, at the rates in `input`. Its gradient is zero.
 *
 * @python poisson(input, generator=None)
 */
TL_API tl_tensor *tl_poisson(tl_tensor *input, tl_generator *generator);

/** The successes in `count` trials, each with the probability `prob`. Has no gradient.
 *
 * @python binomial(count, prob, generator=None)
 */
TL_API tl_tensor *tl_binomial(tl_tensor *count, tl_tensor *prob, tl_generator *generator);

/** Gamma variates of rate 1, with the shapes in `input`, and never zero. The gradient is that of a
 * variate which keeps its quantile.
 *
 * @python _standard_gamma(input, generator=None)
 */
TL_API tl_tensor *tl_standard_gamma(tl_tensor *input, tl_generator *generator);

/** Dirichlet variates, with the concentrations in the last dimension of `input`. Shares lie
 * strictly between 0 and 1, and have the gradients of gamma variates over their sum.
 *
 * @python _sample_dirichlet(input, generator=None)
 */
TL_API tl_tensor *tl_sample_dirichlet(tl_tensor *input, tl_generator *generator);

/** Overwrites `input` with values that are uniform in [a, b).
 *
 * @python Tensor.uniform_(input, a=0.0, b=1.0, *, generator=None)
 * @python Tensor.uniform_(input, a=0.0, to:b=1.0, *, generator=None)
 */
TL_API tl_tensor *tl_uniform_(tl_tensor *input, double a, double b, tl_generator *generator);

/** Overwrites `input` with normal values.
 *
 * @python Tensor.normal_(input, mean=0.0, std=1.0, *, generator=None)
 */
TL_API tl_tensor *tl_normal_(tl_tensor *input, double mean, double std, tl_generator *generator);

/** Overwrites `input` with exponential values, whose mean is 1 / lambd.
 *
 * @python Tensor.exponential_(input, lambd=1.0, *, generator=None)
 */
TL_API tl_tensor *tl_exponential_(tl_tensor *input, double lambd, tl_generator *generator);

/** The number of trials up to the first success, at a probability of `p` each.
 *
 * @python Tensor.geometric_(input, p, *, generator=None)
 */
TL_API tl_tensor *tl_geometric_(tl_tensor *input, double p, tl_generator *generator);

/** `mean` and `std` are those of the logarithm.
 *
 * @python Tensor.log_normal_(input, mean=1.0, std=2.0, *, generator=None)
 */
TL_API tl_tensor *tl_log_normal_(tl_tensor *input, double mean, double std,
                                 tl_generator *generator);

/** Cauchy, with half its values within `sigma` of the median.
 *
 * @python Tensor.cauchy_(input, median=0.0, sigma=1.0, *, generator=None)
 */
TL_API tl_tensor *tl_cauchy_(tl_tensor *input, double median, double sigma,
                             tl_generator *generator);

/** `p` broadcasts to `input`, and is 1/2 if TL_NONE.
 *
 * @python Tensor.bernoulli_(input, p=None, *, generator=None)
 */
TL_API tl_tensor *tl_bernoulli_(tl_tensor *input, tl_operand *p, tl_generator *generator);

/** Integers in [low, high). Without `high`, up to the largest integer up to which the dtype
 * represents every integer exactly.
 *
 * @python Tensor.random_(input, to:high=None, *, generator=None)
 * @python Tensor.random_(input, low, to:high=None, *, generator=None)
 */
TL_API tl_tensor *tl_random_(tl_tensor *input, int64_t low, tl_optional_int high,
                             tl_generator *generator);

/** While `training`, zeroes each element with probability `p`, and divides the rest by 1 - p.
 * Otherwise returns `input`. Uses the default generator.
 *
 * @python nn.functional.dropout(input, p=0.5, training=True, inplace=False)
 */
TL_API tl_tensor *tl_dropout(tl_tensor *input, double p, bool training);
TL_API tl_tensor *tl_dropout_(tl_tensor *input, double p, bool training);

/** Drops whole channels of [batch, channels, length], or of [channels, length].
 *
 * @python nn.functional.dropout1d(input, p=0.5, training=True, inplace=False)
 */
TL_API tl_tensor *tl_dropout1d(tl_tensor *input, double p, bool training);
TL_API tl_tensor *tl_dropout1d_(tl_tensor *input, double p, bool training);

/** Drops whole channels of [batch, channels, any sizes...].
 *
 * @python nn.functional.dropout2d(input, p=0.5, training=True, inplace=False)
 */
TL_API tl_tensor *tl_dropout2d(tl_tensor *input, double p, bool training);
TL_API tl_tensor *tl_dropout2d_(tl_tensor *input, double p, bool training);

/** Drops whole channels of [batch, channels, depth, height, width], which may lack the batch.
 *
 * @python nn.functional.dropout3d(input, p=0.5, training=True, inplace=False)
 */
TL_API tl_tensor *tl_dropout3d(tl_tensor *input, double p, bool training);
TL_API tl_tensor *tl_dropout3d_(tl_tensor *input, double p, bool training);

#endif
