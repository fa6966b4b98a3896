/* Secrets that are known by their place in a syntax: URLs, HTTP headers, command lines, .pgpass,
 * .netrc and Bundler's configuration. */
#include "redact/values.h"

enum {
    LONGEST_USER = 256,
    TOKEN_AS_USER = 20,
    LONGEST_SCHEME = 16,
    LONGEST_LEAD = 32,
    LONGEST_AUTH_SCHEME = 24,
    LONGEST_COOKIE_NAME = 96,
    LONGEST_FIELD = 256,
};

static bool is_url(char c)
{
    return is_visible(c) && c != '"' && c != '\\';
}

static bool is_user(char c)
{
    return is_dotted(c) || c == '%' || c == '+' || c == '@' || c == '$' || c == '{' || c == '}';
}

static bool is_host_or_user(char c)
{
    return is_url(c) && c != '/' && c != '?' && c != '\'' && c != ',';
}

static void hide_part(struct scan *scan, size_t start, size_t end, enum confidence confidence)
{
    (void)value_hide(scan, (struct value){.span = {start, end}, .quoted = true}, confidence);
}

/* Hides the password after the colon. People leave "/" and "@" in it unescaped. */
static size_t hide_password(struct scan *scan, size_t colon)
{
    struct text text = scan->text;
    size_t port = text_skip(text, colon + 1, is_digit);
    if (port > colon + 1 && port <= colon + 6 && is_one_of(text_at(text, port), "/?,'"))
        return colon;
    size_t sign = colon;
    while (is_url(text_at(text, sign)) && text.bytes[sign] != '@' && !text_has(text, sign, "://"))
        sign++;
    if (text_at(text, sign) != '@' || text_has(text, sign, "@sha256:"))
        return sign;
    for (size_t at = sign + 1; is_host_or_user(text_at(text, at)); at++)
        if (text.bytes[at] == '@')
            sign = at;
    hide_part(scan, colon + 1, sign, CONFIDENCE_SURE);
    return sign;
}

/* Whether the address is the value of a name such as WEBHOOK_URL or TOKEN. */
static bool is_secret_address(struct text text, size_t at)
{
    size_t scheme = text_skip_back(text, at, is_lower, LONGEST_SCHEME);
    struct text before =
        text_slice(text, scheme > LONGEST_LEAD ? scheme - LONGEST_LEAD : 0, scheme);
    struct text word = name_word_before(before, before.len);
    size_t start = (size_t)(word.bytes - before.bytes);
    struct text link = text_slice(before, start, before.len);
    if (text_find(link, 0, "=") == link.len && text_find(link, 0, ":") == link.len)
        return false;
    if (text_in(word, "url uri"))
        return text_in(name_word_before(before, start), "webhook hook rpc");
    return text_in(word, "webhook token secret");
}

static bool is_segment(char c)
{
    return is_dotted(c) || c == '=' || c == '%';
}

static void hide_random_segments(struct scan *scan, size_t at)
{
    struct text text = text_slice(scan->text, 0, at + SCAN_BEHIND);
    at = text_skip(text, at, is_host_or_user);
    while (is_one_of(text_at(text, at), "/?&")) {
        size_t start = at + 1;
        at = text_skip(text, start, is_segment);
        if (value_is_random(text_slice(text, start, at), false))
            hide_part(scan, start, at, CONFIDENCE_RANDOM);
    }
}

static size_t url_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    struct text text = scan->text;
    if (!text_has(text, at, "://"))
        return at;
    size_t user = at + 3;
    size_t end = text_has(text, user, REDACTED)
                     ? user + strlen(REDACTED)
                     : text_skip(text_slice(text, 0, user + LONGEST_USER), user, is_user);
    size_t sign = text_find(text_slice(text, 0, end), user, "@");
    bool has_colon = text_at(text, end) == ':';
    size_t read = has_colon ? hide_password(scan, end) : end;
    /* A token may stand for the user, with no password or a fixed one. */
    bool token_may_lead =
        sign < end || text_has(text, end, ":@") || text_has(text, end, ":x-oauth-basic@");
    if (has_colon && text_at(text, read) == '@')
        token_may_lead = token_may_lead || value_is_random(text_slice(text, user, sign), false);
    if (token_may_lead && sign - user >= TOKEN_AS_USER)
        hide_part(scan, user, sign, CONFIDENCE_FAINT);
    if (is_secret_address(text, at))
        hide_random_segments(scan, read);
    return read;
}

