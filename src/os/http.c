#define CURL_DISABLE_TYPECHECK
#include "os/os.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo

#define LIBCURL_FUNCTIONS(X) \
    X(curl_easy_init)        \
    X(curl_easy_reset)       \
    X(curl_easy_setopt)      \
    X(curl_easy_getinfo)     \
    X(curl_easy_perform)     \
    X(curl_easy_send)        \
    X(curl_easy_recv)        \
    X(curl_easy_cleanup)     \
    X(curl_easy_strerror)    \
    X(curl_url)              \
    X(curl_url_set)          \
    X(curl_url_get) X(curl_url_cleanup) X(curl_free) X(curl_slist_append) X(curl_slist_free_all)
#define SET(curl, option, value) libcurl.curl_easy_setopt((curl), CURLOPT_##option, (value))

static struct {
    LIBCURL_FUNCTIONS(DYNLOAD_MEMBER)
} libcurl;

#define SYMBOL(name) {#name, &libcurl.name},

enum {
    CONNECT_TIMEOUT_S = 10,
    KEEPALIVE_S = 15,
    BODY_MAX = 32 << 20,
    HEADERS_MAX = 200,
    CHUNK = 64 << 10,
};

static CURL *libcurl_handle(struct err *err)
{
    if (!http_load(err))
        return NULL;
    CURL *curl = libcurl.curl_easy_init();
    if (!curl)
        err_set(err, "libcurl did not start");
    return curl;
}

