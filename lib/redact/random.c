/* Random text that closely follows a word for a credential, whatever syntax stands between them:
 * `var fooToken string = "v"`, `set("FOO_KEY", "v")`, `Unseal Key 2: v`. */
#include "base/mem.h"
#include "redact/values.h"
#include "redact/vendors.h"

enum {
    LONGEST_GAP = 48,
    LONGEST_NAME = 64,
    LONGEST_PREFIX = 12, /* of a token that has only blanks or a dash before it */
    MOST_FILLERS = 3,
    IDENTIFIER = 35, /* the wordiness from which a bare word in a call or list is code */
};

enum strength {
    VENDOR, /* a service's name */
    WEAK,   /* often names something else */
    KEY,    /* depends on the word before it */
    STRONG, /* a credential unless the word before it says otherwise */
};

static const struct cue {
    char word[16];
    enum strength strength;
} CUES[] = {
    {"token", STRONG},       {"secret", STRONG},     {"password", STRONG},     {"passwd", STRONG},
    {"passphrase", STRONG},  {"credential", STRONG}, {"bearer", STRONG},       {"crumb", STRONG},
    {"sonar.login", STRONG}, {"sonarlogin", STRONG}, {"sonar_login", STRONG},  {"key", KEY},
    {"private", WEAK},       {"access", WEAK},       {"authentication", WEAK}, {"auth", WEAK},
    {"api", WEAK},           {"license", WEAK},      {"pass", WEAK},           {"pwd", WEAK},
    {"pat ", WEAK},
};

/* Types, and other words that stand between a name and its value and do not change its meaning. */
static const char FILLERS[] =
    "string str text const char byte bytes final static value val default "
    "return is was code data cdata hex base base64 prod production live";
/* After these, "key" is still a plain key. */
static const char NO_QUALIFIERS[] =
    "a an the this that its my no for from with by of to in on at and or as if is new old same "
    "each "
    "trace debug info notice warn warning error fatal hit miss get set put del found missing "
    "unknown duplicate invalid let var val const string str char final";

/* What stands between a cue and its value. */
struct gap {
    size_t end;
    bool assigns; /* it holds an operator, a bracket or a quote */
    bool glued;   /* it is a single "-" or "_" */
};

/* Whether the cue is a word, or the end of one, in any joining style. */
static bool is_spelled_as_word(struct text text, struct span cue)
{
    struct text tail = text_slice(text, cue.start + 1, cue.end);
    char next = text_at(text, cue.end);
    if (name_is_capitals(tail))
        return !is_lower(text.bytes[cue.start]) && !is_letter(next);
    return !is_upper(tail.bytes[0]) && !is_lower(next);
}

static bool is_separator(struct text text, size_t at)
{
    char c = text_at(text, at);
    char next = text_at(text, at + 1);
    if (c == '\\')
        return text_skip_quote(text, at) > at;
    if (c == '.' || c == '+' || c == '?')
        return next == '=' || next == '?';
    if (c == ',') /* in prose, another clause follows */
        return !is_blank(next) || !is_alnum(text_at(text, at + 2));
    if (c == ':' && next == ':') /* a scope, unless it is make's ::= */
        return is_one_of(text_at(text, at + 2), ":=");
    if (is_alnum(c))
        return false;
    return is_one_of(c, " \t\"'`:=()[]{>|&*-_") || text_has(text, at, "<-") ||
           text_has(text, at, "<![") || text_has(text, at - 1, "<![");
}

static bool is_leading_mark(char c)
{
    return is_one_of(c, "-_=*&");
}

static struct gap read_gap(struct text text, size_t start)
{
    struct gap gap = {.end = start};
    for (int fillers = 0; gap.end < start + LONGEST_GAP; fillers++) {
        for (; gap.end < start + LONGEST_GAP && is_separator(text, gap.end); gap.end++)
            gap.assigns = gap.assigns || !is_one_of(text.bytes[gap.end], " \t-_()");
        size_t end = text_skip(text_slice(text, 0, gap.end + LONGEST_PREFIX), gap.end, is_alnum);
        struct text word = text_slice(text, gap.end, end);
        bool is_count = word.len <= 2 && text_all(word, is_digit) && !gap.assigns;
        if (!word.len || fillers == MOST_FILLERS || (!is_count && !text_in(word, FILLERS)))
            break;
        if (!is_separator(text, end) || (gap.assigns && is_one_of(text.bytes[end], "-_")))
            break;
        gap.end = end;
    }
    /* What follows an opening quote is the value's own, and so is a dash after an operator. */
    size_t own = text_skip_back(text, gap.end, is_leading_mark, gap.end - start);
    if (own > start && is_quote(text_at(text, own - 1)) && !is_alnum(text_at(text, own - 2)))
        gap.end = own;
    else if (gap.assigns && is_one_of(text.bytes[gap.end - 1], "-_") &&
             is_one_of(text.bytes[gap.end - 2], "= "))
        gap.end--;
    gap.glued = is_one_of(text_at(text, gap.end - 1), "-_") && is_alnum(text_at(text, gap.end - 2));
    return gap;
}

/* In `invalid token request_id=v` and `key Linux-node-v`, the random part belongs to something
 * else. */
static bool starts_with_other_name(struct text value, bool assigned)
{
    struct text head = text_slice(value, 0, text_skip(value, 0, is_dotted));
    if (head.len > 1 && is_one_of(text_at(value, head.len), "=/") && text_is_wordy(head) &&
        !text_randomness(head))
        return true;
    if (assigned)
        return false;
    struct text word = text_slice(value, 0, text_skip(value, 0, is_letter));
    if (!is_alnum(text_at(value, word.len)) && name_is_identifying(word))
        return true;
    return !text_randomness(text_slice(value, 0, 2 * LONGEST_PREFIX)) && !text_is_uuid(value);
}

