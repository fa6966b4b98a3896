/* A gate inside the test's own process. It allows a.test, and its upstream proxy is a listener of
 * the test's, so that nothing is resolved and nothing leaves. */
#pragma once

#include "gate/gate.h"

#include <netinet/in.h>
#include <signal.h>
#include <unistd.h>

#define RIG_PLACEHOLDER "placeholder"
#define RIG_VALUE "the-real-value"

struct rig {
    char root[32];
    struct gate gate;
    int listener;
};

static inline void rig_require(bool condition)
{
    if (!condition)
        abort();
}

static inline unsigned rig_listen(struct rig *rig)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    rig->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    rig_require(bind(rig->listener, (struct sockaddr *)&address, size) == 0 &&
                listen(rig->listener, SOMAXCONN) == 0 &&
                getsockname(rig->listener, (struct sockaddr *)&address, &size) == 0);
    return ntohs(address.sin_port);
}

static inline void rig_open(struct rig *rig)
{
    struct err err;
    (void)signal(SIGPIPE, SIG_IGN);
    *rig = (struct rig){.root = "/tmp/sandbox-gate-XXXXXX"};
    rig_require(mkdtemp(rig->root));
    OWNED char *volume = str_fmt("%s" PATH_GATE_VOLUME, rig->root);
    OWNED_FD int folder = dir_make(volume, 0700, &err);
    OWNED char *proxy = str_fmt("127.0.0.1:%u", rig_listen(rig));
    OWNED_BUF struct buf rules = {0};
    field_add(&rules, "seed", digest_text("seed").hex);
    field_add(&rules, "allow", "a.test");
    field_add(&rules, "host", "a.test:127.0.0.1");
    field_add(&rules, "http_proxy", proxy);
    field_add(&rules, "https_proxy", proxy);
    OWNED_STRS struct strs hosts = {0};
    strs_add(&hosts, "a.test:443");
    rig_require(folder >= 0 && gate_open(&rig->gate, rig->root, &err) &&
                rules_replace(&rig->gate.rules,
                              &(struct frame){FRAME_GATE_RULES, rules.data, rules.len}, &err) &&
                vault_put(&rig->gate.vault, "$KEY", RIG_PLACEHOLDER, &hosts, RIG_VALUE, &err));
}

static inline void rig_close(struct rig *rig)
{
    struct err err;
    gate_close(&rig->gate);
    fd_close(&rig->listener);
    OWNED_FD int parent = dir_open("/tmp", &err);
    rig_require(dir_remove_tree(parent, rig->root + strlen("/tmp/"), &err));
}

/* The client's end of a new connection. */
static inline int rig_connect(struct rig *rig)
{
    int ends[2];
    rig_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    client_accept(&rig->gate, ends[0]);
    return ends[1];
}

/* False once the other end has closed. */
static inline bool rig_read(int fd, struct buf *heard)
{
    char bytes[4096];
    ssize_t got;
    while ((got = read(fd, bytes, sizeof bytes)) > 0)
        buf_add_bytes(heard, bytes, (size_t)got);
    return got < 0 && fd_would_block();
}
