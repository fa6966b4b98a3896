/* The coding agents' CLIs, and what SANDBOX_LLM says about each. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

enum llm_id {
    LLM_CLAUDE,
    LLM_CODEX,
    LLM_GEMINI,
    LLM_COUNT
};

/* Skills and instruction files are mounted here, and linked from where each CLI looks. */
#define PLACE_OFFERED "/opt/sandbox"
#define PLACE_SKILLS PLACE_OFFERED "/skills"
#define PLACE_INSTRUCTIONS PLACE_OFFERED "/instructions"

struct llm {
    const char *name;         /* also its command */
    const char *folder;       /* in the home folder; inside, its volume */
    const char *moved_by;     /* the variable that moves the folder on the host */
    const char *below_moved;  /* the folder's place in what that variable names */
    const char *login_file;   /* in the folder */
    const char *instructions; /* likewise */
    /* Where the gate puts the real credential in, apart by spaces. */
    const char *key_hosts, *login_hosts;
};
extern const struct llm llms[LLM_COUNT];

enum llm_id llm_named(const char *name); /* LLM_COUNT if there is none */

enum llm_choice {
    LLM_OFF,
    LLM_IF_PERSONAL,
    LLM_NAMED, /* also a login that looks like an employer's, and keys */
};

bool llm_check_choice(char *item, struct err *err);
enum llm_choice llm_choice(const struct strs *setting, enum llm_id id);
