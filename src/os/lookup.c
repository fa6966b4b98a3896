/* Looks a request's host up in another process. os.h says why. */
#include "os/os.h"

#include "policy/policy.h"

#include <string.h>
#include <unistd.h>

#define DIRECT "direct"

enum {
    LOOKUP_TIMEOUT_S = 10,
    ANSWER_MAX = 64 << 10,
    REMEMBER_MS = 60000
};

void http_peer_free(struct http_peer *peer)
{
    strs_free(&peer->addresses);
}

/* The operands: a URL, and DIRECT if no proxy applies. */
bool lookup_main(char *const *argv, struct err *err)
{
    OWNED_PEER struct http_peer peer = {0};
    OWNED_BUF struct buf text = {0};
    struct err problem = {0};
    struct http_request request = {.url = argv[0], .no_proxy = str_eq(argv[1], DIRECT)};
    (void)http_find_peer(&request, &peer, &problem);
    OWNED_JSON json_t *answer =
        json_pack("{s:i,s:o,s:o}", "port", peer.port, "addresses", json_from_strs(&peer.addresses),
                  "problem", json_text(problem.text));
    buf_add_json(&text, answer, JSON_COMPACT);
    return fd_write_all(STDOUT_FILENO, text.data, text.len) || err_sys(err, "cannot write");
}

static json_t *ask(const char *program, const char *origin, const struct http_request *request,
                   struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(ANSWER_MAX);
    bool is_hurried = request->timeout_s && request->timeout_s < LOOKUP_TIMEOUT_S;
    struct proc proc = {ARGV(program, LOOKUP_OPTION, origin, request->no_proxy ? DIRECT : NULL),
                        environ, 1000 * (is_hurried ? request->timeout_s : LOOKUP_TIMEOUT_S)};
    OWNED_JSON json_t *answer = proc_run(&proc, &text, ERR_IGNORED) ? json_from_buf(&text) : NULL;
    if (json_array_size(json_at(answer, "addresses")))
        return json_incref(answer);
    err_set(err, "%s", answer ? json_text_at(answer, "problem") : "the name's lookup did not end");
    return NULL;
}

static bool read_literal(const struct http_url *url, bool is_tls, struct http_peer *peer)
{
    bool is_six = *url->host == '[';
    OWNED char *host = str_ndup(url->host + is_six, strlen(url->host) - (is_six ? 2 : 0));
    int64_t port = is_tls ? 443 : 80;
    if (!address_parse(host, &(struct address){0}))
        return false;
    (void)parse_count(url->port, UINT16_MAX, &port);
    peer->port = (int)port;
    strs_add(&peer->addresses, host);
    return true;
}

bool lookup_peer(const struct http_request *request, struct http_peer *peer, struct err *err)
{
    static struct {
        struct digest question;
        json_t *answer;
        int64_t until;
    } last; /* a remote engine gets many requests */
    OWNED_ARENA struct arena arena = {0};
    struct http_url url;
    bool is_tls = str_starts(request->url, "https:");
    if (!http_parse_url(request->url, &arena, &url, err))
        return false;
    if (request->no_proxy && read_literal(&url, is_tls, peer))
        return true;
    /* The rest of a URL may hold a secret, and this goes into argv. */
    const char *origin = arena_fmt(&arena, "http%s://%s%s%s", is_tls ? "s" : "", url.host,
                                   *url.port ? ":" : "", url.port);
    struct digest question = digest_text(arena_fmt(&arena, "%d %s", request->no_proxy, origin));
    if (!last.answer || !str_eq(last.question.hex, question.hex) || !clock_left_ms(last.until)) {
        OWNED char *program = platform_own_path();
        if (!program || access(program, X_OK) < 0)
            return true;
        json_decref(last.answer);
        last.answer = ask(program, origin, request, err);
        last.question = question;
        last.until = clock_ms() + REMEMBER_MS;
    }
    peer->port = (int)json_count_at(last.answer, "port");
    json_to_strs(json_at(last.answer, "addresses"), &peer->addresses);
    return last.answer != NULL;
}