static int on_new_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)socket, (void)purpose;
    const struct http_request *request = context;
    return request->before_connect(request->connect_context) ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static void use_tls(CURL *curl, const struct http_tls *tls)
{
    /* HTTP/2 cannot be taken over. */
    SET(curl, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(curl, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (tls->authority) {
        SET(curl, CAINFO, tls->authority);
        SET(curl, CAPATH, (const char *)NULL);
    }
    SET(curl, SSLCERT, tls->certificate);
    SET(curl, SSLKEY, tls->key);
    SET(curl, KEYPASSWD, ""); /* or OpenSSL would prompt for one */
    if (tls->unverified) {
        SET(curl, SSL_VERIFYPEER, 0L);
        SET(curl, SSL_VERIFYHOST, 0L);
    }
}

static void libcurl_set_target(CURL *curl, const struct http_request *request, char *problem)
{
    *problem = '\0';
    SET(curl, ERRORBUFFER, problem);
    SET(curl, URL, request->url);
    SET(curl, NOSIGNAL, 1L);
    SET(curl, CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    SET(curl, USERAGENT, "sandbox/" SANDBOX_VERSION);
    if (request->no_proxy || request->unix_socket)
        SET(curl, PROXY, "");
    if (request->before_connect) {
        SET(curl, SOCKOPTFUNCTION, on_new_socket);
        SET(curl, SOCKOPTDATA, request);
    }
    if (request->unix_socket) {
        SET(curl, UNIX_SOCKET_PATH, request->unix_socket);
    } else {
        SET(curl, TCP_KEEPALIVE, 1L);
        SET(curl, TCP_KEEPIDLE, (long)KEEPALIVE_S);
        SET(curl, TCP_KEEPINTVL, (long)KEEPALIVE_S);
    }
    if (request->tls)
        use_tls(curl, request->tls);
}

static bool libcurl_failure(CURLcode code, const char *problem, struct err *err)
{
    bool is_plain = code == CURLE_COULDNT_CONNECT || !*problem;
    return err_set(err, "%s", is_plain ? libcurl.curl_easy_strerror(code) : problem);
}

/* Takes down an address that libcurl would connect to, and sends it on to the next. */
static curl_socket_t note_address(void *context, curlsocktype purpose, struct curl_sockaddr *found)
{
    (void)purpose;
    struct http_peer *peer = context;
    union {
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } address = {0};
    char text[INET6_ADDRSTRLEN];
    bool is_six = found->family == AF_INET6;
    memcpy(&address, (const char *)found + offsetof(struct curl_sockaddr, addr),
           is_six ? sizeof address.six : sizeof address.four);
    peer->port = ntohs(is_six ? address.six.sin6_port : address.four.sin_port);
    const void *bytes = is_six ? (const void *)&address.six.sin6_addr : &address.four.sin_addr;
    if (inet_ntop(found->family, bytes, text, sizeof text) && !strs_has(&peer->addresses, text))
        strs_add(&peer->addresses, text);
    return CURL_SOCKET_BAD;
}

bool http_find_peer(const struct http_request *request, struct http_peer *peer, struct err *err)
{
    char problem[CURL_ERROR_SIZE];
    CURL *curl = libcurl_handle(err);
    if (!curl)
        return false;
    libcurl_set_target(curl, request, problem);
    SET(curl, OPENSOCKETFUNCTION, note_address);
    SET(curl, OPENSOCKETDATA, peer);
    CURLcode code = libcurl.curl_easy_perform(curl);
    libcurl.curl_easy_cleanup(curl);
    return peer->addresses.count || libcurl_failure(code, problem, err);
}

/* What CURLOPT_RESOLVE takes, so that libcurl looks nothing up here. *list may stay NULL. */
static bool list_addresses(const struct http_request *request, struct curl_slist **list,
                           struct err *err)
{
    OWNED_PEER struct http_peer peer = {0};
    OWNED_BUF struct buf entry = {0};
    if (!request->unix_socket && !lookup_peer(request, &peer, err))
        return false;
    buf_addf(&entry, "*:%d:", peer.port);
    for (size_t i = 0; i < peer.addresses.count; i++) {
        const char *address = peer.addresses.items[i];
        buf_addf(&entry, strchr(address, ':') ? "%s[%s]" : "%s%s", i ? "," : "", address);
    }
    *list = peer.addresses.count ? libcurl.curl_slist_append(NULL, entry.data) : NULL;
    return true;
}

static void free_addresses(struct curl_slist **list)
{
    if (*list)
        libcurl.curl_slist_free_all(*list);
}

struct transfer {
    CURL *curl;
    const struct http_request *request;
    struct http_reply *reply;
    off_t sent; /* of body_file */
    char problem[CURL_ERROR_SIZE];
};

/* The handle whose connection is kept. A forked child leaves its parent's alone. */
static struct {
    CURL *curl;
    pid_t owner;
} kept;

static CURL *take_handle(const struct http_request *request, struct err *err)
{
    CURL *curl = request->keep_connection && kept.owner == getpid() ? kept.curl : NULL;
    if (!curl)
        return libcurl_handle(err);
    kept.curl = NULL;
    return curl;
}

static void release_handle(const struct http_request *request, CURL *curl)
{
    if (!request->keep_connection || (kept.curl && kept.owner == getpid())) {
        libcurl.curl_easy_cleanup(curl);
        return;
    }
    libcurl.curl_easy_reset(curl);
    kept.curl = curl;
    kept.owner = getpid();
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context)
{
    struct http_reply *reply = ((struct transfer *)context)->reply;
    OWNED char *line = str_ndup(bytes, size * count);
    line[strcspn(line, "\r\n")] = '\0';
    char *value = strchr(line, ':');
    if (value && reply->headers.count < HEADERS_MAX) {
        *value++ = '\0';
        str_lower(line);
        strs_addf(&reply->headers, "%s=%s", line, value + strspn(value, " \t"));
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    struct http_reply *reply = transfer->reply;
    size_t length = size * count;
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    if (request->stream && reply->status == 200)
        return request->stream(request->context, bytes, length) ? length : 0;
    buf_add_bytes(&reply->body, bytes, length);
    return reply->body.overflowed ? 0 : length;
}

static size_t on_upload(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    ssize_t got = pread(*transfer->request->body_file, bytes, size * count, transfer->sent);
    if (got < 0)
        return CURL_READFUNC_ABORT;
    transfer->sent += got;
    return (size_t)got;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)context, (void)a, (void)b, (void)c, (void)d;
    return cancel_signal() != 0;
}

static struct curl_slist *make_headers(const struct http_request *request)
{
    struct curl_slist *list = libcurl.curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; request->headers && request->headers[i]; i++)
        list = libcurl.curl_slist_append(list, request->headers[i]);
    if (request->bearer) {
        OWNED_BUF struct buf line = {0};
        buf_add(&line, "Authorization: Bearer ");
        buf_add(&line, secret_open(request->bearer));
        secret_close(request->bearer);
        list = libcurl.curl_slist_append(list, line.data);
    }
    return list;
}

static void free_headers(struct curl_slist *list)
{
    for (const struct curl_slist *header = list; header; header = header->next)
        mem_wipe(header->data, strlen(header->data));
    libcurl.curl_slist_free_all(list);
}

static void configure(struct transfer *transfer)
{
    CURL *curl = transfer->curl;
    const struct http_request *request = transfer->request;
    libcurl_set_target(curl, request, transfer->problem);
    SET(curl, CUSTOMREQUEST, request->method);
    SET(curl, NOBODY, (long)str_eq(request->method, "HEAD"));
    SET(curl, HEADERFUNCTION, on_header);
    SET(curl, HEADERDATA, transfer);
    SET(curl, WRITEFUNCTION, on_body);
    SET(curl, WRITEDATA, transfer);
    SET(curl, XFERINFOFUNCTION, on_progress);
    SET(curl, NOPROGRESS, 0L);
    SET(curl, TIMEOUT, (long)request->timeout_s);
    SET(curl, LOW_SPEED_LIMIT, request->silence_s ? 1L : 0L);
    SET(curl, LOW_SPEED_TIME, (long)request->silence_s);
    if (request->body) {
        SET(curl, POSTFIELDSIZE, (long)request->body->len);
        SET(curl, POSTFIELDS, buf_str(request->body));
    }
    if (request->body_file) {
        transfer->sent = 0;
        SET(curl, UPLOAD, 1L);
        SET(curl, INFILESIZE_LARGE, (curl_off_t)lseek(*request->body_file, 0, SEEK_END));
        SET(curl, READFUNCTION, on_upload);
        SET(curl, READDATA, transfer);
    }
}

static enum http_fault fault_of(CURLcode code, const char *problem)
{
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return HTTP_FAULT_PEER_UNVERIFIED;
    if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE)
        return HTTP_FAULT_TLS_FILES;
    bool is_cut_off = code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
                      code == CURLE_GOT_NOTHING || strstr(problem, "alert");
    return is_cut_off ? HTTP_FAULT_CUT_OFF : HTTP_FAULT_OTHER;
}

static CURLcode attempt(struct transfer *transfer, const char *ca_file, struct err *err)
{
    const struct http_request *request = transfer->request;
    http_reply_free(transfer->reply);
    transfer->reply->body.cap = BODY_MAX;
    transfer->reply->fault = HTTP_FAULT_OTHER;
    CLEANUP(free_addresses) struct curl_slist *addresses = NULL;
    transfer->curl = list_addresses(request, &addresses, err) ? take_handle(request, err) : NULL;
    if (!transfer->curl)
        return CURLE_FAILED_INIT;
    configure(transfer);
    SET(transfer->curl, RESOLVE, addresses);
    if (ca_file)
        SET(transfer->curl, CAINFO, ca_file);
    struct curl_slist *headers = make_headers(request);
    SET(transfer->curl, HTTPHEADER, headers);
    CURLcode code = libcurl.curl_easy_perform(transfer->curl);
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
    release_handle(request, transfer->curl);
    free_headers(headers);
    transfer->reply->fault = fault_of(code, transfer->problem);
    if (code != CURLE_OK)
        libcurl_failure(code, transfer->problem, err);
    return code;
}

bool http_send(const struct http_request *request, struct http_reply *reply, struct err *err)
{
    struct transfer transfer = {.request = request, .reply = reply};
    CURLcode code = attempt(&transfer, request->extra_ca_file, err);
    /* libcurl takes one file in place of the system's, so trusting both is two attempts. */
    if (code == CURLE_PEER_FAILED_VERIFICATION && request->extra_ca_file)
        code = attempt(&transfer, NULL, err);
    return code == CURLE_OK;
}

void http_reply_free(struct http_reply *reply)
{
    strs_free(&reply->headers);
    buf_free(&reply->body);
    reply->status = 0;
}

/* Connections that another protocol takes over. Callers want a descriptor, so a process of its own
 * carries one that is under TLS. */

/* One direction. Neither waits for the other. */
struct direction {
    char bytes[CHUNK];
    size_t start, end;
    bool ended;
};

struct pump {
    CURL *curl;
    int caller, peer;
    struct direction out, in;
};

static bool is_empty(const struct direction *direction)
{
    return direction->start == direction->end;
}

/* Returns whether anything moved. The end of the caller's output is passed on as a half-close. */
static bool move_out(struct pump *pump)
{
    struct direction *direction = &pump->out;
    if (is_empty(direction) && !direction->ended) {
        ssize_t got = read(pump->caller, direction->bytes, sizeof direction->bytes);
        direction->start = 0;
        direction->end = got > 0 ? (size_t)got : 0;
        direction->ended = got == 0 || (got < 0 && !fd_would_block());
        if (direction->ended)
            shutdown(pump->peer, SHUT_WR);
    }
    if (is_empty(direction))
        return false;
    size_t sent = 0;
    CURLcode code = libcurl.curl_easy_send(pump->curl, direction->bytes + direction->start,
                                           direction->end - direction->start, &sent);
    if (code != CURLE_OK && code != CURLE_AGAIN) {
        /* What the peer sent last may still be unread. */
        shutdown(pump->caller, SHUT_RD);
        direction->ended = true;
        sent = direction->end - direction->start;
    }
    direction->start += sent;
    return sent > 0;
}

static bool move_in(struct pump *pump)
{
    struct direction *direction = &pump->in;
    if (is_empty(direction)) {
        direction->start = direction->end = 0;
        CURLcode code = libcurl.curl_easy_recv(pump->curl, direction->bytes,
                                               sizeof direction->bytes, &direction->end);
        direction->ended = code != CURLE_AGAIN && !direction->end;
    }
    if (is_empty(direction))
        return false;
    ssize_t wrote =
        write(pump->caller, direction->bytes + direction->start, direction->end - direction->start);
    direction->ended = wrote < 0 && !fd_would_block();
    direction->start += wrote > 0 ? (size_t)wrote : 0;
    return wrote > 0;
}

static void await_either(const struct pump *pump)
{
    struct pollfd fds[] = {{pump->peer, POLLOUT, 0}, {pump->peer, POLLIN, 0}};
    if (is_empty(&pump->out))
        fds[0] = (struct pollfd){pump->out.ended ? -1 : pump->caller, POLLIN, 0};
    if (!is_empty(&pump->in))
        fds[1] = (struct pollfd){pump->caller, POLLOUT, 0};
    poll(fds, COUNT(fds), -1);
}

/* It outlives a Ctrl-C, which the caller has yet to pass on, and keeps nothing else open. */
static _Noreturn void relay(CURL *curl, int caller, int peer)
{
    static struct pump pump;
    pump = (struct pump){.curl = curl, .caller = caller, .peer = peer};
    setsid();
    (void)signal(SIGTERM, SIG_DFL);
    fd_close_others(caller, peer);
    while (!pump.in.ended) {
        /* TLS may hold bytes that poll cannot see, so only a turn that moves nothing waits. */
        bool moved_out = move_out(&pump), moved_in = move_in(&pump);
        if (!moved_out && !moved_in && !pump.in.ended)
            await_either(&pump);
    }
    _exit(0);
}

static int hand_to_relay(CURL *curl, int peer, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) {
        err_sys(err, "cannot make a socket");
        return -1;
    }
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    fcntl(ours, F_SETFD, FD_CLOEXEC);
    pid_t relay_pid = fd_set_nonblocking(theirs) ? proc_fork_orphan() : -1;
    if (relay_pid == 0)
        relay(curl, theirs, peer);
    if (relay_pid < 0) {
        err_sys(err, "cannot start a process");
        return -1;
    }
    /* Or our copy of the session would say goodbye on the relay's connection. */
    (void)fd_to_null(peer);
    return fd_move(&ours);
}

