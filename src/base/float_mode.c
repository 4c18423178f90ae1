#include "base/float_mode.h"

#include <tallow/runtime.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

enum { FLUSH_SUBNORMALS = 0x8040 }; /* in results, and in operands */

static uint64_t read_control(void)
{
    return _mm_getcsr();
}

static void write_control(uint64_t control)
{
    _mm_setcsr((unsigned)control);
}

#elif defined(__aarch64__)

enum { FLUSH_SUBNORMALS = 1 << 24 };

static uint64_t read_control(void)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

static void write_control(uint64_t control)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(control) : "memory");
}

#else

enum { FLUSH_SUBNORMALS = 0 };

static uint64_t read_control(void)
{
    return 0;
}

static void write_control(uint64_t control)
{
}

#endif

atomic_bool tl_kernels_flush_subnormals;

tl_float_mode tl_get_float_mode(void)
{
    return read_control();
}

tl_float_mode tl_swap_float_mode(tl_float_mode mode)
{
    tl_float_mode before = read_control();
    if (mode != before)
        write_control(mode);
    return before;
}

tl_float_mode tl_flush_subnormals(void)
{
    return tl_swap_float_mode(read_control() | FLUSH_SUBNORMALS);
}

tl_float_mode tl_keep_subnormals(void)
{
    return tl_swap_float_mode(read_control() & ~(uint64_t)FLUSH_SUBNORMALS);
}

bool tl_set_flush_denormal(bool mode)
{
    tl_kernels_flush_subnormals = mode;
    return FLUSH_SUBNORMALS != 0;
}
