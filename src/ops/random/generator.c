/* A generator is a seed and a count of draws. Each operator takes one draw, whatever its size. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "ops/random/random.h"
#include "ops/random/state.h"
#include "tensor/meta.h"

typedef tl_stream_position position;

struct tl_generator {
    tl_object object;
    position at;
    /* Returned until the next draw, so that a state from PyTorch round-trips unchanged. */
    bool is_at_given;
    tl_random_state given;
};

/* PyTorch's state before it cached a float32 normal. */
enum { EARLY_STATE_BYTES = 5048 };

static const tl_object_type generator_type = {0};
static tl_generator default_generator = {.object = {.count = 1, .type = &generator_type}};

/* Held only briefly, so one mutex serves every generator, and fork() can wait for it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void start(void)
{
    uint64_t seed;
    if (getentropy(&seed, sizeof seed) != 0)
        seed = (uint64_t)time(NULL) << 24 ^ (uint64_t)getpid();
    default_generator.at.seed = seed >> 1; /* so that it can be kept in an int64 */
    pthread_atfork(lock, unlock, unlock);
}

tl_generator *tl_default_generator(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return &default_generator;
}

static tl_generator *or_default(tl_generator *generator)
{
    tl_generator *fallback = tl_default_generator();
    return tl_exists(generator) ? generator : fallback;
}

/* Returns the position before the move. */
static position advance(tl_generator *generator, uint64_t draws)
{
    generator = or_default(generator);
    lock();
    position before = generator->at;
    generator->at.draws += draws;
    generator->is_at_given &= draws == 0;
    unlock();
    return before;
}

static void move_to(tl_generator *generator, position target, const tl_random_state *given)
{
    generator = or_default(generator);
    lock();
    generator->at = target;
    generator->is_at_given = given != NULL;
    if (given)
        generator->given = *given;
    unlock();
}

tl_generator *tl_generator_new(uint64_t seed)
{
    TL_OPERATOR("Generator");
    tl_generator *generator = tl_object_new(&generator_type, sizeof *generator);
    if (!generator)
        return NULL;
    generator->at.seed = seed;
    return TL_RESULT(tl_scope_adopt(generator));
}

void tl_generator_seed(tl_generator *generator, uint64_t seed)
{
    move_to(generator, (position){seed, 0}, NULL);
}

void tl_manual_seed(uint64_t seed)
{
    tl_generator_seed(NULL, seed);
}

uint64_t tl_initial_seed(tl_generator *generator)
{
    return advance(generator, 0).seed;
}

uint64_t tl_generator_draws(tl_generator *generator)
{
    return advance(generator, 0).draws;
}

tl_tensor *tl_rng_state(tl_generator *generator)
{
    TL_OPERATOR("get_rng_state");
    generator = or_default(generator);
    tl_random_state state;
    lock();
    position at = generator->at;
    bool is_as_given = generator->is_at_given;
    if (is_as_given)
        state = generator->given;
    unlock();
    if (!is_as_given)
        tl_encode_position(at, &state);
    return TL_RESULT(tl_from_values(&state, TL_U8, TL_INTS(sizeof state)));
}

tl_status tl_set_rng_state(tl_generator *generator, tl_tensor *new_state)
{
    TL_OPERATOR("set_rng_state");
    if (!TL_PRESENT(new_state))
        return tl_failure();
    tl_random_state state = {0};
    int64_t bytes = new_state->numel;
    bool is_short = bytes == sizeof(position);
    if (new_state->dtype != TL_U8 ||
        (!is_short && bytes != sizeof state && bytes != EARLY_STATE_BYTES))
        return tl_fail(new_state->dtype != TL_U8 ? TL_ERR_TYPE : TL_ERR_SHAPE,
                       "got %s %s, but a generator's state is uint8 [%zu] or uint8 [%zu]",
                       tl_dtype_name(new_state->dtype), tl_shape_string(new_state).text,
                       sizeof state, sizeof(position));
    if (is_short) {
        position at;
        TL_TRY(tl_read(new_state, TL_U8, &at, bytes));
        move_to(generator, at, NULL);
        return TL_OK;
    }
    TL_TRY(tl_read(new_state, TL_U8, &state, bytes));
    if (!tl_is_random_state(&state))
        return tl_fail(TL_ERR_ARGUMENT, "these %" PRId64 " bytes are not a generator's state",
                       bytes);
    move_to(generator, tl_decode_position(&state), &state);
    return TL_OK;
}

tl_tensor *tl_draw(tl_tensor *tensor, tl_random_params params, tl_generator *generator)
{
    if (!tensor || tl_is_meta(tensor))
        return tensor;
    position at = advance(generator, 1);
    params.seed = at.seed;
    params.draw = at.draws;
    tl_dtype dtype = params.distribution == TL_RANDOM_INTEGER ? TL_I64
                     : tensor->dtype == TL_F64                ? TL_F64
                                                              : TL_F32;
    return tl_result_if_ok(
        tl_launch(TL_KERNEL_RANDOM, dtype, TL_TENSORS(tensor), TL_NO_TENSORS, &params), tensor);
}
