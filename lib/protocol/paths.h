/* Paths inside the container, and the variables by which the host configures PID 1. */
#pragma once

#define PATH_WORKSPACE "/workspace/oss"
#define PATH_HOME "/workspace/home"
#define PATH_INBOX "/workspace/inbox"
#define PATH_PROJECTS "/workspace/projects"
#define PATH_TOOLCHAINS PATH_HOME "/.cache/toolchains"
#define PATH_GH_CONFIG PATH_HOME "/.config/gh"

#define PATH_ENTRYPOINT "/usr/local/bin/sandbox-entrypoint"
#define PATH_SHIM "/usr/local/bin/sandbox-block"
#define PATH_DIVERTED "/usr/libexec/sandbox" /* the real git and gh */
#define PATH_SCRIPTS "/usr/local/lib/sandbox"
#define PATH_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define PATH_SETTINGS "/etc/sandbox"
#define PATH_GIT_IDENTITY PATH_SETTINGS "/identity.gitconfig"
#define PATH_HOST_GIT PATH_SETTINGS "/host-git" /* what comes of the host's git configuration */
#define HOST_GIT_CONFIG "config"
#define PATH_ACCOUNT PATH_SETTINGS "/account" /* of a devcontainer: NAME:HOME:SHELL:GROUP IDS */
#define PATH_TOOL_SHIMS PATH_SCRIPTS "/shims" /* node, python and so on; the user's */
#define PATH_SSHD "/usr/sbin/sshd"
#define USER_NAME "dev"
#define PATH_NOT_ROOT_LIBRARY PATH_DIVERTED "/not_root.so"
#define NOT_ROOT_UID 65533

#define PATH_SECRETS "/run/secrets"        /* tmpfs: credentials in transit */
#define PATH_RUNTIME "/run/sandbox"        /* tmpfs */
#define PATH_PRIVATE PATH_RUNTIME "/root"  /* only root may enter */
#define PATH_CHANNEL PATH_PRIVATE "/host"  /* a folder of the host's, for the socket transport */
#define PATH_AUTOSAVE PATH_RUNTIME "/save" /* the user's: autosave's working state */
#define PATH_BLOCK PATH_RUNTIME "/block"   /* everyone's: the rules and shims of runs */
#define PATH_PROMPT PATH_RUNTIME "/prompt" /* what a shell's prompt shows */
#define PATH_SUDO_USED PATH_RUNTIME "/sudo-used"
/* Everyone's: what git and rm have to know of the mounts. docs/dev/protocol.md has the forms. */
#define PATH_MOUNTS PATH_RUNTIME "/mounts"
#define PATH_HOOKS_MOUNTS PATH_MOUNTS "/hooks"
#define PATH_REPOSITORY_NOTE "repository-"
#define PATH_HOST_PATHS PATH_MOUNTS "/host-paths"
#define PATH_HIDES_FILES PATH_MOUNTS "/hides-files"
#define PATH_RMDIR_LIBRARY PATH_DIVERTED "/rmdir.so"
/* At the top of a bind: folders that were removed but for a mount, until the host removes them. */
#define REMOVED_FOLDER_NAME ".sandbox-removed"
#define SOCKET_NAME "control"
#define BLOCKED_LOG "blocked-commands.log"

#define VAR_REFUSE_PATTERNS "SANDBOX_REFUSE_PATTERNS"
#define VAR_AUTOSAVE_SECONDS "SANDBOX_AUTOSAVE_SECONDS"
#define VAR_LOGIN "SANDBOX_LOGIN"
#define VAR_NETWORK "SANDBOX_NETWORK"
#define VAR_STRICT "SANDBOX_STRICT"
#define VAR_PATH "SANDBOX_PATH" /* what a login shell of a devcontainer gets back as PATH */
#define VAR_BLOCK_PATH "SANDBOX_BLOCK_PATH"   /* the folders of a run's shims */
#define VAR_OWN_FOLDERS "SANDBOX_OWN_FOLDERS" /* volumes that the user should own, one a line */

