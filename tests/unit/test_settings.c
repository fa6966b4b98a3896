#include "unit.h"

#include "config/mount_spec.h"
#include "os/os.h"

#include <stdlib.h>

#define FILE_NAME "/config/mounts.env"

static struct err err;
static struct arena arena;

static bool read_bytes(const char *bytes, size_t length, const char *variable,
                       const struct config **settings)
{
    static char *env[] = {"SET=set", "EMPTY=", "SPACED=/a b", NULL, NULL};
    env[3] = (char *)variable;
    struct config_sources sources = {FILE_NAME, bytes, length, env, "/default"};
    *settings = config_read(&sources, &arena, &err);
    return *settings && mount_specs_check(*settings, &err);
}

static void assert_gives(const char *text, const char *variable, enum setting which,
                         const char *wanted)
{
    const struct config *settings;
    if (!read_bytes(text, strlen(text), variable, &settings))
        fail_msg("%s: %s", text, err.text);
    assert_string_equal(config_text(settings, which), wanted);
}

static void assert_fails(const char *text, const char *cause)
{
    const struct config *settings;
    if (read_bytes(text, strlen(text), NULL, &settings))
        fail_msg("%.200s was accepted", text);
    assert_int_equal(err.kind, ERR_USAGE);
    assert_contains(err.text, FILE_NAME ":");
    assert_contains(err.text, cause);
}

static void values_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Ann Lee", "Ann Lee"},
        {"  Ann Lee \t# why\r\n", "Ann Lee"},
        {"\u00a0Ann\u200b\r", "Ann"},
        {"Ann O'Neil", "Ann O'Neil"},
        {"C#", "C#"},
        {"\" a # b \"", " a # b "},
        {"'$SET \\ \"'", "$SET \\ \""},
        {"\"\\$SET \\\" \\n\"", "$SET \" \\n"},
        {"a\\\nb", "ab"},
        {"$SET-${SET}s $", "set-sets $"},
        {"${UNSET:-a ${EMPTY:-b}} ${SET:-$UNSET}", "a b set"},
        {"first\n\texport SANDBOX_GIT_NAME = last", "last"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED char *text = str_fmt("\ufeff# It's mine\n\nSANDBOX_GIT_NAME=%s", cases[i][0]);
        assert_gives(text, NULL, SET_GIT_NAME, cases[i][1]);
    }
}

static void utf16_is_read_and_binary_is_not(void **state)
{
    (void)state;
    OWNED_BUF struct buf wide = {0};
    buf_add(&wide, "\xff\xfe");
    for (const char *at = "SANDBOX_GIT_NAME=Zo\xeb\r\n"; *at; at++)
        buf_add_bytes(&wide, (char[]){*at, 0}, 2);
    const struct config *settings;
    assert_true(read_bytes(wide.data, wide.len, NULL, &settings));
    assert_string_equal(config_text(settings, SET_GIT_NAME), "Zoë");
    static const char big_endian[] = "\xfe\xff\0A\xd8\x3d\xde\x00\xd8\x3d\0B\0";
    OWNED_BUF struct buf text = {0};
    text_normalize(big_endian, sizeof big_endian - 1, &text);
    assert_string_equal(buf_str(&text), "A\U0001f600"
                                        "B"); /* less the half pair and half unit */
    const struct config *binary;
    assert_false(read_bytes("A=\0\1", 4, NULL, &binary));
    assert_contains(err.text, "not a text file");
}

static void each_mistake_is_named_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"SANDBOX_HOSTS='\n\n'\r\nA=1\\\n2\nsource other", ":6: this line is not NAME=value"},
        {"\nA=\"open\nB=1", ":2: A: a quotation"},
        {"SANDBOX_GIT_NAME=\"a\nB=\"", "line break"},
        {"A=\u201cb\u201d", "curly quote"},
        {"A=Zo\xeb", "not UTF-8"},
        {"A=\"${SET:-$(id)}\"", "never executed"},
        {"A=`id`", "never executed"},
        {"A=$UNSET", "$UNSET is not set"},
        {"A=${SET%t}", "use of ${"},
        {"A=${A:-${A:-${A:-${A:-${A:-${A:-${A:-${A:-${A:-}}}}}}}}}", "nested"},
        {"sandbox_cpus=1", "no such setting"},
        {"SANDBOX_MOUNT_=tmpfs /a", "no such setting"},
        {"SANDBOX_HOME_DIR=~ann/home", "~NAME"},
        {"SANDBOX_LOGIN=a.b", "not a valid value"},
        {"SANDBOX_PACKAGES=tmux -y", "not a valid value"},
        {"SANDBOX_PACKAGES='a;b'", "not a valid value"},
        {"SANDBOX_HOSTS=db:localhost", "not a valid value"},
        {"SANDBOX_MEMORY=512", "not a valid value"},
        {"SANDBOX_PIDS=4,096", "not a valid value"},
        {"SANDBOX_GITHUB_API=http://127.0.0.1.example.com", "not a valid value"},
        {"SANDBOX_GITHUB_API=http://localhost:1@example.com", "a URL with a user"},
        {"SANDBOX_REFUSE_PATTERNS=A.*", "not a pattern"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(cases[i][0], cases[i][1]);
}

