/* Judges names and values for the rules. */
#include "redact/values.h"

enum {
    LONGEST_USER = 64,
    LONG_ENOUGH = 14,
    FAIRLY_LONG = 8,
    SHORTEST_WORD = 6,
    SHORTEST_KEY = 12,
    SHORTEST_SHUFFLED = 20,
    SMALL_NUMBER = 5,
    LONGEST_ADDRESS = 44, /* in memory or on a blockchain, with its 0x */
    LONGEST_FIELD = 32,
};

const char *const NAME_STEMS[] = {"pass", "pwd",  "pswd", "_pw",  "secr", "toke",
                                  "key",  "auth", "cred", "cook", "_pat", "-pat",
                                  "jwt",  "mnem", "_psk", "salt", "pepp", NULL};

/* These count even when nothing marks where they begin, as in PGPASSWORD. */
static const char PASSWORD_ENDINGS[] =
    "password passwd passphrase passcode pswd secret sshpass dbpass sqlpass smtppass userpwd "
    "storepass keypass requirepass "
    "masterauth mnemonic";
static const char TOKEN_ENDINGS[] =
    "token apikey accesskey secretkey privatekey privkey authkey appkey masterkey accountkey "
    "presharedkey licensekey";

static const char SECRET_KEYS[] =
    "api access secret private priv auth app application master account encryption encrypt "
    "decryption crypto signing license licence subscription client consumer deploy admin service "
    "role write ingest integration routing hmac jwt aes shared session webhook unseal recovery "
    "activation authentication";
static const char PLAIN_KEYS[] =
    "public pub publishable cache gpg pgp apt host sort partition primary foreign unique hash row "
    "range index lookup object s3 idempotency project issue registry config meta hot map group "
    "site restore dedup ssh rsa dsa ecdsa eddsa ed sub recv trusted websocket file blob node "
    "message record entry item event request lock job task build action layer dedupe";
static const char PLAIN_TOKENS[] =
    "page next continuation pagination sync cancel cancellation eos bos pad unk sep cls mask stop "
    "start end max min num per unexpected idempotency key";
static const char PLAIN_PASSES[] = "by first second last next one two multi single render compiler";
/* As in no_password or has_token. */
static const char SWITCHES[] = "no has is use need needs require requires ask prompt show skip";
/* These leave a name as secret as it was: GH_TOKEN_WORK. */
static const char VARIANTS[] = "prod production dev staging test live work personal old new base "
                               "b64 base64 hex value data ro rw confirmation";

static const char IDENTIFYING[] =
    "id ids uid uuid guid name names user username file path dir url uri arn ref hash digest sha "
    "checksum shasum integrity fingerprint commit rev revision version etag type cert certificate "
    "crt pub public tenant";

bool name_is_secret_key(struct text word)
{
    return text_in(word, SECRET_KEYS);
}

bool name_is_plain_key(struct text word)
{
    word.len = text_in(word, "s3") ? word.len : text_skip_back(word, word.len, is_digit, word.len);
    return text_in(word, PLAIN_KEYS) || text_ends_in(word, "pub public cache pgp gpg");
}

bool name_is_plain_token(struct text word)
{
    return text_in(word, PLAIN_TOKENS);
}

bool name_is_identifying(struct text word)
{
    return text_in(word, IDENTIFYING);
}

bool name_is_url_user(struct text text, size_t at)
{
    size_t start = text_skip_back(text, at, is_dotted, LONGEST_USER);
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_USER), at, is_dotted);
    return text_at(text, end) == ':' && text_has(text, start - strlen("://"), "://");
}

bool name_is_capitals(struct text name)
{
    return !text_any(name, is_lower);
}

struct text name_word_before(struct text name, size_t end)
{
    while (end && !is_alnum(name.bytes[end - 1]))
        end--;
    size_t digits = text_skip_back(name, end, is_digit, end);
    size_t start = text_skip_back(name, digits, is_lower, end);
    return text_slice(name, text_skip_back(name, start, is_upper, start < digits ? 1 : end), end);
}

