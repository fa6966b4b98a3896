/* The log is one stream of lines, cut into files that are named after their offsets in it. A cursor
 * is such an offset. The stream starts at the time of its creation in nanoseconds, so the cursors
 * of a log that was removed lie before the next one. */
#include "events/events.h"

#include "config/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define CURRENT "current" /* a link to the last file */
#define SUFFIX ".jsonl"

enum {
    FILE_BYTES = 8 << 20,
    FILES_KEPT = 8,
    READ_BYTES = 256 << 10,
};

/* By the workspace's path as a run's record has it. */
static char *log_path(const char *workspace)
{
    OWNED char *state = state_folder();
    OWNED_BUF struct buf text = {0};
    buf_add_printable_lines(&text, workspace, strlen(workspace));
    return str_fmt("%s/events/%s", state, state_key(buf_str(&text)).text);
}

int events_lock(const char *workspace, struct err *err)
{
    OWNED char *path = log_path(workspace);
    OWNED_FD int log = dir_open(path, err);
    if (log < 0)
        log = dir_make(path, 0700, err);
    while (log >= 0 && flock(log, LOCK_EX) < 0) {
        if (errno != EINTR) {
            err_sys(err, "cannot lock %s", path);
            return -1;
        }
    }
    return fd_move(&log);
}

static void list_files(int log, struct strs *files)
{
    OWNED_STRS struct strs names = {0};
    (void)dir_list(log, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++)
        if (str_ends(names.items[i], SUFFIX))
            strs_add(files, names.items[i]);
}

static int64_t start_of(const char *name)
{
    return strtoll(name, NULL, 10);
}

/* Makes CURRENT a file with room. After a kill at any point, the next call finishes the job. */
static bool rotate(int log, struct err *err)
{
    OWNED_STRS struct strs files = {0};
    struct stat last = {0};
    list_files(log, &files);
    int64_t start = files.count ? start_of(files.items[files.count - 1]) : clock_wall_us() * 1000;
    if (files.count && fstatat(log, files.items[files.count - 1], &last, 0) < 0)
        return err_sys(err, "cannot read the log of events");
    if (last.st_size >= FILE_BYTES)
        start += last.st_size;
    OWNED char *name = str_fmt("%019lld" SUFFIX, (long long)start);
    OWNED_FD int file = file_open_or_create(log, name, O_WRONLY, 0600);
    unlinkat(log, CURRENT, 0);
    if (file < 0 || symlinkat(name, log, CURRENT) < 0)
        return err_sys(err, "cannot start a file for the log of events");
    for (size_t i = 0; i + FILES_KEPT < files.count; i++)
        unlinkat(log, files.items[i], 0);
    return file_sync(log, "the log of events", err);
}

static int open_current(int log, struct stat *info)
{
    OWNED_FD int file = openat(log, CURRENT, O_RDWR | O_APPEND | O_CLOEXEC);
    return file >= 0 && fstat(file, info) == 0 && info->st_size < FILE_BYTES ? fd_move(&file) : -1;
}

bool events_append(int log, const char *type, const char *id, json_t *facts, struct err *err)
{
    OWNED_JSON json_t *event = json_pack("{s:s,s:s,s:o}", "time", clock_iso(clock_wall_us()).text,
                                         "type", type, "id", json_text(id));
    json_object_update_missing_new(event, facts);
    struct stat info;
    OWNED_FD int file = open_current(log, &info);
    if (file < 0 && !rotate(log, err))
        return false;
    if (file < 0 && (file = open_current(log, &info)) < 0)
        return err_sys(err, "cannot open the log of events");
    OWNED_BUF struct buf line = {0};
    char last = '\n';
    /* A full disk or a power failure may have left half a line. */
    if (info.st_size && (pread(file, &last, 1, info.st_size - 1) != 1 || last != '\n'))
        buf_add_char(&line, '\n');
    buf_add_json(&line, event, JSON_COMPACT);
    buf_add_char(&line, '\n');
    return fd_write_all(file, line.data, line.len) ||
           err_sys(err, "cannot add %s to the log of events", type);
}

bool events_have(int log, const char *type, const char *id)
{
    OWNED char *wanted = str_fmt("Z\",\"type\":\"%s\",\"id\":\"%s\"", type, id);
    OWNED_STRS struct strs files = {0};
    list_files(log, &files);
    for (size_t i = files.count; i--;) {
        OWNED_BUF struct buf text = {0};
        if (file_read_beneath(log, files.items[i], &text, ERR_IGNORED) &&
            memmem(buf_str(&text), text.len, wanted, strlen(wanted)))
            return true;
    }
    return false;
}

