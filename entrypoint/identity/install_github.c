/* The GitHub token goes into gh's own file, in its volume. git asks gh for it. */
#include "entrypoint/identity/credentials.h"

#include "base/fs.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/scratch/scratch.h"
#include "protocol/paths.h"

#include <unistd.h>

#define HOSTS "hosts.yml"
#define OWNER ".sandbox-account" /* the id of the account whose token we put in HOSTS */

/* This form serves gh both before and after it learned of several accounts. */
static bool write_hosts(int folder, const char *login, const struct buf *token, struct err *err)
{
    OWNED_BUF struct buf hosts = {0};
    buf_addf(&hosts,
             "github.com:\n    user: \"%s\"\n    oauth_token: %s\n    git_protocol: https\n"
             "    users:\n        \"%s\":\n            oauth_token: %s\n",
             login, buf_str(token), login, buf_str(token));
    return file_publish(folder, HOSTS, &hosts, 0600, err);
}

static bool write_text(int folder, const char *name, const char *text, struct err *err)
{
    OWNED_BUF struct buf content = {0};
    buf_add(&content, text);
    return file_publish(folder, name, &content, 0600, err);
}

/* With no token from the host, the login stays, unless we put it there for another account. */
static bool drop_foreign_login(int folder, const char *account_id, struct err *err)
{
    OWNED_BUF struct buf owner = BUF_CAPPED(64);
    if (!file_exists(folder, OWNER) ||
        (file_read_beneath(folder, OWNER, &owner, err) && str_eq(buf_str(&owner), account_id)))
        return true;
    return dir_remove_tree(folder, HOSTS, err) && dir_remove_tree(folder, OWNER, err);
}

bool install_github(const struct frame *setup, const struct buf *credential, struct err *err)
{
    if (!mounts_is_mount_point(PATH_GH_CONFIG) && !scratch_home_accepts(credential)) {
        if (!credential)
            return true;
        err_refuse(err, "to write the token to " PATH_GH_CONFIG ", which is not its volume");
        return err_hint(err, "Restore SANDBOX_MOUNT_GH, then run `sandbox up --recreate`.");
    }
    OWNED_FD int folder = dir_make(PATH_GH_CONFIG, 0700, err);
    const char *account_id = field_text(setup, "account_id");
    if (folder < 0)
        return false;
    if (!credential)
        return drop_foreign_login(folder, account_id, err);
    /* Without a version in config.yml, gh would start by migrating the files. */
    return write_text(folder, OWNER, account_id, err) &&
           write_hosts(folder, field_text(setup, "account"), credential, err) &&
           (file_exists(folder, "config.yml") ||
            write_text(folder, "config.yml", "version: \"1\"\n", err));
}
