/* Random convolutions through the public operators, to second order, against the definition.
 *
 * With L = <conv(x, w), g> and S = <dL/dx, u> + <dL/dw, v>, every first and second derivative is a
 * sum over the same terms as the convolution itself, so one plain loop gives them all.
 * TALLOW_TEST_CASES sets how many there are, and TALLOW_TEST_SEED which. */
#include "support/scattered.h"

#include <stdio.h>
#include <string.h>

#include "base/settings.h"

enum { AXES = 3, MAX_TERMS = 400000 };

/* The ordinary convolution from `wide` to `narrow`; a transposed one runs it the other way. */
typedef struct {
    int rank;
    bool is_transposed;
    int64_t batch, groups, wide_channels, narrow_channels;
    int64_t wide[AXES], narrow[AXES], kernel[AXES];
    int64_t stride[AXES], padding[AXES], dilation[AXES], output_padding[AXES];
} geometry;

/* u and v have the shapes of x and w, and g that of y. */
enum { X, W, BIAS, G, U, V, GIVEN };
enum { Y, DX, DW, DBIAS, DDX, DDW, DDG, RESULTS };

static int64_t volume(const int64_t sizes[AXES])
{
    return sizes[0] * sizes[1] * sizes[2];
}

static void draw_axis(geometry *c, int axis, bool is_regular)
{
    /* Fast algorithms want the same small kernel on the last two axes. */
    bool repeats = is_regular && axis == 2 && c->rank > 1;
    c->kernel[axis] = repeats ? c->kernel[1] : any_between(1, one_time_in(6) ? 8 : 4);
    c->stride[axis] = repeats ? c->stride[1] : one_time_in(2) ? 1 : any_between(1, 4);
    c->dilation[axis] = one_time_in(is_regular ? 8 : 3) ? any_between(2, 3) : 1;
    int64_t span = (c->kernel[axis] - 1) * c->dilation[axis];
    c->padding[axis] = one_time_in(3) ? 0 : any_between(0, span / 2 + 2 * one_time_in(6));
    c->narrow[axis] = any_between(1, c->rank == 1 ? 40 : c->rank == 2 ? 13 : 5);
    int64_t slack =
        c->is_transposed ? tl_imax(c->stride[axis], c->dilation[axis]) : c->stride[axis];
    c->output_padding[axis] = any_between(0, slack - 1);
    c->wide[axis] = (c->narrow[axis] - 1) * c->stride[axis] + span + 1 - 2 * c->padding[axis] +
                    c->output_padding[axis];
}

static geometry any_geometry(void)
{
    for (;;) {
        geometry c = {(int)any_between(1, 3), one_time_in(2), any_between(1, 3), .groups = 1};
        if (one_time_in(3))
            c.groups = any_between(2, one_time_in(3) ? 20 : 4);
        c.wide_channels = any_between(1, c.groups > 4 ? 2 : one_time_in(3) ? 35 : 6);
        c.narrow_channels = any_between(1, c.groups > 4 ? 3 : one_time_in(3) ? 35 : 6);
        bool is_regular = one_time_in(2), is_valid = true;
        for (int axis = 0; axis < AXES; axis++) {
            c.wide[axis] = c.narrow[axis] = c.kernel[axis] = c.stride[axis] = c.dilation[axis] = 1;
            if (axis >= AXES - c.rank)
                draw_axis(&c, axis, is_regular);
            is_valid &= c.wide[axis] > 0;
        }
        int64_t pairs = c.batch * c.groups * c.wide_channels * c.narrow_channels;
        if (is_valid && pairs * volume(c.narrow) * volume(c.kernel) <= MAX_TERMS &&
            pairs * volume(c.wide) <= MAX_TERMS)
            return c;
    }
}

static tl_ints per_axis(const geometry *c, const int64_t values[AXES])
{
    return (tl_ints){values + AXES - c->rank, c->rank};
}

static tl_tensor *any_tensor(const geometry *c, tl_dtype dtype, int64_t outer, int64_t inner,
                             const int64_t sizes[AXES])
{
    tl_dims shape = {2, {outer, inner}};
    for (int axis = AXES - c->rank; axis < AXES; axis++)
        shape.values[shape.count++] = sizes[axis];
    if (one_time_in(8))
        return tl_detach(
            tl_expand(scattered_within(dtype, tl_dims_ints(&shape)), tl_dims_ints(&shape)));
    tl_tensor *tensor = tl_detach(scattered(dtype, tl_dims_ints(&shape)));
    if (one_time_in(2))
        return tensor;
    tl_memory_format last = c->rank == 2 ? TL_CHANNELS_LAST : TL_CHANNELS_LAST_3D;
    return tl_clone(tensor, c->rank > 1 && one_time_in(2) ? last : TL_CONTIGUOUS_FORMAT);
}

