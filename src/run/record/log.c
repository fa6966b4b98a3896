#include "run/record/record.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TAIL_MAX = 1 << 20,
    SCAN_BYTES = 64 << 10,
    GAP_LENGTH = sizeof RUN_LOG_GAP - 1
};

static size_t tail_size(int64_t limit)
{
    int64_t room = (limit - GAP_LENGTH) / 2;
    return room <= 0 ? 0 : room < TAIL_MAX ? (size_t)room : TAIL_MAX;
}

int64_t run_log_head_size(int64_t limit)
{
    return tail_size(limit) ? limit - GAP_LENGTH - (int64_t)tail_size(limit) : limit;
}

static void add_to_tail(struct run_log *log, const char *bytes, size_t length)
{
    size_t wanted = tail_size(log->limit);
    buf_add_bytes(&log->tail, bytes, length);
    if (log->tail.len > 4 * wanted) /* so that few bytes are moved for each that comes */
        buf_drop(&log->tail, log->tail.len - wanted);
}

bool run_log_add(struct run_log *log, const char *bytes, size_t length)
{
    int64_t room = log->limit - log->size;
    size_t kept = room <= 0 ? 0 : (int64_t)length < room ? length : (size_t)room;
    log->size += (int64_t)length;
    if (log->size > run_log_head_size(log->limit))
        add_to_tail(log, bytes, length);
    log->is_dirty = log->size > log->limit && tail_size(log->limit);
    return fd_write_all(log->file, bytes, kept);
}

bool run_log_write_tail(struct run_log *log)
{
    if (!log->is_dirty)
        return true;
    size_t length = tail_size(log->limit);
    log->is_dirty = false;
    return lseek(log->file, run_log_head_size(log->limit), SEEK_SET) >= 0 &&
           fd_write_all(log->file, RUN_LOG_GAP, GAP_LENGTH) &&
           fd_write_all(log->file, log->tail.data + log->tail.len - length, length);
}

void run_log_close(struct run_log *log)
{
    fd_close(&log->file);
    buf_free(&log->tail);
}

static bool has_gap_at(int file, int64_t offset)
{
    OWNED_BUF struct buf text = {0};
    return fd_read_at(file, offset, GAP_LENGTH, &text) && str_eq(buf_str(&text), RUN_LOG_GAP);
}

bool log_view_open(const struct record *record, size_t which, struct log_view *view,
                   struct err *err)
{
    struct stat info;
    bool has_ended = *record_text(record, "OUTCOME");
    *view =
        (struct log_view){.file = file_open_beneath(record->folder, record_logs[which].file, err)};
    if (view->file < 0)
        return !has_ended;
    if (fstat(view->file, &info) < 0)
        return err_sys(err, "cannot read %s", record_logs[which].file);
    int64_t limit = record_count(record, "LOG_LIMIT"), head = run_log_head_size(limit);
    int64_t written = record_count(record, record_logs[which].size_name);
    bool has_tail = head < info.st_size && info.st_size == limit && has_gap_at(view->file, head);
    view->size = view->gap = view->tail = info.st_size;
    view->is_cut = has_tail || written > info.st_size;
    view->awaits_tail = has_tail && !has_ended;
    if (view->awaits_tail) {
        view->size = view->gap = view->tail = head;
    } else if (view->is_cut) {
        view->size = written;
        view->gap = has_tail ? head : info.st_size;
        view->tail = written - (has_tail ? limit - head - GAP_LENGTH : 0);
    }
    return true;
}

void log_view_close(struct log_view *view)
{
    fd_close(&view->file);
}

bool log_view_read(const struct log_view *view, int64_t from, size_t most, struct buf *out,
                   struct err *err)
{
    bool is_in_head = from < view->gap;
    int64_t left = (is_in_head ? view->gap : view->size) - from;
    int64_t offset = is_in_head ? from : view->gap + GAP_LENGTH + from - view->tail;
    return left <= 0 ||
           fd_read_at(view->file, offset, (size_t)left < most ? (size_t)left : most, out) ||
           err_sys(err, "cannot read the log");
}

int64_t log_view_last_lines(const struct log_view *view, int64_t count)
{
    int64_t end = view->size;
    while (count && end) {
        OWNED_BUF struct buf text = {0};
        if (end == view->tail)
            end = view->gap;
        int64_t least = end > view->tail ? view->tail : 0;
        int64_t from = end - least > SCAN_BYTES ? end - SCAN_BYTES : least;
        if (!log_view_read(view, from, (size_t)(end - from), &text, ERR_IGNORED))
            return from;
        for (size_t i = text.len; i--;)
            if (text.data[i] == '\n' && from + (int64_t)i + 1 < view->size && !--count)
                return from + (int64_t)i + 1;
        end = from;
    }
    return end;
}