/* user:password@tcp(host)/database, as Go's MySQL driver has it. */
static size_t dsn_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    if (!text_has(scan->text, at, "@tcp("))
        return at;
    size_t start = text_skip_back(scan->text, at, is_url, VALUE_SAMPLE);
    size_t colon = text_find(text_slice(scan->text, 0, at), start, ":");
    if (colon < at && !text_has(scan->text, colon, "://"))
        hide_part(scan, colon + 1, at, CONFIDENCE_SURE);
    return at;
}

static const struct phrase {
    char text[24];
    enum confidence confidence;
} PHRASES[] = {
    {"bearer ", CONFIDENCE_FAINT},
    {"identified by ", CONFIDENCE_STRONG},
    {"--with-token <<< ", CONFIDENCE_SURE},
    {"--password-stdin <<< ", CONFIDENCE_SURE},
    {"?key=", CONFIDENCE_FAINT},
    {"&key=", CONFIDENCE_FAINT},
    {"?sig=", CONFIDENCE_FAINT},
    {"&sig=", CONFIDENCE_FAINT},
    {"&signature=", CONFIDENCE_FAINT},
    {"x-amz-signature=", CONFIDENCE_FAINT},
    {"x-goog-signature=", CONFIDENCE_FAINT},
    {"-passin pass:", CONFIDENCE_SURE},
    {"-passout pass:", CONFIDENCE_SURE},
    {"-pass pass:", CONFIDENCE_SURE},
    {"convertto-securestring ", CONFIDENCE_STRONG},
    {"_gitlab_session=", CONFIDENCE_FAINT},
};

static size_t phrase_rule(struct scan *scan, size_t at, const void *row)
{
    const struct phrase *phrase = row;
    if (!text_has_folded(scan->text, at, phrase->text))
        return at;
    struct value value = value_read(scan->text, at + strlen(phrase->text));
    bool is_prose = phrase->confidence == CONFIDENCE_STRONG && !value.quoted;
    return is_prose ? at : value_hide(scan, value, phrase->confidence);
}

static size_t skip_opening(struct text text, size_t at)
{
    return text_skip_quote(text, at + (text_at(text, at) == '[' && !text_has(text, at, REDACTED)));
}

size_t syntax_hide_authorization(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    bool is_quoted = skip_opening(text, at) > at;
    at = skip_opening(text, at);
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_AUTH_SCHEME), at, is_base64url);
    struct text scheme = text_slice(text, at, end);
    bool is_usual = text_in(scheme, "bearer basic token bot apikey key ssws ntlm negotiate");
    if (text_at(text, end) == ' ' && (is_usual || text_is_wordy(scheme)))
        at = text_skip(text, end, is_blank);
    if (is_quoted && text_skip_quote(text, at) > at) /* "Bearer " + token */
        return at;
    if (text_has_folded(text, at, "token=")) /* an assignment, which its own rule sees */
        return at;
    return value_hide(scan, value_read(text, at), is_usual ? CONFIDENCE_STRONG : CONFIDENCE_FAIR);
}

static bool is_cookie(char c)
{
    return is_visible(c) && !is_quote(c) && c != ';' && c != '\\' && c != ',';
}

size_t syntax_hide_cookies(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    at = skip_opening(text, at);
    for (bool first = true;; first = false) {
        size_t equals = text_skip(text_slice(text, 0, at + LONGEST_COOKIE_NAME), at, is_dotted);
        bool is_pair = text_at(text, equals) == '=' && text_at(text, equals + 1) != '=';
        if (first && (!is_pair || !is_visible(text_at(text, equals + 1))))
            return value_hide(scan, value_read_bare(text, at), CONFIDENCE_FAINT);
        if (!is_pair)
            return at;
        size_t start = text_skip_quote(text, equals + 1);
        struct value value = {.span = {start, text_skip(text, start, is_cookie)}, .quoted = true};
        if (!text_in(text_slice(text, at, equals), "expires max-age domain path samesite"))
            (void)value_hide(scan, value, CONFIDENCE_FAIR);
        size_t end = text_skip_quote(text, value.span.end);
        if (text_at(text, end) != ';')
            return value.span.end;
        at = text_skip(text, end + 1, is_blank);
    }
}

enum form {
    FORM_WORD,     /* -p SECRET, -pSECRET or --body=SECRET */
    FORM_FIRST,    /* the same, but only once: a later -p belongs to another program */
    FORM_ATTACHED, /* -pSECRET alone */
    FORM_PAIR,     /* -u name:SECRET */
    FORM_LAST,     /* the flag is a switch, and the last word is the secret */
    FORM_LOGIN,    /* the same, but the last word is name:SECRET */
};

