/* The identity wall: what the gate lets through to GitHub. docs/dev/gate.md lists the rules. */
#pragma once

#include "base/base.h"

/* These check an item of SANDBOX_PUSH_OWNERS or SANDBOX_GITHUB_PERMIT, and tidy it in place. */
bool github_check_owner(char *item, struct err *err);
bool github_check_permit(char *item, struct err *err);

/* Whatever is not GITHUB_ELSEWHERE must never be tunnelled: each request needs a verdict. */
enum github_host {
    GITHUB_ELSEWHERE,
    GITHUB_WEB,     /* pages, git and LFS */
    GITHUB_API,     /* REST and GraphQL; takes its refusals as JSON */
    GITHUB_UPLOADS, /* release assets; takes its refusals as JSON */
    GITHUB_GIST,
    GITHUB_FILES,   /* read with the token: raw files, archives and packages */
    GITHUB_STORAGE, /* LFS objects, under credentials that GitHub hands out for one transfer */
    GITHUB_OTHER,   /* read without it */
    GITHUB_BUCKET, /* at a cloud provider, by signed links: LFS uploads, and the files of Actions */
};

/* `host` is in the form that authority_parse gives, here and below. */
enum github_host github_host_of(const char *host);
/* Whether the placeholder becomes the real token on requests to this host. */
bool github_gets_token(const char *host);
/* False, with one line in `why`, for a way to GitHub that is not TLS on port 443. */
bool github_check_connection(const char *host, unsigned port, bool tls, struct buf *why);

struct github_wall {
    const struct strs *owners;
    const struct strs *permits;
    const char *account;     /* may be empty */
    const char *placeholder; /* NULL or empty while the gate holds no token */
};

struct github_header {
    const char *name, *value;
};

/* What an allowed request changes. */
struct github_write {
    bool is_write;
    struct strs mutations;
};

/* Adds the refs that a push names, from the start of its body. */
void github_pushed_refs(const struct buf *start, struct strs *refs);

/* As the sandbox sent it, with the placeholder still in place. */
struct github_request {
    const char *host;
    const char *method;
    const char *target; /* /path?query */
    const struct github_header *headers;
    size_t header_count;
    const char *body; /* NULL until it is asked for; then all of it, unchunked, and "" for none */
    size_t body_length;
    bool has_body; /* known from the start; the headers that frame it are not among `headers` */
    struct github_write *write; /* optional: filled in */
};

enum github_verdict {
    GITHUB_ALLOW,
    GITHUB_REFUSE,     /* `why` has one printable line that names the cause and the way on */
    GITHUB_NEEDS_BODY, /* send nothing on; ask again with the body, and refuse one past the limit */
};

enum {
    GITHUB_BODY_MAX = 1 << 20
};

enum github_verdict github_check_request(const struct github_wall *wall,
                                         const struct github_request *request, struct buf *why);
