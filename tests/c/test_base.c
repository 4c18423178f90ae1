/* Scopes, the caching allocator and threads. */
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/caches.h"
#include "base/cgroup.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/region.h"
#include "support/child.h"

static void count_destruction(void *count)
{
    ++*(int *)count;
}

TEST(borrowed_memory_is_returned_once_when_its_last_view_goes)
{
    int destroyed = 0;
    float values[] = {1, 2, 3};
    tl_memory_options options = {.owner = {&destroyed, count_destruction}};
    tl_scope outer = tl_scope_open(), inner = tl_scope_open();
    tl_tensor *last = tl_scope_return(
        inner, tl_select(tl_from_memory(values, TL_F32, TL_INTS(3), &options), 0, 2));
    tl_retain(last);
    tl_scope_close(outer);
    assert_true(destroyed == 0 && tl_item(last) == 3);
    tl_release(last);
    assert_int_equal(destroyed, 1);

    assert_fails(!tl_from_memory(values, TL_F32, TL_INTS(-3), &options), TL_ERR_SHAPE, "negative");
    assert_int_equal(destroyed, 2);
}

TEST(blocks_never_overlap_and_freed_ones_join_again)
{
    enum { SLOTS = 64 };
    tl_buffer buffers[SLOTS] = {0}, first;
    size_t sizes[SLOTS] = {0};
    int64_t in_use = tl_memory_allocated();
    assert_ok(tl_buffer_acquire(&first, (size_t)64 << 20));
    void *start = first.data;
    tl_buffer_release(&first);

    uint32_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        seed = seed * 1664525 + 1013904223;
        uint32_t slot = seed >> 26;
        for (size_t i = 0; i < sizes[slot]; i += 61)
            assert_int_equal(((unsigned char *)buffers[slot].data)[i], slot);
        tl_buffer_release(&buffers[slot]);
        sizes[slot] = (seed >> 8) % 30000;
        assert_ok(tl_buffer_acquire(&buffers[slot], sizes[slot]));
        assert_int_equal((uintptr_t)buffers[slot].data % TL_BUFFER_ALIGNMENT, 0);
        memset(buffers[slot].data, (int)slot, sizes[slot]);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        tl_buffer_release(&buffers[slot]);
    assert_int_equal(tl_memory_allocated(), in_use);
    assert_ok(tl_buffer_acquire(&first, (size_t)64 << 20));
    assert_ptr_equal(first.data, start);
    tl_buffer_release(&first);
}

/* Otherwise every region's pages would become resident in turn. */
TEST(the_oldest_region_fills_first)
{
    tl_empty_cache();
    tl_buffer small, large, spilt, next;
    assert_ok(tl_buffer_acquire(&small, 1 << 20));
    size_t region = (size_t)tl_mapped_bytes();
    assert_ok(tl_buffer_acquire(&large, region / 4 * 3));
    assert_ok(tl_buffer_acquire(&spilt, region / 2));
    void *touched = large.data;
    tl_buffer_release(&large);
    assert_ok(tl_buffer_acquire(&next, region / 4));
    assert_ptr_equal(next.data, touched);
    tl_buffer_release(&next);
    tl_buffer_release(&spilt);
    tl_buffer_release(&small);
}

