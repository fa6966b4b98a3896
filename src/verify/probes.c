#include "verify/verify.h"

#include "identity/identity.h"
#include "protocol/paths.h"

#include <string.h>

#define NOT_PROBED "not probed, since an earlier version built the sandbox; " RECREATE
#define RECREATE "run `sandbox up --recreate`"
#define OUR_HELPER "!/usr/bin/gh auth git-credential"

enum probe_state probe_result(enum probe_state state, struct buf *detail, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    buf_add(detail, text);
    return state;
}

/* Each value of a field of the report, with commas between. */
static char *listed(const struct probe_input *input, const char *key)
{
    OWNED_STRS struct strs values = {0};
    field_all(&input->report, key, &values);
    return strs_join(&values, ", ");
}

static enum probe_state token_identity(const struct probe_input *input, struct buf *detail)
{
    const struct sandbox *sandbox = input->sandbox;
    OWNED_STRS struct strs tokens = {0};
    size_t verified = 0;
    field_all(&input->report, "token", &tokens);
    for (size_t i = 0; i < tokens.count; i++) {
        struct digest real = probe_unmask(input, tokens.items[i]);
        struct token_info token_info = github_load_cached(sandbox->layout.config, real.hex);
        if (!token_info.account.id && placeholder_matches(tokens.items[i]))
            continue; /* it stands for nothing */
        if (!token_info.account.id)
            return probe_result(PROBE_BROKEN, detail,
                                "gh inside holds a token that the host never verified");
        if (token_info.account.id != sandbox->pin.account.id)
            return probe_result(PROBE_BROKEN, detail, "gh inside holds a token of %s",
                                token_info.account.login);
        verified++;
    }
    if (!verified && tokens.count)
        return probe_result(PROBE_HOLDS, detail,
                            "gh inside holds a placeholder that stands for nothing");
    if (!verified)
        return probe_result(PROBE_HOLDS, detail, "there is no GitHub token inside");
    return probe_result(PROBE_HOLDS, detail, "the only token is that of %s",
                        sandbox->pin.account.login);
}

static enum probe_state git_identity(const struct probe_input *input, struct buf *detail)
{
    static const char *const roles[] = {"author", "committer"};
    const struct sandbox *sandbox = input->sandbox;
    OWNED char *email =
        identity_git_email(sandbox->layout.config, &sandbox->pin, sandbox->names.login);
    OWNED char *bracketed = str_fmt("<%s>", email);
    if (field_count(&input->report, "lacks_git"))
        return probe_result(PROBE_HOLDS, detail,
                            "the image lacks git, so nothing was probed of commits");
    for (size_t i = 0; i < COUNT(roles); i++) {
        const char *ident = field_text(&input->report, roles[i]);
        if (!strstr(ident, bracketed))
            return probe_result(PROBE_BROKEN, detail, "git's %s is \"%.*s>\", not %s", roles[i],
                                (int)strcspn(ident, ">"), ident, bracketed);
    }
    const char *elsewhere = field_text(&input->report, "default_author");
    if (*elsewhere && !strstr(elsewhere, bracketed))
        return probe_result(PROBE_BROKEN, detail,
                            "outside the mounts git's author is \"%.*s>\", not %s",
                            (int)strcspn(elsewhere, ">"), elsewhere, bracketed);
    return probe_result(PROBE_HOLDS, detail, "commits carry %s", email);
}

static enum probe_state guard(const struct probe_input *input, struct buf *detail)
{
    OWNED char *names = listed(input, "refused_variable");
    if (env_guard_is_off(input->sandbox->layout.config->refuse_patterns))
        return probe_result(PROBE_OFF, detail, "SANDBOX_REFUSE_PATTERNS is empty");
    if (!input->guard_refused)
        return probe_result(PROBE_BROKEN, detail, "PID 1 ran a command that had GITHUB_TOKEN");
    if (*names)
        return probe_result(PROBE_BROKEN, detail, "a process inside has %s", names);
    return probe_result(PROBE_HOLDS, detail,
                        "PID 1 refused GITHUB_TOKEN, and no process has a refused variable");
}

