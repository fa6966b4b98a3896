#include "lifecycle/verify.h"

#include "base/path.h"
#include "host/env.h"
#include "lifecycle/coverage.h"
#include "policy/capabilities.h"
#include "policy/guard.h"
#include "policy/placeholder.h"
#include "wire/places.h"
#include "workspace/strict.h"

#include <string.h>

#define OUR_HELPER "!/usr/bin/gh auth git-credential"

enum standing probe_says(enum standing standing, struct buf *detail, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    buf_add(detail, text);
    return standing;
}

/* Each value of a field of the report, with commas between. */
static char *listed(const struct evidence *evidence, const char *key)
{
    OWNED_STRS struct strs values = {0};
    field_all(&evidence->report, key, &values);
    return strs_join(&values, ", ");
}

static enum standing token_identity(const struct evidence *evidence, struct buf *detail)
{
    const struct sandbox *sandbox = evidence->sandbox;
    OWNED_STRS struct strs tokens = {0};
    field_all(&evidence->report, "token", &tokens);
    for (size_t i = 0; i < tokens.count; i++) {
        struct digest real = probe_unmask(evidence, tokens.items[i]);
        struct verdict verdict = github_recall(&sandbox->layout.settings, real.hex);
        if (!verdict.account.id && placeholder_is_one(tokens.items[i]))
            return probe_says(HOLDS, detail,
                              "gh inside holds a placeholder that stands for nothing");
        if (!verdict.account.id)
            return probe_says(BROKEN, detail,
                              "gh inside holds a token that the host never verified");
        if (verdict.account.id != sandbox->pin.account.id)
            return probe_says(BROKEN, detail, "gh inside holds a token of %s",
                              verdict.account.login);
    }
    if (!tokens.count)
        return probe_says(HOLDS, detail, "there is no GitHub token inside");
    return probe_says(HOLDS, detail, "the only token is that of %s", sandbox->pin.account.login);
}

static enum standing git_identity(const struct evidence *evidence, struct buf *detail)
{
    static const char *const roles[] = {"author", "committer"};
    const struct sandbox *sandbox = evidence->sandbox;
    OWNED char *email =
        identity_git_email(&sandbox->layout.settings, &sandbox->pin, sandbox->names.login);
    OWNED char *bracketed = str_fmt("<%s>", email);
    for (size_t i = 0; i < COUNT(roles); i++) {
        const char *ident = field_text(&evidence->report, roles[i]);
        if (!strstr(ident, bracketed))
            return probe_says(BROKEN, detail, "git's %s is \"%.*s>\", not %s", roles[i],
                              (int)strcspn(ident, ">"), ident, bracketed);
    }
    return probe_says(HOLDS, detail, "commits carry %s", email);
}

static enum standing guard(const struct evidence *evidence, struct buf *detail)
{
    OWNED char *names = listed(evidence, "refused_variable");
    if (guard_is_off(sandbox_setting(evidence->sandbox, SET_REFUSE_PATTERNS)))
        return probe_says(OFF_BY_CHOICE, detail, "SANDBOX_REFUSE_PATTERNS is empty");
    if (!evidence->guard_refused)
        return probe_says(BROKEN, detail, "PID 1 ran a command that had GITHUB_TOKEN");
    if (*names)
        return probe_says(BROKEN, detail, "a process inside has %s", names);
    return probe_says(HOLDS, detail,
                      "PID 1 refused GITHUB_TOKEN, and no process has a refused variable");
}

static enum standing secrets_tmpfs(const struct evidence *evidence, struct buf *detail)
{
    if (!field_count(&evidence->report, "secrets_in_memory"))
        return probe_says(BROKEN, detail, PLACE_SECRETS " is not a tmpfs");
    if (!field_count(&evidence->report, "secrets_empty"))
        return probe_says(BROKEN, detail, PLACE_SECRETS " is not empty");
    return probe_says(HOLDS, detail, PLACE_SECRETS " is an empty tmpfs");
}

static enum standing configuration(const struct evidence *evidence, struct buf *detail)
{
    OWNED_STRS struct strs secrets = {0};
    OWNED_BUF struct buf text = {0};
    field_all(&evidence->report, "token", &secrets);
    field_all(&evidence->report, "secret", &secrets);
    strs_add(&secrets, env_text("GH_TOKEN"));
    buf_add_json(&text, evidence->container, JSON_COMPACT);
    buf_add_json(&text, evidence->image, JSON_COMPACT);
    if (evidence->gate)
        buf_add_json(&text, evidence->gate, JSON_COMPACT);
    for (size_t i = 0; i < secrets.count; i++)
        if (strlen(secrets.items[i]) >= 8 && strstr(text.data, secrets.items[i]))
            return probe_says(BROKEN, detail,
                              "a credential shows in the container's or image's `inspect`");
    return probe_says(HOLDS, detail, "no credential shows in the container's or image's `inspect`");
}

