/* A recording as a table, as a trace, and as a list of events. */
#include <stdlib.h>
#include <string.h>

#include <tallow/profiler.h>

#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"
#include "device/diagnostics/profile.h"

typedef struct {
    const char *label;
    int64_t calls, memory;
    double seconds, flops, bytes;
} table_row;

typedef struct {
    const char *name;
    int (*compare)(const void *a, const void *b);
    const char *(*label)(const tl_profile_event *event);
} grouping;

static int compare_numbers(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_operator(const void *a, const void *b)
{
    return strcmp(((const tl_profile_event *)a)->name, ((const tl_profile_event *)b)->name);
}

static int by_module(const void *a, const void *b)
{
    return compare_numbers(((const tl_profile_event *)a)->origin.path,
                           ((const tl_profile_event *)b)->origin.path);
}

static int by_site(const void *a, const void *b)
{
    return compare_numbers(((const tl_profile_event *)a)->origin.site,
                           ((const tl_profile_event *)b)->origin.site);
}

static int by_label(const void *a, const void *b)
{
    return strcmp(((const table_row *)a)->label, ((const table_row *)b)->label);
}

static int by_time_descending(const void *a, const void *b)
{
    return compare_numbers(((const table_row *)b)->seconds, ((const table_row *)a)->seconds);
}

static const char *operator_label(const tl_profile_event *event)
{
    return event->name;
}

static const char *module_label(const tl_profile_event *event)
{
    return event->origin.path ? tl_path_text(event->origin.path) : "(no module)";
}

/* The first line of the site's description, in the innermost scope. */
static const char *line_label(const tl_profile_event *event)
{
    tl_text text = {0};
    tl_describe_origin(&text, (tl_origin){.site = event->origin.site});
    if (text.data)
        text.length = strcspn(text.data, "\n");
    const char *label = tl_text_finish(&text);
    return label ? label + strspn(label, " ") : NULL;
}

static const grouping groupings[] = {
    {"operator", by_operator, operator_label},
    {"module", by_module, module_label},
    {"line", by_site, line_label},
};

static void add_row(table_row *sum, const table_row *part)
{
    sum->calls += part->calls;
    sum->seconds += part->seconds;
    sum->flops += part->flops;
    sum->bytes += part->bytes;
    sum->memory = tl_imax(sum->memory, part->memory);
}

static table_row *gather_rows(tl_recording *recording, const grouping *by, size_t *count)
{
    tl_profile_event *events = recording->events;
    table_row *rows = tl_scope_allocate((size_t)recording->count, sizeof *rows);
    if (!rows)
        return NULL;
    qsort(events, (size_t)recording->count, sizeof *events, by->compare);
    size_t groups = 0;
    for (int64_t i = 0; i < recording->count; i++) {
        if ((i == 0 || by->compare(&events[i - 1], &events[i])) &&
            !(rows[groups++].label = by->label(&events[i])))
            return NULL;
        add_row(&rows[groups - 1], &(table_row){NULL, 1, events[i].memory, events[i].seconds,
                                                events[i].flops, events[i].bytes});
    }
    /* Several calls on one line are different sites with the same label. */
    qsort(rows, groups, sizeof *rows, by_label);
    *count = 0;
    for (size_t i = 0; i < groups; i++) {
        if (*count > 0 && by_label(&rows[*count - 1], &rows[i]) == 0)
            add_row(&rows[*count - 1], &rows[i]);
        else
            rows[(*count)++] = rows[i];
    }
    qsort(rows, *count, sizeof *rows, by_time_descending);
    return rows;
}

static void print_row(tl_text *text, const table_row *row, double total_seconds)
{
    double giga = row->seconds > 0 ? 1e-9 / row->seconds : 0;
    tl_text_add(text, "%10.3f %5.1f%% %7" PRId64 " %8.1f %6.1f %8.1f  ", row->seconds * 1e3,
                total_seconds > 0 ? 100 * row->seconds / total_seconds : 0, row->calls,
                row->flops * giga, row->bytes * giga, (double)row->memory / (1 << 20));
    for (const char *c = row->label; *c; c++)
        tl_text_add(text, "%c", (unsigned char)*c < ' ' ? ' ' : *c);
    tl_text_add(text, "\n");
}

const char *tl_profiler_table(const char *by, int64_t row_limit)
{
    TL_OPERATOR("profiler");
    const grouping *chosen = NULL;
    for (int i = 0; by && i < TL_COUNT_OF(groupings); i++)
        chosen = strcmp(by, groupings[i].name) == 0 ? &groupings[i] : chosen;
    if (!chosen)
        return tl_fail_null(TL_ERR_VALUE,
                            "by is \"%s\", but must be \"operator\", \"module\" or \"line\"",
                            by ? by : "");
    tl_recording recording;
    size_t count = 0;
    table_row *rows =
        tl_copy_recording(&recording, false) ? NULL : gather_rows(&recording, chosen, &count);
    if (!rows)
        return NULL;

    double elapsed = recording.end - recording.start;
    table_row all = {"(all kernels)"};
    tl_text text = {0};
    tl_text_add(&text, "%10s %6s %7s %8s %6s %8s  %s\n", "ms", "share", "calls", "GFLOP/s", "GB/s",
                "peak MB", chosen->name);
    for (size_t i = 0; i < count; i++) {
        add_row(&all, &rows[i]);
        if (row_limit < 0 || i < (size_t)row_limit)
            print_row(&text, &rows[i], elapsed);
    }
    print_row(&text, &all, elapsed);
    tl_text_add(&text, "%10.3f ms were recorded", elapsed * 1e3);
    if (recording.dropped)
        tl_text_add(&text, "; %" PRId64 " calls did not fit and are left out", recording.dropped);
    return tl_call_keep_memory(&this_call, tl_text_finish(&text));
}

static void add_json_field(tl_text *json, const char *key, const char *words)
{
    tl_text_add(json, "\"%s\":\"", key);
    json->is_cut_short |= !words;
    while (words && *words) {
        int plain = 0;
        while ((unsigned char)words[plain] >= ' ' && words[plain] != '"' && words[plain] != '\\')
            plain++;
        tl_text_add(json, "%.*s", plain, words);
        words += plain;
        /* Perfetto does not decode \u escapes, so only control characters get them. */
        if (*words == '"' || *words == '\\')
            tl_text_add(json, "\\%c", *words++);
        else if (*words)
            tl_text_add(json, "\\u%04x", (unsigned)*words++);
    }
    tl_text_add(json, "\",");
}

/* Numbers are printed as integers, since a locale could change the decimal point. */
static void add_event(tl_text *json, const tl_profile_event *event, const char *line, double origin)
{
    int64_t start = (int64_t)((event->start - origin) * 1e9);
    tl_text_add(json, "{");
    add_json_field(json, "name", event->name);
    add_json_field(json, "cat", tl_kernel_name(event->kernel));
    tl_text_add(
        json, "\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"ts\":%" PRId64 "e-3,\"dur\":%.0fe-3,\"args\":{",
        event->thread, start, event->seconds * 1e9);
    add_json_field(json, "module", tl_path_text(event->origin.path));
    add_json_field(json, "line", line);
    tl_text_add(json, "\"flops\":%.0f,\"bytes\":%.0f}},\n", event->flops, event->bytes);
    tl_text_add(json,
                "{\"name\":\"memory\",\"ph\":\"C\",\"pid\":1,\"ts\":%" PRId64
                "e-3,\"args\":{\"bytes\":%" PRId64 "}}",
                start, event->memory);
}

const char *tl_profiler_trace(void)
{
    TL_OPERATOR("profiler");
    tl_recording recording;
    if (tl_copy_recording(&recording, false))
        return NULL;
    /* Viewers sort by time themselves, and this way each site is described once. */
    tl_profile_event *events = recording.events;
    qsort(events, (size_t)recording.count, sizeof *events, by_site);
    tl_text json = {0};
    tl_text_add(&json, "{\"traceEvents\":[\n");
    const char *line = NULL;
    for (int64_t i = 0; i < recording.count; i++) {
        line = i == 0 || by_site(&events[i - 1], &events[i]) ? line_label(&events[i]) : line;
        add_event(&json, &events[i], line, recording.start);
        tl_text_add(&json, "%s\n", i + 1 < recording.count ? "," : "");
    }
    tl_text_add(&json, "]}\n");
    return tl_call_keep_memory(&this_call, tl_text_finish(&json));
}

const char *tl_profiler_events(void)
{
    static const char *const kinds[] = {"kernel", "device_kernel", "call", "node"};
    TL_OPERATOR("profiler");
    tl_recording recording;
    if (tl_copy_recording(&recording, true))
        return NULL;
    tl_profile_event *events = recording.events;
    qsort(events, (size_t)recording.count, sizeof *events, by_site);
    tl_text json = {0};
    tl_text_add(&json, "{\"start\":%.0f,\"end\":%.0f,\"dropped\":%" PRId64 ",\"events\":[",
                recording.start * 1e9, recording.end * 1e9, recording.dropped);
    const char *line = NULL;
    for (int64_t i = 0; i < recording.count; i++) {
        const tl_profile_event *event = &events[i];
        line = i == 0 || by_site(event - 1, event) ? line_label(event) : line;
        tl_text_add(&json, "%s{", i ? "," : "");
        add_json_field(&json, "name", event->name);
        add_json_field(&json, "module", tl_path_text(event->origin.path));
        add_json_field(&json, "line", line);
        tl_text_add(&json,
                    "\"kind\":\"%s\",\"id\":%" PRId64 ",\"thread\":%d,\"start\":%.0f,\"end\":%.0f,"
                    "\"flops\":%.0f,\"memory\":%" PRId64 "}",
                    kinds[event->kind], event->span, event->thread, event->start * 1e9,
                    (event->start + event->seconds) * 1e9, event->flops, event->memory);
    }
    tl_text_add(&json, "]}");
    return tl_call_keep_memory(&this_call, tl_text_finish(&json));
}