/* Returns whether it was read, which must then be as the plain list is. */
static bool reads_as_plain_list(enum setting which, const char *line, bool from_env,
                                const char *plain)
{
    const struct config *settings;
    const char *text = from_env ? "" : line;
    if (!read_bytes(text, strlen(text), from_env ? line : NULL, &settings)) {
        assert_int_equal(err.kind, ERR_USAGE);
        assert_contains(err.text, setting_rows[which].name);
        return false;
    }
    OWNED_STRS struct strs items = {0};
    /* The guard's patterns are also split at |. */
    strs_split(&items, config_text(settings, which), which == SET_REFUSE_PATTERNS ? " |" : " \n");
    OWNED char *joined = strs_join(&items, " ");
    if (!str_eq(joined, plain))
        fail_msg("%s was read as: %s", line, joined);
    return true;
}

static void every_list_in_another_notation_is_read_or_refused(void **state)
{
    (void)state;
    static const char *const samples[SETTING_COUNT][2] = {
        [SET_REFUSE_PATTERNS] = {"ACME", "CORP"},
        [SET_ENV_ALLOWLIST] = {"TERM", "LC_*"},
        [SET_PACKAGES] = {"tmux", "zsh"},
        [SET_TOOLS] = {"go@1.25", "uv"},
        [SET_HOSTS] = {"a:192.0.2.1", "b:192.0.2.2"},
        [SET_PORTS] = {"3000", "4000"},
        [SET_LLM] = {"claude", "codex"},
        [SET_LLM_PERMIT] = {"cloud", "connectors"},
        [SET_HIDE] = {".env", "*.pem"},
        [SET_REVEAL] = {".env", "*.pem"},
        [SET_ALLOW] = {"a.test", "b.test"},
        [SET_DENY] = {"a.test", "b.test"},
        [SET_MASK] = {"A@a.test", "B@b.test"},
        [SET_PUSH_OWNERS] = {"ann", "bob"},
        [SET_GITHUB_PERMIT] = {"keys", "merges"},
        [SET_BLOCK] = {"gh", "git"},
    };
    /* Before, between and after the items. The first two must be read. */
    static const char *const notations[][3] = {
        {"", " ", ""},       {"\"", "\", \"", "\""},
        {"", ";", ""},       {"", "; ", ";"},
        {"", " ; ", ""},     {"", "|", ""},
        {"", " | ", ""},     {"[\"", "\", \"", "\"]"},
        {"['", "','", "']"}, {"'[\"", "\",\"", "\"]'"},
        {"[ ", ", ", " ]"},  {"(", " ", ")"},
        {"{", ",", "}"},     {"\"- ", "\n- ", "\""},
        {"", "\uff0c", ""},  {"", " \u201c", "\u201d"},
    };
    for (enum setting which = 0; which < SETTING_COUNT; which++) {
        enum setting_type type = setting_rows[which].type;
        /* Skills and dotfiles are paths that must exist, which `up` checks. */
        if ((type != TYPE_LIST && type != TYPE_JOINED_LIST && type != TYPE_FILE_LIST) ||
            which == SET_SKILLS || which == SET_DOTFILES)
            continue;
        const char *const *items = samples[which];
        assert_non_null(items[0]);
        OWNED char *plain = str_fmt("%s %s", items[0], items[1]);
        for (size_t i = 0; i < COUNT(notations); i++) {
            OWNED char *line = str_fmt("%s=%s%s%s%s%s", setting_rows[which].name, notations[i][0],
                                       items[0], notations[i][1], items[1], notations[i][2]);
            assert_true(reads_as_plain_list(which, line, false, plain) || i >= 2);
            if (i < 2 || !strspn(notations[i][0], "'\"")) /* a shell takes those off */
                assert_true(reads_as_plain_list(which, line, true, plain) || i >= 2);
        }
    }
    assert_fails("SANDBOX_HIDE=[\".env\"]", "another notation");
    assert_fails("SANDBOX_HIDE=.env:*.pem", "another notation");
    assert_fails("SANDBOX_HIDE=.env \"*.{pem,key}\"", "another notation");
    assert_fails("SANDBOX_BLOCK=\"git push\";\"gh\"", "another notation");
    assert_gives("SANDBOX_HIDE=[Ss]ecret[0-9] app/(a)/[id]/.env {{x}}/a[;]b *[[:digit:]]", NULL,
                 SET_HIDE, "[Ss]ecret[0-9]\napp/(a)/[id]/.env\n{{x}}/a[;]b\n*[[:digit:]]");
}

