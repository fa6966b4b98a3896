/* Which ports a sandbox publishes on the host's loopback. */
#include "instance/container.h"

#include "protocol/paths.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#define LOOPBACK "127.0.0.1"

struct ports publish_recorded(const struct container_info *container)
{
    struct ports ports = {.count = 0};
    OWNED char *text = container_recorded_setting(container, SET_PORTS);
    (void)ports_parse(text, strlen(text), &ports, ERR_IGNORED);
    return ports;
}

static bool suits_network(const struct ports *ports, enum network network, struct err *err)
{
    if (network == NETWORK_NONE && ports->count) {
        err_usage(err, "a sandbox with SANDBOX_NETWORK=none cannot publish port %u",
                  ports->items[0].inside);
        return err_hint(err, "Leave out -p and SANDBOX_PORTS, or set SANDBOX_NETWORK=allowlist.");
    }
    for (size_t i = 0; network == NETWORK_ALLOWLIST && i < ports->count; i++) {
        if (ports->items[i].inside != GATE_PORT)
            continue;
        err_usage(err, "port %d inside the sandbox is the gate's", GATE_PORT);
        return err_hint(err, "Have the server listen on another.");
    }
    return true;
}

bool publish_choose(const struct sandbox *sandbox, const char *flags,
                    const struct container_info *kept, struct ports *ports, struct err *err)
{
    const char *setting = sandbox->layout.config->ports;
    const char *text = flags ? flags : setting;
    enum network network = sandbox->layout.config->network;
    if (!flags && kept->state && network != NETWORK_NONE &&
        str_eq(label_of(&kept->labels, LABEL_PORTS_SETTING), setting))
        *ports = publish_recorded(kept);
    else if (!ports_parse(text, strlen(text), ports, err))
        return err_context(err, "%s", flags ? "-p" : setting_rows[SET_PORTS].name);
    return suits_network(ports, network, err);
}

static bool name_taken(const struct published_port *port, struct err *err)
{
    err_set(err, "port %u is taken on the host", port->host);
    err_code(err, CODE_PORT_TAKEN);
    return err_hint(err,
                    "End the program or sandbox that has it, or choose another, as in "
                    "`sandbox up -p %u:%u`.",
                    port->host == UINT16_MAX ? port->host - 1 : port->host + 1, port->inside);
}

static bool is_bound(in_addr_t host, unsigned port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(host)}};
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno == EADDRINUSE;
}

/* BSD lets loopback be bound beside a listener on all addresses. */
static bool is_taken(unsigned port)
{
    return is_bound(INADDR_LOOPBACK, port) || (PLATFORM_IS_MACOS && is_bound(INADDR_ANY, port));
}

static bool has_host_port(const struct ports *ports, unsigned port)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].host == port)
            return true;
    return false;
}

/* One that outlived its sandbox holds that one's ports until it is replaced. */
static bool gate_holds(const struct sandbox *sandbox, unsigned port)
{
    OWNED_CONTAINER struct container_info gate = {0};
    OWNED char *wanted = str_fmt("%u", port);
    return container_inspect(&sandbox->engine, sandbox->names.gate, &gate, ERR_IGNORED) &&
           container_is_up(&gate) && strs_has(&gate.host_ports, wanted);
}

bool publish_check_free(const struct sandbox *sandbox, const struct ports *ports,
                        const struct container_info *container, struct err *err)
{
    struct ports own = publish_recorded(container);
    for (size_t i = 0; *sandbox->engine.socket && i < ports->count; i++) {
        unsigned port = ports->items[i].host;
        if (!has_host_port(&own, port) && is_taken(port) && !gate_holds(sandbox, port))
            return name_taken(&ports->items[i], err);
    }
    return true;
}

bool publish_explain(const struct ports *ports, struct err *err)
{
    if (!strstr(err->text, "already allocated") && !strstr(err->text, "already in use"))
        return false;
    for (size_t i = 0; i < ports->count; i++) {
        OWNED char *address = str_fmt(LOOPBACK ":%u", ports->items[i].host);
        const char *found = strstr(err->text, address);
        if (found && !strspn(found + strlen(address), "0123456789"))
            return name_taken(&ports->items[i], err);
    }
    return false;
}

void publish_configure(const struct ports *ports, bool has_listeners, struct container_spec *spec)
{
    OWNED char *text = ports_text(ports);
    if (ports->count)
        strs_addf(&spec->env, VAR_PORTS "=%s", text);
    if (has_listeners)
        spec->ports = *ports;
}
