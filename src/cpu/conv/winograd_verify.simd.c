/* Checking each result of a Winograd weight gradient against its rounding error.
 *
 * About one result in twenty is suspect, mostly since its terms happen to cancel. Its terms are
 * then read a batch at a time, each batch's largest sources first, and two or three usually clear
 * it. Zeros are left out, so that the rarely active channels of a trained network are quick to sum
 * to the end. */
#include "cpu/conv/winograd_screen.h"
#include "cpu/simd/strided.h"
#include "tensor/iterator.h"

/* The most rounding error that a result is taken to have, in units in the last place of its noise.
 * It is greater where a few products make the noise, which shows in most of the filter's taps being
 * small beside it. With these, random searches found errors of up to 0.6 of
 * tl_conv_error_bound(). */
#define SPREAD_ERROR 0.75
#define CONCENTRATED_ERROR 2.0

bool tl_holds_only_integers(const tl_array *array)
{
    tl_iterator it;
    tl_iterator_init(&it, array, 1, TL_IN_MEMORY_ORDER);
    for (tl_cursor row = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&row);)
        for (int64_t i = 0; i < row.length; i++) {
            real value = real_load_as(row.data[0] + i * it.strides[0][0], array->dtype);
            if (value != 0 && floor(value) != value)
                return false;
        }
    return true;
}

enum {
    LISTED_SOURCES = 48, /* at once, and up to a vector more */
    TERMS_AT_ONCE = 4,
};

/* The position of a source or of a tap. For a given tap, a source is multiplied by the element of
 * dy at source.offset - tap.offset, unless that is outside the image. One AND of their `indices`
 * tests this. Those have a byte for each axis: a tap sets the bit of its own index, and a source
 * sets the bits of the taps for which it has no element of dy. */
typedef struct {
    int64_t offset;
    uint64_t indices;
} place;

TL_INLINE uint64_t index_bit(int axis, int64_t index)
{
    return UINT64_C(1) << (8 * axis + index);
}

/* For a source at `position` along an axis, counted in strides. */
TL_INLINE uint64_t missed_indices(const winograd *w, int axis, int64_t position)
{
    int64_t taps = axis == DEPTH ? w->depth_taps : w->rows.taps, size = w->target.size[axis];
    int64_t step = axis == DEPTH ? 1 : axis == ROWS ? w->rows.dilation : w->columns.dilation;
    uint64_t missed = 0;
    for (int64_t i = 0; i < taps; i++, position -= step)
        missed |= (uint64_t)position >= (uint64_t)size ? index_bit(axis, i) : 0;
    return missed;
}

typedef struct {
    double value;
    place place;
} source;

typedef struct {
    real *result;
    place tap;             /* its offset includes the target channel's */
    double sum, shortfall; /* the latter is the magnitude of the terms still to be found */
} suspect;

/* Walks over the sources of one channel and phase, in row-major order. */
typedef struct {
    int64_t start; /* in the source */
    int64_t first[TL_TILE_AXES], count[TL_TILE_AXES], step[TL_TILE_AXES];
    int64_t index[TL_TILE_AXES];
} walk;

static walk start_walk(const winograd *w, const tl_conv *conv, int64_t phase)
{
    int64_t phases[] = {0, phase / w->columns.phases, phase % w->columns.phases};
    walk it = {0, .count = {conv->batch}, .step = {w->source.step[BATCH]}};
    for (int i = 0; i < TL_CONV_AXES; i++) {
        int64_t stride = conv->stride[i], offset = phases[i] - conv->padding[i];
        int64_t first = tl_divide_up(tl_imax(-offset, 0), stride);
        int64_t end = tl_imin(tl_divide_up(tl_imax(conv->input[i] - offset, 0), stride),
                              conv->output[i] + (conv->kernel[i] - 1) / stride * conv->dilation[i]);
        if (end <= first)
            return (walk){0};
        it.first[1 + i] = first;
        it.count[1 + i] = end - first;
        it.step[1 + i] = stride * w->source.step[1 + i];
        it.start += (first * stride + offset) * w->source.step[1 + i];
    }
    return it;
}