static size_t start_of(struct text name, struct text word)
{
    return (size_t)(word.bytes - name.bytes);
}

static enum name_kind key_kind(struct text name, struct text before)
{
    if (text_in(before, SECRET_KEYS))
        return NAME_TOKEN;
    bool is_variable = before.len && name_is_capitals(name);
    return is_variable && !text_in(before, PLAIN_KEYS) ? NAME_AMBIGUOUS : NAME_PLAIN;
}

static enum name_kind kind_by_ending(struct text name)
{
    name.len = text_skip_back(name, name.len, is_digit, name.len);
    struct text last = name_word_before(name, name.len);
    struct text before = name_word_before(name, start_of(name, last));
    name.len = start_of(name, last) + last.len;
    if (text_in(last, "key"))
        return key_kind(name, before);
    if (text_in(last, "secret") && !before.len) /* in Kubernetes, the name of one */
        return NAME_TOKEN;
    if (text_ends_in(name, PASSWORD_ENDINGS))
        return text_in(before, SWITCHES) ? NAME_AMBIGUOUS : NAME_PASSWORD;
    if (text_ends_in(name, TOKEN_ENDINGS))
        return text_in(before, PLAIN_TOKENS) ? NAME_PLAIN : NAME_TOKEN;
    if (text_in(last, "pass pwd pw")) {
        if (!before.len)
            return text_in(last, "pwd") && name_is_capitals(name) ? NAME_PLAIN : NAME_AMBIGUOUS;
        return text_in(before, PLAIN_PASSES) || text_in(before, "old") ? NAME_PLAIN : NAME_PASSWORD;
    }
    if (text_in(last, "ident") && text_in(before, "auth")) /* Yarn's user:password */
        return NAME_PASSWORD;
    if (text_in(last, "authorization"))
        return NAME_AUTHORIZATION;
    if (text_in(last, "cookie cookies"))
        return NAME_COOKIE;
    if (text_in(last, "auth credential credentials creds secrets jwt psk salt pepper"))
        return NAME_AMBIGUOUS;
    return before.len && text_in(last, "pat") ? NAME_AMBIGUOUS : NAME_PLAIN;
}

enum name_kind name_kind(struct text name)
{
    enum name_kind kind = kind_by_ending(name);
    struct text last = name_word_before(name, name.len);
    if (kind != NAME_PLAIN || !text_in(last, VARIANTS))
        return kind;
    name.len = start_of(name, last);
    return kind_by_ending(name) == NAME_PLAIN ? NAME_PLAIN : NAME_AMBIGUOUS;
}

bool redact_name_is_secret(const char *name, size_t length)
{
    return length && name_kind((struct text){name, length}) != NAME_PLAIN;
}

static const char CONSTANTS[] =
    "true false yes no on off null nil none undefined unset empty auto default enabled disabled "
    "required optional always never string password passwd pass pwd pw secret token key value "
    "bearer basic latest workspace:* redacted hidden masked filtered x-oauth-basic";
static const char PLACEHOLDER_WORDS[] = "your here placeholder redacted xxx xxxx";
static const char PROSE_WORDS[] =
    "the a an is are was be to of for in or and not no with if must should cannot enter invalid "
    "incorrect wrong missing expired failed failure error denied changed updated unchanged "
    "provided specified given option options argument parameter flag instead prompt please "
    "authentication boolean number object unknown sufficient requisite include inherit accepted "
    "header headers scheme command using without before after permission connection";
static const char CREDENTIAL_WORDS[] = "password passwd passphrase pass pwd secret secrets token "
                                       "key auth credential credentials";
static const char FILE_ENDINGS[] = ".json .pem .key .txt .yaml .yml .env .toml .ini .conf .cfg "
                                   ".p12 .pfx .jks .gpg .crt .pub .sh .py .js .ts .so .html";
