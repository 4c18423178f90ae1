/* A generator is a seed and a count of draws. Each operator takes one draw, whatever its size. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "ops/random.h"

typedef struct {
    uint64_t seed, draws;
} position;

struct tl_generator {
    tl_object object;
    position at;
};

enum { WORD_BYTES = sizeof(uint64_t), STATE_BYTES = 2 * WORD_BYTES };

static const tl_object_type generator_type = {0};
static tl_generator default_generator = {.object = {.count = 1, .type = &generator_type}};

/* It is held for a few instructions, so one serves every generator, and fork() can wait for it. */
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

static position *position_of(tl_generator *generator)
{
    tl_generator *fallback = tl_default_generator();
    return tl_exists(generator) ? &generator->at : &fallback->at;
}

/* Returns the position before the move. */
static position advance(tl_generator *generator, uint64_t draws)
{
    position *at = position_of(generator);
    lock();
    position before = *at;
    at->draws += draws;
    unlock();
    return before;
}

static void move_to(tl_generator *generator, position target)
{
    position *at = position_of(generator);
    lock();
    *at = target;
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
    move_to(generator, (position){seed, 0});
}

void tl_manual_seed(uint64_t seed)
{
    tl_generator_seed(NULL, seed);
}

uint64_t tl_initial_seed(tl_generator *generator)
{
    return advance(generator, 0).seed;
}

tl_tensor *tl_rng_state(tl_generator *generator)
{
    TL_OPERATOR("get_rng_state");
    position at = advance(generator, 0);
    uint8_t bytes[STATE_BYTES];
    for (int i = 0; i < WORD_BYTES; i++) {
        bytes[i] = (uint8_t)(at.seed >> 8 * i);
        bytes[WORD_BYTES + i] = (uint8_t)(at.draws >> 8 * i);
    }
    return TL_RESULT(tl_from_values(bytes, TL_U8, TL_INTS(STATE_BYTES)));
}

tl_status tl_set_rng_state(tl_generator *generator, tl_tensor *new_state)
{
    TL_OPERATOR("set_rng_state");
    if (!TL_PRESENT(new_state))
        return tl_failure();
    if (new_state->dtype != TL_U8 || new_state->numel != STATE_BYTES)
        return tl_fail(new_state->dtype != TL_U8 ? TL_ERR_TYPE : TL_ERR_SHAPE,
                       "got %s %s, but a generator's state is uint8 [%d]",
                       tl_dtype_name(new_state->dtype), tl_shape_phrase(new_state).text,
                       STATE_BYTES);
    uint8_t bytes[STATE_BYTES];
    TL_TRY(tl_read(new_state, TL_U8, bytes, STATE_BYTES));
    position at = {0};
    for (int i = 0; i < WORD_BYTES; i++) {
        at.seed |= (uint64_t)bytes[i] << 8 * i;
        at.draws |= (uint64_t)bytes[WORD_BYTES + i] << 8 * i;
    }
    move_to(generator, at);
    return TL_OK;
}

tl_tensor *tl_draw(tl_tensor *tensor, tl_random_params params, tl_generator *generator)
{
    if (!tensor)
        return NULL;
    position at = advance(generator, 1);
    params.seed = at.seed;
    params.draw = at.draws;
    tl_dtype dtype = params.distribution == TL_RANDOM_INTEGER ? TL_I64
                     : tensor->dtype == TL_F64                ? TL_F64
                                                              : TL_F32;
    return tl_unless(tl_launch(TL_KERNEL_RANDOM, dtype, TL_TENSORS(tensor), TL_NO_TENSORS, &params),
                     tensor);
}
