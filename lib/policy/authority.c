#include "policy/authority.h"

#include "base/parse.h"
#include "base/strs.h"

#include <ctype.h>
#include <string.h>

enum {
    LABEL_MAX = 63
};

/* A resolver takes a name that ends in a number for an address, in any base. */
static bool is_number(const char *label)
{
    return str_starts(label, "0x") ? !label[2 + strspn(label + 2, "0123456789abcdef")]
                                   : !label[strspn(label, "0123456789")];
}

static bool is_host_name(const char *name)
{
    for (const char *label = name;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (!length || length > LABEL_MAX || *label == '-')
            return false;
        if (label[length] != '.')
            return !label[length] && !is_number(label);
        label += length + 1;
    }
}

static bool parse_host(char *host, bool bracketed, struct authority *authority)
{
    authority->is_address = address_parse(host, &authority->address);
    if (authority->is_address) {
        address_format(&authority->address, authority->host);
        return bracketed == (strchr(host, ':') != NULL);
    }
    size_t length = strlen(host);
    if (length && host[length - 1] == '.')
        host[--length] = '\0';
    if (bracketed || length > AUTHORITY_HOST_MAX || !is_host_name(host))
        return false;
    memcpy(authority->host, host, length + 1);
    return true;
}

bool authority_parse(const char *bytes, size_t length, unsigned default_port,
                     struct authority *authority)
{
    char text[AUTHORITY_MAX + 1] = "";
    if (!length || length > AUTHORITY_MAX || memchr(bytes, '\0', length))
        return false;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)tolower((unsigned char)bytes[i]);

    bool bracketed = *text == '[';
    char *host = text + bracketed, *end = host + strcspn(host, bracketed ? "]" : ":");
    if (bracketed && !*end)
        return false;
    const char *rest = end + bracketed;
    int64_t port = default_port;
    if (*rest && (*rest != ':' || rest[1] == '0' || !parse_count(rest + 1, UINT16_MAX, &port)))
        return false;
    *end = '\0';

    struct authority parsed = {.port = (unsigned)port};
    if (!parse_host(host, bracketed, &parsed))
        return false;
    *authority = parsed;
    return true;
}

bool authority_equal(const struct authority *a, const struct authority *b)
{
    return a->port == b->port && str_eq(a->host, b->host);
}

void buf_add_authority(struct buf *out, const struct authority *authority)
{
    buf_addf(out, strchr(authority->host, ':') ? "[%s]" : "%s", authority->host);
    if (authority->port)
        buf_addf(out, ":%u", authority->port);
}

bool authority_is_subdomain(const char *host, const char *domain)
{
    size_t length = strlen(host), tail = strlen(domain);
    return length > tail && host[length - tail - 1] == '.' && str_ends(host, domain);
}
