/* The C contender of deploy.py, which speaks the protocol of contender.py. It is built as a user's
 * program is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tallow/io.h>
#include <tallow/tallow.h>
#include <time.h>

enum { MAX_SCORES = 1000, WARM_UP = 2 };

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

/* getrusage() would count the Python process that launched this one. */
static double peak_mb(void)
{
    double kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            kilobytes = strtod(line + strlen("VmHWM:"), NULL);
    if (status)
        fclose(status);
    return kilobytes / 1024;
}

static int64_t predict(tl_module *model, tl_tensor *image, float *scores)
{
    tl_scope scope = tl_scope_open();
    tl_tensor *output = tl_forward(model, image);
    int64_t count = tl_numel(output);
    if (tl_read(output, TL_F32, scores, MAX_SCORES)) {
        fprintf(stderr, "%s\n", tl_error_report(tl_last_error()));
        exit(1);
    }
    tl_scope_close(scope);
    return count;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL.onnx IMAGE.npy\n", argv[0]);
        return 2;
    }
    tl_set_grad_enabled(false);
    tl_tensor *image = tl_load_npy(argv[2]);
    double started = now_ms();
    tl_module *model = tl_load_onnx(argv[1]);
    float scores[MAX_SCORES];
    int64_t count = predict(model, image, scores);
    double ready = now_ms();
    for (int i = 0; i < WARM_UP; i++)
        predict(model, image, scores);
    printf("{\"started\": %f, \"ready\": %f, \"scores\": [", started, ready);
    for (int i = 0; i < count; i++)
        printf("%s%.9g", i ? ", " : "", scores[i]);
    puts("]}");

    for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        started = now_ms();
        for (count = 0; !count || now_ms() - started < 1e3 * strtod(line, NULL); count++)
            predict(model, image, scores);
        double ms = (now_ms() - started) / (double)count;
        printf("{\"ms\": %f, \"peak_mb\": %f}\n", ms, peak_mb());
    }
    return 0;
}