static void draw_tensors(const geometry *c, tl_dtype dtype, tl_tensor *given[GIVEN])
{
    for (int role = X; role < GIVEN; role++) {
        bool is_wide = (role == G) == c->is_transposed;
        if (role == W || role == V)
            given[role] =
                any_tensor(c, dtype, c->groups * c->narrow_channels, c->wide_channels, c->kernel);
        else if (role != BIAS)
            given[role] = any_tensor(c, dtype, c->batch,
                                     c->groups * (is_wide ? c->wide_channels : c->narrow_channels),
                                     is_wide ? c->wide : c->narrow);
    }
    given[BIAS] = tl_detach(scattered(dtype, TL_INTS(tl_size(given[G], 1))));
}

/* Where a tap at a narrow position falls in the wide image; -1 in the padding. */
static int64_t wide_position(const geometry *c, int64_t position, int64_t tap)
{
    int64_t found = 0, step = 1;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        int64_t at = position % c->narrow[axis] * c->stride[axis] +
                     tap % c->kernel[axis] * c->dilation[axis] - c->padding[axis];
        if (at < 0 || at >= c->wide[axis])
            return -1;
        found += at * step;
        step *= c->wide[axis];
        position /= c->narrow[axis];
        tap /= c->kernel[axis];
    }
    return found;
}

static void add_term(double *const in[GIVEN], double *const out[RESULTS], int64_t x, int64_t w,
                     int64_t y)
{
    out[Y][y] += in[X][x] * in[W][w];
    out[DX][x] += in[W][w] * in[G][y];
    out[DW][w] += in[X][x] * in[G][y];
    out[DDX][x] += in[V][w] * in[G][y];
    out[DDW][w] += in[U][x] * in[G][y];
    out[DDG][y] += in[U][x] * in[W][w] + in[X][x] * in[V][w];
}

static void add_all_terms(const geometry *c, double *const in[GIVEN], double *const out[RESULTS])
{
    int64_t taps = volume(c->kernel), narrow_size = volume(c->narrow), wide_size = volume(c->wide);
    int64_t filters = c->groups * c->narrow_channels;
    for (int64_t pair = 0; pair < narrow_size * taps; pair++) {
        int64_t position = pair / taps, tap = pair % taps, met = wide_position(c, position, tap);
        for (int64_t plane = 0; met >= 0 && plane < c->batch * filters; plane++) {
            int64_t narrow = plane * narrow_size + position;
            int64_t first_wide = plane / c->narrow_channels * c->wide_channels,
                    first_weight = plane % filters * c->wide_channels;
            for (int64_t i = 0; i < c->wide_channels; i++) {
                int64_t wide = (first_wide + i) * wide_size + met,
                        w = (first_weight + i) * taps + tap;
                add_term(in, out, c->is_transposed ? narrow : wide, w,
                         c->is_transposed ? wide : narrow);
            }
        }
    }
}

static void compute_by_definition(const geometry *c, tl_tensor *const given[GIVEN],
                                  tl_tensor *expected[RESULTS])
{
    static const int shaped_like[RESULTS] = {G, X, W, BIAS, X, W, G};
    tl_tensor_options plain = {
        .dtype = TL_F64, .memory_format = TL_CONTIGUOUS_FORMAT, .copy = true};
    double *in[GIVEN], *out[RESULTS];
    for (int i = 0; i < GIVEN; i++)
        in[i] = tl_data(tl_to(given[i], &plain));
    for (int i = 0; i < RESULTS; i++)
        out[i] = tl_data(expected[i] = tl_zeros_like(given[shaped_like[i]], &plain));
    add_all_terms(c, in, out);
    int64_t pixels = volume(c->is_transposed ? c->wide : c->narrow),
            channels = tl_numel(given[BIAS]);
    for (int64_t channel = 0; channel < channels; channel++) {
        long double sum = 0; /* a long run of one repeated gradient drifts in a double */
        for (int64_t i = 0; i < c->batch * pixels; i++) {
            int64_t y = (i / pixels * channels + channel) * pixels + i % pixels;
            out[Y][y] += in[BIAS][channel];
            sum += in[G][y];
        }
        out[DBIAS][channel] = (double)sum;
    }
}

