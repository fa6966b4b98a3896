/* The names under which the user's ssh reaches GitHub. `ssh -G` answers for one name, cannot list
 * them, and runs each Match exec; so this reads Host, HostName and Include itself. */
#include "dotfiles/internal.h"

#include "git/git.h"

#include <ctype.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>
#include <strings.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum {
    FILE_MAX = 1 << 20,
    FILES_MAX = 64,
    ALIASES_MAX = 64
};

struct ssh_config {
    struct strs patterns; /* of the Host line that is in force */
    struct strs hosts;    /* PATTERN=HOSTNAME, in order */
    struct strs *watched;
    int files_read;
};

static void read_config(struct ssh_config *config, const char *path);

static void include(struct ssh_config *config, const char *pattern)
{
    OWNED char *folder = path_join(env_home(), ".ssh");
    OWNED char *full = env_absolute(pattern, folder);
    glob_t found = {0};
    if (glob(full, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_config(config, found.gl_pathv[i]);
    globfree(&found);
}

static void read_line(struct ssh_config *config, const char *line)
{
    OWNED_STRS struct strs words = {0};
    strs_split(&words, line, " \t=\"");
    const char *keyword = words.count > 1 ? words.items[0] : "";
    if (strcasecmp(keyword, "host") == 0 || strcasecmp(keyword, "match") == 0)
        strs_free(&config->patterns);
    for (size_t i = 1; i < words.count && *words.items[i] != '#'; i++) {
        if (strcasecmp(keyword, "host") == 0)
            strs_add(&config->patterns, words.items[i]);
        if (strcasecmp(keyword, "include") == 0)
            include(config, words.items[i]);
    }
    for (size_t i = 0; strcasecmp(keyword, "hostname") == 0 && i < config->patterns.count; i++)
        strs_addf(&config->hosts, "%s=%s", config->patterns.items[i], words.items[1]);
}

static void read_config(struct ssh_config *config, const char *path)
{
    OWNED_BUF struct buf raw = BUF_CAPPED(FILE_MAX);
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    watched_add(config->watched, path);
    if (++config->files_read > FILES_MAX || !file_read(path, &raw, ERR_IGNORED))
        return;
    text_normalize(buf_str(&raw), raw.len, &text);
    strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count; i++)
        read_line(config, lines.items[i]);
}

static void consider(const struct ssh_config *config, const char *name, bool looks_like_one,
                     struct strs *aliases)
{
    const char *host = NULL;
    for (size_t i = 0; !host && i < config->hosts.count; i++) {
        const char *entry = config->hosts.items[i];
        OWNED char *pattern = str_ndup(entry, strcspn(entry, "="));
        if (fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            host = entry + strlen(pattern) + 1;
    }
    bool is_github = host ? !strcasecmp(host, "github.com") || !strcasecmp(host, "ssh.github.com")
                          : looks_like_one;
    if (is_github && isalnum((unsigned char)*name) && !name[strspn(name, NAME_LETTERS)] &&
        !str_eq(name, "github.com") && !strs_has(aliases, name) && aliases->count < ALIASES_MAX)
        strs_add(aliases, name);
}

void ssh_aliases_find(const struct strs *urls, struct strs *watched, struct strs *aliases)
{
    struct ssh_config config = {.watched = watched};
    OWNED char *path = path_join(env_home(), ".ssh/config");
    read_config(&config, path);
    for (size_t i = 0; i < config.hosts.count; i++) {
        OWNED char *name = str_ndup(config.hosts.items[i], strcspn(config.hosts.items[i], "="));
        consider(&config, name, false, aliases);
    }
    for (size_t i = 0; i < urls->count; i++) {
        struct remote_url remote = {0};
        if (!remote_url_parse(urls->items[i], &remote) || !remote.is_ssh)
            continue;
        const char *host = url_split(urls->items[i]).host;
        OWNED char *name = str_ndup(host, strcspn(host, ":/"));
        consider(&config, name, remote_url_is_alias(&remote) && strstr(remote.host, "github"),
                 aliases);
    }
    strs_free(&config.patterns);
    strs_free(&config.hosts);
}
