#include "entrypoint/identity/credentials.h"

#include "base/fs.h"
#include "base/secret.h"
#include "entrypoint/control/pnpm.h"
#include "entrypoint/identity/agent_config.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/shared_state.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    INSTALL_TIMEOUT_MS = 20000
};

static const char *provider_name(size_t provider)
{
    return provider == PROVIDER_GITHUB ? "github" : agent_table[provider].name;
}

/* An agent's credential is a list of fields, of which one is the token. */
static void keep_for_redaction(size_t provider, const char *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    buf_add_bytes(&text, bytes, length);
    struct frame fields = {FRAME_CREDENTIAL, bytes, length};
    state_remember_secret(provider, provider == PROVIDER_GITHUB ? buf_str(&text)
                                                                : field_text(&fields, "token"));
}

static void shred(int folder, const char *name)
{
    OWNED_FD int file = openat(folder, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (file >= 0 && fstat(file, &info) == 0 && info.st_size <= SECRET_MAX) {
        OWNED char *zeros = mem_alloc((size_t)info.st_size);
        (void)fd_write_all(file, zeros, (size_t)info.st_size);
    }
    unlinkat(folder, name, 0);
}

bool credential_receive(struct user user, const struct frame *frame, struct err *err)
{
    const char *name = frame->bytes, *end = memchr(name, '\0', frame->length);
    size_t length = end ? frame->length - (size_t)(end + 1 - name) : 0;
    size_t provider = 0;
    while (end && provider < PROVIDER_COUNT && !str_eq(name, provider_name(provider)))
        provider++;
    if (!end || provider == PROVIDER_COUNT || length > SECRET_MAX)
        return err_set(err, "the host sent a credential of an unknown kind");
    OWNED_FD int folder = dir_open(PATH_SECRETS, err);
    if (folder < 0 || !mounts_is_tmpfs(folder)) {
        err_refuse(err, "to write a credential to " PATH_SECRETS ", which is not a tmpfs");
        return err_hint(err, "Restore SANDBOX_MOUNT_SECRETS, then run `sandbox up --recreate`.");
    }
    shred(folder, name);
    OWNED_FD int file = file_create(folder, name, 0400, err);
    if (file < 0)
        return false;
    if (fchown(file, user.uid, user.gid) < 0 || !fd_write_all(file, end + 1, length))
        return err_sys(err, "cannot write to " PATH_SECRETS);
    keep_for_redaction(provider, end + 1, length);
    return true;
}

static bool install_all(void *context, struct buf *report, struct err *err)
{
    const struct frame *request = context;
    if (request->type == FRAME_SETUP)
        pnpm_set_store();
    for (size_t provider = 0; provider < PROVIDER_COUNT; provider++) {
        OWNED char *path = str_fmt(PATH_SECRETS "/%s", provider_name(provider));
        OWNED_BUF struct buf credential = BUF_CAPPED(SECRET_MAX);
        bool came = file_exists(AT_FDCWD, path);
        if (came && !file_read(path, &credential, err))
            return false;
        if (provider != PROVIDER_GITHUB)
            install_agent((enum agent_id)provider, request, came ? &credential : NULL, report);
        else if (request->type == FRAME_SETUP &&
                 !install_github(request, came ? &credential : NULL, err))
            return err_context(err, "installing the github login");
    }
    return true;
}

bool credentials_install(struct user user, const struct frame *request, struct buf *report,
                         struct err *err)
{
    struct frame fields = *request;
    OWNED_STRS struct strs permits = {0};
    field_all(request, "llm_permit", &permits);
    if (request->type == FRAME_SETUP && !agent_config_write(&permits, err))
        return false;
    return user_call(user, install_all, &fields, INSTALL_TIMEOUT_MS, report, err);
}

void credentials_shred(void)
{
    struct err absent;
    OWNED_FD int folder = dir_open(PATH_SECRETS, &absent);
    for (size_t i = 0; folder >= 0 && i < PROVIDER_COUNT; i++)
        shred(folder, provider_name(i));
}