static void a_file_past_a_limit_is_refused(void **state)
{
    (void)state;
    OWNED_BUF struct buf doubling = {0};
    OWNED_BUF struct buf many = {0};
    for (int i = 0; i < 64; i++)
        buf_add(&doubling, "SET=$SET$SET\n");
    for (int i = 0; i < ENVFILE_ENTRIES_MAX; i++)
        buf_add(&many, "A=1\n");
    assert_fails(doubling.data, "limit of 32768 bytes");
    assert_fails(many.data, "limit of 2000 settings");
}

static void later_sources_win_and_empty_means_default_or_off(void **state)
{
    (void)state;
    assert_gives("", NULL, SET_REFUSE_PATTERNS, ENV_GUARD_DEFAULT_PATTERNS);
    assert_gives("SANDBOX_PIDS=", NULL, SET_PIDS, "4096");
    assert_gives("SANDBOX_PIDS=99", "SANDBOX_PIDS=", SET_PIDS, "99");
    assert_gives("SANDBOX_PIDS=99", "SANDBOX_PIDS=77", SET_PIDS, "77");
    assert_gives("SANDBOX_MEMORY=1g", "SANDBOX_MEMORY=", SET_MEMORY, "");
    assert_gives("", "SANDBOX_GIT_NAME='$SET' # c", SET_GIT_NAME, "'$SET' # c");
    assert_gives("SANDBOX_REFUSE_PATTERNS=\"$SANDBOX_REFUSE_PATTERNS|ACME\"", NULL,
                 SET_REFUSE_PATTERNS, ENV_GUARD_DEFAULT_PATTERNS "|ACME");
    assert_gives("SANDBOX_PACKAGES=\"a,b,\n  'c' d\"", NULL, SET_PACKAGES, "a b c d");
}

static void paths_start_at_the_file_and_variables_give_the_value_in_force(void **state)
{
    (void)state;
    const char *below = "SANDBOX_WORKSPACE=oss\nSANDBOX_CA_FILE=$SANDBOX_WORKSPACE/ca";
    assert_gives(below, NULL, SET_CA_FILE, "/config/oss/ca");
    assert_gives(below, "SANDBOX_WORKSPACE=~/w", SET_CA_FILE, "/home/ann/w/ca");
    assert_gives("SANDBOX_CA_FILE=$SANDBOX_WORKSPACE/ca", NULL, SET_CA_FILE, "/default/ca");
    assert_gives("A=~/a\nSANDBOX_CA_FILE=$A/ca", NULL, SET_CA_FILE, "/home/ann/a/ca");
}

static void mounts_are_split_before_variables_expand(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"\"bind $SPACED /x ro\"", "/a b", "/x"},
        {"bind \"/a b\" /x// ro", "/a b", "/x"},
        {"\"bind \\\"~/a b\\\" ~/x ro\"", "/home/ann/a b", "/workspace/home/x"},
        {"'bind /$SET /x ro'", "/$SET", "/x"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED char *text = str_fmt("SANDBOX_MOUNT_HOME=%s\nSANDBOX_MOUNT_INBOX=", cases[i][0]);
        const struct config *settings;
        OWNED_MOUNTS struct mounts mounts = {0};
        OWNED_STRS struct strs derived = {0};
        strs_split(&derived, "SANDBOX_LOGIN=ann SANDBOX_PROJECTS_DIR=", " ");
        assert_true(read_bytes(text, strlen(text), NULL, &settings));
        assert_true(mount_specs_read(settings, &derived, &mounts, &err));
        const struct mount *mount = mounts_at(&mounts, cases[i][2]);
        assert_true(mount && mount->read_only && str_eq(mount->source, cases[i][1]));
        assert_null(mounts_covering(&mounts, "/workspace/inbox"));
        assert_string_equal(mounts_covering(&mounts, "/workspace/home/.config/gh/a")->source,
                            "ann-gh");
    }
}