/* What the words before a cue say. */
struct lead {
    struct text word; /* the one just before, or the rest of the cue's own */
    bool joined;      /* it is part of the same name */
    bool in_path;
    bool in_noise; /* the cue stands by chance in random text */
};

static struct lead read_lead(struct text text, size_t cue)
{
    size_t start = text_skip_back(text, cue, is_dotted, LONGEST_NAME);
    if (start < cue && text_at(text, start - 1) == '\\') /* the letter of a \n */
        start++;
    struct text name = text_slice(text, start, cue);
    struct lead lead = {.word = name_word_before(name, name.len),
                        .in_path = text_at(text, start - 1) == '/',
                        .in_noise = text_randomness(name) >= LONGEST_PREFIX};
    lead.joined = lead.word.len > 0;
    if (name.len || text_at(text, cue - 1) != ' ')
        return lead;
    start = text_skip_back(text, cue - 1, is_alnum, LONGEST_NAME);
    if (!is_one_of(text_at(text, start - 1), "=:/._")) /* else it ends another field */
        lead.word = name_word_before(text_slice(text, start, cue - 1), cue - 1 - start);
    return lead;
}

static bool is_vendor(struct text word)
{
    for (const char *const *name = VENDOR_NAMES; *name; name++)
        if (text_in(word, *name))
            return true;
    return false;
}

/* Commits, digests and UUIDs follow these words in logs and prose, so they need a real name. */
static bool cue_holds(struct text cue, enum strength strength, struct lead lead, struct gap gap,
                      struct text value)
{
    bool is_named = lead.joined || name_is_capitals(cue);
    if (strength == STRONG) {
        if (name_is_plain_token(lead.word) && text_in(cue, "token"))
            return false;
        return is_named || gap.assigns || gap.glued || !text_is_commit_or_uuid(value);
    }
    if (strength == VENDOR)
        return !gap.glued && !(gap.assigns ? text_is_commit_or_uuid(value) : text_is_digest(value));
    if (strength == WEAK) {
        if (text_in(cue, "pass pwd") && (!gap.assigns || !lead.joined))
            return false;
        if (name_is_capitals(cue))
            return lead.word.len > 0;
        return gap.assigns && !gap.glued && !text_is_digest(value);
    }
    if (!lead.word.len || name_is_plain_key(lead.word) || text_in(lead.word, NO_QUALIFIERS))
        return false;
    if (is_named) /* git's user.signingKey is the id of one */
        return !text_in(lead.word, "signing") || !text_is_fingerprint(value);
    bool says_secret =
        name_is_secret_key(lead.word) || text_in(lead.word, "using") || is_vendor(lead.word);
    return says_secret ? !text_is_fingerprint(value) : !text_is_digest(value);
}

static struct value read_candidate(struct text text, size_t at)
{
    size_t quote = text_skip_back(text, at, is_quote, 1);
    struct value value = value_read_bare(text, at);
    if (quote < at && text_at(text, quote - 1) != '\\') {
        struct value quoted = value_read(text_slice(text, 0, at + SCAN_BEHIND), quote);
        if (quoted.quoted && !text_any(text_slice(text, at, quoted.span.end), is_blank))
            return quoted;
    }
    return value;
}

static size_t hide_after(struct scan *scan, size_t at, const char *cue, enum strength strength)
{
    struct text text = scan->text;
    if (!text_has_folded(text, at, cue))
        return at;
    struct span word = {at, at + strcspn(cue, " ")};
    if (!is_spelled_as_word(text, word))
        return at;
    struct gap gap = read_gap(text, word.end);
    struct text start = text_slice(text, gap.end, gap.end + LONGEST_PREFIX);
    if (is_alnum(text_at(text, gap.end - 1)) || text_skip(start, 0, is_visible) < LONGEST_PREFIX)
        return at;
    struct value value = read_candidate(text, gap.end);
    struct text found = text_slice(scan_slice(scan, value.span), 0, VALUE_SAMPLE);
    bool is_quoted = gap.assigns && value.quoted;
    if (!value_is_random(found, gap.assigns) ||
        (!is_quoted && starts_with_other_name(found, gap.assigns)))
        return at;
    if (!value.quoted && text_all(found, is_word) &&
        is_one_of(text_at(text, value.span.end), ",([") && text_wordiness(found) >= IDENTIFIER)
        return at;
    struct lead lead = read_lead(text, at);
    if (lead.in_noise || name_is_url_user(text, at) || (lead.in_path && !gap.assigns))
        return at;
    if (!cue_holds(scan_slice(scan, word), strength, lead, gap, found))
        return at;
    return value_hide(scan, value, CONFIDENCE_RANDOM);
}

static size_t cue_rule(struct scan *scan, size_t at, const void *row)
{
    const struct cue *cue = row;
    return hide_after(scan, at, cue->word, cue->strength);
}

static size_t vendor_rule(struct scan *scan, size_t at, const void *row)
{
    return hide_after(scan, at, row, VENDOR);
}

void random_register(struct scan *scan)
{
    for (size_t i = 0; i < COUNT(CUES); i++)
        scan_register(scan, CUES[i].word, cue_rule, &CUES[i]);
    for (const char *const *name = VENDOR_NAMES; *name; name++)
        scan_register(scan, *name, vendor_rule, *name);
}
