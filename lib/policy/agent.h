/* The coding agents' CLIs, and what SANDBOX_LLM says about each. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

/* Each has a row in agent.c, and a file in src/identity that defines provider_NAME. */
#define AGENTS(X)           \
    X(AGENT_CLAUDE, claude) \
    X(AGENT_CODEX, codex)   \
    X(AGENT_GEMINI, gemini)

#define AGENT_ID(id, name) id,
enum agent_id {
    AGENTS(AGENT_ID) AGENT_COUNT
};

/* Skills and instruction files are mounted here, and linked from where each CLI looks. */
#define PATH_AGENT_FILES "/opt/sandbox"
#define PATH_SKILLS PATH_AGENT_FILES "/skills"
#define PATH_INSTRUCTIONS PATH_AGENT_FILES "/instructions"

/* A place in its volume where a CLI finds a login. */
struct auth_store {
    const char *kind;
    const char *file;
    const char *member; /* what holds the login, in a file that has more; else NULL */
    const char *token;  /* a dotted path in the file; NULL if member is a variable of a .env file */
};

struct agent {
    const char *name; /* also its command */
    const char *title;
    const char *folder;              /* in the home folder; inside, its volume */
    const char *folder_variable;     /* the variable that moves the folder on the host */
    const char *folder_suffix;       /* the folder's place in what that variable names */
    const char *auth_file;           /* in the folder */
    const char *instructions;        /* likewise */
    const char *encrypted_auth_file; /* likewise: a login that only the CLI can read; may be NULL */
    /* Likewise, apart by spaces: what a scratch sandbox may copy. Never a login or a history. */
    const char *settings;
    struct auth_store stores[2];
    /* Where the gate puts the real credential in, apart by spaces. */
    const char *key_hosts, *oauth_hosts;
    const char *preset; /* its part of @llm */
};
extern const struct agent agent_table[AGENT_COUNT];

enum agent_id agent_from_name(const char *name); /* AGENT_COUNT if there is none */
char *agent_names(const char *conjunction);      /* as in "a, b or c" */

enum agent_choice {
    AGENT_OFF,
    AGENT_IF_PERSONAL,
    AGENT_EXPLICIT, /* also a login that looks like an employer's, and keys */
};

bool agent_check_choice(char *item, struct err *err);
enum agent_choice agent_choice(const struct strs *setting, enum agent_id id);
