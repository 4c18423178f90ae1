#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/origin.h"
#include "base/settings.h"
#include "base/symbols.h"

/* Notes form an immutable chain, newest first, so that copies of an error can share it. */
typedef struct note {
    tl_object object;
    struct note *earlier;
    char text[];
} note;

struct tl_error {
    tl_object object;
    tl_status kind;
    int error_number, note_count;
    const void *caller;
    tl_error *cause;
    tl_boxed_payload *payload;
    note *notes;
    const char *operator_name; /* static */
    const char *message;       /* follows the struct */
};

static void note_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((note *)self)->earlier, context);
}

static void error_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_error *error = self;
    visit(error->cause, context);
    visit(error->payload, context);
    visit(error->notes, context);
}

static const tl_object_type note_type = {.references = note_references};
static const tl_object_type error_type = {.references = error_references};

/* Stands in when there is no memory even for an error. Its count never reaches zero. */
static tl_error out_of_memory = {
    .object = {.count = 1, .type = &error_type},
    .kind = TL_ERR_MEMORY,
    .operator_name = "",
    .message = "out of memory: can't allocate memory",
};

/* A copy of `model` with references of its own; NULL, and no error set, without memory. */
static tl_error *copy_error(const tl_error *model)
{
    size_t message_bytes = strlen(model->message) + 1;
    tl_error *error = tl_try_reallocate(NULL, sizeof *error + message_bytes);
    if (!error)
        return NULL;
    *error = (tl_error){
        .object = {.count = 1, .type = &error_type},
        .kind = model->kind,
        .error_number = model->error_number,
        .note_count = model->note_count,
        .caller = model->caller,
        .cause = tl_retain(model->cause),
        .payload = tl_retain(model->payload),
        .notes = tl_retain(model->notes),
        .operator_name = model->operator_name,
        .message = memcpy(error + 1, model->message, message_bytes),
    };
    return error;
}

static void install(tl_error *owned)
{
    tl_thread *thread = tl_this_thread();
    tl_error *previous = thread->error;
    thread->error = owned;
    tl_thread_watch_exit(thread);
    tl_release(previous);
}

void tl_change_error_kind(tl_status kind)
{
    tl_error *error = tl_last_error() ? copy_error(tl_last_error()) : NULL;
    if (error) {
        error->kind = kind;
        install(error);
    }
}

void tl_add_note(tl_text *text)
{
    tl_error *current = tl_last_error();
    tl_error *error = current && text->data ? copy_error(current) : NULL;
    note *added = error ? tl_try_reallocate(NULL, sizeof *added + text->length + 1) : NULL;
    if (added) {
        *added = (note){.object = {.count = 1, .type = &note_type}, .earlier = error->notes};
        memcpy(added->text, text->data, text->length + 1);
        error->notes = added;
        error->note_count++;
        install(error);
    } else {
        tl_release(error);
    }
    tl_free(text->data);
    *text = (tl_text){0};
}

static void note_native_stack(tl_status kind)
{
    tl_text text = {0};
    if (tl_setting_is_on("TALLOW_SHOW_C_STACKTRACES")) {
        tl_text_add(&text, "Native stack, innermost call first:");
        tl_describe_native_stack(&text);
    } else if (kind == TL_ERR_INTERNAL || kind == TL_ERR_BACKEND) {
        tl_text_add(&text, "Set TALLOW_SHOW_C_STACKTRACES=1 to see the native stack.");
    }
    tl_add_note(&text);
}

__attribute__((format(printf, 2, 0))) static tl_status
set_error(tl_error *draft, const char *format, va_list arguments)
{
    const tl_thread *thread = tl_this_thread();
    tl_text message = {0};
    if (thread->operator_name)
        tl_text_add(&message, "%s: ", thread->operator_name);
    tl_text_add_list(&message, format, arguments);
    if (draft->error_number)
        tl_text_add(&message, ": %s", strerror(draft->error_number));

    draft->operator_name = thread->operator_name ? thread->operator_name : "";
    draft->caller = thread->caller;
    draft->message = message.data;
    tl_error *error = message.is_cut_short ? NULL : copy_error(draft);
    tl_free(message.data);
    install(error ? error : tl_retain(&out_of_memory));
    note_native_stack(draft->kind);
    return tl_last_status();
}

tl_status tl_fail(tl_status kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    kind = set_error(&(tl_error){.kind = kind}, format, arguments);
    va_end(arguments);
    return kind;
}

