#include "policy/policy.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_LISTENER = 61000 /* just above the ports that Linux picks for connections */
};

static bool parse_port(const char *bytes, size_t length, unsigned *port)
{
    OWNED char *text = str_ndup(bytes, length);
    int64_t number = 0;
    bool valid = parse_count(text, UINT16_MAX, &number) && number;
    *port = (unsigned)number;
    return valid;
}

static bool parse_item(const char *item, struct published_port *port, struct err *err)
{
    size_t length = strcspn(item, ":");
    const char *inside = item[length] ? item + length + 1 : item;
    if (parse_port(item, length, &port->host) && parse_port(inside, strlen(inside), &port->inside))
        return true;
    err_usage(err, "\"%.120s\" is not a port", item);
    return err_hint(err, "Give PORT or HOSTPORT:PORT, each from 1 to 65535, such as 3000 or "
                         "8080:3000. Ports are TCP, and on the host's loopback only.");
}

bool ports_check_item(char *item, struct err *err)
{
    return parse_item(item, &(struct published_port){0}, err);
}

static bool insert(struct ports *ports, struct published_port port, struct err *err)
{
    struct published_port *at = ports->items, *end = at + ports->count;
    while (at < end && at->host < port.host)
        at++;
    if (at < end && at->host == port.host) {
        if (at->inside == port.inside)
            return true;
        err_usage(err, "the host's port %u cannot lead to both %u and %u", port.host, at->inside,
                  port.inside);
        return err_hint(err, "Give each a HOSTPORT of its own.");
    }
    if (ports->count == PORTS_MAX)
        return err_usage(err, "at most %d ports can be published", PORTS_MAX);
    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    *at = port;
    ports->count++;
    return true;
}

static bool is_served(const struct ports *ports, unsigned port)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].inside == port)
            return true;
    return false;
}

bool ports_parse(const char *bytes, size_t length, struct ports *ports, struct err *err)
{
    OWNED char *text = str_ndup(bytes, length);
    OWNED_STRS struct strs items = {0};
    strs_split(&items, text, ", \t\n");
    struct ports parsed = {.count = 0};
    for (size_t i = 0; i < items.count; i++) {
        struct published_port port = {0};
        if (!parse_item(items.items[i], &port, err) || !insert(&parsed, port, err))
            return false;
    }
    for (unsigned i = 0, listen_port = FIRST_LISTENER; i < parsed.count; listen_port++)
        if (!is_served(&parsed, listen_port))
            parsed.items[i++].listen_port = listen_port;
    *ports = parsed;
    return true;
}

char *ports_text(const struct ports *ports)
{
    struct buf text = {0};
    for (size_t i = 0; i < ports->count; i++)
        buf_addf(&text, "%s%u:%u", i ? " " : "", ports->items[i].host, ports->items[i].inside);
    return buf_take(&text);
}

bool ports_is_neighbour(const char *routes, uint32_t peer, uint32_t own)
{
    enum {
        DESTINATION = 1,
        GATEWAY = 2,
        MASK = 7
    };
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, routes, "\n");
    bool is_on_link = false;
    for (size_t i = 1; i < lines.count; i++) {
        OWNED_STRS struct strs columns = {0};
        strs_split(&columns, lines.items[i], " \t");
        if (columns.count <= MASK)
            continue;
        unsigned long gateway = strtoul(columns.items[GATEWAY], NULL, 16);
        unsigned long mask = strtoul(columns.items[MASK], NULL, 16);
        if (gateway == peer)
            return false;
        is_on_link |=
            !gateway && mask && (peer & mask) == strtoul(columns.items[DESTINATION], NULL, 16);
    }
    return is_on_link && peer != own;
}