/* Lists the sources in some lanes of a vector, which starts where the walk stands. */
static int64_t list_lanes(const winograd *w, const walk *it, vec values, unsigned lanes,
                          source *list)
{
    int64_t offset = 0, count = 0;
    for (int i = BATCH; i <= COLUMNS; i++)
        offset += (it->first[i] + it->index[i]) * w->target.step[i];
    uint64_t missed = missed_indices(w, DEPTH, it->first[DEPTH] + it->index[DEPTH]) |
                      missed_indices(w, ROWS, it->first[ROWS] + it->index[ROWS]);
    for (; lanes; lanes &= lanes - 1) {
        int64_t lane = __builtin_ctz(lanes),
                column = it->first[COLUMNS] + it->index[COLUMNS] + lane;
        list[count++] = (source){
            values[lane],
            {offset + lane * w->target.step[COLUMNS], missed | missed_indices(w, COLUMNS, column)}};
    }
    return count;
}

/* Lists the next sources that are not zero, and returns their count. */
static int64_t list_sources(const winograd *w, walk *it, source *list, int64_t *read)
{
    int64_t listed = 0, *index = it->index, step = it->step[COLUMNS];
    while (index[BATCH] < it->count[BATCH] && listed < LISTED_SOURCES) {
        tl_address first =
            tl_image_address(&w->source, it->start + index[BATCH] * it->step[BATCH] +
                                             index[DEPTH] * it->step[DEPTH] +
                                             index[ROWS] * it->step[ROWS] + index[COLUMNS] * step);
        __builtin_prefetch(tl_advance(first, w->source.channel_step).data);
        int64_t count = tl_imin(it->count[COLUMNS] - index[COLUMNS], LANES);
        vec values =
            vec_load_strided_as(first.data, step * size_as(first.dtype), count, first.dtype);
        unsigned lanes = vec_bits(values != 0);
        if (lanes)
            listed += list_lanes(w, it, values, lanes, list + listed);
        *read += count;
        index[COLUMNS] += count;
        for (int i = COLUMNS; i > BATCH && index[i] == it->count[i]; i--) {
            index[i] = 0;
            index[i - 1]++;
        }
    }
    return listed;
}

/* Moves to the front the sources that are over half as large as the largest. */
static void move_large_first(source *list, int64_t count)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(list[i].value);
        largest = size > largest ? size : largest;
    }
    for (int64_t i = 0, moved = 0; i < count; i++)
        if (2 * fabs(list[i].value) > largest) {
            source large = list[i];
            list[i] = list[moved];
            list[moved++] = large;
        }
}

/* Adds the suspect's terms with these sources, of which there is a multiple of TERMS_AT_ONCE, until
 * its shortfall is made up. Returns how many it took. */
TL_INLINE int64_t add_terms(const winograd *w, const source *list, int64_t count, suspect *s,
                            tl_dtype dtype)
{
    tl_address targets = {w->target.data, dtype};
    double sum = s->sum, shortfall = s->shortfall;
    place tap = s->tap;
    int64_t taken = 0;
    for (; taken < count && shortfall > 0; taken += TERMS_AT_ONCE) {
#pragma GCC unroll 4
        for (int i = 0; i < TERMS_AT_ONCE; i++) {
            const source *next = &list[taken + i];
            if (next->place.indices & tap.indices)
                continue;
            double term = next->value * load_at(targets, next->place.offset - tap.offset);
            sum += term;
            shortfall -= fabs(term);
        }
    }
    s->sum = sum;
    s->shortfall = shortfall;
    return taken;
}

/* The taps of one phase of a filter, in a plane of padded ones. */
typedef struct {
    int64_t count;
    int64_t results_at[MAX_TAPS * MAX_TAPS];
    place places[MAX_TAPS * MAX_TAPS];
} tap_list;

static void list_taps(const winograd *w, int64_t phase, tap_list *taps)
{
    const patch_axis *rows = &w->rows, *columns = &w->columns;
    taps->count = 0;
    for (int64_t y = phase / columns->phases; y < rows->kernel; y += rows->phases)
        for (int64_t x = phase % columns->phases; x < columns->kernel; x += columns->phases) {
            int64_t down = y / rows->phases, across = x / columns->phases;
            taps->results_at[taps->count] = (y * columns->taps * columns->phases + x) * LANES;
            taps->places[taps->count++] =
                (place){down * rows->dilation * w->target.step[ROWS] +
                            across * columns->dilation * w->target.step[COLUMNS],
                        index_bit(ROWS, down) | index_bit(COLUMNS, across)};
        }
}

/* The magnitude that the terms of each of a filter's results must reach. */
TL_INLINE vec needed_magnitude(const real *filter, const tap_list *taps, vec noise)
{
    vec unit = noise * (real)(1 / (REAL_ALL_WHOLE * tl_conv_error_bound(REAL_DTYPE)));
    vec max_error = unit * (real)CONCENTRATED_ERROR;
    ivec small = {0};
    for (int64_t i = 0; i < taps->count; i++)
        small -= vec_abs(vec_load(filter + taps->results_at[i])) < max_error;
    real step = (real)(CONCENTRATED_ERROR - SPREAD_ERROR) / (real)taps->count;
    return unit * ((real)SPREAD_ERROR + step * __builtin_convertvector(small, vec));
}