static const char TOP_FOLDERS[] =
    "home users root run etc var tmp usr opt mnt srv dev proc workspace private nix app";

static bool has_word_from(struct text value, const char *list)
{
    for (struct text word = name_word_before(value, value.len); word.len;
         word = name_word_before(value, (size_t)(word.bytes - value.bytes)))
        if (text_in(word, list))
            return true;
    return false;
}

static bool is_identifier(struct text name)
{
    return text_all(name, is_word) &&
           (name_is_capitals(name) || !text_any(name, is_upper) || text_is_wordy(name));
}

/* A password may start with "$" too. */
static bool is_reference(struct text value)
{
    size_t at = text_at(value, 0) == '\\';
    if (text_has(value, at, "${") || text_has(value, at, "$(") || text_has(value, 0, "{{"))
        return !is_alnum(text_at(value, at + 2)) || value.len < 12 ||
               is_one_of(value.bytes[value.len - 1], ")}") ||
               is_identifier(text_slice(value, at + 2, text_skip(value, at + 2, is_word)));
    if (text_at(value, at) != '$')
        return false;
    size_t end = text_skip(value, at + 1, is_word);
    struct text name = text_slice(value, at + 1, end);
    if (end == value.len || value.len < FAIRLY_LONG)
        return is_identifier(name);
    return name.len > 2 && is_identifier(name) && is_one_of(value.bytes[end], "/:.$-@[ ");
}

static bool is_filler(char c)
{
    return !is_alnum(c) || c == 'x' || c == 'X';
}

/* <token>, {password}, %TOKEN%, %s, ****, your-key-here */
static bool is_placeholder(struct text value)
{
    if (text_all(value, is_filler) && (unsigned char)value.bytes[0] < 0xe2)
        return !text_any(value, is_visible) || value.len < 12 || value.bytes[1] == value.bytes[2];
    if (text_has(value, 0, "\xe2\x80") || text_find(value, 0, "****") < value.len ||
        text_ends_in(value, "..."))
        return true;
    size_t at = text_has(value, 0, "#{") || text_has(value, 0, "%(");
    if (is_one_of(value.bytes[at], "<{[(%`")) {
        struct text inside = text_slice(value, at + 1, value.len - 1);
        return value.len < FAIRLY_LONG || text_is_wordy(inside) || is_identifier(inside) ||
               text_skip_quote(inside, 0);
    }
    return text_is_wordy(value) && has_word_from(value, PLACEHOLDER_WORDS);
}

static bool is_range_sign(char c)
{
    return is_one_of(c, "^~<>=v ");
}

static bool is_version(struct text value)
{
    size_t start = text_skip(value, 0, is_range_sign);
    size_t dot = text_skip(value, start, is_digit);
    if (dot == start || dot - start > 4 || text_at(value, dot) != '.')
        return false;
    size_t end = text_skip(value, dot + 1, is_digit);
    if (end == dot + 1)
        return text_at(value, end) == 'x' && value.len < FAIRLY_LONG;
    /* A commit may follow a version of three parts. */
    if (text_at(value, end) != '.' && text_randomness(value) >= LONG_ENOUGH)
        return false;
    return end == value.len || is_one_of(value.bytes[end], ".-+ ");
}

static bool is_small_number(struct text value)
{
    size_t start = value.bytes[0] == '-';
    size_t end = text_skip(value, start, is_digit);
    struct text unit = text_slice(value, end, value.len);
    return end > start && end - start <= SMALL_NUMBER &&
           (!unit.len || text_in(unit, "s ms m h d k %"));
}

