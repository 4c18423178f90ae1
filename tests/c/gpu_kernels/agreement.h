/* Holds the GPU's kernels, on the emulator, to the reference kernels. */
#ifndef TALLOW_TESTS_AGREEMENT_H
#define TALLOW_TESTS_AGREEMENT_H

#include "kernels/host/emulator.h"
#include "support/scattered.h"

/* Calls `check` in a scope of its own for each seed. The seed also chooses the width of indices,
 * the size of the GPU, deterministic mode and the style of layouts. */
void for_each_seed(int count, void (*check)(void));

/* In the case's style: row-major, channels last, or each array in a layout of its own. */
tl_tensor *operand(tl_dtype dtype, tl_ints shape);

/* The same, but now and then with strides of zero. */
tl_tensor *input(tl_dtype dtype, tl_ints shape);

tl_tensor *sometimes(tl_tensor *tensor);
tl_dtype any_real_dtype(void);

/* The same, or half precision. */
tl_dtype any_floating_dtype(void);

typedef struct {
    tl_kernel_id id;
    tl_dtype dtype;
    tl_tensors outputs, inputs;
    const void *params;
    double tolerance; /* for floating outputs, as assert_close() takes it; others must be equal */
    bool adds_atomically;
    bool rounds_to_half; /* a half-precision output may differ in its last place */
} gpu_case;

/* Runs the GPU's kernel on the case's own tensors. */
tl_status run_emulated(const gpu_case *c);

/* The outputs agree, and so does all the memory around them. The bits are the same when blocks and
 * threads run in the opposite order, unless sums are atomic and the mode is not deterministic. */
#define assert_agrees(...) check_agrees(&(gpu_case){__VA_ARGS__}, __FILE__, __LINE__)
void check_agrees(const gpu_case *c, const char *file, int line);

#define assert_agrees_rounded(...) assert_agrees(__VA_ARGS__, .rounds_to_half = true)

/* The last for_each_seed() ran every kernel whose name starts so, in every variant that has it. */
void assert_reached(const char *prefix);

/* The kind and text of the fault that kernels have reported, which this clears. */
tl_status take_fault(char *text, size_t size);

/* Makes the scratch allocation after `successes` more fail. Negative for none. */
void fail_scratch_after(int successes);

#endif
