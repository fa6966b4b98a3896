#include "gate/gate.h"

#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_require_features(config, EV_FEATURE_ET);
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

bool gate_open(struct gate *gate, const char *root, struct err *err)
{
    *gate = (struct gate){.root = root, .timeouts = TIMEOUTS_DEFAULT, .base = new_base()};
    if (!gate->base || sodium_init() < 0)
        return err_sys(err, "cannot start the gate's libraries");
    OWNED char *volume = str_fmt("%s" PATH_GATE_VOLUME, root);
    return access_log_open(&gate->access_log, volume, err) &&
           resolver_open(&gate->resolver, gate->base, err);
}

void gate_close(struct gate *gate)
{
    clients_end(gate);
    resolver_close(&gate->resolver);
    access_log_close(&gate->access_log);
    refusals_free(&gate->refusals);
    tls_contexts_free(&gate->tls);
    vault_free(&gate->vault);
    rules_free(&gate->rules);
    event_base_free(gate->base);
}

struct event *gate_listen(struct gate *gate, const char *socket_path, mode_t mode,
                          event_callback_fn ready, struct err *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    OWNED char *path = str_fmt("%s%s", gate->root, socket_path);
    if (strlen(path) >= sizeof address.sun_path) {
        err_set(err, "%s is too long a path for a socket", path);
        return NULL;
    }
    memcpy(address.sun_path, path, strlen(path));
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlink(address.sun_path);
    struct event *event = NULL;
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(address.sun_path, mode) == 0 && listen(fd, SOMAXCONN) == 0)
        event = event_new(gate->base, fd, EV_READ | EV_PERSIST, ready, gate);
    if (!event || event_add(event, NULL) < 0) {
        err_sys(err, "cannot listen at %s", address.sun_path);
        return NULL;
    }
    (void)fd_move(&fd);
    return event;
}

void event_discard(struct event **event)
{
    if (!*event)
        return;
    int fd = event_get_fd(*event);
    event_free(*event);
    fd_close(&fd);
    *event = NULL;
}