/* Base64 may start with "/" too. */
static bool is_location(struct text value)
{
    size_t scheme = text_skip(value, 0, is_lower);
    if (text_has(value, scheme, "://") || text_has(value, 0, "arn:") || text_has(value, 0, "~/") ||
        text_has(value, 0, "./") || text_has(value, 0, "../") || text_ends_in(value, FILE_ENDINGS))
        return true;
    if (text_has(value, 1, ":\\"))
        return is_upper(value.bytes[0]);
    if (value.bytes[0] != '/')
        return text_find(value, 0, "/") < value.len && text_wordiness(value) >= 90;
    return text_is_wordy(value) ||
           text_in(text_slice(value, 1, text_find(value, 1, "/")), TOP_FOLDERS);
}

static bool is_never_secret(struct text value)
{
    /* Armour has its own rule, which tells a private key from a certificate. */
    return text_in(value, CONSTANTS) || is_reference(value) || is_small_number(value) ||
           is_version(value) || is_location(value) || is_placeholder(value) ||
           text_has(value, 0, "-----BEGIN") || text_has(value, 0, "ssh-") ||
           text_has(value, 0, "id=") || text_has(value, 0, "Bearer $") ||
           text_has_folded(value, 0, "sha256:") || text_has(value, 0, "sha512-") ||
           text_find(value, 0, REDACTED) < value.len;
}

static bool is_member_path(char c)
{
    return is_word(c) || c == '.';
}

static bool is_operator(char c)
{
    return is_one_of(c, "&*!(");
}

static bool is_rare_in_code(char c)
{
    return is_one_of(c, "#@^~");
}

/* lexer.next(), args[1], p->name, std::string, SOME_CONSTANT */
static bool is_code(struct text value)
{
    if (text_any(value, is_rare_in_code))
        return false;
    size_t start = text_skip(value, 0, is_operator);
    size_t end = text_skip(value, start, is_member_path);
    struct text head = text_slice(value, start, end);
    if (!head.len || is_digit(head.bytes[0]))
        return value.len < 12 && (start || text_has(value, 0, "0x"));
    if (end == value.len) {
        bool joined = memchr(head.bytes, '.', head.len) || memchr(head.bytes, '_', head.len);
        return joined && text_wordiness(head) >= 50;
    }
    if (!is_one_of(value.bytes[end], "([<") && !text_has(value, end, "->") &&
        !text_has(value, end, "::") && !text_has(value, end, "?."))
        return false;
    return value.len < 12 || (head.len > 3 && text_is_wordy(head)) || text_wordiness(value) >= 50;
}

static bool is_prose(struct text value, bool quoted)
{
    bool is_label = (!quoted && text_find(value, 0, "-") == value.len) ||
                    text_any(value, is_blank) || name_is_capitals(value);
    return has_word_from(value, PROSE_WORDS) ||
           (is_label && has_word_from(value, CREDENTIAL_WORDS));
}

static bool is_beyond_ascii(char c)
{
    return (unsigned char)c > 0x7f;
}

static bool is_token(char c)
{
    return is_base64(c) || is_dotted(c);
}

/* Four or more groups of capitals and digits, all of one length. */
static bool is_product_key(struct text value)
{
    size_t group = text_skip(value, 0, is_alnum) + 1; /* with its dash */
    if (group <= 4 || value.len + 1 < 4 * group || (value.len + 1) % group != 0)
        return false;
    for (size_t i = 0; i < value.len; i++) {
        char c = value.bytes[i];
        if ((i + 1) % group ? !is_upper(c) && !is_digit(c) : c != '-')
            return false;
    }
    return !text_is_wordy(value);
}

bool value_is_random(struct text value, bool assigned)
{
    value = text_slice(value, 0, VALUE_SAMPLE);
    if (text_has(value, 0, "0x") && value.len < LONGEST_ADDRESS)
        return false;
    bool is_whole =
        text_is_uuid(value) || is_product_key(value) ||
        (value.len >= SHORTEST_SHUFFLED && text_all(value, is_token) && text_is_shuffled(value));
    size_t random = is_whole ? value.len : text_randomness(value);
    bool is_short_key = assigned && random == value.len && text_any(value, is_letter);
    size_t least = is_short_key ? SHORTEST_KEY : LONG_ENOUGH + !assigned;
    if (random < least || (2 * random < value.len && random < 2 * LONG_ENOUGH))
        return false;
    if (text_any(value, is_blank) || text_any(value, is_beyond_ascii))
        return false;
    return !is_never_secret(value);
}