TEST(holes_in_a_region_spare_the_blocks_around_them)
{
    enum { SLOTS = 16, STEP = 4093 };
    tl_buffer buffers[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    uint32_t seed = 1;
    for (int round = 0; round < 300; round++) {
        seed = seed * 1664525 + 1013904223;
        uint32_t slot = seed >> 28;
        for (size_t i = 0; i < sizes[slot]; i += STEP)
            assert_int_equal(((unsigned char *)buffers[slot].data)[i], slot + 1);
        tl_buffer_release(&buffers[slot]);
        if (round % 5 == 0)
            tl_empty_cache();
        sizes[slot] = (seed >> 4) % (7 << 20);
        assert_ok(tl_buffer_acquire(&buffers[slot], sizes[slot]));
        for (size_t i = 0; i < sizes[slot]; i += STEP)
            ((unsigned char *)buffers[slot].data)[i] = (unsigned char)(slot + 1);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        tl_buffer_release(&buffers[slot]);
    tl_empty_cache();
    assert_int_equal(tl_mapped_bytes(), 0);
}

static void mark_range(void *marks, int64_t begin, int64_t end, int thread)
{
    for (int64_t i = begin; i < end; i++)
        ((int *)marks)[i]++;
}

static void mark_task(void *marks, int64_t task, int64_t next, int thread)
{
    ((int *)marks)[task]++;
}

static bool loops_cover_everything_once(void *unused)
{
    int marks[101] = {0};
    tl_parallel_for(tl_num_threads(), 101, mark_range, marks);
    tl_parallel_tasks(tl_num_threads(), 101, mark_task, marks);
    tl_parallel_ranges(tl_num_threads(), 101, mark_range, marks);
    for (int i = 0; i < 101; i++)
        if (marks[i] != 3)
            return false;
    return true;
}

TEST(parallel_loops_work_before_and_after_a_fork)
{
    assert_ok(tl_set_num_threads(3));
    assert_true(loops_cover_everything_once(NULL));
    assert_in_child(loops_cover_everything_once, NULL);
    assert_fails(tl_set_num_threads(0) != TL_OK, TL_ERR_ARGUMENT, "got 0 threads");
}

/* Writes a file under `root`, or with no text removes it. */
static void put_file(const char *root, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    if (!text) {
        assert_int_equal(remove(path), 0);
        return;
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

TEST(the_tightest_quota_of_a_control_group_and_its_ancestors_counts)
{
    char root[] = "/tmp/tallow-cgroup-XXXXXX", group[64];
    assert_non_null(mkdtemp(root));
    snprintf(group, sizeof group, "%s/job", root);
    assert_int_equal(mkdir(group, 0700), 0);
    put_file(root, "job/cpu.max", "max 100000\n");
    assert_int_equal(tl_cgroup_limit_under(TL_CGROUP_CPUS, root, "/job"), INT64_MAX);
    put_file(root, "cpu.max", "250000 100000\n");
    assert_int_equal(tl_cgroup_limit_under(TL_CGROUP_CPUS, root, "/job"), 3);
    put_file(root, "job/cpu.max", NULL);
    put_file(root, "job/cpu.cfs_quota_us", "50000\n");
    put_file(root, "job/cpu.cfs_period_us", "100000\n");
    assert_int_equal(tl_cgroup_limit_under(TL_CGROUP_CPUS, root, "/job"), 1);

    assert_int_equal(tl_cgroup_limit_under(TL_CGROUP_BYTES, root, "/job"), INT64_MAX);
    const char *limits[] = {"memory.max", "job/memory.high", "job/memory.limit_in_bytes"};
    const char *values[] = {"8000000000\n", "4000000000\n", "2000000000\n"};
    for (int i = 0; i < 3; i++) {
        put_file(root, limits[i], values[i]);
        assert_int_equal(tl_cgroup_limit_under(TL_CGROUP_BYTES, root, "/job"), 8000000000 >> i);
    }
    for (int i = 0; i < 3; i++)
        put_file(root, limits[i], NULL);

    const char *made[] = {"job/cpu.cfs_quota_us", "job/cpu.cfs_period_us", "job", "cpu.max", ""};
    for (int i = 0; i < 5; i++)
        put_file(root, made[i], NULL);
}

TEST(private_caches_are_divided_among_the_threads_that_share_them)
{
    enum { CACHES = 4, ATTRIBUTES = 4 };
    static const char *const names[ATTRIBUTES] = {"level", "type", "size", "shared_cpu_map"};
    static const char *const caches[CACHES][ATTRIBUTES] = {
        {"1\n", "Data\n", "48K\n", "00000001,00000001\n"},
        {"1\n", "Instruction\n", "32K\n", "00000001,00000001\n"},
        {"2\n", "Unified\n", "2048K\n", "00000000,0000000f\n"},
        {"3\n", "Unified\n", "32768K\n", "000000ff,000000ff\n"},
    };
    char root[] = "/tmp/tallow-caches-XXXXXX", folder[64];
    assert_non_null(mkdtemp(root));
    tl_cache_sizes unknown = tl_read_cache_sizes(root);
    for (int i = 0; i < CACHES; i++) {
        snprintf(folder, sizeof folder, "%s/index%d", root, i);
        assert_int_equal(mkdir(folder, 0700), 0);
        for (int k = 0; k < ATTRIBUTES; k++)
            put_file(folder, names[k], caches[i][k]);
    }
    tl_cache_sizes sizes = tl_read_cache_sizes(root);
    for (int i = 0; i < CACHES; i++) {
        snprintf(folder, sizeof folder, "%s/index%d", root, i);
        for (int k = 0; k < ATTRIBUTES; k++)
            put_file(folder, names[k], NULL);
        put_file(folder, "", NULL);
    }
    put_file(root, "", NULL);

    assert_true(unknown.l1 == 0 && unknown.l2 == 0 && unknown.l3 == 0);
    assert_int_equal(sizes.l1, 24 << 10);
    assert_int_equal(sizes.l2, 512 << 10);
    assert_int_equal(sizes.l3, 32 << 20);
}