static void compute_with_operators(const geometry *c, tl_tensor *const given[GIVEN],
                                   tl_tensor *actual[RESULTS])
{
    typedef tl_tensor *convolution(tl_tensor *, tl_tensor *, tl_tensor *, const tl_conv_options *);
    static convolution *const operators[2][AXES] = {
        {tl_conv1d, tl_conv2d, tl_conv3d},
        {tl_conv_transpose1d, tl_conv_transpose2d, tl_conv_transpose3d},
    };
    tl_conv_options options = {per_axis(c, c->stride), per_axis(c, c->padding),
                               per_axis(c, c->dilation), .groups = TL_INT(c->groups)};
    if (c->is_transposed)
        options.output_padding = per_axis(c, c->output_padding);
    for (int i = X; i <= G; i++)
        assert_made(tl_requires_grad_(given[i], true));

    actual[Y] = operators[c->is_transposed][c->rank - 1](given[X], given[W], given[BIAS], &options);
    tl_tensors first =
        tl_gradients(TL_TENSORS(actual[Y]), TL_TENSORS(given[X], given[W], given[BIAS]),
                     &(tl_backward_options){TL_TENSORS(given[G]), .create_graph = true});
    assert_made(first.items);
    tl_tensors second =
        tl_gradients((tl_tensors){first.items, 2}, TL_TENSORS(given[X], given[W], given[G]),
                     &(tl_backward_options){TL_TENSORS(given[U], given[V])});
    assert_made(second.items);
    for (int i = 0; i < 3; i++) {
        actual[DX + i] = first.items[i];
        actual[DDX + i] = second.items[i];
    }
}

/* Chooses one of some names that are separated by spaces. */
static void choose_among(const char *names, tl_status (*set)(const char *name))
{
    char chosen[32] = "";
    for (int seen = 1; *names; seen++) {
        size_t length = strcspn(names, " ");
        if (one_time_in(seen))
            snprintf(chosen, sizeof chosen, "%.*s", (int)length, names);
        names += length + (names[length] == ' ');
    }
    assert_ok(set(chosen));
}

/* One result may be all cancellation, so errors are judged beside a product of two inputs too. */
static void assert_close_beside_a_term(tl_tensor *actual, tl_tensor *expected, double tolerance)
{
    assert_true(tl_ints_equal(tl_shape(actual), tl_shape(expected)));
    tl_tensor *term = VALUES(16);
    assert_close(tl_cat(TL_TENSORS(tl_flatten(tl_detach(actual), 0, -1), term), 0),
                 tl_cat(TL_TENSORS(tl_flatten(expected, 0, -1), term), 0), tolerance);
}

TEST(random_convolutions_are_right_to_second_order)
{
    int64_t cases = 400;
    const char *setting = tl_setting("TALLOW_TEST_CASES");
    assert_true(!setting || tl_parse_count(setting, 1, INT64_MAX, &cases));
    int64_t seed = 1;
    setting = tl_setting("TALLOW_TEST_SEED");
    assert_true(!setting || tl_parse_count(setting, 1, INT64_MAX, &seed));
    restart_choices((uint64_t)seed);
    for (int64_t number = 1; number <= cases; number++) {
        tl_scope scope = tl_scope_open();
        geometry c = any_geometry();
        tl_dtype dtype = one_time_in(3) ? TL_F64 : TL_F32;
        tl_tensor *given[GIVEN], *expected[RESULTS], *actual[RESULTS];
        draw_tensors(&c, dtype, given);
        compute_by_definition(&c, given, expected);

        choose_among(tl_available_isas(), tl_set_isa);
        choose_among(tl_available_conv_algorithms(), tl_set_conv_algorithm);
        assert_ok(tl_set_num_threads((int)any_between(1, 2)));
        tl_set_guard(one_time_in(2)); /* which also fills new memory with NaN */
        compute_with_operators(&c, given, actual);
        tl_set_guard(false);
        use_isa(0);

        for (int i = 0; i < RESULTS; i++)
            assert_close_beside_a_term(actual[i], expected[i], dtype == TL_F32 ? 2e-5 : 1e-12);
        tl_scope_close(scope);
        if (number % 10000 == 0)
            print_message("%" PRId64 " cases\n", number);
    }
}
