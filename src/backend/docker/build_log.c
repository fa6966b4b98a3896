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

static void end_line(struct build_log *log)
{
    const char *line = buf_str(&log->line);
    if (str_starts(line, "Step ") || str_starts(line, "STEP ")) {
        buf_truncate(&log->step, 0);
        buf_add(&log->step, line);
        log->tail_count = 0;
        show(log, "  ", line);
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

static void take_message(struct build_log *log)
{
    OWNED_JSON json_t *message = json_from_buf(&log->message);
    buf_truncate(&log->message, 0);
    take_output(log, json_text_at(message, "stream"));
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
    /* The engine's message repeats the whole command before it comes to the point. */
    const char *failure = buf_str(&log->failure), *point = strstr(failure, "returned a non-zero");
    err_set(err, "the image build failed at \"%.*s\": %.600s", STEP_WIDTH, step,
            point ? point : failure);
    err_code(err, CODE_BUILD_FAILED);
    if (strstr(step, " FROM "))
        return err_hint(err, "Check SANDBOX_BASE_IMAGE, any SANDBOX_BUILDER_IMAGE, and the "
                             "engine's way to the registry. With no registry, a checkout's "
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
    buf_free(&log->message);
    buf_free(&log->line);
    buf_free(&log->step);
    buf_free(&log->failure);
    buf_free(&log->image_id);
    for (size_t i = 0; i < BUILD_TAIL_LINES; i++)
        buf_free(&log->tail[i]);
}
