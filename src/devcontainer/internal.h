/* Shared by the files of this folder. */
#pragma once

#include "devcontainer/devcontainer.h"
#include "instance/container.h"
#include "mounts/mounts.h"

enum {
    SOURCE_FILE_MAX = 1 << 20,
    NESTING_MAX = 64,
    EXPANDED_MAX = 16 << 20, /* of all that variables add */
    FEATURES_MAX = 64,
    MOUNTS_MAX = 256,
};

/* One reading of a file, and of all that it names. Paths are real ones, on the host. */
struct source {
    struct sandbox *sandbox;
    struct arena arena;
    const char *file, *folder; /* that it is in */
    const char *project;       /* ${localWorkspaceFolder} */
    const char *top;           /* nothing outside it is read */
    int top_fd;
    struct hide_rules rules;
    struct strs hidden;   /* by the mounts */
    struct strs host_env; /* what SANDBOX_ENV_ALLOWLIST lets in */
    struct buf text;      /* of the file */
    struct buf inputs;    /* stands for all that was read */
    size_t expanded, env_files;
    enum image_policy policy;
    const char *origin;          /* of what is being judged, if that is not the file */
    const struct strs *base_env; /* optional: of the image that a Dockerfile starts from */
    json_t *config;              /* the file */
    json_t *compose;             /* what its own service asks for, in the form of a label's entry */
    json_t *features;            /* in the order of installation */
    json_t *mounts;              /* as they were asked for, by target */
    json_t *dot_env;             /* Compose's .env */
    json_t *plan;                /* the result */
};
#define SOURCE(of_sandbox) ((struct source){.sandbox = (of_sandbox), .top_fd = -1})
#define OWNED_SOURCE CLEANUP(source_free)

/* source.c */

bool source_open(struct source *self, const char *file, struct err *err);
void source_free(struct source *self);
/* The real path of a name that counts from folder. It is refused outside the repository, and where
 * the sandbox may not look. */
const char *source_resolve(struct source *self, const char *folder, const char *name,
                           struct err *err);
bool source_is_hidden(const struct source *self, const char *path);
/* Appends a text file of the repository, as if it had been saved cleanly. */
bool source_read(struct source *self, const char *folder, const char *name, struct buf *text,
                 struct err *err);
/* One that cannot be read is dropped. */
void source_read_env_file(struct source *self, const char *property, const char *folder,
                          const char *name, struct buf *text);
json_t *source_read_json(struct source *self, const char *folder, const char *name,
                         struct err *err);
void source_drop(struct source *self, const char *property, const char *format, ...) PRINTF(3, 4);
/* Always false. */
bool source_invalid(const struct source *self, const char *property, const char *wanted,
                    struct err *err);
bool source_is_gated(const struct source *self);
#define OPEN_BUILD_HINT                                                                       \
    "If you trust the repository, run `SANDBOX_NETWORK=open sandbox rebuild --devcontainer` " \
    "first; what that fetches and builds is then used."
/* Refuses HOST[:PORT] unless the sandbox itself could reach it. */
bool source_check_host(struct source *self, const char *host, struct err *err);

/* values.c */

char *path_clean(const char *path); /* an absolute one, with . and .. worked out by name */
/* A string, number or boolean as text; else NULL. */
char *value_text(json_t *value);
/* Adds a list's strings, or a single one. */
void value_to_strs(json_t *value, struct strs *list);
/* The member of that name, which is made of `empty` if it is missing. It takes `empty`. */
json_t *value_member(json_t *object, const char *key, json_t *empty);
/* Splits as a shell does, and expands nothing. escape is the character that does as a backslash. */
void value_split_words(const char *text, char escape, struct strs *words);

/* jsonc.c and yaml.c. An error starts with LINE:COLUMN. */

json_t *jsonc_parse(const char *text, size_t length, struct err *err);
/* Scalars are strings or null. `!override VALUE` is {"!override": VALUE}, and `!reset` that with
 * null. */
#define YAML_OVERRIDE "!override"
json_t *yaml_parse(const char *text, size_t length, struct err *err);

/* variables.c */

/* A copy of an object, with the ${...} of devcontainer.json expanded. Where a variable of the
 * environment would get a secret, the reference stays, for devcontainer_env_make. */
json_t *variables_expand(struct source *self, json_t *object);
/* What the repository gets of a variable of the host's; NULL if nothing. */
const char *variables_of_host(struct source *self, const char *property, const char *name);
bool variables_check_size(const struct source *self, struct err *err);
void variables_allowed(const struct config *config, struct strs *env);
/* $NAME, ${NAME}, ${NAME:-WORD}, ${NAME:+WORD}, ${NAME:?WORD} and $$, for Compose and Dockerfiles.
 */
char *variables_interpolate(const char *text, const struct variables *variables, struct err *err);

/* dockerfile.c */

struct dockerfile_request {
    const char *target; /* "" for the last stage */
    json_t *args;
    const char *cache_prefix; /* for the ids of cache mounts */
    const char *architecture;
    bool is_gated;
    const struct strs *base_env; /* optional */
};
/* The engine gets `text` and not the original, so that what it builds is what was judged. */
struct dockerfile {
    struct buf text;
    char *syntax;        /* optional: an official frontend */
    char *user;          /* optional: the target's last USER */
    char *base;          /* the image that the target comes from; "" for none */
    struct strs images;  /* that it needs */
    struct strs sources; /* patterns for what it takes from the context */
    struct strs dropped;
};
#define OWNED_DOCKERFILE CLEANUP(dockerfile_free)
bool dockerfile_read(const char *text, const struct dockerfile_request *request,
                     struct dockerfile *dockerfile, struct err *err);
