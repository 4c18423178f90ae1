/* Times each pass of common layers, beside the machine's limits.
 *
 *     bench_layers [--all] [--last] [--subnormal] [--random COUNT] [NAME ...]
 *
 * A name selects the layers whose names contain it, and --random takes seeded random layers instead
 * of the common ones. --last uses the channels-last layout. --all times every algorithm that has a
 * chance, beside its estimated cost, and says how much the cost model's choices lose. GFLOP/s
 * counts the arithmetic of direct convolution, so Winograd can exceed the peak.
 *
 * In brackets is the time of a rival over tallow's. The rival is oneDNN, with its reorders, or with
 * --subnormal tallow itself, on arrays in which every fourth number is subnormal. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <tallow/tallow.h>

#include "base/arena.h"
#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/kernels.h"
#include "device/conv/choice.h"
#include "device/conv/run.h"
#include "layer_shapes.h"

typedef struct {
    const char *name;
    int64_t rows, columns, depth;
} matrix_product;

/* Each is timed as a linear layer's three passes. */
static const matrix_product products[] = {
    {"linear 1024x1024x1024", 1024, 1024, 1024},
    {"linear 64x128x9216", 64, 128, 9216},
    {"linear 16x1000x512", 16, 1000, 512},
    {"linear 1x4096x4096", 1, 4096, 4096},
    {"linear 4x16x16", 4, 16, 16},
};

static bool times_all, is_channels_last, rivals_subnormals;

static void check(tl_status status)
{
    if (status != TL_OK) {
        fprintf(stderr, "bench_layers: %s\n", tl_error_message(tl_last_error()));
        exit(1);
    }
}

