/* Paths inside the container, and the variables by which the host configures PID 1. */
#pragma once

#define PLACE_WORKSPACE "/workspace/oss"
#define PLACE_HOME "/workspace/home"
#define PLACE_INBOX "/workspace/inbox"
#define PLACE_PROJECTS "/workspace/projects"
#define PLACE_TOOLCHAINS PLACE_HOME "/.cache/toolchains"
#define PLACE_GH_CONFIG PLACE_HOME "/.config/gh"

#define PLACE_ENTRYPOINT "/usr/local/bin/sandbox-entrypoint"
#define PLACE_SHIM "/usr/local/bin/sandbox-block"
#define PLACE_DIVERTED "/usr/libexec/sandbox" /* the real git and gh */
#define PLACE_SCRIPTS "/usr/local/lib/sandbox"
#define PLACE_CA_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define PLACE_GIT_IDENTITY "/etc/sandbox/identity.gitconfig"

#define PLACE_SECRETS "/run/secrets"         /* tmpfs: credentials in transit */
#define PLACE_RUNTIME "/run/sandbox"         /* tmpfs */
#define PLACE_PRIVATE PLACE_RUNTIME "/root"  /* only root may enter */
#define PLACE_CHANNEL PLACE_PRIVATE "/host"  /* a folder of the host's, for the socket transport */
#define PLACE_AUTOSAVE PLACE_RUNTIME "/save" /* the user's: autosave's working state */
#define PLACE_BLOCK PLACE_RUNTIME "/block"   /* everyone's: the rules and shims of runs */
/* Everyone's: what git and rm have to know of the mounts. docs/protocol.md has the forms. */
#define PLACE_MOUNTS PLACE_RUNTIME "/mounts"
#define PLACE_HOOKS_MOUNTS PLACE_MOUNTS "/hooks"
#define PLACE_REPOSITORY_NOTE "repository-"
#define PLACE_HOST_PATHS PLACE_MOUNTS "/host-paths"
#define PLACE_HIDES_FILES PLACE_MOUNTS "/hides-files"
#define PLACE_RMDIR_LIBRARY PLACE_DIVERTED "/rmdir.so"
/* At the top of a bind: folders that were removed but for a mount, until the host removes them. */
#define PLACE_REMOVED_NAME ".sandbox-removed"
#define SOCKET_NAME "control"
#define BLOCKED_LOG "blocked-commands.log"

#define VAR_REFUSE_PATTERNS "SANDBOX_REFUSE_PATTERNS"
#define VAR_AUTOSAVE_SECONDS "SANDBOX_AUTOSAVE_SECONDS"
#define VAR_LOGIN "SANDBOX_LOGIN"
#define VAR_NETWORK "SANDBOX_NETWORK"
#define VAR_STRICT "SANDBOX_STRICT"
#define VAR_BLOCK_PATH "SANDBOX_BLOCK_PATH"   /* the folders of a run's shims */
#define VAR_OWN_FOLDERS "SANDBOX_OWN_FOLDERS" /* volumes that the user should own, one a line */

/* Lines that PID 1 prints on stdout, for a host that is attached while it starts or stops. */
#define SAYS_READY "ready"
#define SAYS_SAVED "saved "         /* then the folder, a space, and what it holds */
#define SAYS_NOT_SAVED "not-saved " /* then why */

/* Its ERROR to any request but a run, once it has been told to stop. */
#define SAYS_STOPPING "the sandbox is stopping"
