/* Connecting upstream: the upstream proxy, and the steps of a dial. */
#include "gate/client.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    HTTP_PORT = 80,
    RETRY_LOOKUP_MS = 20,
    /* Behind a proxy, the local resolver may never answer for an outside name. */
    RESOLVER_DOWN_AFTER_MS = 1000,
    RESOLVER_DOWN_FOR_MS = 60000,
    PROXY_WANTS_CREDENTIALS = 407,
};

#define SCHEME "http://"

static struct secret *basic_credentials(const char *user, size_t length)
{
    OWNED_BUF struct buf pair = {0};
    OWNED_BUF struct buf encoded = {0};
    (void)url_decode(user, length, &pair);
    if (!memchr(user, ':', length))
        buf_add_char(&pair, ':');
    buf_add_base64(&encoded, pair.data, pair.len);
    return secret_from(encoded.data, encoded.len);
}

static bool load_proxy(struct upstream_proxy *proxy, const char *variable, const char *url,
                       struct err *err)
{
    if (!*url)
        return true;
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
        url += strlen(SCHEME);
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : url;
    if (strstr(url, "://") || !authority_parse(host, strcspn(host, "/"), HTTP_PORT, &proxy->at)) {
        err_set(err, "the gate cannot use the proxy that %s names", variable);
        return err_hint(err, "Give it as http://[USER:PASSWORD@]HOST:PORT, or unset it.");
    }
    proxy->is_set = true;
    if (at)
        proxy->credentials = basic_credentials(url, (size_t)(at - url));
    return true;
}

bool upstream_proxies_load(struct upstream_proxies *proxies, const char *http, const char *https,
                           const char *no_proxy, struct err *err)
{
    proxies->no_proxy = str_dup(no_proxy);
    return load_proxy(&proxies->http, "http_proxy", http, err) &&
           load_proxy(&proxies->https, "https_proxy", https, err);
}

void upstream_proxies_free(struct upstream_proxies *proxies)
{
    secret_free(&proxies->http.credentials);
    secret_free(&proxies->https.credentials);
    free(proxies->no_proxy);
    *proxies = (struct upstream_proxies){0};
}

/* NULL for a target that is reached directly. */
static const struct upstream_proxy *upstream_proxy_for(const struct upstream_proxies *proxies,
                                                       const struct authority *target,
                                                       bool is_plain)
{
    const struct upstream_proxy *proxy = is_plain ? &proxies->http : &proxies->https;
    return proxy->is_set && !egress_bypasses_proxy(proxies->no_proxy, target) ? proxy : NULL;
}

void buf_add_proxy_credentials(struct buf *out, const struct upstream_proxy *proxy,
                               const struct authority *reached)
{
    if (!proxy->credentials || !authority_equal(&proxy->at, reached))
        return;
    buf_add(out, "Proxy-Authorization: Basic ");
    buf_add(out, secret_open(proxy->credentials));
    secret_close(proxy->credentials);
    buf_add(out, "\r\n");
}

void dial_begin(struct dial *dial, struct gate *gate, const struct authority *target,
                enum dial_kind kind, const struct waker *waker)
{
    const struct upstream_proxy *proxy =
        upstream_proxy_for(&gate->rules.proxies, target, kind == DIAL_PLAIN);
    *dial = (struct dial){
        .gate = gate, .waker = *waker, .kind = kind, .target = *target, .started = clock_ms()};
    dial->by_proxy = proxy;
    dial->trusts_proxy = proxy && egress_judge(&gate->rules.egress, target) != EGRESS_IF_PUBLIC;
    if (proxy)
        dial->proxy = proxy->at;
}

void dial_end(struct dial *dial)
{
    lookup_end(&dial->lookup);
    message_free(&dial->proxy_reply);
    buf_free(&dial->why);
    *dial = (struct dial){0};
}

static enum progress fail(struct dial *dial, const char *verb, const char *cause)
{
    bool at_proxy =
        dial->by_proxy && dial->stage != DIAL_RESOLVING && dial->stage != DIAL_HANDSHAKING;
    buf_addf(&dial->why, "The gate cannot %s %s", verb, at_proxy ? "the upstream proxy " : "");
    buf_add_authority(&dial->why, at_proxy ? &dial->proxy : &dial->target);
    buf_addf(&dial->why, ": %s.", cause);
    return PROGRESS_FAILED;
}

void dial_time_out(struct dial *dial)
{
    fail(dial, dial->stage < DIAL_CONNECTING ? "resolve" : "reach", "no answer in time");
}

static enum progress enter_stage(struct dial *dial, enum dial_stage stage)
{
    lookup_end(&dial->lookup);
    dial->stage = stage;
    dial->wake_at = 0;
    return PROGRESS_DONE;
}

