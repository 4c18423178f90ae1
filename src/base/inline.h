#ifndef TALLOW_BASE_INLINE_H
#define TALLOW_BASE_INLINE_H

/* Kernels are specialised by inlining. Instrumenting every copy would take the sanitizers minutes
 * for one file. */
#ifdef TL_SANITIZE_ADDRESS
#define TL_INLINE static inline __attribute__((unused))
#else
#define TL_INLINE static inline __attribute__((always_inline))
#endif

#endif
