#include "policy/policy.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netinet/in.h>
#include <string.h>

struct address_block {
    struct address network;
    unsigned bits;
    const char *kind; /* NULL for public */
};

#define V4(bits, ...) {{[10] = 0xff, 0xff, __VA_ARGS__}}, ADDRESS_V4_AT + (bits)
#define V6(bits, ...) {{__VA_ARGS__}}, (bits)

/* The first match decides. The ranges for documentation count as public: nothing lives there. */
static const struct address_block blocks[] = {
    {V4(8, 0), "unspecified"},
    {V4(8, 10), "private"},
    {V4(10, 100, 64), "carrier-grade NAT"},
    {V4(8, 127), "loopback"},
    {V4(32, 168, 63, 129, 16), "reserved"}, /* Azure's host agent */
    {V4(16, 169, 254), "link-local"},
    {V4(12, 172, 16), "private"},
    {V4(24, 192, 0, 0), "reserved"},
    {V4(24, 192, 88, 99), "reserved"},
    {V4(16, 192, 168), "private"},
    {V4(15, 198, 18), "reserved"},
    {V4(4, 224), "multicast"},
    {V4(4, 240), "reserved"},
    {V4(0, 0), NULL},
    {V6(128, 0), "unspecified"},
    {V6(128, [15] = 1), "loopback"},
    {V6(23, 0x20, 0x01), "reserved"}, /* Teredo among them */
    {V6(3, 0x20), NULL},
    {V6(7, 0xfc), "private"},
    {V6(10, 0xfe, 0x80), "link-local"},
    {V6(10, 0xfe, 0xc0), "private"},
    {V6(8, 0xff), "multicast"},
};

/* IPv6 that a router turns into the IPv4 address which follows the prefix: NAT64 and 6to4. */
static const struct address_block carriers[] = {
    {V6(96, 0, 0x64, 0xff, 0x9b), NULL},
    {V6(16, 0x20, 0x02), NULL},
};

static struct address from_v4(const void *four_bytes)
{
    struct address address = {{[10] = 0xff, 0xff}};
    memcpy(address.bytes + ADDRESS_V4_AT / 8, four_bytes, 4);
    return address;
}

/* Some systems read 010 as eight, and some as ten. */
static bool has_padded_decimal(const char *text)
{
    const char *colon = strrchr(text, ':'), *start = colon ? colon + 1 : text;
    if (!strchr(start, '.'))
        return false;
    for (const char *at = start; *at; at++)
        if (*at == '0' && (at == start || at[-1] == '.') && isdigit((unsigned char)at[1]))
            return true;
    return false;
}

bool address_parse(const char *text, struct address *address)
{
    struct address parsed;
    if (strchr(text, '%') || has_padded_decimal(text))
        return false;
    if (inet_pton(AF_INET, text, parsed.bytes) == 1)
        *address = from_v4(parsed.bytes);
    else if (inet_pton(AF_INET6, text, parsed.bytes) == 1)
        *address = parsed;
    else
        return false;
    return true;
}

bool address_from_socket(const struct sockaddr *socket, struct address *address)
{
    const void *any = socket;
    if (socket->sa_family == AF_INET)
        *address = from_v4(&((const struct sockaddr_in *)any)->sin_addr);
    else if (socket->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof *address);
    else
        return false;
    return true;
}

bool address_is_v4(const struct address *address)
{
    static const struct address mapped = {{[10] = 0xff, 0xff}};
    return address_within(address, &mapped, ADDRESS_V4_AT);
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE])
{
    if (address_is_v4(address))
        inet_ntop(AF_INET, address->bytes + ADDRESS_V4_AT / 8, text, ADDRESS_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, address->bytes, text, ADDRESS_TEXT_SIZE);
}

bool address_within(const struct address *address, const struct address *network, unsigned bits)
{
    unsigned whole = bits / 8, rest = bits % 8;
    return memcmp(address->bytes, network->bytes, whole) == 0 &&
           (!rest || !((address->bytes[whole] ^ network->bytes[whole]) >> (8 - rest)));
}

const char *address_class(const struct address *address, unsigned *bits)
{
    for (size_t i = 0; i < COUNT(carriers); i++) {
        if (!address_within(address, &carriers[i].network, carriers[i].bits))
            continue;
        struct address carried = from_v4(address->bytes + carriers[i].bits / 8);
        const char *kind = address_class(&carried, bits);
        *bits = *bits - ADDRESS_V4_AT + carriers[i].bits;
        return kind;
    }
    for (size_t i = 0; i < COUNT(blocks); i++) {
        if (address_within(address, &blocks[i].network, blocks[i].bits)) {
            *bits = blocks[i].bits;
            return blocks[i].kind;
        }
    }
    *bits = ADDRESS_BITS;
    return "reserved";
}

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
