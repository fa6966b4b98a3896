/* runArgs: the few words of `docker run` that are understood. None is passed on. */
#include "devcontainer/internal.h"

#include <string.h>

#define PROPERTY "runArgs"
#define SWITCHES "--init --rm -i -t -it -d --interactive --tty --detach"

static void take_variable(struct source *self, const char *assignment)
{
    OWNED char *name = str_ndup(assignment, strcspn(assignment, "="));
    const char *value = assignment[strlen(name)] ? assignment + strlen(name) + 1
                                                 : variables_of_host(self, PROPERTY, name);
    OWNED_JSON json_t *one = value ? json_pack("{s:s}", name, value) : NULL;
    merge_env(self, PROPERTY, one, value_member(self->plan, "containerEnv", json_object()));
}

/* Unlike Compose's, its values are as they stand. */
static void take_env_file(struct source *self, const char *name)
{
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    source_read_env_file(self, PROPERTY, self->project, name, &text);
    strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (*line && *line != '#')
            take_variable(self, line);
    }
}

static bool take(struct source *self, const char *flag, const char *value, struct err *err)
{
    OWNED_JSON json_t *entry = json_object();
    int64_t bytes;
    if (str_matches_any("-e --env", flag, 0)) {
        take_variable(self, value);
    } else if (str_eq(flag, "--env-file")) {
        take_env_file(self, value);
    } else if (str_matches_any("-u --user", flag, 0)) {
        json_object_set_new(entry, "containerUser", json_text(value));
        return merge_entry(self, entry, err);
    } else if (str_matches_any("-v --volume", flag, 0)) {
        mounts_ask(self, PROPERTY, mounts_from_volume(value));
    } else if (str_eq(flag, "--mount")) {
        mounts_ask(self, PROPERTY, mounts_from_option(value));
    } else if (str_eq(flag, "--tmpfs")) {
        mounts_ask(self, PROPERTY,
                   json_pack("{s:s,s:s%}", "type", "tmpfs", "target", value, strcspn(value, ":")));
    } else if (str_matches_any("-p --publish", flag, 0)) {
        OWNED_JSON json_t *port = json_text(value);
        merge_port(self, PROPERTY, port);
    } else if (!str_eq(flag, "--shm-size") || !parse_size(value, &bytes) ||
               bytes > self->sandbox->layout.config->shm) {
        merge_refuse(self, PROPERTY,
                     arena_fmt(&self->arena, "%s%s%s", flag, *value ? "=" : "", value));
    }
    return true;
}

bool merge_run_args(struct source *self, struct err *err)
{
    OWNED_STRS struct strs words = {0};
    json_t *list = json_at(self->config, PROPERTY);
    json_to_strs(list, &words);
    if (list && (!json_is_array(list) || words.count != json_array_size(list)))
        return source_invalid(self, PROPERTY, "a list of strings", err);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (str_matches_any(SWITCHES, word, 0))
            continue;
        bool is_short = *word == '-' && word[1] && word[1] != '-' && !(word[1] & 0x80);
        OWNED char *flag = str_ndup(word, is_short ? 2 : strcspn(word, "="));
        const char *value = word + strlen(flag);
        if (!*value && *word == '-' && i + 1 < words.count && *words.items[i + 1] != '-')
            value = words.items[++i];
        else
            value += *value == '=';
        if (!take(self, flag, value, err))
            return false;
    }
    return true;
}
