/* The cache lines that calling each module of a model touched before, to be prefetched.
 *
 * A model's weights sweep its Python objects out of every cache and the TLB, and a call then chases
 * dozens of pointers, one miss after another. These addresses are only hints: they are never
 * dereferenced, so they may be stale, and they keep nothing alive. All of this needs the GIL. */
#ifndef TALLOW_EXT_FOOTPRINT_H
#define TALLOW_EXT_FOOTPRINT_H

#include "host.h"

/* Counts a call of `root`. If true, pass each module beneath it to record_module(), in order. */
bool should_record_footprint(const void *root);

/* `hooks` are the names of the four tables of hooks that a call tests. Sets no exception. */
void record_module(const void *root, PyObject *module, PyObject *const hooks[4]);

/* For module number `index` of those recorded: what leads to its children, or else everything. */
void prefetch_module(const void *root, size_t index, bool is_whole);

#endif
