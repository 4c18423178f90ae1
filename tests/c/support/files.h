/* Files for a test to work on, in a folder that is removed when the program ends. */
#ifndef TALLOW_TESTS_FILES_H
#define TALLOW_TESTS_FILES_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *bytes;
    size_t length;
} file_contents;

/* Results belong to the innermost scope. */
const char *scratch_path(const char *name);
file_contents read_whole_file(const char *path);

/* Returns the path. */
const char *write_scratch_file(const char *name, const void *bytes, size_t length);

int count_scratch_files(void);

#endif
