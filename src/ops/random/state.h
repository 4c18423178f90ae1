/* A generator's position as bytes, in the layout of the state of PyTorch's CPU generator. */
#ifndef TALLOW_OPS_RANDOM_STATE_H
#define TALLOW_OPS_RANDOM_STATE_H

#include <tallow/types.h>

typedef struct {
    uint64_t seed, draws;
} tl_stream_position;

enum { TL_TWISTER_WORDS = 624 };

/* A Mersenne Twister, whose words are 32 bits wide and stored in 64. */
typedef struct {
    uint64_t seed;
    int32_t left, is_seeded;
    uint64_t next;
    uint64_t words[TL_TWISTER_WORDS];
    uint8_t cached_normals[40];
} tl_random_state;

_Static_assert(sizeof(tl_random_state) == 5056 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the struct is the stored form");

void tl_encode_position(tl_stream_position at, tl_random_state *state);

/* The inverse. A state that PyTorch made maps to a position of its own, with the same seed. */
tl_stream_position tl_decode_position(const tl_random_state *state);

/* Whether PyTorch would accept the state. */
bool tl_is_random_state(const tl_random_state *state);

#endif