static void a_bad_mount_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/a:/b", "not a mount"},
        {"bind /a b /c", "not a mount"},
        {"volume v1 /a ro", "not a mount"},
        {"bind a /b", "not an absolute path"},
        {"volume /a /b", "not a volume's name"},
        {"tmpfs a", "not a plain absolute path"},
        {"tmpfs /", "not a plain absolute path"},
        {"tmpfs /a/../b", "not a plain absolute path"},
        {"tmpfs /run", "own parts"},
        {"tmpfs /usr/local", "own parts"},
        {"tmpfs ~/", "SANDBOX_MOUNT_HOME already mounts"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED char *text = str_fmt("SANDBOX_MOUNT_X=%s", cases[i][0]);
        assert_fails(text, cases[i][1]);
    }
}

static void a_strict_file_yields_only_to_a_higher_wall(void **state)
{
    (void)state;
    const char *file = "SANDBOX_STRICT=1\nSANDBOX_ALLOW=a.test\nSANDBOX_REFUSE_PATTERNS=";
    assert_gives(file, "SANDBOX_STRICT=0", SET_STRICT, "1");
    assert_gives(file, "SANDBOX_NETWORK=open", SET_NETWORK, "allowlist");
    assert_gives(file, "SANDBOX_NETWORK=none", SET_NETWORK, "none");
    assert_gives(file, "SANDBOX_ALLOW=b.test", SET_ALLOW, "a.test");
    assert_gives(file, "SANDBOX_ALLOW=", SET_ALLOW, "");
    assert_gives(file, "SANDBOX_LLM_PERMIT=connectors", SET_LLM_PERMIT, "");
    assert_gives(file, NULL, SET_REFUSE_PATTERNS, ENV_GUARD_DEFAULT_PATTERNS);
    assert_gives(file, "SANDBOX_HOSTS=a.test:192.0.2.1", SET_HOSTS, "a.test:192.0.2.1");
    assert_gives("SANDBOX_STRICT=1\nSANDBOX_HOSTS=", "SANDBOX_HOSTS=a.test:192.0.2.1", SET_HOSTS,
                 "");
    assert_gives("SANDBOX_STRICT=0", "SANDBOX_STRICT=1", SET_NETWORK, "allowlist");
    assert_gives("SANDBOX_ALLOW=a.test", "SANDBOX_ALLOW=b.test", SET_ALLOW, "b.test");
    assert_fails("SANDBOX_STRICT=yes", "not a valid value");
    assert_fails("SANDBOX_NETWORK=closed", "not a valid value");
}

static void a_change_makes_a_new_config_with_typed_values(void **state)
{
    (void)state;
    const char *file = "SANDBOX_MEMORY=1g\nSANDBOX_CPUS=0.5\nSANDBOX_HIDE=\nSANDBOX_ALLOW=a.test";
    const struct config *requested;
    assert_true(read_bytes(file, strlen(file), "SANDBOX_TRANSPORT=Engine", &requested));
    assert_int_equal(requested->memory, 1 << 30);
    assert_int_equal(requested->cpus, 500000000);
    assert_int_equal(requested->transport, TRANSPORT_ENGINE);

    const struct config *strict = config_with(requested, SET_STRICT, "1", &arena);
    assert_true(strict->strict && strict->network == NETWORK_ALLOWLIST && !strict->text[SET_HIDE]);
    assert_true(!requested->strict && requested->network == NETWORK_OPEN);

    OWNED_JSON json_t *stored = json_object();
    config_store(config_with(requested, SET_ALLOW, "b.test c.test", &arena), stored, KEPT_BY_GATE);
    json_object_set_new(stored, "SANDBOX_MEMORY", json_string("2g"));
    const struct config *restored = config_restore(requested, stored, KEPT_BY_GATE, &arena);
    assert_int_equal(restored->allow.count, 2);
    assert_int_equal(restored->memory, 1 << 30);
    assert_int_equal(requested->allow.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_people_write_them),
        cmocka_unit_test(utf16_is_read_and_binary_is_not),
        cmocka_unit_test(each_mistake_is_named_with_its_line),
        cmocka_unit_test(every_list_in_another_notation_is_read_or_refused),
        cmocka_unit_test(a_file_past_a_limit_is_refused),
        cmocka_unit_test(later_sources_win_and_empty_means_default_or_off),
        cmocka_unit_test(paths_start_at_the_file_and_variables_give_the_value_in_force),
        cmocka_unit_test(mounts_are_split_before_variables_expand),
        cmocka_unit_test(a_bad_mount_is_refused),
        cmocka_unit_test(a_change_makes_a_new_config_with_typed_values),
        cmocka_unit_test(a_strict_file_yields_only_to_a_higher_wall),
    };
    setenv("HOME", "/home/ann", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