static int take_socket(CURL *curl, bool is_tls, struct err *err)
{
    curl_socket_t socket = CURL_SOCKET_BAD;
    libcurl.curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &socket);
    if (is_tls && socket != CURL_SOCKET_BAD)
        return hand_to_relay(curl, socket, err);
    int fd = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        err_sys(err, "cannot keep the connection");
    return fd;
}

int http_connect(const struct http_request *request, struct err *err)
{
    char problem[CURL_ERROR_SIZE];
    CLEANUP(free_addresses) struct curl_slist *addresses = NULL;
    CURL *curl = list_addresses(request, &addresses, err) ? libcurl_handle(err) : NULL;
    if (!curl)
        return -1;
    libcurl_set_target(curl, request, problem);
    SET(curl, RESOLVE, addresses);
    SET(curl, CONNECT_ONLY, 1L);
    CURLcode code = libcurl.curl_easy_perform(curl);
    int fd = code == CURLE_OK ? take_socket(curl, request->tls != NULL, err) : -1;
    if (code != CURLE_OK)
        libcurl_failure(code, problem, err);
    libcurl.curl_easy_cleanup(curl);
    return fd;
}

bool http_load(struct err *err)
{
    static const struct dynload_symbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};
    static bool loaded;
    loaded = loaded || dynload_load(PLATFORM_LIBRARY("libcurl", "4"), CURL_LIBDIR, symbols,
                                    COUNT(symbols), err);
    return loaded;
}