/* Only the program tells what a short flag means. */
static const struct command {
    char program[16]; /* how its name starts */
    char verb[16];    /* a word that must come before the flag, if any */
    char flag[16];
    enum form form;
} COMMANDS[] = {
    {"curl", "", "-u", FORM_PAIR},         {"curl", "", "-U", FORM_PAIR},
    {"curl", "", "--user", FORM_PAIR},     {"curl", "", "--proxy-user", FORM_PAIR},
    {"http -a", "", "-a", FORM_PAIR},      {"lftp", "", "-u", FORM_PAIR},
    {"mysql", "", "-p", FORM_ATTACHED},    {"mariadb", "", "-p", FORM_ATTACHED},
    {"mongo", "", "-p", FORM_WORD},        {"redis-cli", "", "-a", FORM_WORD},
    {"valkey-cli", "", "-a", FORM_WORD},   {"sqlcmd", "", "-P", FORM_WORD},
    {"cqlsh", "", "-p", FORM_WORD},        {"mosquitto_", "", "-P", FORM_WORD},
    {"ldap", "", "-w", FORM_WORD},         {"ipmitool", "", "-P", FORM_WORD},
    {"sshpass", "", "-p", FORM_FIRST},     {"ssh-keygen", "", "-N", FORM_WORD},
    {"ssh-keygen", "", "-P", FORM_WORD},   {"openssl", "enc", "-k", FORM_WORD},
    {"zip", "", "-P", FORM_WORD},          {"unzip", "", "-P", FORM_WORD},
    {"docker", "login", "-p", FORM_WORD},  {"podman", "login", "-p", FORM_WORD},
    {"nerdctl", "login", "-p", FORM_WORD}, {"buildah", "login", "-p", FORM_WORD},
    {"skopeo", "login", "-p", FORM_WORD},  {"helm", "login", "-p", FORM_WORD},
    {"oras", "login", "-p", FORM_WORD},    {"az ", "login", "-p", FORM_WORD},
    {"oc ", "login", "-p", FORM_WORD},     {"cf ", "login", "-p", FORM_WORD},
    {"twine", "upload", "-p", FORM_WORD},  {"nuget", "push", "-k", FORM_WORD},
    {"gh ", "secret", "-b", FORM_WORD},    {"gh ", "secret", "--body", FORM_WORD},
    {"htpasswd", "", "-b", FORM_LAST},     {"cargo", "", "login", FORM_LAST},
    {"vault", "", "login", FORM_LAST},     {"wandb", "", "login", FORM_LAST},
    {"vault", "", "unseal", FORM_LAST},    {"ngrok", "", "add-authtoken", FORM_LAST},
    {"bundle", "", "config", FORM_LOGIN},  {"https -a", "", "-a", FORM_PAIR},
};

static bool is_unquoted(char c)
{
    return is_visible(c) && !is_quote(c);
}

/* Where the flag's value starts, or 0 if this word is not the flag. */
static size_t find_value(struct text text, size_t at, const struct command *command)
{
    if (text.bytes[at] != command->flag[0])
        return 0;
    bool is_long = command->flag[1] == '-';
    size_t end = at + strlen(command->flag);
    if (!text_has(text, at, command->flag)) {
        /* The last of several short flags, as in -sSu. */
        end = text_skip(text, at + 1, is_letter);
        if (command->form != FORM_PAIR || is_long || text.bytes[end - 1] != command->flag[1] ||
            !is_blank(text_at(text, end)))
            return 0;
    }
    if (is_blank(text_at(text, end)))
        return command->form == FORM_ATTACHED ? 0 : text_skip(text, end, is_blank);
    if (text_at(text, end) == '=' && command->form != FORM_ATTACHED)
        return end + 1;
    return is_long ? 0 : end;
}

static bool is_in_word(struct text text, size_t at)
{
    return is_visible(text_at(text, at)) && !text_has(text, at, "\\n");
}

static bool is_argument(struct text text, size_t at)
{
    return is_in_word(text, at) && !is_one_of(text.bytes[at], "|;&<>#");
}

static size_t word_end(struct text text, size_t at)
{
    if (text_skip_quote(text, at) > at)
        at = value_read(text, at).next;
    while (is_in_word(text, at))
        at++;
    return at;
}

static size_t hide_last_word(struct scan *scan, size_t at, enum form form)
{
    struct text text = scan->text;
    size_t last = at;
    for (; is_argument(text, at); at = text_skip(text, word_end(text, at), is_blank))
        last = at;
    if (form == FORM_LOGIN)
        value_hide_pair(scan, value_read(text, last), CONFIDENCE_STRONG);
    else if (text_at(text, last) != '-')
        (void)value_hide(scan, value_read(text, last), CONFIDENCE_FAIR);
    return at;
}

