#include "entrypoint/egress/refusals.h"

#include "base/fd.h"
#include "base/json.h"
#include "entrypoint/egress/handoff.h"
#include "protocol/gate.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GATE_LOG PATH_GATE_HANDOFF "/" GATE_LOG_NAME

enum {
    REPORTED_MAX = 3,
    READ_MAX = 4 << 20
};

int64_t refusals_log_offset(void)
{
    struct stat info;
    return handoff_is_expected() && stat(GATE_LOG, &info) == 0 ? info.st_size : -1;
}

void refusals_report(struct conn *conn, int64_t mark)
{
    OWNED_FD int log = mark < 0 ? -1 : open(GATE_LOG, O_RDONLY | O_CLOEXEC);
    OWNED_BUF struct buf text = BUF_CAPPED(READ_MAX);
    if (log < 0 || lseek(log, refusals_log_offset() < mark ? 0 : mark, SEEK_SET) < 0 ||
        !fd_read_all(log, &text))
        return;
    OWNED_STRS struct strs lines = {0};
    OWNED_STRS struct strs reported = {0};
    OWNED_BUF struct buf note = {0};
    buf_add(&note, "the gate refused this while the command ran:");
    strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count && reported.count < REPORTED_MAX; i++) {
        OWNED_JSON json_t *line = json_loads(lines.items[i], 0, NULL);
        const char *host = json_text_at(line, "host");
        if (!str_eq(json_text_at(line, "decision"), "refused") || strs_has(&reported, host))
            continue;
        strs_add(&reported, host);
        const char *path = json_text_at(line, "path"), *reason = json_text_at(line, "reason");
        bool names_host = strstr(reason, host);
        buf_addf(&note, " %s%.200s%s%s", names_host ? "" : host, names_host ? "" : path,
                 names_host ? "" : ": ", reason);
    }
    if (reported.count)
        conn_queue(conn, FRAME_NOTE, &note);
}