bool value_is_secret(struct text value, enum confidence confidence, bool quoted)
{
    static const size_t SHORTEST[] = {LONG_ENOUGH, FAIRLY_LONG, SHORTEST_WORD, 3};
    if (confidence == CONFIDENCE_RANDOM)
        return true;
    value = text_slice(value, 0, VALUE_SAMPLE);
    if (value.len < SHORTEST[confidence])
        return false;
    bool wordy = text_is_wordy(value);
    if (confidence < CONFIDENCE_STRONG &&
        (wordy || text_any(value, is_blank) || text_any(value, is_beyond_ascii)))
        return false;
    if (is_never_secret(value))
        return false;
    if (confidence == CONFIDENCE_SURE)
        return quoted || !wordy || text_find(value, 0, "(") == value.len || !is_code(value);
    return (quoted || !is_code(value)) && !(wordy && is_prose(value, quoted));
}

static bool is_field_name(char c)
{
    return is_dotted(c) || c == '[' || c == ']';
}

/* Whether the "&", ";" or "," here starts another field. A password may hold these too. */
static bool field_follows(struct text text, size_t at)
{
    if (text_has(text, at, "&& ") || text_has(text, at, "&amp;") ||
        text_skip_quote(text, at + 1) > at + 1)
        return true;
    struct text near = text_slice(text, 0, at + LONGEST_FIELD);
    size_t end = text_skip(near, at + 1, is_field_name);
    if (text.bytes[at] == ';' && text_at(text, end) == ' ') /* User Id=, Initial Catalog= */
        end = text_skip(near, end + 1, is_letter);
    struct text name = text_slice(text, at + 1, end);
    if (text_at(text, end) != '=' || !is_letter(text_at(name, 0)))
        return false;
    if (name.len <= 2)
        return text.bytes[at] == '&' && text_all(name, is_lower);
    return text_all(name, is_lower) || text_is_wordy(name) ||
           (name.len > 3 && name_is_capitals(name) && text_all(name, is_word));
}

/* Only inside a string does a quote or a \n end a value. Far into a line, assume so. */
static bool may_be_in_string(struct text text, size_t start, char quote)
{
    return start >= SCAN_BEHIND || memchr(text.bytes, quote, start);
}

static bool ends_bare_value(struct text text, size_t start, size_t at)
{
    char c = text.bytes[at];
    if (!is_visible(c))
        return true;
    if (c == '&' || c == ';' || c == ',')
        return field_follows(text, at);
    if (c == ']')
        return text_has(text, at, "]]>");
    if (c == '<')
        return text_at(text, at + 1) == '/' &&
               text_at(text, text_skip(text, at + 2, is_dotted)) == '>';
    if (c == '\\' && is_one_of(text_at(text, at + 1), "nrt"))
        return may_be_in_string(text, start, '"') || may_be_in_string(text, start, '\'');
    size_t after = c == '`' ? at + 1 : text_skip_quote(text, at);
    if (after == at || is_alnum(text_at(text, after)))
        return false;
    return !is_visible(text_at(text, after)) ||
           may_be_in_string(text, start, text.bytes[after - 1]);
}

static size_t bare_end(struct text text, size_t start, size_t limit)
{
    size_t at = start;
    while (at < limit && (is_word(text.bytes[at]) || !ends_bare_value(text, start, at))) {
        bool escapes = text.bytes[at] == '\\' && is_one_of(text_at(text, at + 1), "\\ ");
        at += escapes && text_skip_quote(text, at) == at ? 2 : 1;
    }
    return at;
}

