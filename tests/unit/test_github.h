/* Asks the identity wall about a request that is written out as text. */
#pragma once

#include "policy/github/wall.h"
#include "unit.h"

#include <stdlib.h>

#define PLACEHOLDER "gho_placeholder0placeholder0placeholder0"
#define ALL_PERMITS "workflows releases secrets keys merges deletion admin unscoped"
#define AS_JSON "\nContent-Type: application/json"

/* `text` is "METHOD HOST/TARGET", a line for each header, and after an empty line the body. The
 * account is Me, and the owners are Me and club. Returns the refusal, or NULL. */
static inline char *refusal_of(const char *permit_names, const char *text)
{
    OWNED_STRS struct strs owners = {0};
    OWNED_STRS struct strs permits = {0};
    OWNED_STRS struct strs lines = {0};
    const char *gap = strstr(text, "\n\n");
    OWNED char *head = str_ndup(text, gap ? (size_t)(gap - text) : strlen(text));
    strs_split(&owners, "Me club", " ");
    strs_split(&permits, permit_names, " ");
    strs_split(&lines, head, "\n");

    struct github_header headers[8];
    for (size_t i = 1; i < lines.count; i++) {
        char *colon = strstr(lines.items[i], ": ");
        *colon = '\0';
        headers[i - 1] = (struct github_header){lines.items[i], colon + 2};
    }
    char *method = lines.items[0], *space = strchr(method, ' '), *target = strchr(space, '/');
    OWNED char *host = str_ndup(space + 1, (size_t)(target - space - 1));
    *space = '\0';

    struct github_wall wall = {&owners, &permits, "Me", PLACEHOLDER};
    struct github_request request = {host, method, target,       headers, lines.count - 1,
                                     NULL, 0,      gap && gap[2]};
    OWNED_BUF struct buf why = {0};
    enum github_verdict verdict = github_check_request(&wall, &request, &why);
    if (verdict == GITHUB_NEEDS_BODY) {
        request.body = gap ? gap + 2 : "";
        request.body_length = strlen(request.body);
        verdict = github_check_request(&wall, &request, &why);
    }
    assert_int_equal(verdict, why.len ? GITHUB_REFUSE : GITHUB_ALLOW);
    return why.len ? buf_take(&why) : NULL;
}

/* `cause` is a part of the refusal, or NULL if the request must pass. */
static inline void expect(const char *permits, const char *text, const char *cause)
{
    OWNED char *why = refusal_of(permits, text);
    if (cause ? !why || !strstr(why, cause) : why != NULL)
        fail_msg("%.300s\ngot: %s\nwanted: %s", text, why ? why : "a pass",
                 cause ? cause : "a pass");
}

#define EXPECT_ALL(permits, cause, ...)                    \
    do {                                                   \
        static const char *const texts[] = {__VA_ARGS__};  \
        for (size_t each = 0; each < COUNT(texts); each++) \
            expect((permits), texts[each], (cause));       \
    } while (0)