static int64_t list_suspects(const winograd *w, const gradient_block *b, const tap_list *taps,
                             int64_t phase, int64_t c, suspect *suspects)
{
    int64_t first_target = b->group * w->target_channels + b->vectors.first * LANES, count = 0;
    for (int64_t z = 0; z < w->depth_taps; z++)
        for (int64_t v = 0; v < b->vectors.count; v++) {
            int64_t row = c * w->depth_taps + z, plane = v * b->plane_step;
            real *filter = b->results + plane + row * w->padded_taps * LANES;
            row += phase * b->channels.count * w->depth_taps;
            vec needed = needed_magnitude(filter, taps, vec_load(b->noise + plane + row * LANES));
            needed = vec_only(vec_load(b->min_magnitude + plane + row * LANES) < needed, needed);
            if (!vec_any(needed > 0))
                continue;
            /* Several taps' lanes share a word, since a loop over each tap's would mispredict. */
            for (int64_t first = 0; first < taps->count; first += 64 / LANES) {
                uint64_t bits = 0;
                for (int64_t i = 0; i < tl_imin(64 / LANES, taps->count - first); i++) {
                    vec size = vec_abs(vec_load(filter + taps->results_at[first + i]));
                    bits |= (uint64_t)vec_bits(size < needed) << i * LANES;
                }
                for (; bits; bits &= bits - 1) {
                    int64_t bit = __builtin_ctzll(bits), tap = first + bit / LANES,
                            lane = bit % LANES;
                    place p = taps->places[tap];
                    p.indices |= index_bit(DEPTH, z);
                    p.offset += z * w->target.step[DEPTH] -
                                (first_target + v * LANES + lane) * w->target.channel_step;
                    suspects[count++] =
                        (suspect){filter + taps->results_at[tap] + lane, p, 0, needed[lane]};
                }
            }
        }
    return count;
}

/* Reads one channel's sources until every suspect is cleared. If the sources run out first, a
 * suspect's sum is complete, and replaces its result. */
static int64_t resolve_suspects(const winograd *w, walk sources, suspect *suspects, int64_t count,
                                int64_t budget)
{
    source list[LISTED_SOURCES + LANES + TERMS_AT_ONCE];
    int64_t read = 0, listed;
    while (count > 0 && read <= budget && (listed = list_sources(w, &sources, list, &read)) > 0) {
        move_large_first(list, listed);
        while (listed % TERMS_AT_ONCE)
            list[listed++] = (source){.place.indices = UINT64_MAX};
        /* A channel that is active only along an edge gives some taps no term at all. */
        uint64_t missed_by_all = UINT64_MAX;
        for (int64_t i = 0; i < listed; i++)
            missed_by_all &= list[i].place.indices;
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            if (suspects[i].tap.indices & missed_by_all)
                read++;
            else if (is_half(w->target.dtype))
                read += add_terms(w, list, listed, &suspects[i], w->target.dtype);
            else
                read += add_terms(w, list, listed, &suspects[i], REAL_DTYPE);
            if (suspects[i].shortfall > 0)
                suspects[kept++] = suspects[i];
        }
        count = kept;
    }
    for (int64_t i = 0; i < count; i++)
        *suspects[i].result = (real)suspects[i].sum;
    return read;
}

size_t tl_verify_scratch_bytes(const winograd *w, int64_t vectors)
{
    return (size_t)(vectors * LANES * w->depth_taps * w->rows.taps * w->columns.taps) *
           sizeof(suspect);
}

int64_t tl_verify_block(const winograd *w, const tl_conv *conv, const gradient_block *block,
                        int64_t budget, void *scratch)
{
    int64_t read = 0, first = block->group * w->source_channels + block->channels.first;
    for (int64_t phase = 0; phase < w->source_phases; phase++) {
        walk start = start_walk(w, conv, phase);
        tap_list taps;
        list_taps(w, phase, &taps);
        for (int64_t c = 0; c < block->channels.count && read <= budget; c++) {
            int64_t count = list_suspects(w, block, &taps, phase, c, scratch);
            walk sources = start;
            sources.start += (first + c) * w->source.channel_step;
            read += resolve_suspects(w, sources, scratch, count, budget - read);
        }
    }
    return read;
}