static void find_mapped(const struct strs *hosts, const char *name, struct addresses *found)
{
    for (size_t i = 0; i < hosts->count && found->count < ADDRESSES_MAX; i++) {
        const char *item = hosts->items[i];
        size_t length = strcspn(item, ":");
        struct authority mapped;
        if (item[length] && authority_parse(item, length, 0, &mapped) && str_eq(mapped.host, name))
            found->count += address_parse(item + length + 1, &found->items[found->count]);
    }
}

static enum progress find(struct dial *dial, const struct authority *name, bool ask,
                          struct addresses *found)
{
    *found = (struct addresses){.items = {name->address}, .count = name->is_address};
    if (!name->is_address)
        find_mapped(&dial->gate->rules.lists.hosts, name->host, found);
    if (found->count || !ask)
        return found->count ? PROGRESS_DONE : PROGRESS_FAILED;
    if (!dial->lookup)
        dial->lookup = lookup_start(&dial->gate->resolver, name->host, &dial->waker);
    dial->wake_at = dial->lookup ? 0 : clock_ms() + RETRY_LOOKUP_MS;
    return dial->lookup ? lookup_result(dial->lookup, found, &dial->cause) : PROGRESS_WAITING;
}

/* A proxy picks among the addresses by itself, so there all of them must pass. */
static bool check_addresses(struct dial *dial, const struct addresses *found)
{
    OWNED_BUF struct buf why = {0};
    for (size_t i = 0; i < found->count; i++)
        if (egress_allows_address(&dial->gate->rules.egress, &dial->target, &found->items[i],
                                  why.len ? NULL : &why))
            dial->allowed.items[dial->allowed.count++] = found->items[i];
    dial->refused = dial->by_proxy ? dial->allowed.count < found->count : !dial->allowed.count;
    if (dial->refused)
        buf_add(&dial->why, buf_str(&why));
    return !dial->refused;
}

static enum progress resolve(struct dial *dial)
{
    struct addresses found;
    enum progress progress = find(dial, &dial->target, true, &found);
    if (progress != PROGRESS_DONE)
        return progress == PROGRESS_FAILED ? fail(dial, "resolve", dial->cause) : progress;
    if (!check_addresses(dial, &found))
        return PROGRESS_FAILED;
    dial->candidates = dial->allowed;
    return enter_stage(dial, dial->by_proxy ? DIAL_RESOLVING_PROXY : DIAL_CONNECTING);
}

/* A name that does not resolve here is left to the proxy, which may know the company's own. So
 * this is not for one that has to be public. */
static enum progress resolve_before_proxy(struct dial *dial)
{
    struct addresses found;
    int64_t now = clock_ms(), give_up_at = dial->started + RESOLVER_DOWN_AFTER_MS;
    bool ask = dial->lookup || now >= dial->gate->resolver_down_until;
    if (find(dial, &dial->target, ask, &found) == PROGRESS_WAITING) {
        if (now < give_up_at) {
            dial->wake_at = dial->wake_at ? dial->wake_at : give_up_at;
            return PROGRESS_WAITING;
        }
        dial->gate->resolver_down_until = now + RESOLVER_DOWN_FOR_MS;
    }
    return check_addresses(dial, &found) ? enter_stage(dial, DIAL_RESOLVING_PROXY)
                                         : PROGRESS_FAILED;
}

/* The user named the proxy, so the address rule does not apply to it. */
static enum progress resolve_proxy(struct dial *dial)
{
    enum progress progress = find(dial, &dial->proxy, true, &dial->candidates);
    if (progress == PROGRESS_FAILED)
        return fail(dial, "resolve", dial->cause);
    return progress == PROGRESS_DONE ? enter_stage(dial, DIAL_CONNECTING) : progress;
}

static int start_connecting(const struct address *address, unsigned port)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port};
    memcpy(&v4.sin_addr, address->bytes + ADDRESS_V4_AT / 8, sizeof v4.sin_addr);
    memcpy(&v6.sin6_addr, address->bytes, sizeof v6.sin6_addr);
    bool is_v4 = address_is_v4(address);
    OWNED_FD int fd =
        socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    int result = is_v4 ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                       : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    return result == 0 || errno == EINPROGRESS ? fd_move(&fd) : -1;
}

/* 0 once connected, EINPROGRESS until then, or why it failed. */
static int connection_state(const struct dial *dial, int fd)
{
    int error = 0;
    socklen_t size = sizeof error;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) <= 0)
        return clock_left_ms(dial->wake_at) == 0 ? ETIMEDOUT : EINPROGRESS;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

static enum progress start_tls(struct dial *dial, struct peer *upstream)
{
    if (dial->kind != DIAL_TLS)
        return enter_stage(dial, DIAL_CONNECTED);
    enter_stage(dial, DIAL_HANDSHAKING);
    SSL *tls = tls_for_server(&dial->gate->tls, &dial->target);
    if (!tls)
        return fail(dial, "verify", "the image's CA certificates cannot be read");
    peer_start_tls(upstream, tls);
    return PROGRESS_DONE;
}

