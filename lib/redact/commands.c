/* Secrets on command lines, where only the program tells what a short flag means. */
#include "base/mem.h"
#include "redact/values.h"

enum form {
    FORM_WORD,     /* -p SECRET, -pSECRET or --body=SECRET */
    FORM_FIRST,    /* the same, but only once: a later -p belongs to another program */
    FORM_ATTACHED, /* -pSECRET alone */
    FORM_PAIR,     /* -u name:SECRET */
    FORM_LAST,     /* the flag is a switch, and the last word is the secret */
    FORM_LOGIN,    /* the same, but the last word is name:SECRET */
};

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

void commands_register(struct scan *scan)
{
    static const char USER_FLAGS[][8] = {"-u ", "--user ", "--user="};
    scan_register(scan, "echo", echo_rule, NULL);
    for (size_t i = 0; i < COUNT(COMMANDS); i++)
        scan_register(scan, COMMANDS[i].program, command_rule, &COMMANDS[i]);
    for (size_t i = 0; i < COUNT(USER_FLAGS); i++)
        scan_register(scan, USER_FLAGS[i], user_rule, USER_FLAGS[i]);
}
