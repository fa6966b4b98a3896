#include "policy/policy.h"

#include <string.h>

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

const struct published_port *ports_find(const struct ports *ports, unsigned host)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].host == host)
            return &ports->items[i];
    return NULL;
}

void ports_drop(struct ports *ports, unsigned host)
{
    size_t kept = 0;
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].host != host)
            ports->items[kept++] = ports->items[i];
    ports->count = kept;
}

bool ports_put(struct ports *ports, struct published_port port, struct err *err)
{
    ports_drop(ports, port.host);
    if (ports->count == PORTS_MAX)
        return err_usage(err, "at most %d ports can be published", PORTS_MAX);
    size_t at = ports->count++;
    for (; at && ports->items[at - 1].host > port.host; at--)
        ports->items[at] = ports->items[at - 1];
    ports->items[at] = port;
    return true;
}

static bool insert(struct ports *ports, struct published_port port, struct err *err)
{
    const struct published_port *same = ports_find(ports, port.host);
    if (!same || same->inside == port.inside)
        return ports_put(ports, port, err);
    err_usage(err, "the host's port %u cannot lead to both %u and %u", port.host, same->inside,
              port.inside);
    return err_hint(err, "Give each a HOSTPORT of its own.");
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