/* Returns how far it read if it is done with the command, else 0. */
static size_t hide_argument(struct scan *scan, size_t at, const struct command *command)
{
    size_t start = find_value(scan->text, at, command);
    if (!start)
        return 0;
    if (command->form == FORM_LAST || command->form == FORM_LOGIN)
        return hide_last_word(scan, text_skip(scan->text, word_end(scan->text, at), is_blank),
                              command->form);
    struct value value = value_read(scan->text, start);
    struct text word = scan_slice(scan, value.span);
    bool is_flag = text_at(word, 0) == '-' && text_is_wordy(word);
    bool may_be_prose = command->form == FORM_WORD && !value.quoted && text_is_wordy(word);
    if (command->form == FORM_PAIR)
        value_hide_pair(scan, value, CONFIDENCE_SURE);
    else if (!is_flag)
        (void)value_hide(scan, value, may_be_prose ? CONFIDENCE_STRONG : CONFIDENCE_SURE);
    return command->form == FORM_FIRST ? value.next : 0;
}

static size_t command_rule(struct scan *scan, size_t at, const void *row)
{
    const struct command *command = row;
    struct text text = scan->text;
    if (!text_has(text, at, command->program) || !scan_word_starts(scan, at))
        return at;
    at = text_skip(text, at, is_base64url);
    if (!is_blank(text_at(text, at)))
        return at;
    bool armed = !command->verb[0];
    for (;;) {
        at = text_skip(text, at, is_blank);
        if (!is_argument(text, at))
            return at;
        size_t done = armed ? hide_argument(scan, at, command) : 0;
        size_t end = word_end(text, at);
        if (done || text_at(text, end - 1) == ';')
            return done ? done : end;
        armed = armed || text_in(text_slice(text, at, end), command->verb);
        at = end;
    }
}

/* Without curl on the line, as on a continuation line, -u may as well name an owner or a host. */
static size_t user_rule(struct scan *scan, size_t at, const void *row)
{
    const char *flag = row;
    if (!text_has(scan->text, at, flag) || !scan_word_starts(scan, at))
        return at;
    struct value pair = value_read(scan->text, at + strlen(flag));
    value_hide_pair(scan, pair, CONFIDENCE_FAINT);
    return pair.cut_short ? text_skip(scan->text, pair.next, is_unquoted) : pair.span.end;
}

/* echo SECRET | docker login --password-stdin */
static size_t echo_rule(struct scan *scan, size_t at, const void *row)
{
    static const char READERS[][20] = {"--password-stdin", "--with-token", "--with-api-key",
                                       "sudo -S", "gh secret set"};
    (void)row;
    if (!text_has(scan->text, at, "echo "))
        return at;
    size_t start = at + strlen(text_has(scan->text, at, "echo -n ") ? "echo -n " : "echo ");
    struct value value = value_read(scan->text, start);
    struct text rest = text_slice(scan->text, value.next, value.next + VALUE_SAMPLE);
    if (text_at(rest, text_skip(rest, 0, is_blank)) != '|')
        return at;
    if (text_find(rest, 0, "chpasswd") < rest.len)
        value_hide_pair(scan, value, CONFIDENCE_SURE);
    for (size_t i = 0; i < COUNT(READERS); i++)
        if (text_find(rest, 0, READERS[i]) < rest.len)
            return value_hide(scan, value, CONFIDENCE_SURE);
    return at;
}

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static bool is_host(char c)
{
    return is_dotted(c) || c == '*' || c == '/';
}

static size_t skip_field(struct text text, size_t at)
{
    return text_skip(text_slice(text, 0, at + LONGEST_FIELD), at, is_host);
}

static bool is_role(char c)
{
    return is_host(c) || c == '@';
}

static bool is_in_line(char c)
{
    return is_visible(c) || is_blank(c);
}

static bool is_before_colon(char c)
{
    return c > ' ' && c != ':';
}

