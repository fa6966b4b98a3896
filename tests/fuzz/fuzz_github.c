/* A refusal is one printable line, a permit only ever allows more, and with no owners no push and
 * no change to a repository's contents passes. The input is the host, the method, the target and
 * the headers, each on a line, then an empty line and the body. */
#include "fuzz.h"
#include "policy/github/wall.h"

#include <fnmatch.h>
#include <string.h>

static bool allows(const char *owner_names, const char *permit_names, struct github_request request)
{
    OWNED_STRS struct strs owners = {0};
    OWNED_STRS struct strs permits = {0};
    strs_split(&owners, owner_names, " ");
    strs_split(&permits, permit_names, " ");
    struct github_wall wall = {&owners, &permits, "me", "placeholder"};
    struct github_request head = request;
    head.body = NULL;
    head.body_length = 0;

    OWNED_BUF struct buf why = {0};
    OWNED_BUF struct buf shown = {0};
    enum github_verdict verdict = github_check_request(&wall, &head, &why);
    if (verdict == GITHUB_NEEDS_BODY)
        verdict = github_check_request(&wall, &request, &why);
    buf_add_printable(&shown, why.data, why.len);
    must(verdict == (why.len ? GITHUB_REFUSE : GITHUB_ALLOW) && shown.len == why.len);
    return verdict == GITHUB_ALLOW;
}

static bool changes_contents(const struct github_request *request)
{
    OWNED char *path = str_ndup(request->target, strcspn(request->target, "?"));
    return (str_eq(request->method, "POST") &&
            fnmatch("/*/*/git-receive-pack", path, FNM_PATHNAME) == 0) ||
           (str_eq(request->method, "PUT") &&
            fnmatch("/repos/*/*/contents/*", path, FNM_PATHNAME) == 0);
}

static void check(struct github_request request)
{
    static const char all[] = "workflows releases secrets keys merges deletion admin unscoped";
    bool by_default = allows("me", "", request), ownerless = allows("", all, request);
    must(allows("me", all, request) || !(by_default || ownerless));
    must(!ownerless || !changes_contents(&request));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const char *text = (const char *)bytes, *gap = length ? memmem(text, length, "\n\n", 2) : NULL;
    size_t head_length = gap ? (size_t)(gap - text) : length,
           body_at = gap ? head_length + 2 : length;
    OWNED char *head = str_ndup(text, head_length);
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, head, "\n");

    struct github_header headers[16];
    size_t count = 0;
    for (size_t i = 3; i < lines.count && count < COUNT(headers); i++) {
        char *colon = strchr(lines.items[i], ':');
        if (colon) {
            *colon = '\0';
            headers[count++] = (struct github_header){lines.items[i], colon + 1};
        }
    }
    if (lines.count >= 3)
        check((struct github_request){lines.items[0], lines.items[1], lines.items[2], headers,
                                      count, text + body_at, length - body_at, body_at < length});
    return 0;
}
