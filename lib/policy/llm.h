/* The coding agents' CLIs, and what SANDBOX_LLM says about each. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

/* Each has a row in llm.c, and a file in src/identity that defines provider_NAME. */
#define LLMS(X)           \
    X(LLM_CLAUDE, claude) \
    X(LLM_CODEX, codex)   \
    X(LLM_GEMINI, gemini)

#define LLM_ID(id, name) id,
enum llm_id {
    LLMS(LLM_ID) LLM_COUNT
};

/* Skills and instruction files are mounted here, and linked from where each CLI looks. */
#define PLACE_OFFERED "/opt/sandbox"
#define PLACE_SKILLS PLACE_OFFERED "/skills"
#define PLACE_INSTRUCTIONS PLACE_OFFERED "/instructions"

/* A place in its volume where a CLI finds a login. */
struct store {
    const char *kind;
    const char *file;
    const char *member; /* what holds the login, in a file that has more; else NULL */
    const char *token;  /* a dotted path in the file; NULL if member is a variable of a .env file */
};

struct llm {
    const char *name; /* also its command */
    const char *title;
    const char *folder;       /* in the home folder; inside, its volume */
    const char *moved_by;     /* the variable that moves the folder on the host */
    const char *below_moved;  /* the folder's place in what that variable names */
    const char *login_file;   /* in the folder */
    const char *instructions; /* likewise */
    const char *sealed_file;  /* likewise: a login that only the CLI can read; may be NULL */
    /* Likewise, apart by spaces: what a scratch sandbox may copy. Never a login or a history. */
    const char *settings;
    struct store stores[2];
    /* Where the gate puts the real credential in, apart by spaces. */
    const char *key_hosts, *login_hosts;
    const char *preset; /* its part of @llm */
};
extern const struct llm llms[LLM_COUNT];

enum llm_id llm_named(const char *name);  /* LLM_COUNT if there is none */
char *llm_names(const char *conjunction); /* as in "a, b or c" */

enum llm_choice {
    LLM_OFF,
    LLM_IF_PERSONAL,
    LLM_NAMED, /* also a login that looks like an employer's, and keys */
};

bool llm_check_choice(char *item, struct err *err);
enum llm_choice llm_choice(const struct strs *setting, enum llm_id id);
