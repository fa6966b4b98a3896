#include "backend/docker/internal.h"

#include <string.h>

enum {
    MESSAGE_MAX = 1 << 20,
    LINE_MAX_SHOWN = 400,
    STEP_WIDTH = 90,
    PROGRESS_MS = 10000
};

static void show(struct build_log *log, const char *indent, const char *text)
{
    log->last_shown_ms = clock_ms();
    if (!log->quiet)
        log_note("%s%.*s%s", indent, STEP_WIDTH, text, strlen(text) > STEP_WIDTH ? "..." : "");
}

static void show_progress(struct build_log *log, const char *text)
{
    if (!log->quiet && !log_progress("    %s", text) &&
        clock_ms() - log->last_shown_ms > PROGRESS_MS)
        show(log, "      ", text);
}

static void begin_step(struct build_log *log, const char *name)
{
    buf_truncate(&log->step, 0);
    buf_add(&log->step, name);
    log->tail_count = 0;
    show(log, "  ", name);
}

static void end_line(struct build_log *log)
{
    const char *line = buf_str(&log->line);
    if (str_starts(line, "Step ") || str_starts(line, "STEP ") ||
        (*line == '[' && strstr(line, "] STEP "))) {
        begin_step(log, line);
    } else if (*line && !str_starts(line, " --->") && !str_starts(line, "Removing intermediate")) {
        struct buf *slot = &log->tail[log->tail_count++ % BUILD_TAIL_LINES];
        buf_truncate(slot, 0);
        buf_add(slot, line);
        show_progress(log, line);
    }
    buf_truncate(&log->line, 0);
}

static void take_output(struct build_log *log, const char *text)
{
    for (; *text; text++) {
        /* The engine colours what a step writes to stderr. */
        if (str_starts(text, "\033[") && text[2 + strspn(text + 2, "0123456789;")] == 'm')
            text = strchr(text, 'm');
        else if (*text == '\n' || *text == '\r')
            end_line(log);
        else if (log->line.len < LINE_MAX_SHOWN &&
                 !(*text == ' ' && str_ends(buf_str(&log->line), " ")))
            buf_add_char(&log->line, *text);
    }
}