/* One thread is timed by its own clock, which other programs do not advance. */
static double now(void)
{
    struct timespec t;
    clock_gettime(tl_num_threads() == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

typedef struct {
    tl_status (*work)(const void *);
    const void *argument;
    const tl_conv_algorithm *algorithm; /* preferred while it runs, or NULL */
    double seconds;
    int64_t repeats; /* that make a run long enough for the clock */
} runner;

/* Finds the best time of each. They take turns, so that a slow spell falls on all alike. */
static void time_in_turns(runner *runners, int count)
{
    double start = now();
    for (int round = 0; round < 5 || now() - start < 0.02 * count; round++)
        for (runner *r = runners; r < runners + count; r++) {
            tl_prefer_conv_algorithm(r->algorithm ? r->algorithm->name : NULL);
            r->repeats = tl_imax(r->repeats, 1);
            double before = now();
            for (int64_t i = 0; i < r->repeats; i++)
                check(r->work(r->argument));
            double taken = now() - before;
            r->seconds = fmin(round ? r->seconds : INFINITY, taken / (double)r->repeats);
            r->repeats *= taken < 1e-3 ? 2 : 1;
        }
}

static double seconds_for(tl_status (*work)(const void *), const void *argument)
{
    runner alone = {work, argument};
    time_in_turns(&alone, 1);
    return alone.seconds;
}

/* Ratios of times, for the summary. */
static struct {
    int count, over_a_tenth;
    double log_sum, min, max;
} ratios = {.min = INFINITY};

static void count_ratio(double ratio)
{
    ratios.count++;
    ratios.over_a_tenth += ratio > 1.1;
    ratios.log_sum += log(ratio);
    ratios.min = fmin(ratios.min, ratio);
    ratios.max = fmax(ratios.max, ratio);
}

typedef struct {
    tl_buffer buffer;
    int64_t shape[5], strides[5];
    tl_array array;
} operand;

static void make_operand(operand *o, tl_ints shape, bool second_dim_last)
{
    int64_t numel = second_dim_last ? shape.values[1] : 1;
    for (int dim = shape.count - 1; dim >= 0; dim--) {
        bool is_last = second_dim_last && dim == 1;
        o->shape[dim] = shape.values[dim];
        o->strides[dim] = is_last ? 1 : numel;
        numel *= is_last ? 1 : o->shape[dim];
    }
    check(tl_buffer_acquire(&o->buffer, (size_t)numel * sizeof(float)));
    /* Winograd screens its operands, so these must look as random as real ones. */
    static uint64_t state = 1;
    for (int64_t i = 0; i < numel; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        ((float *)o->buffer.data)[i] = (float)(state >> 40) * 0x1p-27f - 0x1p-4f;
    }
    o->array = (tl_array){o->buffer.data, TL_F32, shape.count, numel, o->shape, o->strides};
}

/* A call whose inputs are copies, with every fourth number subnormal. */
typedef struct {
    tl_kernel_call call;
    tl_array arrays[3];
    tl_buffer buffers[3];
} subnormal_call;

static void make_subnormal(subnormal_call *copy, const tl_kernel_call *call)
{
    *copy = (subnormal_call){*call, {call->arrays[0], call->arrays[1], call->arrays[2]}};
    copy->call.arrays = copy->arrays;
    for (int k = 1; k < 3; k++) {
        const float *from = call->arrays[k].data;
        check(tl_buffer_acquire(&copy->buffers[k], (size_t)call->arrays[k].numel * sizeof *from));
        float *to = copy->arrays[k].data = copy->buffers[k].data;
        for (int64_t i = 0; i < call->arrays[k].numel; i++)
            to[i] = i % 4 ? from[i] : 1e-40f;
    }
}

static tl_status run_kernel(const void *call)
{
    return tl_run_on_cpu(call);
}

/* As other libraries call oneDNN: without splitting long sums. */
static tl_status run_whole(const tl_conv_algorithm *algorithm, const tl_kernel_call *call)
{
    tl_conv_job job = tl_conv_job_of(call);
    tl_conv_plan plan;
    return tl_plan_conv(&plan, algorithm, &job) ? tl_run_conv_whole(&plan, &job)
                                                : TL_ERR_UNSUPPORTED;
}

/* NaN if the algorithm does not accept the call. */
static double cost_of(const tl_conv_algorithm *algorithm, const tl_kernel_call *call)
{
    tl_conv_job job = tl_conv_job_of(call);
    tl_conv_plan plan;
    return tl_estimate_conv(&plan, algorithm, &job) ? plan.cost : NAN;
}

static const tl_conv_algorithm *onednn;

static tl_status run_onednn(const void *call)
{
    return run_whole(onednn, call);
}

static void print_time(const char *label, double seconds, double flops)
{
    printf(" | %-9s %8.4g ms %4.0f", label, seconds * 1e3, flops / seconds * 1e-9);
}

/* `own` is NULL for a matrix product, and `rival` if there is none. */
static void time_beside_rival(const tl_kernel_call *call, double flops,
                              const tl_conv_algorithm *own, const tl_conv_algorithm *rival)
{
    runner runners[] = {{run_kernel, call, own}, {run_onednn, call, rival}};
    subnormal_call subnormal = {0};
    if (rivals_subnormals) {
        make_subnormal(&subnormal, call);
        runners[1] = (runner){run_kernel, &subnormal.call, own};
    }
    bool has_rival = rival || rivals_subnormals;
    time_in_turns(runners, 1 + has_rival);
    print_time(own ? own->name : "matmul", runners[0].seconds, flops);
    if (has_rival) {
        count_ratio(runners[1].seconds / runners[0].seconds);
        printf(" (%5.2f)", runners[1].seconds / runners[0].seconds);
    } else {
        printf("%8s", "");
    }
    for (int k = 1; k < 3; k++)
        tl_buffer_release(&subnormal.buffers[k]);
}

static bool is_onednn(const tl_conv_algorithm *algorithm)
{
    return strcmp(algorithm->name, "onednn") == 0;
}

static int by_cost(const void *left, const void *right)
{
    const runner *a = left, *b = right;
    double a_cost = cost_of(a->algorithm, a->argument), b_cost = cost_of(b->algorithm, b->argument);
    return (a_cost > b_cost) - (a_cost < b_cost);
}

/* The algorithms that run the call and have a chance, cheapest first. Returns their count. */
static int list_runners(const tl_kernel_call *call, runner *runners)
{
    tl_conv_algorithms list;
    check(tl_list_conv_algorithms(TL_F32, &list));
    int count = 0, kept = 0;
    for (int i = 0; i < list.count; i++) {
        const tl_conv_algorithm *algorithm = list.items[i];
        /* An algorithm may still decline once it has run. The reference never does, and is slow. */
        if (i > 0 && run_whole(algorithm, call) != TL_OK)
            continue;
        onednn = is_onednn(algorithm) ? algorithm : onednn;
        runners[count++] =
            (runner){is_onednn(algorithm) ? run_onednn : run_kernel, call, algorithm};
    }
    qsort(runners, (size_t)count, sizeof *runners, by_cost);
    for (const runner *r = runners; r < runners + count; r++)
        if (is_onednn(r->algorithm) ||
            cost_of(r->algorithm, call) < 3 * cost_of(runners[0].algorithm, call))
            runners[kept++] = *r;
    return kept;
}

static void time_pass(const tl_kernel_call *call)
{
    runner runners[TL_MAX_CONV_ALGORITHMS];
    int count = list_runners(call, runners);
    double flops = 2 * tl_conv_products(call->params), fastest = INFINITY;
    if (!times_all) {
        const tl_conv_algorithm *own = NULL, *rival = NULL;
        for (int i = count - 1; i >= 0; i--)
            *(is_onednn(runners[i].algorithm) ? &rival : &own) = runners[i].algorithm;
        time_beside_rival(call, flops, own, rival);
        return;
    }
    time_in_turns(runners, count);
    for (const runner *r = runners; r < runners + count; r++) {
        print_time(r->algorithm->name, r->seconds, flops);
        printf(" (%7.2f Mcycles)", cost_of(r->algorithm, call) * 1e-6);
        fastest = fmin(fastest, r->seconds);
    }
    count_ratio(runners[0].seconds / fastest);
}

static void time_layer(const layer *l)
{
    tl_conv c = conv_of(l);
    operand x, w, y;
    make_operand(&x, TL_INTS(c.batch, l->in, c.input[0], c.input[1], c.input[2]), is_channels_last);
    make_operand(&w, TL_INTS(l->out, c.in_channels, c.kernel[0], c.kernel[1], c.kernel[2]),
                 is_channels_last);
    make_operand(&y, TL_INTS(c.batch, l->out, c.output[0], c.output[1], c.output[2]),
                 is_channels_last);
    const tl_array arrays[TL_CONV_PASSES][3] = {
        {y.array, x.array, w.array}, {x.array, y.array, w.array}, {w.array, x.array, y.array}};
    for (int pass = 0; pass < TL_CONV_PASSES; pass++) {
        if (pass == 0 || times_all)
            printf("%s%-36s", pass ? "\n" : "", pass ? "" : l->name);
        time_pass(&(tl_kernel_call){TL_KERNEL_CONV_FORWARD + pass, TL_F32, 1, 3, arrays[pass], &c});
    }
    printf("\n");
    tl_buffer_release(&x.buffer);
    tl_buffer_release(&w.buffer);
    tl_buffer_release(&y.buffer);
}

static tl_array transposed(operand *o)
{
    o->shape[2] = o->shape[0];
    o->strides[2] = o->strides[0];
    return (tl_array){o->array.data, TL_F32, 2, o->array.numel, o->shape + 1, o->strides + 1};
}

static void time_product(const matrix_product *p)
{
    operand x, w, y;
    make_operand(&x, TL_INTS(p->rows, p->depth), false);
    make_operand(&w, TL_INTS(p->columns, p->depth), false);
    make_operand(&y, TL_INTS(p->rows, p->columns), false);
    const tl_array arrays[3][3] = {{y.array, x.array, transposed(&w)},
                                   {x.array, y.array, w.array},
                                   {w.array, transposed(&y), x.array}};
    printf("%-36s", p->name);
    for (int pass = 0; pass < 3; pass++)
        time_beside_rival(&(tl_kernel_call){TL_KERNEL_MATMUL, TL_F32, 1, 3, arrays[pass]},
                          2.0 * (double)(p->rows * p->columns * p->depth), NULL, NULL);
    printf("\n");
    tl_buffer_release(&x.buffer);
    tl_buffer_release(&w.buffer);
    tl_buffer_release(&y.buffer);
}

enum { PEAK_ROUNDS = 1 << 20, COPY_BYTES = 64 << 20 };

static void spin(void *flops, int64_t begin, int64_t end, int thread)
{
    ((double *)flops)[thread] = tl_cpu_multiply_in_registers(PEAK_ROUNDS);
}

static tl_status spin_all(const void *flops)
{
    tl_parallel_for(tl_num_threads(), tl_num_threads(), spin, (void *)flops);
    return TL_OK;
}

static void copy(void *memory, int64_t begin, int64_t end, int thread)
{
    memcpy((char *)memory + COPY_BYTES + begin, (char *)memory + begin, (size_t)(end - begin));
}

static tl_status copy_all(const void *memory)
{
    tl_parallel_for(tl_num_threads(), COPY_BYTES, copy, (void *)memory);
    return TL_OK;
}

static void print_limits(void)
{
    static double flops[TL_MAX_THREADS];
    double spinning = seconds_for(spin_all, flops);
    operand memory;
    make_operand(&memory, TL_INTS(2 * COPY_BYTES / sizeof(float)), false);
    printf("%s, %d threads: peak %.0f GFLOP/s, copies %.1f GB/s (read plus written)\n", tl_isa(),
           tl_num_threads(), flops[0] * tl_num_threads() / spinning * 1e-9,
           2e-9 * COPY_BYTES / seconds_for(copy_all, memory.buffer.data));
    tl_buffer_release(&memory.buffer);
    printf("%-36s | %-34s | %-34s | %s\n", "algorithm, time, GFLOP/s", "forward", "input gradient",
           "weight gradient");
}

static void print_summary(void)
{
    if (!ratios.count)
        return;
    printf("%s, over %d passes: %.2f as a geometric mean, from %.2f to %.2f, and over 1.1 in %d\n",
           times_all ? "The choice's time over the fastest" : "The rival's time over tallow's",
           ratios.count, exp(ratios.log_sum / ratios.count), ratios.min, ratios.max,
           ratios.over_a_tenth);
}

static bool is_selected(const char *name, char **patterns)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (strstr(name, *pattern))
            return true;
    return !*patterns;
}

int main(int argc, char **argv)
{
    int random_count = 0;
    for (argv++; *argv && (*argv)[0] == '-'; argv++) {
        bool *option = strcmp(*argv, "--all") == 0         ? &times_all
                       : strcmp(*argv, "--last") == 0      ? &is_channels_last
                       : strcmp(*argv, "--subnormal") == 0 ? &rivals_subnormals
                                                           : NULL;
        if (option) {
            *option = true;
        } else if (strcmp(*argv, "--random") != 0 || !*++argv ||
                   (random_count = (int)strtol(*argv, NULL, 10)) < 1) {
            fprintf(stderr, "usage: bench_layers [--all] [--last] [--subnormal] [--random COUNT] "
                            "[NAME ...]\n");
            return 2;
        }
    }
    printf("algorithms: %s\n", tl_available_conv_algorithms());
    print_limits();
    for (int i = 0; i < (random_count ? random_count : common_layer_count); i++) {
        layer l = random_count ? random_layer(i) : common_layers[i];
        if (is_selected(l.name, argv))
            time_layer(&l);
    }
    for (int i = 0; i < TL_COUNT_OF(products) && !random_count && !times_all; i++)
        if (is_selected(products[i].name, argv))
            time_product(&products[i]);
    print_summary();
    return 0;
}