void *tl_fail_null(tl_status kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(&(tl_error){.kind = kind}, format, arguments);
    va_end(arguments);
    return NULL;
}

tl_status tl_fail_errno(int error_number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tl_status kind =
        set_error(&(tl_error){.kind = TL_ERR_IO, .error_number = error_number}, format, arguments);
    va_end(arguments);
    return kind;
}

tl_status tl_fail_memory(size_t bytes)
{
    return tl_fail(TL_ERR_MEMORY, "out of memory: can't allocate memory for %zu bytes", bytes);
}

__attribute__((format(printf, 4, 0))) static tl_status raise_error(tl_status kind, tl_error *cause,
                                                                   tl_payload payload,
                                                                   const char *format,
                                                                   va_list arguments)
{
    tl_error draft = {.kind = kind ? kind : TL_ERR_CALLBACK, .cause = tl_retain(cause)};
    bool has_payload = payload.data || payload.destroy;
    draft.payload = has_payload ? tl_boxed_payload_new(payload) : NULL;
    if (draft.payload || !has_payload)
        set_error(&draft, format, arguments);
    tl_release(draft.payload);
    tl_release(cause);
    return tl_last_status();
}

tl_status tl_raise(tl_status kind, const char *format, ...)
{
    TL_OPERATOR(NULL);
    va_list arguments;
    va_start(arguments, format);
    tl_status status = raise_error(kind, NULL, TL_NO_PAYLOAD, format, arguments);
    va_end(arguments);
    return status;
}

tl_status tl_raise_from(tl_status kind, tl_error *cause, tl_payload payload, const char *format,
                        ...)
{
    TL_OPERATOR(NULL);
    va_list arguments;
    va_start(arguments, format);
    tl_status status = raise_error(kind, cause, payload, format, arguments);
    va_end(arguments);
    return status;
}

tl_status tl_raise_errno(int error_number, const char *action, const char *path)
{
    return tl_fail_errno(error_number, "cannot %s '%s'", action, path);
}

tl_status tl_failure(void)
{
    return tl_last_error() ? tl_last_status()
                           : tl_fail(TL_ERR_TYPE, "an argument is NULL, or a callback gave no "
                                                  "result, with no failure before it; "
                                                  "an absent tensor is TL_NONE");
}

tl_error *tl_last_error(void)
{
    return tl_this_thread()->error;
}

tl_status tl_last_status(void)
{
    return tl_error_kind(tl_last_error());
}

void tl_clear_error(void)
{
    install(NULL);
}

tl_status tl_restore_error(tl_error *error)
{
    if (error != tl_last_error())
        install(tl_retain(error));
    return tl_error_kind(error);
}

tl_status tl_error_kind(const tl_error *error)
{
    return error ? error->kind : TL_OK;
}

const char *tl_error_message(const tl_error *error)
{
    return error ? error->message : "no error";
}

const char *tl_error_operator(const tl_error *error)
{
    return error ? error->operator_name : "";
}

tl_error *tl_error_cause(const tl_error *error)
{
    return error ? error->cause : NULL;
}

tl_payload tl_error_payload(const tl_error *error)
{
    return error && error->payload ? error->payload->payload : TL_NO_PAYLOAD;
}

int tl_error_errno(const tl_error *error)
{
    return error ? error->error_number : 0;
}

int tl_error_note_count(const tl_error *error)
{
    return error ? error->note_count : 0;
}

const char *tl_error_note(const tl_error *error, int index)
{
    if (index < 0 || index >= tl_error_note_count(error))
        return "";
    const note *found = error->notes;
    for (int i = error->note_count - 1; i > index; i--)
        found = found->earlier;
    return found->text;
}

const char *tl_error_report(const tl_error *error)
{
    tl_text text = {0};
    for (const tl_error *link = error; link; link = link->cause) {
        tl_text_add(&text, "%s%s", link == error ? "" : "\nCaused by: ", link->message);
        if (link->caller) {
            tl_text_add(&text, "\nCalled from\n");
            tl_describe_origin(&text, (tl_origin){.site = tl_native_site(link->caller)});
        }
        for (int i = 0; i < link->note_count; i++)
            tl_text_add(&text, "\n%s", tl_error_note(link, i));
    }
    /* Failing here would replace the error that is being described. */
    tl_error *current = tl_retain(tl_last_error());
    const char *report = tl_text_finish(&text);
    if (!report)
        tl_restore_error(current);
    tl_release(current);
    return report && error ? report : tl_error_message(error);
}
