/* The build that installs the Features: a layer for each, as root. */
#include "devcontainer/internal.h"

#include <ctype.h>
#include <string.h>

#define FOLDER "/tmp/dev-container-features"

struct installation {
    struct buf dockerfile;
    struct strs scripts;
};

static void add_variable(struct buf *script, const char *option, json_t *value)
{
    OWNED char *text = value_text(value);
    size_t leading = 0;
    while (option[leading] && !isalpha((unsigned char)option[leading]))
        leading++;
    buf_add(script, leading || !*option ? "export _" : "export ");
    for (const char *at = option + leading; *at; at++)
        buf_add_char(script,
                     (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_'));
    buf_add_char(script, '=');
    buf_add_shell_word(script, text ? text : "");
    buf_add_char(script, '\n');
}

static void add_user(struct buf *script, const char *variable, const char *user)
{
    OWNED char *name = str_ndup(user, strcspn(user, ":"));
    buf_addf(script, "export %s=", variable);
    buf_add_shell_word(script, name);
    buf_addf(script, "\nexport %s_HOME=\"$(home_of \"$%s\")\"\n", variable, variable);
}

static char *make_script(json_t *feature, size_t index, const char *user, const char *remote_user)
{
    struct buf script = {0};
    const char *name;
    json_t *value;
    buf_addf(&script,
             "set -e\ncd " FOLDER "/%zu\n"
             "home_of() { while IFS=: read -r name _ id _ _ home _; do\n"
             "  if [ \"$name\" = \"$1\" ] || [ \"$id\" = \"$1\" ]; then echo \"$home\"; break; fi\n"
             "done </etc/passwd; }\n(\n",
             index);
    add_user(&script, "_CONTAINER_USER", user);
    add_user(&script, "_REMOTE_USER", remote_user);
    json_object_foreach (json_at(feature, "metadata.options"), name, value)
        if (json_at(value, "default"))
            add_variable(&script, name, json_at(value, "default"));
    json_object_foreach (json_at(feature, "options"), name, value)
        add_variable(&script, name, value);
    buf_add(&script, "chmod -R 0755 .\n./install.sh\n)\ncd /\nrm -rf " FOLDER "\n");
    return buf_take(&script);
}

/* The builder expands these, so that ${PATH} works. */
static void add_env(struct source *self, json_t *feature, struct buf *dockerfile)
{
    OWNED_JSON json_t *own =
        json_pack("{s:O?}", "features", json_at(feature, "metadata.containerEnv"));
    OWNED_JSON json_t *expanded = variables_expand(self, own);
    OWNED_JSON json_t *env = json_object();
    const char *name;
    json_t *value;
    merge_env(self, "containerEnv", json_at(expanded, "features"), env);
    json_object_foreach (env, name, value) {
        buf_addf(dockerfile, "ENV %s=\"", name);
        for (const char *at = json_is_string(value) ? json_string_value(value) : ""; *at; at++)
            buf_addf(dockerfile, "%s%c", strchr("\"\\", *at) ? "\\" : "",
                     iscntrl((unsigned char)*at) ? ' ' : *at);
        buf_add(dockerfile, "\"\n");
    }
}

static bool pack_feature(struct source *self, json_t *feature, size_t index,
                         const struct tar_stream *tar, struct err *err)
{
    OWNED char *name = str_fmt(json_at(feature, "folder") ? "%zu/" : "%zu.tar", index);
    OWNED_CONTEXT struct context context = {.folder = json_text_at(feature, "folder")};
    OWNED_BUF struct buf archive = {0};
    if (!*context.folder)
        return file_read(json_text_at(feature, "archive"), &archive, err) &&
               tar_write_bytes(tar, name, &archive, err);
    strs_add(&context.wanted, ".");
    return context_list(self, &context, err) && context_pack(self, &context, name, tar, err);
}

static bool pack(struct source *self, void *context, struct images_job *job,
                 const struct tar_stream *tar, struct err *err)
{
    const struct installation *installation = context;
    (void)job;
    for (size_t i = 0; i < installation->scripts.count; i++) {
        OWNED char *name = str_fmt("%zu.sh", i);
        OWNED_BUF struct buf script = {0};
        buf_add(&script, installation->scripts.items[i]);
        if (!tar_write_bytes(tar, name, &script, err) ||
            !pack_feature(self, json_array_get(self->features, i), i, tar, err))
            return false;
    }
    return tar_write_bytes(tar, GENERATED_DOCKERFILE, &installation->dockerfile, err);
}

/* The engine unpacks each archive, inside the image. */
static void add_steps(json_t *feature, size_t index, struct buf *dockerfile)
{
    OWNED char *label = login_from_name(path_name(json_text_at(feature, "name")));
    buf_addf(dockerfile, json_at(feature, "folder") ? "COPY %zu " : "ADD %zu.tar ", index);
    buf_addf(dockerfile,
             FOLDER "/%zu/\nCOPY %zu.sh " FOLDER "/\nRUN [\"/bin/sh\", \"" FOLDER
                    "/%zu.sh\", \"%s\"]\n",
             index, index, index, label);
}

bool features_install(struct source *self, const struct image_config *base, const char *user,
                      const char *remote_user, struct image_config *image, struct err *err)
{
    struct installation installation = {0};
    struct images_job job = {.role = "features", .pack = pack, .context = &installation};
    size_t i;
    json_t *feature;
    buf_addf(&installation.dockerfile, "FROM %s\nUSER root\n", base->id);
    json_array_foreach (self->features, i, feature) {
        self->origin = arena_fmt(&self->arena, "the Feature %.200s", json_text_at(feature, "id"));
        add_env(self, feature, &installation.dockerfile);
        add_steps(feature, i, &installation.dockerfile);
        strs_keep(&installation.scripts, make_script(feature, i, user, remote_user));
        buf_addf(&job.inputs, "%s\n%s\n", json_text_at(feature, "digest"),
                 installation.scripts.items[i]);
    }
    self->origin = NULL;
    buf_add(&job.inputs, installation.dockerfile.data);
    bool ok = images_run(self, &job, image, err) || err_context(err, "installing the Features");
    buf_free(&installation.dockerfile);
    strs_free(&installation.scripts);
    return ok;
}