static const char *url_part(CURLU *parsed, CURLUPart which, struct arena *arena)
{
    char *part = NULL;
    libcurl.curl_url_get(parsed, which, &part, 0);
    const char *copy = arena_fmt(arena, "%s", part ? part : "");
    libcurl.curl_free(part);
    return copy;
}

const char *http_resolve_url(const char *base, const char *reference, struct arena *arena)
{
    CURLU *parsed = http_load(ERR_IGNORED) ? libcurl.curl_url() : NULL;
    if (!parsed)
        return "";
    bool ok = libcurl.curl_url_set(parsed, CURLUPART_URL, base, 0) == CURLUE_OK &&
              libcurl.curl_url_set(parsed, CURLUPART_URL, reference, 0) == CURLUE_OK;
    const char *url = ok ? url_part(parsed, CURLUPART_URL, arena) : "";
    libcurl.curl_url_cleanup(parsed);
    return url;
}

bool http_parse_url(const char *text, struct arena *arena, struct http_url *url, struct err *err)
{
    CURLU *parsed = http_load(err) ? libcurl.curl_url() : NULL;
    if (!parsed)
        return false;
    CURLUcode code = libcurl.curl_url_set(parsed, CURLUPART_URL, text, 0);
    *url = (struct http_url){url_part(parsed, CURLUPART_HOST, arena),
                             url_part(parsed, CURLUPART_PORT, arena),
                             url_part(parsed, CURLUPART_PATH, arena)};
    libcurl.curl_url_cleanup(parsed);
    if (code == CURLUE_BAD_PORT_NUMBER || str_eq(url->port, "0"))
        return err_set(err, "its port is not a number from 1 to 65535");
    return code == CURLUE_OK || err_set(err, "its host is neither a name nor an address");
}
