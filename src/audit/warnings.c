/* For doctor: what of the work identity the sandbox could see. */
#include "audit/internal.h"

#include "git/git.h"
#include "mounts/mounts.h"
#include "redact/redact.h"

#include <string.h>
#include <strings.h>

struct review {
    struct audit_scan scan;
    const char *git_email;
    json_t *work_owners; /* HOST/OWNER of the projects folder's remotes */
    json_t *warnings;
};

static void warn(struct review *review, const char *name, const char *detail, const char *hint)
{
    json_array_append_new(review->warnings, json_pack("{s:s,s:o,s:s}", "name", name, "detail",
                                                      json_text(detail), "hint", hint));
}

static bool is_remote_url(const char *key)
{
    return str_starts(key, "remote.") && (str_ends(key, ".url") || str_ends(key, ".pushurl"));
}

static void learn_owner(struct review *review, const char *path,
                        const struct gitconfig_entry *entry)
{
    struct remote_url remote;
    if (!mount_scan_is_work(review->scan.layout, path) || !is_remote_url(entry->key) ||
        !remote_url_parse(entry->value, &remote) ||
        strcasecmp(remote.owner, review->scan.pin->account.login) == 0)
        return;
    OWNED char *owner = remote_url_owner(&remote);
    json_object_set_new_nocheck(review->work_owners, owner, json_true());
}

static void check_remote(struct review *review, const char *path, const char *url)
{
    struct remote_url remote;
    if (!remote_url_parse(url, &remote))
        return;
    OWNED char *owner = remote_url_owner(&remote);
    const char *why = remote_url_looks_like_work(&remote);
    if (!why && json_object_get(review->work_owners, owner))
        why = "an owner that the work projects use";
    OWNED char *detail =
        str_fmt("%s has a remote on %s/%s, %s", path, remote.host, remote.owner, why ? why : "");
    if (why)
        warn(review, "work-remote", detail,
             "If it is a work repository, move it out of the workspace.");
}

static bool is_own_address(const struct review *review, const char *email)
{
    const char *login = review->scan.pin->account.login;
    const char *plus = strchr(email, '+');
    OWNED char *noreply = str_fmt("%s@users.noreply.github.com", login);
    return strcasecmp(email, review->git_email) == 0 ||
           strcasecmp(plus ? plus + 1 : email, noreply) == 0;
}

static void check_entry(struct review *review, const char *path,
                        const struct gitconfig_entry *entry)
{
    if (mount_scan_is_work(review->scan.layout, path))
        return;
    if (is_remote_url(entry->key))
        check_remote(review, path, entry->value);
    bool is_address = str_eq(entry->key, "user.email") || str_eq(entry->key, "author.email") ||
                      str_eq(entry->key, "committer.email");
    if (!is_address || is_own_address(review, entry->value))
        return;
    OWNED char *detail =
        str_fmt("%s sets %s to an address that is not the account's", path, entry->key);
    warn(review, "work-email", detail,
         "Commits made inside ignore it, but the sandbox can read it. Unset it if it is for work.");
}

static void each_entry(struct review *review,
                       void (*act)(struct review *, const char *, const struct gitconfig_entry *))
{
    const char *key;
    json_t *item;
    json_object_foreach (review->scan.items, key, item) {
        const char *path = json_text_at(item, "path");
        OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
        OWNED_GITCONFIG struct gitconfig config = {0};
        if (audit_item_kind(item) == KIND_CONFIG &&
            roots_read(review->scan.roots, path, &text, ERR_IGNORED))
            (void)gitconfig_parse(&text, &config);
        for (size_t i = 0; i < config.count; i++)
            if (config.entries[i].value)
                act(review, path, &config.entries[i]);
    }
}

static void check_tokens(struct review *review, const struct strs *hidden)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    strs_sort(&review->scan.env_files);
    for (size_t i = 0; i < review->scan.env_files.count; i++) {
        const char *path = review->scan.env_files.items[i];
        OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
        OWNED_BUF struct buf clean = {0};
        if (roots_find(hidden, path) || !roots_read(review->scan.roots, path, &text, ERR_IGNORED))
            continue;
        redact_all(redactor, buf_str(&text), text.len, &clean);
        OWNED char *detail =
            str_fmt("%s seems to hold a credential, and the sandbox can read it", path);
        if (clean.len != text.len || memcmp(buf_str(&clean), buf_str(&text), text.len) != 0)
            warn(review, "token-file", detail,
                 "Run `sandbox config add SANDBOX_HIDE PATTERN`, or move the credential.");
    }
}

json_t *audit_warnings(const struct layout *layout, const struct pin *pin, const char *git_email,
                       const struct strs *hidden)
{
    OWNED_STRS struct strs roots = {0};
    OWNED_JSON json_t *work_owners = json_object();
    roots_add(&roots, layout, NULL);
    struct review review = {
        {.layout = layout, .pin = pin, .roots = &roots, .level = SCAN_PROJECTS, .copies = -1},
        git_email,
        work_owners,
        json_array()};
    audit_scan_run(&review.scan);
    each_entry(&review, learn_owner);
    each_entry(&review, check_entry);
    check_tokens(&review, hidden);
    audit_scan_free(&review.scan);
    return review.warnings;
}