static enum standing sockets(const struct evidence *evidence, struct buf *detail)
{
    OWNED char *paths = listed(evidence, "socket");
    if (*paths)
        return probe_says(BROKEN, detail, "found %s", paths);
    return probe_says(HOLDS, detail, "no SSH agent or engine socket is inside");
}

static enum standing forwarding(const struct evidence *evidence, struct buf *detail)
{
    OWNED char *names = listed(evidence, "forwarded");
    if (*names)
        return probe_says(BROKEN, detail, "a process inside has %s; an attached editor may set it",
                          names);
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, field_text(&evidence->report, "helpers"), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *value = line + strcspn(line, " ");
        /* The key alone: a helper's command may hold a password. */
        if (value[strspn(value, " ")] && !str_eq(value + 1, OUR_HELPER))
            return probe_says(BROKEN, detail,
                              "git has a %.*s that is not ours; an attached editor may add one",
                              (int)(value - line), line);
    }
    return probe_says(HOLDS, detail, "nothing forwards the host's SSH or git credentials");
}

static enum standing host_home(const struct evidence *evidence, struct buf *detail)
{
    size_t i;
    json_t *made;
    struct err unused;
    json_array_foreach (json_at(evidence->container, "Mounts"), i, made) {
        const char *source = json_text_at(made, "Source"),
                   *target = json_text_at(made, "Destination");
        if (!str_eq(json_text_at(made, "Type"), "bind"))
            continue;
        if (!layout_check_width(source, &unused))
            return probe_says(BROKEN, detail, "%s, which holds your home, is mounted at %s", source,
                              target);
        const struct mount *planned = mounts_covering(&evidence->plan->mounts, target);
        OWNED char *expected =
            planned ? path_join(planned->source, path_below(planned->target, target)) : NULL;
        OWNED char *shared = shared_folder();
        /* By its end: a virtual machine may show the host's paths below a prefix. */
        if (!strstr(source, shared) && !(expected && str_ends(source, expected)))
            return probe_says(BROKEN, detail, "%s is mounted at %s, and no setting asks for that",
                              source, target);
    }
    return probe_says(HOLDS, detail,
                      "the host's home is not mounted, nor anything that no setting names");
}

static enum standing privileges(const struct evidence *evidence, struct buf *detail)
{
    int64_t held = field_count(&evidence->report, "capabilities"), allowed = 0;
    size_t count = 0;
    for (; capabilities[count].name; count++)
        allowed |= (int64_t)1 << capabilities[count].bit;
    if (!held && *field_text(&evidence->report, "status"))
        return probe_says(HOLDS, detail, "no command can have a capability");
    if (!held || held & ~allowed)
        return probe_says(BROKEN, detail, "root inside has the capability set %llx, beyond %llx",
                          (unsigned long long)held, (unsigned long long)allowed);
    return probe_says(HOLDS, detail,
                      "root inside has only the %zu capabilities that sudo and apt need", count);
}

const struct probe probes[] = {
    {"identity", token_identity},
    {"git-identity", git_identity},
    {"guard", guard},
    {"secrets-tmpfs", secrets_tmpfs},
    {"configuration", configuration},
    {"sockets", sockets},
    {"forwarding", forwarding},
    {"host-home", host_home},
    {"capabilities", privileges},
    {NULL, NULL},
};

enum standing probe_wall(const struct evidence *evidence, const struct wall *wall,
                         struct buf *detail)
{
    OWNED_STRS struct strs breaches = {0};
    OWNED char *mark = str_fmt(" %s /", wall->name);
    field_all(&evidence->report, "breach", &breaches);
    for (size_t i = 0; i < breaches.count; i++) {
        const char *at = strchr(breaches.items[i], ' ');
        if (at && str_starts(at, mark))
            return probe_says(BROKEN, detail,
                              "%s is not protected; `sandbox up` repairs that, or says how",
                              strchr(at, '/'));
    }
    const char *hide = evidence->sandbox->layout.settings.values[SET_HIDE];
    if (wall == &walls[WALL_HIDDEN] && hide && !*hide)
        return probe_says(OFF_BY_CHOICE, detail, "SANDBOX_HIDE is empty");
    if (wall == &walls[WALL_GIT_CONFIG] && !strict_is_on(&evidence->sandbox->layout.settings))
        return NOT_ASKED_FOR;
    size_t probed = 0, newer = 0;
    for (size_t i = 0; i < evidence->plan->mounts.count; i++) {
        const struct mount *mount = &evidence->plan->mounts.items[i];
        if (wall_of(mount) == wall)
            ++*(coverage_has(evidence->container, mount) ? &probed : &newer);
    }
    probe_says(HOLDS, detail, "%s (%zu probed", wall->promise, probed);
    if (wall == &walls[WALL_HOOKS] && evidence->plan->unprotected.count)
        probe_says(HOLDS, detail, "; %zu that no mount can protect, which `sandbox doctor` lists",
                   evidence->plan->unprotected.count);
    if (newer)
        probe_says(HOLDS, detail, "; %zu newer than the sandbox, and left to `sandbox audit`",
                   newer);
    return probe_says(HOLDS, detail, ")");
}