static uint64_t take_varint(struct chunk *rest)
{
    uint64_t value = 0;
    for (unsigned shift = 0; rest->length && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*rest->bytes++;
        rest->length--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

/* Takes a protobuf's next field of that number. BuildKit's have only varints and byte strings. */
static bool take_field(struct chunk *rest, uint64_t number, struct chunk *field)
{
    while (rest->length) {
        uint64_t key = take_varint(rest), length = take_varint(rest);
        if ((key & 7) == 0)
            continue;
        if ((key & 7) != 2 || length > rest->length)
            break;
        *field = (struct chunk){rest->bytes, (size_t)length};
        *rest = (struct chunk){rest->bytes + length, rest->length - (size_t)length};
        if (key >> 3 == number)
            return true;
    }
    return false;
}

static void take_trace(struct build_log *log, const char *encoded)
{
    enum {
        STEP = 1,
        STEP_NAME = 3,
        OUTPUT = 3,
        OUTPUT_BYTES = 4,
        STEPS_MAX = 5000
    };
    OWNED_BUF struct buf trace = {0};
    struct chunk item, text;
    (void)buf_add_base64_decoded(&trace, encoded);
    for (struct chunk rest = {trace.data, trace.len}; take_field(&rest, STEP, &item);) {
        OWNED char *name =
            take_field(&item, STEP_NAME, &text) ? str_ndup(text.bytes, text.length) : NULL;
        if (!name || *name != '[' || str_starts(name, "[internal]") ||
            log->steps.count > STEPS_MAX || strs_has(&log->steps, name))
            continue;
        strs_add(&log->steps, name);
        begin_step(log, name);
    }
    for (struct chunk rest = {trace.data, trace.len}; take_field(&rest, OUTPUT, &item);) {
        OWNED char *output =
            take_field(&item, OUTPUT_BYTES, &text) ? str_ndup(text.bytes, text.length) : NULL;
        take_output(log, output ? output : "");
    }
}

static void take_message(struct build_log *log)
{
    OWNED_JSON json_t *message = json_from_buf(&log->message);
    buf_truncate(&log->message, 0);
    take_output(log, json_text_at(message, "stream"));
    take_trace(log, json_text_at(message, "aux"));
    if (*json_text_at(message, "status"))
        show_progress(log, json_text_at(message, "status"));
    if (*json_text_at(message, "aux.ID")) {
        buf_truncate(&log->image_id, 0);
        buf_add(&log->image_id, json_text_at(message, "aux.ID"));
    }
    if (!log->failure.len)
        buf_add(&log->failure, json_text_at(message, "errorDetail.message"));
    if (!log->failure.len)
        buf_add(&log->failure, json_text_at(message, "error"));
}

bool build_log_feed(void *context, const char *bytes, size_t length)
{
    struct build_log *log = context;
    for (size_t i = 0; i < length && log->message.len < MESSAGE_MAX; i++) {
        if (bytes[i] == '\n')
            take_message(log);
        else
            buf_add_char(&log->message, bytes[i]);
    }
    return log->message.len < MESSAGE_MAX;
}

static bool explain_failure(const struct build_log *log, struct err *err)
{
    size_t first = log->tail_count > BUILD_TAIL_LINES ? log->tail_count - BUILD_TAIL_LINES : 0;
    for (size_t i = first; i < log->tail_count && !log->quiet; i++)
        log_note("    | %s", buf_str(&log->tail[i % BUILD_TAIL_LINES]));
    const char *step = buf_str(&log->step);
    /* BuildKit names all steps at once. */
    for (size_t i = 0; i < log->steps.count; i++) {
        const char *command = strstr(log->steps.items[i], "] RUN ");
        if (command && strstr(buf_str(&log->failure), command + strlen("] RUN ")))
            step = log->steps.items[i];
    }
    /* The engine's message repeats the whole command before it comes to the point. */
    const char *failure = buf_str(&log->failure), *point = strstr(failure, "returned a non-zero");
    err_set(err, "the image build failed at \"%.*s\": %.600s", STEP_WIDTH, step,
            point ? point : failure);
    err_code(err, CODE_BUILD_FAILED);
    if (log->hint)
        return err_hint(err, "%s", log->hint);
    if (strstr(step, " FROM "))
        return err_hint(err, "Check SANDBOX_BASE_IMAGE, any SANDBOX_BUILDER_IMAGE, and the "
                             "engine's way to the registry. A private image needs `docker login`. "
                             "With no registry, a checkout's "
                             "bin/setup-from-scratch.sh makes a base image.");
    if (strstr(step, "/out/gate"))
        return err_hint(err,
                        "The gate needs OpenSSL 3 and llhttp. Run `sandbox config set "
                        "SANDBOX_BUILDER_IMAGE IMAGE`, with Debian 12 or Ubuntu 24.04 or later.");
    if (strstr(step, "PACKAGES"))
        return err_hint(
            err, "Check the names; `sandbox config remove SANDBOX_PACKAGES NAME` takes one out.");
    if (strstr(step, "TOOLS"))
        return err_hint(
            err, "Check the names and versions that `sandbox config get SANDBOX_TOOLS` shows.");
    if (strstr(step, "install-tools"))
        return err_hint(
            err, "The build needs npm's registry and conda-forge. Behind a company "
                 "proxy, export HTTPS_PROXY, and run `sandbox config set SANDBOX_CA_FILE FILE`.");
    return err_hint(err,
                    "The base must be Debian or Ubuntu. Behind a company proxy, export HTTP_PROXY "
                    "and HTTPS_PROXY, and run `sandbox config set SANDBOX_CA_FILE FILE`.");
}

bool build_log_finish(struct build_log *log, struct err *err)
{
    take_message(log);
    end_line(log);
    log_progress_end();
    if (log->failure.len)
        return explain_failure(log, err);
    return log->image_id.len || err_set(err, "the engine ended the build without an image");
}

void build_log_free(struct build_log *log)
{
    strs_free(&log->steps);
    buf_free(&log->message);
    buf_free(&log->line);
    buf_free(&log->step);
    buf_free(&log->failure);
    buf_free(&log->image_id);
    for (size_t i = 0; i < BUILD_TAIL_LINES; i++)
        buf_free(&log->tail[i]);
}