/* host:port:database:user:password. grep and compilers print lines much like it. */
static void hide_pgpass(struct scan *scan, size_t at)
{
    struct text text = scan->text;
    size_t colon = text_skip(text, at, is_before_colon);
    if (text_at(text, colon) != ':')
        return;
    size_t digits = text_skip(text, colon + 1, is_digit) - colon - 1;
    if (digits != 4 && digits != 5 && text_at(text, colon + 1) != '*')
        return;
    if (colon == at || skip_field(text, at) != colon)
        return;
    struct text port = text_slice(text, colon + 1, colon + 1 + (digits ? digits : 1));
    bool is_usual = text_in(port, "* 5432 5433 5439 6432 6543");
    colon += 1 + port.len;
    for (int field = 0; field < 2; field++) {
        size_t end = text_skip(text, colon + 1, is_role);
        if (text_at(text, colon) != ':' || text_all(text_slice(text, colon + 1, end), is_digit))
            return;
        colon = end;
    }
    if (text_at(text, colon) != ':' || !is_visible(text_at(text, colon + 1)))
        return;
    struct value value = {.span = {colon + 1, text_skip(text, colon + 1, is_in_line)},
                          .quoted = true};
    if (is_usual || !text_any(scan_slice(scan, value.span), is_blank))
        (void)value_hide(scan, value, CONFIDENCE_SURE);
}

static struct value read_netrc_word(struct text text, size_t at)
{
    at = text_skip(text, at, is_blank);
    struct value value = value_read(text, at);
    size_t end = text_skip(text, at, is_visible);
    return value.quoted ? value : (struct value){.span = {at, end}, .next = end, .quoted = true};
}

/* A line of .netrc holds nothing but keywords, each with its value. Returns whether it is one. */
static bool read_netrc(struct scan *scan, size_t at, bool hide)
{
    struct text text = scan->text;
    while (is_visible(text_at(text, at)) && text.bytes[at] != '#') {
        struct value word = read_netrc_word(text, at);
        struct text keyword = scan_slice(scan, word.span);
        if (!text_in(keyword, "default")) {
            word = read_netrc_word(text, word.next);
            struct text value = text_slice(scan_slice(scan, word.span), 0, VALUE_SAMPLE);
            if (!value.len || !text_in(keyword, "machine login account password port"))
                return false;
            if (hide && text_in(keyword, "password"))
                (void)value_hide(scan, word, CONFIDENCE_SURE);
            if (hide && text_in(keyword, "login") && value_is_random(value, false))
                (void)value_hide(scan, word, CONFIDENCE_RANDOM);
        }
        at = text_skip(text, word.next, is_blank);
    }
    return true;
}

void syntax_read_line(struct scan *scan)
{
    struct text text = scan->text;
    size_t at = text_has(text, 0, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    at = text_skip(text, at + is_one_of(text_at(text, at), "+-#"), is_blank);
    if (scan->carry.in_netrc || text_has(text, at, "machine ") || text_has(text, at, "default"))
        scan->carry.in_netrc = read_netrc(scan, at, false) && read_netrc(scan, at, true);
    hide_pgpass(scan, at);
}

/* Bundler spells a host's name as BUNDLE_GEMS__EXAMPLE__COM, or keeps its whole address. */
static size_t bundler_rule(struct scan *scan, size_t at, const void *row)
{
    struct text text = scan->text;
    if (!text_has(text, at, row) || !scan_word_starts(scan, at))
        return at;
    size_t start = at + strlen(row);
    size_t scheme = text_skip(text, start, is_upper);
    size_t sign = skip_field(text, text_has(text, scheme, "://") ? scheme + 1 : scheme);
    if (text_find(text_slice(text, 0, sign), start, "__") == sign ||
        text_in(text_slice(text, start, scheme), "build local mirror override") ||
        !is_one_of(text_at(text, sign), ":="))
        return at;
    struct value value = value_read(text, text_skip(text, sign + 1, is_blank));
    size_t colon = text_find(text_slice(text, 0, value.span.end), value.span.start, ":");
    if (colon == value.span.end)
        return value_hide(scan, value, CONFIDENCE_FAIR);
    value_hide_pair(scan, value, CONFIDENCE_SURE);
    return value.span.end;
}

void syntax_register(struct scan *scan)
{
    static const char USER_FLAGS[][8] = {"-u ", "--user ", "--user="};
    scan_register(scan, "echo", echo_rule, NULL);
    for (size_t i = 0; i < COUNT(COMMANDS); i++)
        scan_register(scan, COMMANDS[i].program, command_rule, &COMMANDS[i]);
    for (size_t i = 0; i < COUNT(USER_FLAGS); i++)
        scan_register(scan, USER_FLAGS[i], user_rule, USER_FLAGS[i]);
    scan_register(scan, "://", url_rule, NULL);
    scan_register(scan, "@tcp", dsn_rule, NULL);
    for (size_t i = 0; i < COUNT(PHRASES); i++)
        scan_register(scan, PHRASES[i].text, phrase_rule, &PHRASES[i]);
    scan_register(scan, "BUNDLE_", bundler_rule, "BUNDLE_");
}