void events_add(const char *workspace, const char *type, const char *id, json_t *facts)
{
    struct err err;
    OWNED_JSON json_t *owned = facts;
    OWNED_FD int log = events_lock(workspace, &err);
    bool ok = log >= 0 && events_append(log, type, id, json_incref(owned), &err);
    fd_close(&log);
    if (!ok)
        log_warning("%s", err.text);
}

/* The part of the log that is in one file. */
struct part {
    int file;
    int64_t first; /* of the whole log */
    int64_t start, end;
    bool is_last;
};

static void part_close(struct part *part)
{
    fd_close(&part->file);
}

static bool open_part(const char *workspace, int64_t cursor, struct part *part, struct err *err)
{
    OWNED_FD int log = events_lock(workspace, err);
    OWNED_STRS struct strs files = {0};
    struct stat info;
    if (log < 0 || (!file_exists(log, CURRENT) && !rotate(log, err)))
        return false;
    list_files(log, &files);
    if (!files.count)
        return rotate(log, err) && err_set(err, "the log of events was removed meanwhile");
    size_t at = files.count - 1;
    while (at && start_of(files.items[at]) > cursor)
        at--;
    part->file = file_open_beneath(log, files.items[at], err);
    if (part->file < 0)
        return false;
    if (fstat(part->file, &info) < 0)
        return err_sys(err, "cannot read the log of events");
    part->first = start_of(files.items[0]);
    part->start = start_of(files.items[at]);
    part->is_last = at == files.count - 1;
    part->end = part->is_last ? part->start + info.st_size : start_of(files.items[at + 1]);
    return true;
}

static bool show_at(json_t *event, int64_t cursor, events_show *show, struct err *err)
{
    OWNED_JSON json_t *whole =
        json_pack("{s:o}", "cursor", json_sprintf("%019lld", (long long)cursor));
    json_object_update(whole, event);
    return show(whole, err);
}

static bool show_trimmed(int64_t from, int64_t to, events_show *show, struct err *err)
{
    OWNED_JSON json_t *event =
        json_pack("{s:s,s:s,s:o}", "time", clock_iso(clock_wall_us()).text, "type", EVENT_TRIMMED,
                  "id", json_sprintf("%019lld", (long long)from));
    log_warning("the log was trimmed past your cursor, so events are missing; `sandbox runs list` "
                "and `sandbox scratch list` show how things stand");
    return show_at(event, to, show, err);
}

static bool check_cursor(const struct part *part, int64_t cursor, struct err *err)
{
    char before = '\n';
    if (cursor <= part->end && cursor > part->start &&
        pread(part->file, &before, 1, cursor - part->start - 1) < 0)
        return err_sys(err, "cannot read the log of events");
    if (cursor <= part->end && before == '\n')
        return true;
    err_usage(err, "%lld is no cursor of this workspace's events", (long long)cursor);
    return err_hint(err, "Give the `cursor` of an event that `sandbox events` printed here.");
}

/* Writers do not wait for the disk. A reader does, so that no power failure undoes what it saw. */
static bool read_part(const struct part *part, int64_t *cursor, events_show *show, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    if (*cursor < part->end && !file_sync(part->file, "the log of events", err))
        return false;
    for (int64_t at = *cursor; at < part->end; at += READ_BYTES) {
        size_t length = part->end - at < READ_BYTES ? (size_t)(part->end - at) : READ_BYTES,
               used = 0;
        if (!fd_read_at(part->file, at - part->start, length, &text))
            return err_sys(err, "cannot read the log of events");
        for (const char *end; (end = memchr(buf_str(&text) + used, '\n', text.len - used));) {
            size_t size = (size_t)(end + 1 - text.data) - used;
            OWNED_JSON json_t *event = json_loadb(text.data + used, size, 0, NULL);
            used += size;
            *cursor += (int64_t)size;
            if (json_is_object(event) && !show_at(event, *cursor, show, err))
                return false;
        }
        buf_drop(&text, used);
    }
    return true;
}

bool events_read(const char *workspace, int64_t *cursor, events_show *show, struct err *err)
{
    for (;;) {
        CLEANUP(part_close) struct part part = {.file = -1};
        if (!open_part(workspace, *cursor, &part, err))
            return false;
        if (*cursor && *cursor < part.first && !show_trimmed(*cursor, part.first, show, err))
            return false;
        if (*cursor < part.first)
            *cursor = part.first;
        if (!check_cursor(&part, *cursor, err) || !read_part(&part, cursor, show, err))
            return false;
        if (part.is_last)
            return true;
        *cursor = part.end;
    }
}

void events_delete(const char *workspace)
{
    OWNED char *path = log_path(workspace);
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_open(parent, ERR_IGNORED);
    if (folder >= 0)
        (void)dir_remove_tree(folder, path_name(path), ERR_IGNORED);
}
