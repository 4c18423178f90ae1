/* The parts of fuzz_calls. generate.py writes, for each function of the API, a call that takes its
 * arguments from draw_*() and gives its result to keep_*(). Draws consume the fuzzer's bytes, and
 * small bytes mean ordinary values. */
#ifndef TALLOW_FUZZ_CALLS_H
#define TALLOW_FUZZ_CALLS_H

#include "support/target.h"

typedef struct {
    uint32_t key; /* a hash of the name, so that a corpus outlives changes to the API */
    const char *name;
    void (*run)(void);
} api_call;

/* In the order of their keys. */
extern const api_call api_calls[];
extern const int api_call_count;

/* Prints if TALLOW_FUZZ_TRACE is set. */
__attribute__((format(printf, 1, 2))) void trace(const char *format, ...);
void trace_ints(tl_ints list);

/* numbers.c. Bytes past the end are zero. */
void start_drawing(const uint8_t *data, size_t size);
bool has_bytes_left(void);
uint8_t draw_byte(void);
bool draw_flag(void);
int64_t draw_integer(void);
double draw_real(void);
tl_optional_int draw_optional_int(void);
tl_optional_real draw_optional_real(void);
tl_ints draw_ints(void);
tl_ints draw_ints_near(tl_ints usual);
const char *draw_word(const char *const *words, size_t count);
tl_dtype draw_dtype(void);
tl_memory_format draw_format(void);
const tl_device *draw_device(void);
tl_generator *draw_generator(void);

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define DRAW_FROM(array) ((array)[draw_byte() % COUNT_OF(array)])

/* tensors.c. A tensor is a new one or an earlier result. */
enum { MAX_ELEMENTS = 2048 };
void draw_usual_rank(void);
void forget_tensors(void);
void remember_tensor(tl_tensor *tensor);
tl_tensor *newest_tensor(void);
tl_tensors differentiable_tensors(void);
tl_tensor *draw_tensor(void);
tl_tensor *draw_tensor_usually_of(tl_dtype dtype);
tl_tensor *draw_tensor_near(tl_dtype dtype, tl_ints shape);
tl_tensor *draw_optional_tensor(void);
tl_operand *draw_operand(void);
tl_tensors draw_tensors(void);
const tl_subscript *draw_subscripts(int *count);

/* fuzz_calls.c */
tl_module *draw_module(void);
tl_optimizer *draw_optimizer(void);
void keep_status(tl_status status);
void keep_tensor(tl_tensor *tensor);
void keep_tensors(tl_tensors tensors);
void keep_selection(tl_selection selection);
void keep_module(tl_module *module);
void keep_optimizer(tl_optimizer *optimizer);

#endif
