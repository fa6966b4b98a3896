#include "audit/diff.h"

#include "base/encode.h"
#include "git/git2.h"
#include "git/gitconfig.h"
#include "redact/redact.h"

static bool read_item(const struct baseline *baseline, json_t *item, struct buf *content)
{
    if (!json_at(item, "link"))
        return baseline_read_copy(baseline, item, content);
    buf_addf(content, "a link to %s\n", json_text_at(item, "link"));
    return true;
}

/* The file as --revert would leave it, if this key were its only finding. */
static void without_key(const struct buf *text, json_t *unaccepted, const char *key,
                        struct buf *out)
{
    OWNED_GITCONFIG struct gitconfig config = {0};
    OWNED_JSON json_t *values = json_object();
    json_object_set_nocheck(values, key, json_object_get(json_at(unaccepted, "keys"), key));
    if (gitconfig_parse(text, &config))
        gitconfig_rewrite(text, &config, values, out);
}

static bool add_patch(json_t *finding, const struct buf *before, const struct buf *now,
                      struct err *err)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_BUF struct buf old = {0};
    OWNED_BUF struct buf new = {0};
    redact_all(redactor, before ? buf_str(before) : "", before ? before->len : 0, &old);
    redact_all(redactor, buf_str(now), now->len, &new);
    /* A NUL byte must not hide a script behind "Binary files differ". */
    git_diff_options options = {
        .version = GIT_DIFF_OPTIONS_VERSION, .flags = GIT_DIFF_FORCE_TEXT, .context_lines = 3};
    const char *name = json_text_at(finding, "path") + 1;
    git_patch *patch;
    git_buf text = {0};
    if (git2.git_patch_from_buffers(&patch, before ? buf_str(&old) : NULL, old.len, name,
                                    buf_str(&new), new.len, name, &options) != 0)
        return err_set(err, "cannot compare /%s", name);
    bool ok = git2.git_patch_to_buf(&text, patch) == 0 || err_set(err, "cannot compare /%s", name);
    OWNED_BUF struct buf printable = {0};
    buf_add_printable_lines(&printable, text.ptr, text.size);
    json_bytes_set(finding, "diff", buf_str(&printable));
    git2.git_buf_dispose(&text);
    git2.git_patch_free(patch);
    return ok;
}

bool diff_findings(const struct baseline *baseline, const struct audit_scan *scan,
                   const struct comparison *found, json_t *findings, struct err *err)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        const char *key = json_text_at(finding, "item");
        json_t *unaccepted = json_object_get(found->unaccepted, key);
        json_t *earlier = comparison_original(found, key);
        OWNED_BUF struct buf before = {0};
        OWNED_BUF struct buf now = {0};
        if (!unaccepted || !read_item(baseline, json_object_get(scan->items, key), &now))
            continue;
        bool has_before = json_at(finding, "config_key") != NULL;
        if (has_before)
            without_key(&now, unaccepted, json_text_at(finding, "config_key"), &before);
        else
            has_before = read_item(baseline, earlier, &before);
        if (!git2_load(err) || !add_patch(finding, has_before ? &before : NULL, &now, err))
            return false;
    }
    return true;
}
