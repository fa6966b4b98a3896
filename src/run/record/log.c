#include "run/record/record.h"

#include <stdio.h>
#include <unistd.h>

enum {
    TAIL_MAX = 1 << 20,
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
