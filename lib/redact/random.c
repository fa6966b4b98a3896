/* Random text with no known prefix, in two rules. One takes what closely follows a word for a
 * credential, whatever syntax stands between them: `var fooToken string = "v"`, `Unseal Key 2: v`.
 * The other takes long words anywhere, if their alphabet and label are not those of a digest, an id
 * or encoded data. */
#include "redact/values.h"
#include "redact/vendors.h"

enum {
    LONGEST_GAP = 48,
    LONGEST_NAME = 64,
    LONGEST_PREFIX = 12, /* of a token that has only blanks or a dash before it */
    MOST_FILLERS = 3,
    IDENTIFIER = 35, /* the wordiness from which a bare word in a call or list is code */

    BLOCK = 16,
    STRIDE = 8,         /* a word of BLOCK + STRIDE bytes holds a whole block, wherever it starts */
    SHORTEST_BARE = 30, /* most ids are shorter */
    SHORTEST_PREFIXED = 20,
    LONGEST_WORD = 400, /* a longer one is data */
    LONGEST_ABBREVIATION = 5,
    LONGEST_EXTENSION = 8,
    LONGEST_LEAD = 80,
    MOST_WORDS = 6, /* from a label to its value */
    SHORTEST_ROW = 56,
    OPENSSH_ROW = 70,
    LONGEST_ROW = 80,
    PLAIN_WORD = 85, /* the wordiness from which the last part makes a word an identifier */
    AWS_SECRET = 40,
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
    "each add fix use load read write delete remove revoke create update rotate "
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
struct cue_context {
    struct text word; /* the one just before, or the rest of the cue's own */
    bool joined;      /* it is part of the same name */
    bool in_path;
    bool in_noise; /* the cue stands by chance in random text */
};

static struct cue_context read_lead(struct text text, size_t cue)
{
    size_t start = text_skip_back(text, cue, is_dotted, LONGEST_NAME);
    if (start < cue && text_at(text, start - 1) == '\\') /* the letter of a \n */
        start++;
    struct text name = text_slice(text, start, cue);
    struct cue_context lead = {.word = name_word_before(name, name.len),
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

/* "acme" in `acme token`, but not the verb of `revoked token` or the article of `the key`. */
static bool is_qualifier(struct text word)
{
    bool is_verb = text_has_folded(word, word.len - 2, "ed") || text_ends_in(word, "ing");
    return word.len > 2 && !is_verb && !text_in(word, NO_QUALIFIERS);
}

/* Commits, digests and UUIDs follow these words in logs and prose, so they need a real name. */
static bool cue_holds(struct text cue, enum strength strength, struct cue_context lead,
                      struct gap gap, struct text value)
{
    bool is_named = lead.joined || name_is_capitals(cue);
    if (strength == STRONG) {
        if (name_is_plain_token(lead.word) && text_in(cue, "token"))
            return false;
        return is_named || gap.assigns || gap.glued || is_qualifier(lead.word) ||
               !text_is_commit_or_uuid(value);
    }
    if (strength == VENDOR)
        return !gap.glued && (text_is_uuid(value) ? gap.assigns : !text_is_commit_or_uuid(value));
    if (strength == WEAK) {
        if (text_in(cue, "pass pwd") && (!gap.assigns || !lead.joined))
            return false;
        if (name_is_capitals(cue))
            return lead.word.len > 0;
        if (!gap.glued && text_in(cue, "api auth access") && is_qualifier(lead.word))
            return (gap.assigns && lead.joined) || !text_is_commit_or_uuid(value);
        return gap.assigns && !gap.glued && !text_is_digest(value);
    }
    if (!lead.word.len || name_is_plain_key(lead.word) || text_in(lead.word, NO_QUALIFIERS))
        return false;
    if (is_named) /* git's user.signingKey is the id of one */
        return !text_in(lead.word, "signing") || !text_is_fingerprint(value);
    bool says_secret =
        name_is_secret_key(lead.word) || text_in(lead.word, "using") || is_vendor(lead.word);
    if (says_secret || (is_qualifier(lead.word) && !gap.glued))
        return !text_is_fingerprint(value);
    return !text_is_digest(value);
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
    struct cue_context lead = read_lead(text, at);
    if (lead.in_noise || name_is_url_user(text, at) || (lead.in_path && !gap.assigns))
        return at;
    if (!cue_holds(scan_slice(scan, word), strength, lead, gap, found))
        return at;
    return value_hide(scan, value, CONFIDENCE_RANDOM);
}

static bool is_in_prompt(char c)
{
    return is_letter(c) || c == ' ';
}

/* As in `Your new API key is:`, with the value on a line below. */
static bool starts_prompt(struct text text, size_t at, const struct cue *cue)
{
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_GAP), at, is_in_prompt);
    if (text_at(text, end) != ':' || !is_one_of(text_at(text, end + 1), "\r\n") ||
        !text_has_folded(text, at, cue->word) || is_letter(text_at(text, at + strlen(cue->word))))
        return false;
    struct text before = read_lead(text, at).word;
    return cue->strength == KEY ? name_is_secret_key(before)
                                : cue->strength == STRONG && !name_is_plain_token(before);
}

static size_t cue_rule(struct scan *scan, size_t at, const void *row)
{
    const struct cue *cue = row;
    scan->line_has_cue = scan->line_has_cue || cue->strength >= KEY;
    if (starts_prompt(scan->text, at, cue))
        scan->carry.prompt_here = true;
    return hide_after(scan, at, cue->word, cue->strength);
}

static size_t vendor_rule(struct scan *scan, size_t at, const void *row)
{
    return hide_after(scan, at, row, VENDOR);
}

/* Labels of random text that is no secret. name_is_identifying has more. */
static const char PLAIN_LABELS[] =
    "data body content input output in out want got expected actual result md sum hashes checksums "
    "digests blob tree parent sig signature signatures nonce iv cursor boundary address addr tag "
    "wallet account contract mint program cid did thumbprint kid h x y n pubkey publishable "
    "sitekey site verification challenge state trace span request client folder document doc "
    "sheet spreadsheet playlist alphabet chars charset base encoded ciphertext image build cache "
    "task job run event recipient table index org project container volume network";
/* Prefixes of ids, as in msg_<random>. The labels count too. */
static const char ID_PREFIXES[] =
    "tmp temp test msg req resp rs fc ws call toolu srvtoolu chatcmpl evt price sub cs idx ix fk "
    "prj dpl usr acct cus obj txn";
/* These hold a line of a log, so they are no name for its first word. */
static const char LOG_FIELDS[] = "log msg message line text stdout stderr";
/* In a token's prefix, as in acme_live_ and acme-pat-. */
static const char PREFIX_MARKS[] = "live prod sk ak pat api key apikey tok token secret";

static bool is_plain_label(struct text word)
{
    struct text letters = text_slice(word, 0, text_skip(word, 0, is_letter));
    return name_is_identifying(letters) || text_in(letters, PLAIN_LABELS) ||
           text_ends_in(letters, "hash sum digest");
}

static struct text previous_word(struct text text, struct text word)
{
    return name_word_before(text, (size_t)(word.bytes - text.bytes));
}

/* What stands before the first random part, as the `acme_live_` of a token. */
static struct text prefix_of(struct text word)
{
    size_t at = 0;
    for (size_t end; (end = text_skip(word, at, is_alnum)) < word.len; at = end + 1) {
        struct text part = text_slice(word, at, end);
        if (part.len > LONGEST_PREFIX || text_randomness(part))
            break;
    }
    return text_slice(word, 0, at);
}

static bool prefix_says_token(struct text prefix)
{
    struct text word = name_word_before(prefix, prefix.len);
    struct text before = previous_word(prefix, word);
    if (is_plain_label(before) || text_in(before, "pk"))
        return false;
    if (text_in(word, "key"))
        return before.len && !name_is_plain_key(before);
    return text_in(word, PREFIX_MARKS) || (before.len && text_in(word, "test dev sandbox"));
}

static bool is_hex_or_dash(char c)
{
    return is_hex(c) || c == '-';
}

/* Whether its own form says that the word is a token. */
static bool looks_like_token(struct text word)
{
    struct text prefix = prefix_of(word);
    struct text body = text_slice(word, prefix.len, word.len);
    struct text first = text_slice(prefix, 0, text_skip(prefix, 0, is_alnum));
    if (prefix.len > 2 * LONGEST_PREFIX)
        return false;
    bool is_hex_body = text_all(body, is_hex_or_dash);
    bool has_underscore = text_at(prefix, prefix.len - 1) == '_';
    if (prefix_says_token(prefix) && body.len >= SHORTEST_PREFIXED)
        return is_hex_body ? has_underscore : text_is_shuffled(body);
    if (text_in(first, ID_PREFIXES) || is_plain_label(first) ||
        is_plain_label(name_word_before(prefix, prefix.len)))
        return false;
    struct text last =
        text_slice(body, text_skip_back(body, body.len, is_alnum, body.len), body.len);
    if (last.len >= STRIDE && text_wordiness(last) >= PLAIN_WORD)
        return false;
    if (is_hex_body) /* only after a vendor's abbreviation */
        return has_underscore && first.len + 1 == prefix.len && first.len >= 2 &&
               first.len <= LONGEST_ABBREVIATION && text_all(first, is_lower) &&
               body.len >= SHORTEST_BARE && text_all(body, is_hex);
    /* People name things worker-<id>. */
    if (first.len > 3 && text_at(word, first.len) == '-' && text_all(first, is_lower) &&
        text_is_wordy(first))
        return false;
    if (text_is_wordy(prefix) || has_underscore)
        word = body;
    return word.len >= SHORTEST_BARE && text_is_shuffled(word);
}

/* Public keys and certificates, content and wallet addresses, symbols, files and hosts. */
static bool has_public_form(struct text word)
{
    static const char STARTS[][9] = {"AAAA", "MII",  "MFkw", "MCow", "age1",     "ssh-",
                                     "Qm",   "bafy", "bafk", "bc1",  "xpub",     "0x",
                                     "_Z",   "__",   "_R",   "phc_", "pk_live_", "pk_test_"};
    for (size_t i = 0; i < COUNT(STARTS); i++)
        if (text_has(word, 0, STARTS[i]))
            return true;
    size_t ending = text_skip_back(word, word.len, is_alnum, LONGEST_EXTENSION);
    return text_at(word, ending - 1) == '.' &&
           !text_any(text_slice(word, ending, word.len), is_upper);
}

enum label {
    LABEL_NONE,
    LABEL_PLAIN,
    LABEL_DISTANT, /* a word for a credential, but earlier in the line */
    LABEL_SECRET,
};

static bool ends_clause(char c)
{
    return is_one_of(c, "/,;.");
}

/* The nearest word that says anything about the value decides. */
static enum label read_label(struct text before)
{
    struct text word = name_word_before(before, before.len);
    for (int count = 0; word.len && count < MOST_WORDS; count++) {
        struct text next = previous_word(before, word);
        bool is_key = text_in(word, "key");
        bool is_token = text_in(word, "token");
        if ((is_key && name_is_plain_key(next)) || (is_token && name_is_plain_token(next)))
            return count ? LABEL_NONE : LABEL_PLAIN;
        if (is_token || (is_key && name_is_secret_key(next)) ||
            text_in(word, "secret password passwd passphrase apikey credential")) {
            struct text gap = text_slice(before, (size_t)(word.bytes - before.bytes), before.len);
            bool is_close = count && count <= MOST_FILLERS && !text_any(gap, ends_clause);
            return is_close ? LABEL_SECRET : LABEL_DISTANT;
        }
        if (is_plain_label(word))
            return !count || (count == 1 && name_is_identifying(word)) ? LABEL_PLAIN : LABEL_NONE;
        word = next;
    }
    return LABEL_NONE;
}

static bool is_mark(char c)
{
    return !is_alnum(c);
}

static bool is_assignment_sign(char c)
{
    return c == '=' || c == ':';
}

static bool is_base64_mark(char c)
{
    return c == '+' || c == '/';
}

/* Base64 in the standard alphabet, and not a path: none of its parts is a word. */
static bool is_base64_value(struct text word)
{
    if (!text_all(word, is_base64))
        return false;
    for (size_t at = 0, end; at < word.len; at = end + 1) {
        end = text_find(word, at, "/");
        struct text part = text_slice(word, at, end);
        if (part.len >= 3 && text_all(part, is_lower) && text_is_wordy(part))
            return false;
    }
    return true;
}

/* Certificates and mail wrap base64 at these widths. */
static bool has_row_width(struct text word)
{
    return word.len >= SHORTEST_ROW && word.len <= LONGEST_ROW &&
           (word.len % 4 == 0 || word.len == OPENSSH_ROW) && text_all(word, is_base64);
}

static bool is_random_token(const struct scan *scan, struct span span)
{
    struct text text = scan->text;
    struct text word = scan_slice(scan, span);
    bool has_marks = text_any(word, is_base64_mark);
    if ((has_marks && !is_base64_value(word)) || has_public_form(word))
        return false;
    struct text before =
        text_slice(text, span.start > LONGEST_LEAD ? span.start - LONGEST_LEAD : 0, span.start);
    if (text_at(before, before.len - 2) == '\\' && is_letter(text_at(before, before.len - 1)))
        before.len -= 2;
    size_t gap = text_skip_back(before, before.len, is_mark, before.len);
    struct text link = text_slice(before, gap, before.len);
    bool is_alone = !gap && !text_any(text_slice(text, span.end, span.end + BLOCK), is_alnum);
    enum label label = is_alone && scan->carry.prompt_above ? LABEL_SECRET : read_label(before);
    if (label == LABEL_PLAIN || !value_is_random(word, false))
        return false;
    if (label == LABEL_SECRET && text_all(word, is_hex))
        return !text_is_commit_or_uuid(word);

    bool is_assigned =
        text_any(link, is_assignment_sign) && !text_in(name_word_before(before, gap), LOG_FIELDS);
    bool follows_word =
        link.len <= 2 && text_at(link, 0) == ' ' && is_lower(text_at(before, gap - 1));
    if (!is_assigned && !follows_word && label != LABEL_SECRET &&
        (has_row_width(word) || (scan->carry.row_above && text_all(word, is_base64))))
        return false;
    if (text_at(text, span.end) == '=' && label != LABEL_SECRET) /* a digest, or data */
        return false;
    if (label != LABEL_NONE && text_is_shuffled(word) && !is_plain_label(prefix_of(word)))
        return true;
    if (text_is_encoded_text(word))
        return false;
    if (has_marks)
        return (word.len == AWS_SECRET || is_assigned) && word.len >= SHORTEST_BARE &&
               text_is_shuffled(word);
    return looks_like_token(word);
}

static inline bool is_in_token(char c)
{
    return is_dotted(c) || is_base64_mark(c);
}

static bool is_dot(char c)
{
    return c == '.';
}

static bool is_padding(char c)
{
    return c == '=';
}

/* A part of an address, of a symbol or of a longer encoding is not a word of its own. */
static bool stands_apart(struct text text, struct span word)
{
    size_t end = text_skip(text_slice(text, 0, word.end + 2), word.end, is_padding);
    char after = text_at(text, end);
    if (after == '\\' && !is_one_of(text_at(text, end + 1), "nrt\"'\\"))
        return false;
    return !is_one_of(text_at(text, word.start - 1), "\\$%@#~*^") && !is_alnum(after) &&
           !is_one_of(after, "@$%(*^");
}

/* The next two see most of the input, so they test a block of bytes at once. */
typedef unsigned char byte_block __attribute__((vector_size(BLOCK)));

static inline bool is_all_set(byte_block block)
{
    uint64_t halves[2];
    memcpy(halves, &block, sizeof halves);
    return (halves[0] & halves[1]) == UINT64_MAX;
}

/* Whether a block holds only a token's bytes, with a digit or a capital among them. */
static inline bool may_be_in_token(const char *bytes)
{
    byte_block c;
    memcpy(&c, bytes, sizeof c);
    byte_block letters = (byte_block)((c | ' ') - 'a' < 26);
    byte_block others = (byte_block)((c - '/' < 11) | (c == '-') | (c == '_') | (c == '+'));
    return is_all_set(letters | others) &&
           !is_all_set((byte_block)((c - 'A' >= 26) & (c - '0' >= 10)));
}

/* The word is at least a block long. */
static bool is_all_hex(struct text word)
{
    for (size_t at = 0; at < word.len; at += BLOCK) {
        byte_block c;
        memcpy(&c, word.bytes + (at + BLOCK < word.len ? at : word.len - BLOCK), sizeof c);
        if (!is_all_set((byte_block)(((c | ' ') - 'a' < 6) | (c - '0' < 10))))
            return false;
    }
    return true;
}

/* A colour that starts after a plain word parts it from what follows. */
static size_t skip_word_before_colour(const struct scan *scan, size_t start)
{
    for (size_t at = start; at < start + LONGEST_PREFIX && is_lower(text_at(scan->text, at));)
        if (scan_word_starts(scan, ++at) && text_is_wordy(text_slice(scan->text, start, at)))
            return at;
    return start;
}

/* Hides the word around the block at `at` if it is a token. Returns where it ends. */
static size_t read_word(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    size_t start = text_skip_back(text, at, is_in_token, LONGEST_WORD);
    size_t end = at + BLOCK;
    while (end + BLOCK <= text.len && may_be_in_token(text.bytes + end))
        end += BLOCK;
    end = text_skip(text, end, is_in_token);
    if (end - start < BLOCK + STRIDE || end - start >= LONGEST_WORD)
        return end;
    struct span word = {start, text_skip_back(text, end, is_dot, end - at)};
    bool follows_escape = text_at(text, start - 1) == '\\' && is_one_of(text.bytes[start], "nrt");
    bool is_diff_sign = !start && is_one_of(text.bytes[0], "+-");
    word.start += follows_escape || is_diff_sign;
    word.start = skip_word_before_colour(scan, word.start);
    if (word.end - word.start < BLOCK)
        return end;
    bool is_digest = is_all_hex(scan_slice(scan, word));
    if (is_digest && !scan->line_has_cue && !scan->carry.prompt_above)
        return end; /* common in logs, so spare it the look at its label */
    if (stands_apart(text, word) && is_random_token(scan, word)) {
        word.end = text_skip(text_slice(text, 0, word.end + 2), word.end, is_padding);
        word.start =
            text_skip(text_slice(text, 0, word.end), word.start, is_mark); /* as of :- or // */
        word.start += text_has(text, word.start - 2, " -p");               /* a password's option */
        scan_hide(scan, word);
    } else if (end - start >= SHORTEST_ROW && !is_digest &&
               text_all(scan_slice(scan, word), is_base64)) {
        scan->carry.row_here = scan->carry.row_above = true;
    }
    return end;
}

void random_start_line(struct scan *scan)
{
    struct line_state *carry = &scan->carry;
    scan->line_has_cue = false;
    carry->row_above = carry->row_here;
    carry->row_here = false;
    carry->prompt_above = carry->prompt_here;
    if (carry->prompt_here && text_any(scan->text, is_visible))
        carry->prompt_here = false;
}

void random_find_words(struct scan *scan, size_t from, size_t to)
{
    struct text text = scan->text;
    for (size_t at = from; at < to && at + BLOCK <= text.len;)
        at = may_be_in_token(text.bytes + at) ? read_word(scan, at) : at + STRIDE;
}

void random_register(struct scan *scan)
{
    for (size_t i = 0; i < COUNT(CUES); i++)
        scan_register(scan, CUES[i].word, cue_rule, &CUES[i]);
    for (const char *const *name = VENDOR_NAMES; *name; name++)
        scan_register(scan, *name, vendor_rule, *name);
}