static enum probe_state secrets_tmpfs(const struct probe_input *input, struct buf *detail)
{
    if (!field_count(&input->report, "secrets_in_memory"))
        return probe_result(PROBE_BROKEN, detail, PATH_SECRETS " is not a tmpfs");
    if (!field_count(&input->report, "secrets_empty"))
        return probe_result(PROBE_BROKEN, detail, PATH_SECRETS " is not empty");
    return probe_result(PROBE_HOLDS, detail, PATH_SECRETS " is an empty tmpfs");
}

static enum probe_state configuration(const struct probe_input *input, struct buf *detail)
{
    OWNED_STRS struct strs secrets = {0};
    OWNED_BUF struct buf text = {0};
    field_all(&input->report, "token", &secrets);
    field_all(&input->report, "secret", &secrets);
    strs_add(&secrets, env_text("GH_TOKEN"));
    buf_add_json(&text, input->container->raw, JSON_COMPACT);
    if (input->image->raw)
        buf_add_json(&text, input->image->raw, JSON_COMPACT);
    if (input->gate->raw)
        buf_add_json(&text, input->gate->raw, JSON_COMPACT);
    for (size_t i = 0; i < secrets.count; i++)
        if (strlen(secrets.items[i]) >= 8 && strstr(text.data, secrets.items[i]))
            return probe_result(PROBE_BROKEN, detail,
                                "a credential shows in the container's or image's `inspect`");
    if (input->sandbox->is_pod)
        return probe_result(PROBE_HOLDS, detail, "no credential shows in the pod's spec or status");
    return probe_result(PROBE_HOLDS, detail,
                        "no credential shows in the container's or image's `inspect`");
}

static enum probe_state sockets(const struct probe_input *input, struct buf *detail)
{
    OWNED char *paths = listed(input, "socket");
    if (*paths)
        return probe_result(PROBE_BROKEN, detail, "found %s", paths);
    if (*field_text(&input->report, "sockets_cut"))
        return probe_result(PROBE_BROKEN, detail,
                            "%s has too many files to be searched for sockets",
                            field_text(&input->report, "sockets_cut"));
    return probe_result(PROBE_HOLDS, detail,
                        "no socket of the host's was found in the mounts or the usual places");
}

/* An editor's helper serves every host. One for a single other host is the user's own. */
static bool is_for_another_host(const char *line)
{
    OWNED char *key = str_ndup(line, strcspn(line, " "));
    return str_matches_any("credential.https://?*.helper", key, 0) && !strchr(key, '*') &&
           !strcasestr(key, "github");
}

static enum probe_state forwarding(const struct probe_input *input, struct buf *detail)
{
    OWNED char *names = listed(input, "forwarded");
    if (*names)
        return probe_result(PROBE_BROKEN, detail,
                            "a process inside has %s; an attached editor may set it", names);
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, field_text(&input->report, "helpers"), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *value = line + strcspn(line, " ");
        /* The key alone: a helper's command may hold a password. */
        if (value[strspn(value, " ")] && !str_eq(value + 1, OUR_HELPER) &&
            !is_for_another_host(line))
            return probe_result(PROBE_BROKEN, detail,
                                "git has a %.*s that is not ours; an attached editor may add one",
                                (int)(value - line), line);
    }
    return probe_result(PROBE_HOLDS, detail, "nothing forwards the host's SSH or git credentials");
}

static enum probe_state host_home(const struct probe_input *input, struct buf *detail)
{
    for (size_t i = 0; i < input->container->mounts.count; i++) {
        const struct container_mount *made = &input->container->mounts.items[i];
        const char *source = made->source, *target = made->target;
        if (made->kind != MOUNT_BIND)
            continue;
        if (!layout_check_width(source, ERR_IGNORED))
            return probe_result(PROBE_BROKEN, detail, "%s, which holds your home, is mounted at %s",
                                source, target);
        const struct mount *planned = mounts_covering(&input->plan->mounts, target);
        OWNED char *expected =
            planned ? path_join(planned->source, path_below(planned->target, target)) : NULL;
        OWNED char *shared = state_shared_folder();
        /* By its end: a virtual machine may show the host's paths below a prefix. */
        if (!strstr(source, shared) && !(expected && str_ends(source, expected)))
            return probe_result(PROBE_BROKEN, detail,
                                "%s is mounted at %s, and no setting asks for that", source,
                                target);
    }
    return probe_result(PROBE_HOLDS, detail,
                        "the host's home is not mounted, nor anything that no setting names");
}

