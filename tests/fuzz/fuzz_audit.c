/* The audit's parsers. A rewrite of git's configuration must change its keys and no others. */
#include "audit/history.h"
#include "audit/internal.h"
#include "git/git.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void check_rewrite(const struct buf *text, const struct gitconfig *config)
{
    OWNED_JSON json_t *expected = gitconfig_values(config);
    OWNED_JSON json_t *changes = json_pack("{s:[s]}", "added.a\"b.key", "\"\\\n #");
    json_object_update(expected, changes);
    if (config->count) {
        const char *key = config->entries[text->len % config->count].key;
        (void)config_key_danger(key, NULL, json_object_get(expected, key));
        json_object_set_new_nocheck(changes, key, json_array());
        json_object_del(expected, key);
    }
    OWNED_BUF struct buf out = {0};
    OWNED_GITCONFIG struct gitconfig rewritten = {0};
    gitconfig_rewrite(text, config, changes, &out);
    bool parsed = gitconfig_parse(&out, &rewritten);
    OWNED_JSON json_t *values = gitconfig_values(&rewritten);
    if (config->count < GITCONFIG_ENTRIES_MAX && !(parsed && json_equal(values, expected)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    OWNED_GITCONFIG struct gitconfig config = {0};
    struct reflog_entry entry;
    struct remote_url remote;
    buf_add_bytes(&text, bytes, length);
    if (gitconfig_parse(&text, &config))
        check_rewrite(&text, &config);
    (void)reflog_parse(buf_str(&text), &(bool){false}, &entry);
    (void)reflog_commit_signature(buf_str(&text), "author", &entry.who);
    OWNED_STRS struct strs lines = {0};
    (void)reftable_read_logs(&text, &lines, &lines, &(struct err){0});
    if (remote_url_parse(buf_str(&text), &remote))
        (void)remote_url_looks_like_work(&remote);
    return 0;
}
