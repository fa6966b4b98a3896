#include "base/base.h"

#include <ctype.h>
#include <strings.h>

struct unit {
    const char *name;
    int64_t scale;
};

static const char *take_digits(const char *at, int64_t *value)
{
    if (!isdigit((unsigned char)*at))
        return NULL;
    for (*value = 0; isdigit((unsigned char)*at); at++) {
        if (*value > (INT64_MAX - (*at - '0')) / 10)
            return NULL;
        *value = *value * 10 + (*at - '0');
    }
    return at;
}

bool parse_count(const char *text, int64_t max, int64_t *count)
{
    int64_t value;
    const char *end = take_digits(text, &value);
    if (!end || *end || value > max)
        return false;
    *count = value;
    return true;
}

/* A decimal number and one of the units. The bound leaves room to add a clock to the result. */
static bool parse_scaled(const char *text, const struct unit *units, size_t count, int64_t *out)
{
    int64_t whole, thousandths = 0;
    const char *at = take_digits(text, &whole);
    if (at && *at == '.') {
        if (!isdigit((unsigned char)*++at))
            return false;
        for (int64_t place = 100; place && isdigit((unsigned char)*at); place /= 10)
            thousandths += place * (*at++ - '0');
    }
    for (size_t i = 0; at && i < count; i++) {
        if (strcasecmp(at, units[i].name) != 0 || whole > INT64_MAX / 2000 / units[i].scale)
            continue;
        *out = whole * units[i].scale + thousandths * units[i].scale / 1000;
        return true;
    }
    return false;
}

bool parse_duration(const char *text, int64_t *ms)
{
    static const struct unit units[] = {
        {"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000},
    };
    return parse_scaled(text, units, COUNT(units), ms);
}

bool parse_size(const char *text, int64_t *bytes)
{
    enum {
        K = 1 << 10,
        M = 1 << 20,
        G = 1 << 30
    };
    static const struct unit units[] = {
        {"", 1},   {"b", 1},   {"k", K}, {"kb", K}, {"kib", K}, {"m", M},
        {"mb", M}, {"mib", M}, {"g", G}, {"gb", G}, {"gib", G},
    };
    return parse_scaled(text, units, COUNT(units), bytes);
}

bool parse_billionths(const char *text, int64_t *billionths)
{
    return parse_scaled(text, &(struct unit){"", 1000000000}, 1, billionths);
}