void dockerfile_free(struct dockerfile *dockerfile);

/* instructions.c: [{name, flags, text, body, line}]. body has the lines of its here-documents. A
 * lenient reading knows none of those, and passes over what is no instruction. */
json_t *instructions_parse(const char *text, char escape, bool is_lenient, struct err *err);

/* context.c */

struct context {
    const char *folder;
    struct strs ignored;      /* the lines of a .dockerignore */
    struct strs wanted;       /* patterns; none means nothing */
    int64_t changed_since_us; /* older files are left out */
    struct strs paths;        /* filled in, from folder */
    struct digest digest;
};
#define OWNED_CONTEXT CLEANUP(context_free)
bool context_list(struct source *self, struct context *context, struct err *err);
bool context_pack(const struct source *self, const struct context *context, const char *prefix,
                  const struct tar_stream *tar, struct err *err);
bool context_is_ignored(const struct strs *lines, const char *path);
void context_free(struct context *context);

/* registry.c. No credential of the host's is ever sent. */

struct reference {
    const char *host, *path, *version; /* a tag or a digest */
};
bool reference_parse(const char *text, struct arena *arena, struct reference *reference,
                     struct err *err);
/* These fill content, and give "sha256:HEX" of the tarball or of the manifest. */
bool registry_get_tarball(struct source *self, const char *url, struct buf *content,
                          const char **digest, struct err *err);
bool registry_get_feature(struct source *self, const struct reference *reference,
                          struct buf *content, const char **digest, struct err *err);
bool registry_get_image(struct source *self, const char *name, struct image_config *image,
                        struct err *err);

/* features.c and feature_order.c. Each is {id, name, tag, digest, folder or archive, options,
 * metadata, needs}; `needs` has the indexes of those that it depends on. */

/* With unknown, which is optional, one that cannot be fetched is added to that and left out. */
bool features_resolve(struct source *self, json_t *unknown, struct err *err);
void features_note_local(struct source *self);               /* adds their files to the inputs */
char *features_name_of(struct source *self, const char *id); /* without its version */
json_t *features_order(struct source *self, json_t *found, struct err *err);
bool features_install(struct source *self, const struct image_config *base, const char *user,
                      const char *remote_user, struct image_config *image, struct err *err);

/* images.c */

const char *images_architecture(void);
bool images_pull(struct source *self, const char *name, struct image_config *image,
                 struct err *err);
/* Refuses one with ONBUILD, whose instructions would run unjudged. */
bool images_check_base(const char *name, const struct image_config *image, struct err *err);
/* Checks what a file wrote, and gives {dockerfile, context, target, args} with real paths. Compose
 * counts the Dockerfile from the context, and devcontainer.json from its own folder. */
json_t *images_describe_build(struct source *self, const char *folder, json_t *written,
                              bool counts_from_folder, struct err *err);
bool images_read_dockerfile(struct source *self, json_t *build, struct dockerfile *dockerfile,
                            struct err *err);
bool images_build(struct source *self, json_t *build, const char *role, struct image_config *image,
                  struct err *err);
/* Finds the image that was built of these inputs, or builds it of the tar that pack writes. */
struct images_job {
    const char *role;
    struct buf inputs;
    struct image_build request;
    bool (*pack)(struct source *self, void *context, struct images_job *job,
                 const struct tar_stream *tar, struct err *err);
    void *context;
};
#define GENERATED_DOCKERFILE ".sandbox.Dockerfile"
bool images_run(struct source *self, struct images_job *job, struct image_config *image,
                struct err *err);
bool images_add_helpers(struct source *self, const struct image_config *base,
                        struct image_config *image, struct err *err);

/* merge.c, run_args.c and mounts.c: the allowlist. */

bool merge_entry(struct source *self, json_t *entry, struct err *err);
bool merge_label(struct source *self, const struct image_config *image, struct err *err);
void merge_env(struct source *self, const char *property, json_t *variables, json_t *into);
void merge_port(struct source *self, const char *property, json_t *port);
void merge_refuse(struct source *self, const char *property, const char *what);
bool merge_run_args(struct source *self, struct err *err);

/* Each gives {type, source, target}, or with `problem` why it cannot be used. */
json_t *mounts_from_option(const char *text);                              /* of --mount */
json_t *mounts_from_volume(const char *text);                              /* of -v */
void mounts_ask(struct source *self, const char *property, json_t *mount); /* takes it */
/* Chooses where the repository is inside. wish is optional, and is a mount of it. */
void mounts_place_repository(struct source *self, json_t *wish);
char *mounts_move(const struct source *self, const char *path); /* as the repository was moved */
json_t *mounts_move_within(const struct source *self,
                           json_t *value); /* a copy, with each such path */
/* The real path of a bind's source if the repository holds that, or is directly in it. */
const char *mounts_own_source(struct source *self, json_t *mount);
bool mounts_is_reserved(const char *target);
bool mounts_filter(struct source *self, const struct image_config *image, struct err *err);

/* compose_file.c and compose.c */

json_t *compose_load(struct source *self, const char **folder, struct err *err);
bool compose_read(struct source *self, struct err *err);
void compose_read_env_file(struct source *self, const char *property, const char *folder,
                           const char *name, json_t *env);
