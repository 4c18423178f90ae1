/* Who else has a file open or mapped, which decides how it may be written.
 * python/tallow/_file_users.py does the same, and the two must agree on the flag and the lock. */
#ifndef TALLOW_IO_FILE_USERS_H
#define TALLOW_IO_FILE_USERS_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Marks the descriptors of tallow's own readers and temporary files, which need not prevent a
 * rename. The flag has no effect on a regular file, and /proc shows it to other processes too. */
enum { TL_IO_OWN_FLAG = O_NONBLOCK };

/* An advisory lock between a save in place and tallow's other saves and loads, where supported. */
void tl_io_lock_file(int descriptor, bool writes);
void tl_io_unlock_file(int descriptor);

/* Whether this process has it open, or another has it open for writing. Another that only reads is
 * taken to be loading it, and to want the old contents whole. */
bool tl_io_is_held_open(const char *real_path);

/* Whether any process has it mapped, and so would see its values change, or crash. */
bool tl_io_is_mapped(const struct stat *file);

#endif
