/* Which ports listen, and telling the user of a new one. */
#include "entrypoint/ports/ports.h"

#include "entrypoint/egress/egress.h"
#include "protocol/paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STATE_LISTEN "0A"
/* As /proc/net/tcp spells any address, 127.0.0.1 and ::1, on a little-endian machine. */
#define REACHABLE                                                                           \
    " 00000000 0100007F 00000000000000000000000000000000 00000000000000000000000001000000 " \
    "0000000000000000FFFF00000100007F "

enum {
    NOTICES_AT_ONCE = 5,
    FIRST_USER_PORT = 1024,
    HOST_PORT_OFFSET = 8000 /* for a lower one, which the host's user may not bind */
};

static bool has_port(const struct port_set *set, uint16_t port)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i] == port)
            return true;
    return false;
}

/* The kernel lists the listeners first. */
static void read_table(const char *path, struct port_set *set)
{
    FILE *table = fopen(path, "re");
    char line[256];
    for (bool is_title = true; table && fgets(line, sizeof line, table); is_title = false) {
        OWNED_STRS struct strs columns = {0};
        strs_split(&columns, line, " :");
        if (is_title)
            continue;
        if (columns.count < 6 || !str_eq(columns.items[5], STATE_LISTEN) || set->count == PORTS_MAX)
            break;
        OWNED char *address = str_fmt(" %s ", columns.items[1]);
        uint16_t port = (uint16_t)strtoul(columns.items[2], NULL, 16);
        if (strstr(REACHABLE, address) && !has_port(set, port) &&
            !(port == GATE_PORT && handoff_is_expected()))
            set->items[set->count++] = port;
    }
    if (table)
        (void)fclose(table);
}

static struct port_set find_listening(void)
{
    struct port_set set = {.count = 0};
    read_table("/proc/net/tcp", &set);
    read_table("/proc/net/tcp6", &set);
    return set;
}

void ports_serve(struct conn *conn, const struct frame *request)
{
    OWNED_STRS struct strs forwarded = {0};
    OWNED_BUF struct buf reply = {0};
    struct port_set listening = find_listening();
    field_all(request, "port", &forwarded);
    for (size_t i = 0; i < forwarded.count; i++)
        (void)state_claim_port((uint16_t)strtoul(forwarded.items[i], NULL, 10));
    for (size_t i = 0; i < listening.count; i++)
        field_add_count(&reply, "listening", listening.items[i]);
    conn_queue(conn, FRAME_DONE, &reply);
}

static void notify(int terminal, uint16_t port)
{
    const char *id = getenv(VAR_SCRATCH_ID);
    unsigned host = port < FIRST_USER_PORT ? port + HOST_PORT_OFFSET : port;
    OWNED char *item = host == port ? str_fmt("%u", port) : str_fmt("%u:%u", host, port);
    OWNED char *line = str_fmt("\r\nsandbox: port %u is listening; for http://localhost:%u, run on "
                               "the host: sandbox ports add %s%s%s%s\r\n",
                               port, host,
                               id                            ? "--in "
                               : user_account()->is_of_image ? "--devcontainer "
                                                             : "",
                               id ? id : "", id ? " " : "", item);
    if (write(terminal, line, strlen(line)) < 0) /* its output is stopped, which must not stop us */
        return;
}

void port_watch_check(struct port_watch *watch, bool is_session)
{
    struct port_set now = find_listening();
    OWNED_FD int terminal = -1;
    size_t said = 0;
    for (size_t i = 0; i < now.count && said < NOTICES_AT_ONCE; i++) {
        if (!has_port(&watch->before, now.items[i]) || state_port_is_claimed(now.items[i]))
            continue;
        if (terminal < 0 && (terminal = shell_terminal_open(is_session)) < 0)
            break;
        if (state_claim_port(now.items[i]))
            notify(terminal, now.items[i]);
        said++;
    }
    watch->before = now;
}