/* Lines that PID 1 prints on stdout, for a host that is attached while it starts or stops. */
#define INIT_LINE_READY "ready"
#define INIT_LINE_SAVED "saved "         /* then the folder, a space, and what it holds */
#define INIT_LINE_NOT_SAVED "not-saved " /* then why */

/* What a helper container prints after each step that succeeded. */
#define HELPER_DONE "\n.done\n"

/* PID 1's ERROR to any request but a run, once it has been told to stop. */
#define INIT_LINE_STOPPING "the sandbox is stopping"

/* Where the gate and the sandbox meet. docs/dev/protocol.md describes the conversations. */

#define PATH_PACKAGE_HOSTS "/etc/sandbox/package-hosts" /* lines of HOST:PORT PRESET */

/* One volume, which the gate may write and the sandbox may not. */
#define PATH_GATE_VOLUME "/var/lib/sandbox-gate" /* in the gate */
#define PATH_GATE_HANDOFF PATH_PRIVATE "/gate"   /* in the sandbox */
#define HANDOFF_SOCKET_NAME "door"
#define GATE_LOG_NAME "log"

/* The sandbox has no network. PID 1 listens on this port of its loopback and hands the socket
 * over a Unix socket, so that the gate accepts on it with no copy in between. */
#define GATE_PORT 3128
#define GATE_PROXY "http://127.0.0.1:3128"
#define GATE_REFUSALS_PATH "/refusals?after="    /* what a shell asks the gate itself for */
#define GATE_PROBE_HOST "sandbox-verify.invalid" /* what `verify` must be refused */

enum handoff_message {
    HANDOFF_PROXY = 'P',    /* from PID 1, with the listening socket */
    HANDOFF_ACCEPTED = 'A', /* from the gate */
    HANDOFF_STOP = 'S',     /* from PID 1, which is stopping by itself */
};

enum {
    GATE_SEED_BYTES = 32
};

/* A scratch sandbox that is a pod. Its gate's container has the relay, and shares its network. */

#define VAR_POD "SANDBOX_POD"
#define POD_OPTION "--pod"                         /* of a relay that is to reach PID 1 */
#define POD_USER 1000                              /* image/cluster/install has it too */
#define PATH_POD_SEED "/usr/src/sandbox-workspace" /* the image's /workspace */

/* Where things are in a scratch sandbox. docs/dev/protocol.md describes the conversations. */

#define PATH_PROJECT "/workspace/project"

/* A second link to the objects that came in, so that the work can be collected whatever has become
 * of the clone's own .git. */
#define PATH_SCRATCH_STORE "/workspace/sandbox-scratch"

/* What went in, for telling it from what is new. A sandbox of version 0.1.0 has neither. */
#define PATH_KEPT_REFS PATH_SCRATCH_STORE "/packed-refs"
#define PATH_KEPT_EXCLUDE PATH_SCRATCH_STORE "/exclude"

#define VAR_SCRATCH_ID "SANDBOX_ID"
#define VAR_SCRATCH_MODE "SANDBOX_MODE"

/* The `place` of a SCRATCH_FILE. */
#define DEST_GIT "git"     /* a git folder that stands in for the host's */
#define DEST_RULES "rules" /* its working tree: a .gitignore or .gitattributes, only to read */
#define DEST_TREE "tree"   /* its working tree: a file to add */
#define DEST_AGENT_FILES "offered" /* root's, in PATH_AGENT_FILES */
#define DEST_HOME "home"

/* Files of our own in DEST_GIT. */
#define GIT_ENTRIES "entries" /* the host's index, for `update-index -z --index-info` */
#define GIT_ABSENT "absent"   /* the paths whose content a partial clone has not fetched */
#define GIT_GLOBAL_ATTRIBUTES "info/global-attributes"
#define GIT_LOCAL_IGNORE "ignore"     /* a core.excludesFile that may not stay in the sandbox */
#define GIT_WORKTREE "worktrees/host" /* where the HEAD of a linked worktree is */

/* The `answer` to SCRATCH_ASK has one of these digits for each `path`. */
enum {
    ANSWER_PLAIN = '0',
    ANSWER_IGNORED = 1, /* bits */
    ANSWER_FILTERED = 2
};
