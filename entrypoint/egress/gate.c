/* Hands the gate its port, trusts its CA, and reports what it refused. */
#include "entrypoint/egress/egress.h"

#include "base/platform.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    GATE_TIMEOUT_MS = 10000,
    BUNDLE_MAX = 16 << 20,
    REPORTED_MAX = 3,
    READ_MAX = 4 << 20,
};

bool handoff_is_expected(void)
{
    return str_eq(getenv(VAR_NETWORK), network_name(NETWORK_ALLOWLIST));
}

/* With SO_REUSEADDR, only a socket that listens is in the way. */
static int bind_port(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(GATE_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_move(&fd);
}

bool handoff_is_open(void)
{
    OWNED_FD int fd = bind_port();
    return fd < 0 && errno == EADDRINUSE;
}

static bool send_listener(int handoff, int listener)
{
    char byte;
    return platform_send_fd(handoff, HANDOFF_PROXY, listener) &&
           poll(&(struct pollfd){.fd = handoff, .events = POLLIN}, 1, GATE_TIMEOUT_MS) == 1 &&
           read(handoff, &byte, 1) == 1 && byte == HANDOFF_ACCEPTED;
}

bool handoff_open(bool gate_has_one, struct err *err)
{
    OWNED_FD int listener = bind_port();
    if (listener < 0 && errno == EADDRINUSE && gate_has_one)
        return true;
    if (listener < 0 || listen(listener, SOMAXCONN) < 0) {
        err_sys(err, "cannot open the gate's port, %d, inside the sandbox", GATE_PORT);
        err_code(err, CODE_NEEDS_RECREATE);
        return err_hint(err, "End the process that has it, or run `sandbox up --recreate`.");
    }
    OWNED_FD int handoff = platform_connect_nofollow(PATH_GATE_HANDOFF "/" HANDOFF_SOCKET_NAME);
    if (handoff >= 0 && send_listener(handoff, listener))
        return true;
    err_set(err, "the gate does not answer the sandbox");
    err_code(err, CODE_NOT_RUNNING);
    return err_hint(err, "Try again, or start afresh with `sandbox up --recreate`.");
}

void handoff_stop_gate(void)
{
    OWNED_FD int handoff = platform_connect_nofollow(PATH_GATE_HANDOFF "/" HANDOFF_SOCKET_NAME);
    if (handoff >= 0 && send(handoff, &(char){HANDOFF_STOP}, 1, MSG_NOSIGNAL) == 1)
        poll(&(struct pollfd){.fd = handoff, .events = POLLIN}, 1, GATE_TIMEOUT_MS);
}

/* From here update-ca-certificates puts it back. Running that ourselves would take a second. */
#define GATE_CA_FILE "/usr/local/share/ca-certificates/sandbox-gate.crt"
#define JAVA_TRUST_STORE "/usr/local/share/sandbox-java/jssecacerts" /* made at each set-up */

static bool write_system_file(const char *path, const struct buf *content, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_make(parent, 0755, err);
    return folder >= 0 && file_publish(folder, path_name(path), content, 0644, err);
}

bool ca_trust_install(const char *certificate, struct err *err)
{
    struct err absent;
    OWNED_BUF struct buf before = BUF_CAPPED(BUNDLE_MAX);
    OWNED_BUF struct buf earlier = BUF_CAPPED(BUNDLE_MAX);
    OWNED_BUF struct buf after = {0};
    OWNED_BUF struct buf own = {0};
    (void)file_read(PATH_CA_BUNDLE, &before, &absent);
    (void)file_read(GATE_CA_FILE, &earlier, &absent);
    const char *bundle = buf_str(&before);
    if (strstr(bundle, certificate))
        return true;
    const char *old = earlier.len ? strstr(bundle, earlier.data) : NULL;
    buf_add(&own, certificate);
    buf_add(&after, certificate);
    buf_add_bytes(&after, bundle, old ? (size_t)(old - bundle) : before.len);
    buf_add(&after, old ? old + earlier.len : "");
    return (write_system_file(PATH_CA_BUNDLE, &after, err) &&
            write_system_file(GATE_CA_FILE, &own, err)) ||
           err_context(err, "trusting the gate's certificate authority");
}

bool ca_trust_remove(struct err *err)
{
    OWNED_BUF struct buf bundle = BUF_CAPPED(BUNDLE_MAX);
    OWNED_BUF struct buf own = BUF_CAPPED(BUNDLE_MAX);
    OWNED_BUF struct buf rest = {0};
    (void)file_read(PATH_CA_BUNDLE, &bundle, ERR_IGNORED);
    (void)file_read(GATE_CA_FILE, &own, ERR_IGNORED);
    (void)unlink(GATE_CA_FILE);
    (void)unlink(JAVA_TRUST_STORE);
    const char *found = own.len ? strstr(buf_str(&bundle), own.data) : NULL;
    if (!found)
        return true;
    buf_add_bytes(&rest, bundle.data, (size_t)(found - bundle.data));
    buf_add(&rest, found + own.len);
    return write_system_file(PATH_CA_BUNDLE, &rest, err);
}

#define GATE_LOG PATH_GATE_HANDOFF "/" GATE_LOG_NAME

int64_t refusals_log_offset(void)
{
    struct stat info;
    return handoff_is_expected() && stat(GATE_LOG, &info) == 0 ? info.st_size : -1;
}

void refusals_report(struct conn *conn, int64_t offset)
{
    OWNED_FD int log = offset < 0 ? -1 : open(GATE_LOG, O_RDONLY | O_CLOEXEC);
    OWNED_BUF struct buf text = BUF_CAPPED(READ_MAX);
    if (log < 0 || lseek(log, refusals_log_offset() < offset ? 0 : offset, SEEK_SET) < 0 ||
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