/* Leaves out the punctuation of the list or call that the value stands in. */
static size_t trim(struct text text, size_t start, size_t end)
{
    static const char CLOSERS[] = ")]}";
    static const char OPENERS[] = "([{";
    for (size_t most = 3; most && end > start; most--, end--) {
        char c = text.bytes[end - 1];
        bool unopened =
            is_one_of(c, CLOSERS) &&
            !memchr(text.bytes + start, OPENERS[strchr(CLOSERS, c) - CLOSERS], end - start);
        if (c != ',' && c != ';' && !unopened && !text_has(text, end - 2, "):"))
            break;
    }
    return end;
}

struct value value_read_bare(struct text text, size_t at)
{
    size_t limit = at + VALUE_SAMPLE < text.len ? at + VALUE_SAMPLE : text.len;
    size_t end = bare_end(text, at, limit);
    bool cut_short = end >= at + VALUE_SAMPLE;
    return (struct value){{at, cut_short ? end : trim(text, at, end)}, end, false, cut_short};
}

/* A quote inside JSON has backslashes before it, and its partner has as many. One with more is
 * part of the value; one with fewer closes a string further out. */
static struct value read_quoted(struct text text, size_t at, size_t start)
{
    char quote = text.bytes[start - 1];
    size_t depth = start - 1 - at;
    size_t backslashes = 0;
    size_t end = start;
    for (; is_visible(text_at(text, end)) || is_blank(text_at(text, end)); end++) {
        char c = text.bytes[end];
        if (c == quote && text_has(text, end, "'\\''")) {
            end += 3;
        } else if (c == quote && (backslashes < depth || backslashes % (2 * depth + 2) == depth)) {
            size_t own = backslashes < depth ? backslashes : depth;
            return (struct value){{start, end - own}, end + 1, true, false};
        }
        backslashes = c == '\\' ? backslashes + 1 : 0;
    }
    return value_read_bare(text, start);
}

struct value value_read(struct text text, size_t at)
{
    /* Python's b"..." and the shell's $'...' */
    if (is_one_of(text_at(text, at), "b$") && is_quote(text_at(text, at + 1)))
        at++;
    size_t start = text_skip_quote(text, at);
    return start > at ? read_quoted(text, at, start) : value_read_bare(text, at);
}

size_t value_hide(struct scan *scan, struct value value, enum confidence confidence)
{
    struct text text = scan->text;
    if (!value_is_secret(scan_slice(scan, value.span), confidence, value.quoted))
        return value.span.start;
    if (value.cut_short)
        value.span.end = trim(text, value.span.start, bare_end(text, value.span.start, text.len));
    scan_hide(scan, value.span);
    return value.span.end;
}

void value_hide_pair(struct scan *scan, struct value pair, enum confidence confidence)
{
    if (pair.quoted && text_at(scan->text, pair.next) == ':') { /* "name":"password" */
        (void)value_hide(scan, value_read(scan->text, pair.next + 1), confidence);
        return;
    }
    struct text text = text_slice(scan->text, 0, pair.span.end);
    size_t colon = text_find(text, pair.span.start, ":");
    if (colon == text.len && confidence == CONFIDENCE_SURE) /* as lftp has it */
        colon = text_find(text, pair.span.start, ",");
    if (colon == text.len || text_has(text, colon, "://"))
        return;
    /* A key may stand for the user, with no password or a fixed one. */
    struct value user = {.span = {pair.span.start, colon}};
    if (colon + 1 == text.len || value_is_random(scan_slice(scan, user.span), false))
        (void)value_hide(scan, user, CONFIDENCE_FAINT);
    if (!pair.quoted && text_skip_quote(scan->text, colon + 1) > colon + 1)
        pair = value_read(scan->text, colon + 1);
    else
        pair.span.start = colon + 1;
    (void)value_hide(scan, pair, confidence);
}
