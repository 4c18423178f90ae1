/* Times each pass of common layers, beside the machine's limits.
 *
 *     bench_layers [--all] [--last] [--subnormal] [NAME ...]
 *
 * A name selects the layers whose names contain it. --last uses the channels-last layout, and --all
 * times every algorithm that accepts a pass, beside the cost model's estimate of it. GFLOP/s counts
 * the arithmetic of direct convolution, so Winograd can exceed the peak.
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
#include "device/conv_choice.h"

typedef struct {
    const char *name;
    int rank;
    int64_t batch, in, out, size, kernel, stride, padding, groups, dilation;
    int64_t width; /* if set, of the input and of a kernel that spans it */
} layer;

static const layer layers[] = {
    {"stem 7x7/2 3-64 @224", 2, 16, 3, 64, 224, 7, 2, 3},
    {"stem 3x3/2 3-32 @224", 2, 16, 3, 32, 224, 3, 2, 1},
    {"stem 5x5 3-32 @512 alone", 2, 1, 3, 32, 512, 5, 1, 2},
    {"stem 3x3 1-32 @28", 2, 64, 1, 32, 28, 3, 1, 0},
    {"stem 4x4/2 3-32 @64", 2, 32, 3, 32, 64, 4, 2, 1},
    {"stem 3x3x3 1-16 @48", 3, 2, 1, 16, 48, 3, 1, 1},
    {"text 2x16 1-64 @25", 2, 6400, 1, 64, 25, 2, 1, 0, 1, 1, 16},
    {"text 7x16 1-64 @25", 2, 6400, 1, 64, 25, 7, 1, 0, 1, 1, 16},
    {"head 3x3 64-3 @128", 2, 4, 64, 3, 128, 3, 1, 1},
    {"head 1x1 32-1 @128", 2, 4, 32, 1, 128, 1, 1, 0},
    {"dense 3x3 32-64 @26", 2, 64, 32, 64, 26, 3, 1, 0},
    {"dense 3x3 32-32 @128", 2, 4, 32, 32, 128, 3, 1, 1},
    {"dense 3x3 64-64 @56", 2, 16, 64, 64, 56, 3, 1, 1},
    {"dense 3x3 128-128 @28", 2, 16, 128, 128, 28, 3, 1, 1},
    {"dense 3x3 256-256 @14", 2, 16, 256, 256, 14, 3, 1, 1},
    {"dense 3x3 512-512 @7", 2, 16, 512, 512, 7, 3, 1, 1},
    {"dense 3x3 37-53 @45", 2, 8, 37, 53, 45, 3, 1, 1},
    {"dense 3x3 48-48 @384 alone", 2, 1, 48, 48, 384, 3, 1, 1},
    {"dense 3x3x3 16-16 @48", 3, 2, 16, 16, 48, 3, 1, 1},
    {"dense 3x3x3 64-32 @24", 3, 2, 64, 32, 24, 3, 1, 1},
    {"dense 3x3 256-256 @14 alone", 2, 1, 256, 256, 14, 3, 1, 1},
    {"wide 5x5 64-64 @32", 2, 16, 64, 64, 32, 5, 1, 2},
    {"strided 3x3/2 64-128 @56", 2, 16, 64, 128, 56, 3, 2, 1},
    {"strided 3x3/2 256-512 @14", 2, 16, 256, 512, 14, 3, 2, 1},
    {"strided 4x4/2 32-64 @32", 2, 32, 32, 64, 32, 4, 2, 1},
    {"strided 4x4/2 128-256 @8", 2, 32, 128, 256, 8, 4, 2, 1},
    {"strided 4x4/2 256-512 @8", 2, 16, 256, 512, 8, 4, 2, 1},
    {"strided 2x2/2 32-64 @128", 2, 4, 32, 64, 128, 2, 2, 0},
    {"strided 1x1/2 64-128 @56", 2, 16, 64, 128, 56, 1, 2, 0},
    {"pointwise 16-96 @112", 2, 16, 16, 96, 112, 1, 1, 0},
    {"pointwise 144-24 @56", 2, 16, 144, 24, 56, 1, 1, 0},
    {"pointwise 64-384 @14", 2, 16, 64, 384, 14, 1, 1, 0},
    {"pointwise 960-160 @7", 2, 16, 960, 160, 7, 1, 1, 0},
    {"pointwise 96-384 @40", 2, 8, 96, 384, 40, 1, 1, 0},
    {"depthwise 3x3/2 96 @112", 2, 16, 96, 96, 112, 3, 2, 1, 96},
    {"depthwise 3x3 144 @56", 2, 16, 144, 144, 56, 3, 1, 1, 144},
    {"depthwise 3x3 384 @14", 2, 16, 384, 384, 14, 3, 1, 1, 384},
    {"depthwise 3x3 960 @7", 2, 16, 960, 960, 7, 3, 1, 1, 960},
    {"depthwise 7x7 96 @56", 2, 16, 96, 96, 56, 7, 1, 3, 96},
    {"grouped 3x3 32x4 @56", 2, 16, 128, 128, 56, 3, 1, 1, 32},
    {"grouped 3x3 32x8 @28", 2, 16, 256, 256, 28, 3, 1, 1, 32},
    {"dilated 3 64-64 @8192", 1, 4, 64, 64, 8192, 3, 1, 256, 1, 256},
    {"dilated 3x3 128-128 @32", 2, 8, 128, 128, 32, 3, 1, 2, 1, 2},
};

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

