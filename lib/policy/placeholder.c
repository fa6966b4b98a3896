#include "policy/policy.h"

#include <string.h>

static const struct {
    const char *real, *shown;
} prefixes[] = {
    {"sk-ant-oat01-", "sk-ant-oat01-"},
    {"sk-ant-", "sk-ant-api03-"},
    {"sk-", "sk-"},
    {"AIza", "AIza"},
    {"ya29.", "ya29."},
    {"eyJ", "eyJhbGciOiJub25lIn0.e30."}, /* an unsigned JWT with no claims */
};

char *placeholder_for(const char *seed, const char *name, const char *real)
{
    const char *prefix = str_eq(name, "github") ? "gho_" : "";
    for (size_t i = 0; i < COUNT(prefixes) && !*prefix; i++)
        if (str_starts(real, prefixes[i].real))
            prefix = prefixes[i].shown;
    OWNED char *subject = str_fmt("placeholder %s %s", name, seed);
    return str_fmt("%s" PLACEHOLDER_MARK "%.*s", prefix, PLACEHOLDER_DIGITS,
                   digest_text(subject).hex);
}

bool placeholder_matches(const char *text)
{
    return strstr(text, PLACEHOLDER_MARK) != NULL;
}
