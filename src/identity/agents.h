/* The coding agents' logins. */
#pragma once

#include "instance/instance.h"

/* What is particular to one agent's CLI. */

/* A file, a keychain item, a variable, or a variable in a .env file. */
struct auth_location {
    const char *file;
    const char *service, *account;
    const char *variable; /* reaches `pick` as an object with one member of this name */
    bool only_if_named;
    bool is_fallback; /* ignored if the location before it exists */
};

struct auth_locations {
    struct arena arena;
    bool has_keychain;             /* set beforehand */
    struct auth_location items[6]; /* in order of precedence; the unused ones are empty */
};

struct agent_auth {
    const char *token; /* borrowed from what was stored; "" if that is logged out */
    bool is_key;
    json_t *content;      /* what the CLI inside is to find; never a refresh token */
    int64_t expires_s;    /* 0 if it is not known */
    char work_reason[96]; /* why it may be an employer's; empty if it looks personal */
};

struct provider {
    void (*list_locations)(const char *folder, struct auth_locations *locations);
    void (*pick)(json_t *stored, struct agent_auth *auth);
    const char *package;      /* on npm */
    const char *const *probe; /* the least request that needs a working login */
    const char *variables;    /* with which the CLI needs no stored login, separated by spaces */
    const char *also_read;    /* a variable that only we take for its key; may be NULL */
};

extern const struct provider *const providers[AGENT_COUNT];

/* Finding a login on the host. */

/* Where one provider's login may be, under the settings in force. */
struct agent_source {
    const struct layout *layout;
    enum agent_id id;
    enum agent_choice choice;
    struct auth_locations locations; /* only those that the choice admits */
};
#define OWNED_AGENT_SOURCE CLEANUP(agent_source_free)

void agent_source_open(struct agent_source *source, const struct layout *layout, enum agent_id id);
void agent_source_free(struct agent_source *source);

/* Texts that change when the login may have. Making them reads no file and runs no program. */
struct agent_fingerprint {
    struct state_key where, variables;
    char files[256];
};
struct agent_fingerprint agent_source_fingerprint(const struct agent_source *source);

struct agent_credential {
    struct secret *credential; /* the body of a CREDENTIAL frame; NULL if nothing goes in */
    bool is_unreadable;        /* so there is no telling whether the host logged out */
    const char *variable;      /* the one that it came from, or NULL */
    int64_t expires_s;
    char note[1024]; /* for the user, on one line; often empty */
};

/* writable lists further trees that the container can write. It never fails: see the note. */
void agent_credential_find(const struct agent_source *source, const struct strs *writable,
                           bool use_variables, struct agent_credential *result);

/* Keeping the logins inside in step with the host's. A state file says what was last seen and sent,
 * so that noticing no change costs a few calls of stat. */

enum sync_trigger {
    SYNC_AT_SETUP,   /* everything is read and sent, and every note is printed */
    SYNC_AT_COMMAND, /* only what changed; a key stays, though this caller lacks its variable */
    SYNC_DURING_RUN, /* likewise, but silently, and never against a later caller's settings */
};

struct agent_sync {
    const struct sandbox *sandbox;
    enum sync_trigger trigger;
    int lock;
    json_t *state;
    struct agent_credential credentials[AGENT_COUNT];
    bool to_send[AGENT_COUNT]; /* the credential is to be sent or, with none, the copy removed */
};
#define AGENT_SYNC(for_sandbox, when) \
    ((struct agent_sync){.sandbox = (for_sandbox), .trigger = (when), .lock = -1})
#define OWNED_AGENT_SYNC CLEANUP(agent_sync_free)
void agent_sync_free(struct agent_sync *agents);

bool agent_sync_load(struct agent_sync *agents); /* false if there is no state file */
bool agent_sync_is_current(const struct agent_sync *agents);

/* Takes a lock, and reads what is due on the host. mounts is given at set-up alone. */
bool agent_sync_read_host(struct agent_sync *agents, const struct mounts *mounts, struct err *err);
bool agent_sync_has_changes(const struct agent_sync *agents);
void agent_sync_add_fields(const struct agent_sync *agents, struct buf *payload);
/* Takes PID 1's reply, or NULL if there was no exchange. Prints new notes, and saves the state. */
bool agent_sync_finish(struct agent_sync *agents, const struct frame *reply, struct err *err);

/* What the state file says of one provider. */
struct agent_auth_status {
    bool has_login; /* inside: our copy, or one made there */
    bool is_copy, has_expired;
    const char *note;
};
struct agent_auth_status agent_sync_status(const struct agent_sync *agents, enum agent_id id);

void agent_sync_delete(const struct sandbox *sandbox);