/* The best of several runs, each of them long enough for the clock. */
static double seconds_for(tl_status (*work)(const void *), const void *argument)
{
    double best = INFINITY, start = now();
    for (int64_t run = 0, repeats = 1; run < 4 || now() - start < 0.05; run++) {
        double before = now();
        for (int64_t i = 0; i < repeats; i++)
            check(work(argument));
        double taken = now() - before;
        best = fmin(best, taken / (double)repeats);
        repeats *= taken < 1e-4 ? 4 : 1;
    }
    return best;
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
    for (int64_t i = 0; i < numel; i++)
        ((float *)o->buffer.data)[i] = (float)(i * 37 % 101 - 50) / 1024;
    o->array = (tl_array){o->buffer.data, TL_F32, shape.count, numel, o->shape, o->strides};
}

static tl_conv conv_of(const layer *l)
{
    int64_t groups = tl_greater(l->groups, 1);
    tl_conv conv = {l->rank, l->batch, groups, l->in / groups, l->out / groups};
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        bool is_used = axis >= TL_CONV_AXES - l->rank;
        bool is_spanned = l->width && axis == TL_CONV_AXES - 1;
        conv.input[axis] = is_spanned ? l->width : is_used ? l->size : 1;
        conv.kernel[axis] = is_spanned ? l->width : is_used ? l->kernel : 1;
        conv.stride[axis] = is_used ? l->stride : 1;
        conv.dilation[axis] = is_used ? tl_greater(l->dilation, 1) : 1;
        conv.padding[axis] = is_used ? l->padding : 0;
        int64_t reach = (conv.kernel[axis] - 1) * conv.dilation[axis] + 1;
        conv.output[axis] =
            (conv.input[axis] + 2 * conv.padding[axis] - reach) / conv.stride[axis] + 1;
    }
    return conv;
}

static tl_status convolve(const void *call)
{
    return tl_run_conv(call);
}

static tl_status multiply(const void *call)
{
    return tl_cpu_run(call);
}

static void print_time(const char *label, double seconds, double flops)
{
    printf(" | %-9s %8.4g ms %4.0f", label, seconds * 1e3, flops / seconds * 1e-9);
}

static void make_subnormal(const tl_array *array, bool undoes)
{
    for (int64_t i = 0; i < array->numel; i += 4)
        ((float *)array->data)[i] = undoes ? 0.01f : 1e-40f;
}