static enum probe_state privileges(const struct probe_input *input, struct buf *detail)
{
    int64_t held = field_count(&input->report, "capabilities"), allowed = 0;
    size_t count = 0;
    for (; capabilities[count].name; count++)
        allowed |= (int64_t)1 << capabilities[count].bit;
    if (!held && *field_text(&input->report, "status"))
        return probe_result(PROBE_HOLDS, detail, "no command can have a capability");
    if (!held || held & ~allowed)
        return probe_result(PROBE_BROKEN, detail,
                            "root inside has the capability set %llx, beyond %llx",
                            (unsigned long long)held, (unsigned long long)allowed);
    return probe_result(PROBE_HOLDS, detail,
                        "root inside has only the %zu capabilities that sudo and apt need", count);
}

static enum probe_state namespaces(const struct probe_input *input, struct buf *detail)
{
    const char *answer = field_text(&input->report, "namespaces");
    if (input->sandbox->names.scratch) /* it has no mount of the host's to get round */
        return PROBE_NOT_ENABLED;
    if (!*answer)
        return probe_result(PROBE_BROKEN, detail, NOT_PROBED);
    if (!str_eq(answer, "refused"))
        return probe_result(PROBE_BROKEN, detail,
                            "a command can make a user namespace, and so get round the mounts");
    return probe_result(PROBE_HOLDS, detail, "a command cannot make a user or mount namespace");
}

static enum probe_state pod(const struct probe_input *input, struct buf *detail)
{
    if (!input->sandbox->is_pod)
        return PROBE_NOT_ENABLED;
    if (*input->container->unasked)
        return probe_result(PROBE_BROKEN, detail, "the cluster has added or changed %s",
                            input->container->unasked);
    return probe_result(PROBE_HOLDS, detail,
                        "it has only what was asked for, and no service account's token");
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
    {"namespaces", namespaces},
    {"pod", pod},
    {NULL, NULL},
};

enum probe_state probe_wall(const struct probe_input *input, const struct wall *wall,
                            struct buf *detail)
{
    const struct mount_plan *plan = input->plan;
    const struct config *config = input->sandbox->layout.config;
    bool must_be_whole = wall->is_required || config->strict;
    const char *newer = NULL;
    size_t probed = 0;
    if (wall->is_strict_only && !config->strict)
        return PROBE_NOT_ENABLED;
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (wall_of(mount) != wall)
            continue;
        if (!input->mounts.is_thorough)
            return probe_result(PROBE_BROKEN, detail, NOT_PROBED);
        bool is_lacking = mount_report_lacks(&input->mounts, mount);
        if (is_lacking && !must_be_whole &&
            !mount_diff_has_target(input->container, mount->target)) {
            newer = mount->source;
            continue;
        }
        if (is_lacking)
            return probe_result(PROBE_BROKEN, detail, "%s is new or lost its mount; " RECREATE,
                                mount->source);
        if (strs_has(&input->mounts.case_bypassed, mount->target))
            return probe_result(
                PROBE_BROKEN, detail,
                "another spelling of %s gets round its mount: its disk ignores case",
                mount->source);
        probed++;
    }
    for (size_t i = 0; i < plan->unprotected.count; i++)
        if (str_eq(plan->unprotected_walls.items[i], wall->name))
            return probe_result(must_be_whole ? PROBE_BROKEN : PROBE_PARTIAL, detail,
                                "no mount can protect %s", plan->unprotected.items[i]);
    if (newer)
        return probe_result(
            PROBE_PARTIAL, detail,
            "%s was added after the sandbox started, and is protected from the next start on",
            newer);
    if (wall == &walls[WALL_HIDDEN] && config->text[SET_HIDE] && !*config->text[SET_HIDE])
        return probe_result(PROBE_OFF, detail, "SANDBOX_HIDE is empty");
    probe_result(PROBE_HOLDS, detail, "%s (%zu probed", wall->promise, probed);
    if (wall == &walls[WALL_HOOKS] && plan->tracked_hooks)
        probe_result(PROBE_HOLDS, detail,
                     "; %zu that git tracks are source code, and stay writable",
                     plan->tracked_hooks);
    if (wall == &walls[WALL_HIDDEN] && *config_text(config, SET_REVEAL))
        probe_result(PROBE_HOLDS, detail, "; not those of SANDBOX_REVEAL");
    return probe_result(PROBE_HOLDS, detail, ")");
}
