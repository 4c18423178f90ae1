/* The words are those that the seed gives a Mersenne Twister. Two of them have the number of draws
 * XORed in, and the rest a hash of it, so that each position starts PyTorch on another stream. */
#include <string.h>

#include "ops/random/state.h"

enum { DRAWS_LOW = 1, DRAWS_HIGH = 2 };

/* SplitMix64's finaliser. It keeps 0. */
static uint64_t scrambled(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

static uint32_t seeded_word(uint32_t previous, uint32_t index)
{
    return UINT32_C(1812433253) * (previous ^ previous >> 30) + index;
}

void tl_encode_position(tl_stream_position at, tl_random_state *state)
{
    *state = (tl_random_state){.seed = at.seed, .left = 1, .is_seeded = 1};
    uint64_t salt = scrambled(at.draws);
    uint32_t word = (uint32_t)at.seed;
    for (uint32_t i = 0; i < TL_TWISTER_WORDS; word = seeded_word(word, ++i)) {
        uint64_t mask = i == DRAWS_LOW    ? at.draws
                        : i == DRAWS_HIGH ? at.draws >> 32
                                          : scrambled(salt * (2 * i + 1));
        state->words[i] = word ^ (uint32_t)mask;
    }
}

tl_stream_position tl_decode_position(const tl_random_state *state)
{
    uint32_t low = seeded_word((uint32_t)state->seed, DRAWS_LOW);
    uint32_t high = seeded_word(low, DRAWS_HIGH);
    tl_stream_position at = {state->seed, (state->words[DRAWS_HIGH] ^ high) << 32 |
                                              (state->words[DRAWS_LOW] ^ low)};
    tl_random_state own;
    tl_encode_position(at, &own);
    if (state->left == own.left && memcmp(state->words, own.words, sizeof own.words) == 0)
        return at;

    uint64_t hash = scrambled((uint64_t)state->left);
    for (int i = 0; i < TL_TWISTER_WORDS; i++)
        hash = scrambled(hash + state->words[i]);
    at.draws = hash >> 5; /* leaves headroom for more draws, in a GPU's form of the state too */
    return at;
}

bool tl_is_random_state(const tl_random_state *state)
{
    return state->is_seeded && state->left > 0 && state->left <= TL_TWISTER_WORDS &&
           state->next <= TL_TWISTER_WORDS;
}