static double seconds_with_subnormals(tl_status (*work)(const void *), const tl_kernel_call *call)
{
    for (int k = 1; k < call->array_count; k++)
        make_subnormal(&call->arrays[k], false);
    double seconds = seconds_for(work, call);
    for (int k = 0; k < call->array_count; k++)
        make_subnormal(&call->arrays[k], true);
    return seconds;
}

/* NaN if it is absent or declines. */
static double seconds_in_onednn(const tl_conv_algorithms *list, const tl_conv_job *job)
{
    for (int i = 0; i < list->count; i++) {
        const tl_conv_algorithm *row = list->rows[i];
        if (strcmp(row->name, "onednn") != 0 || !row->accepts(job) ||
            tl_run_conv_algorithm(row, *job))
            continue;
        tl_prefer_conv_algorithm(row->name);
        double seconds = seconds_for(convolve, job->call);
        tl_prefer_conv_algorithm(NULL);
        return seconds;
    }
    return NAN;
}

static void print_rival(double ratio)
{
    if (isnan(ratio))
        printf("%8s", "");
    else
        printf(" (%5.2f)", ratio);
}

static void time_pass(const tl_kernel_call *call)
{
    tl_conv_algorithms list;
    check(tl_list_conv_algorithms(TL_F32, &list));
    tl_conv_job job = tl_conv_job_of(call);
    double flops = 2 * tl_conv_products(call->params);
    const tl_conv_algorithm *cheapest = list.rows[0];
    for (int i = 1; i < list.count; i++) {
        const tl_conv_algorithm *row = list.rows[i];
        if (!row->accepts(&job))
            continue;
        cheapest = row->cost(&job) < cheapest->cost(&job) ? row : cheapest;
        if (times_all) {
            tl_prefer_conv_algorithm(row->name);
            print_time(row->name, seconds_for(convolve, call), flops);
            printf(" (%6.1f Mcycles)", row->cost(&job) * 1e-6);
        }
    }
    if (times_all)
        return;
    double seconds = seconds_for(convolve, call);
    print_time(cheapest->name, seconds, flops);
    print_rival((rivals_subnormals ? seconds_with_subnormals(convolve, call)
                                   : seconds_in_onednn(&list, &job)) /
                seconds);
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
            printf("%s%-27s", pass ? "\n" : "", pass ? "" : l->name);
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
    printf("%-27s", p->name);
    for (int pass = 0; pass < 3; pass++) {
        tl_kernel_call call = {TL_KERNEL_MATMUL, TL_F32, 1, 3, arrays[pass]};
        double seconds = seconds_for(multiply, &call);
        print_time("matmul", seconds, 2.0 * (double)(p->rows * p->columns * p->depth));
        print_rival(rivals_subnormals ? seconds_with_subnormals(multiply, &call) / seconds : NAN);
    }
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
    printf("%-27s | %-34s | %-34s | %s\n", "algorithm, time, GFLOP/s", "forward", "input gradient",
           "weight gradient");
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
    for (argv++; *argv && (*argv)[0] == '-'; argv++) {
        bool *option = strcmp(*argv, "--all") == 0         ? &times_all
                       : strcmp(*argv, "--last") == 0      ? &is_channels_last
                       : strcmp(*argv, "--subnormal") == 0 ? &rivals_subnormals
                                                           : NULL;
        if (!option) {
            fprintf(stderr, "usage: bench_layers [--all] [--last] [--subnormal] [NAME ...]\n");
            return 2;
        }
        *option = true;
    }
    tl_prefer_conv_algorithm(NULL);
    printf("algorithms: %s\n", tl_available_conv_algorithms());
    print_limits();
    for (int i = 0; i < TL_COUNT_OF(layers); i++)
        if (is_selected(layers[i].name, argv))
            time_layer(&layers[i]);
    for (int i = 0; i < TL_COUNT_OF(products); i++)
        if (is_selected(products[i].name, argv))
            time_product(&products[i]);
    return 0;
}