static enum progress ask_proxy(struct dial *dial, struct peer *upstream)
{
    OWNED_BUF struct buf target = {0};
    buf_add_authority(&target, &dial->target);
    buf_addf(&upstream->out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target.data, target.data);
    buf_add_proxy_credentials(&upstream->out, &dial->gate->rules.proxies.https, &dial->proxy);
    buf_add(&upstream->out, "\r\n");
    message_begin(&dial->proxy_reply, HTTP_RESPONSE);
    return enter_stage(dial, DIAL_ASKING_PROXY);
}

static enum progress connect_in_turn(struct dial *dial, struct peer *upstream)
{
    if (upstream->fd < 0) {
        if (dial->tried == dial->candidates.count) {
            resolver_forget(&dial->gate->resolver,
                            dial->by_proxy ? dial->proxy.host : dial->target.host);
            return fail(dial, "reach", dial->cause);
        }
        int fd = start_connecting(&dial->candidates.items[dial->tried++],
                                  dial->by_proxy ? dial->proxy.port : dial->target.port);
        if (fd < 0) {
            dial->cause = strerror(errno);
            return PROGRESS_DONE;
        }
        peer_open(upstream, fd, &dial->waker);
        dial->wake_at =
            dial->tried < dial->candidates.count ? clock_ms() + dial->gate->timeouts.address : 0;
    }
    int error = connection_state(dial, upstream->fd);
    if (!error)
        return dial->by_proxy && dial->kind != DIAL_PLAIN ? ask_proxy(dial, upstream)
                                                          : start_tls(dial, upstream);
    if (error == EINPROGRESS)
        return PROGRESS_WAITING;
    dial->cause = strerror(error);
    peer_close(upstream);
    return PROGRESS_DONE;
}

/* The proxy's own page is not passed on: some quote the request, with its password. */
void buf_add_proxy_refusal(struct buf *why, const struct dial *dial, int status)
{
    buf_add(why, "The upstream proxy ");
    buf_add_authority(why, &dial->proxy);
    buf_addf(why, " answered %d for ", status);
    buf_add_authority(why, &dial->target);
    buf_add(why, status == PROXY_WANTS_CREDENTIALS
                     ? ". Check the user and password in the host's proxy variables."
                     : ".");
}

static enum progress read_proxy_reply(struct dial *dial, struct peer *upstream)
{
    struct message *reply = &dial->proxy_reply;
    peer_flush(upstream);
    bool moved = peer_fill(upstream);
    enum progress progress = message_read_head(reply, &upstream->in);
    if (progress == PROGRESS_FAILED || (progress == PROGRESS_WAITING && upstream->ended))
        return fail(dial, "use", reply->fault ? reply->fault : "the connection closed");
    if (progress == PROGRESS_WAITING)
        return moved ? PROGRESS_DONE : PROGRESS_WAITING;
    if (reply->status / 100 == 2)
        return start_tls(dial, upstream);
    buf_add_proxy_refusal(&dial->why, dial, reply->status);
    return PROGRESS_FAILED;
}

static enum progress handshake(struct dial *dial, struct peer *upstream)
{
    enum progress progress = peer_handshake(upstream, &dial->cause);
    if (progress != PROGRESS_FAILED)
        return progress == PROGRESS_DONE ? enter_stage(dial, DIAL_CONNECTED) : progress;
    if (SSL_get_verify_result(upstream->tls) == X509_V_OK)
        return fail(dial, "speak TLS with", dial->cause);
    fail(dial, "verify the certificate of", dial->cause);
    buf_add(&dial->why, " If your company's CA issued it, run `sandbox config set SANDBOX_CA_FILE "
                        "FILE` on the host.");
    return PROGRESS_FAILED;
}

/* Within this file, PROGRESS_DONE means only that there is more to do at once. */
enum progress dial_step(struct dial *dial, struct peer *upstream)
{
    enum progress progress = PROGRESS_DONE;
    while (progress == PROGRESS_DONE && dial->stage != DIAL_CONNECTED) {
        if (dial->stage == DIAL_RESOLVING)
            progress = dial->trusts_proxy ? resolve_before_proxy(dial) : resolve(dial);
        else if (dial->stage == DIAL_RESOLVING_PROXY)
            progress = resolve_proxy(dial);
        else if (dial->stage == DIAL_CONNECTING)
            progress = connect_in_turn(dial, upstream);
        else if (dial->stage == DIAL_ASKING_PROXY)
            progress = read_proxy_reply(dial, upstream);
        else
            progress = handshake(dial, upstream);
    }
    return progress;
}

bool dial_is_still_allowed(const struct dial *dial, struct buf *why)
{
    for (size_t i = 0; i < dial->allowed.count; i++)
        if (!egress_allows_address(&dial->gate->rules.egress, &dial->target,
                                   &dial->allowed.items[i], why))
            return false;
    return true;
}
