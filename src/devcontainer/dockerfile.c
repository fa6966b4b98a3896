/* Works out what a Dockerfile needs, judges it, and writes it again with only that. */
#include "devcontainer/internal.h"

#include <string.h>
#include <strings.h>

enum {
    STAGES_MAX = 500,
    ARGUMENT_MAX = 1024 /* of one that may name an image */
};

struct stage {
    size_t first, end; /* among the instructions */
    const char *name, *base;
    bool is_needed;
};

struct reader {
    const struct dockerfile_request *request;
    struct dockerfile *out;
    struct arena arena;
    json_t *instructions, *arguments;
    struct stage stages[STAGES_MAX];
    size_t count;
    char escape;
    int line; /* that is being read */
};

void dockerfile_free(struct dockerfile *dockerfile)
{
    buf_free(&dockerfile->text);
    free(dockerfile->syntax);
    free(dockerfile->base);
    free(dockerfile->user);
    strs_free(&dockerfile->images);
    strs_free(&dockerfile->sources);
    strs_free(&dockerfile->dropped);
    *dockerfile = (struct dockerfile){0};
}

static void reader_free(struct reader *self)
{
    json_release(&self->instructions);
    json_release(&self->arguments);
    arena_free(&self->arena);
}

/* A frontend is a program that the engine runs, outside every wall. */
static void read_directives(struct reader *self, const char *text)
{
    for (; *text == '#'; text += strcspn(text, "\n"), text += *text != '\0') {
        OWNED char *line = str_ndup(text + 1, strcspn(text + 1, "\n"));
        OWNED_STRS struct strs words = {0};
        strs_split(&words, line, " \t=");
        if (!strchr(line, '=') || words.count < 2)
            return;
        if (strcasecmp(words.items[0], "escape") == 0 && str_eq(words.items[1], "`"))
            self->escape = '`';
        if (strcasecmp(words.items[0], "syntax") != 0 || self->out->syntax)
            continue;
        const char *name = words.items[1] + (str_starts(words.items[1], "docker.io/") ? 10 : 0);
        if (str_matches_any("docker/dockerfile docker/dockerfile[:@]*", name, 0) &&
            reference_parse(name, &self->arena, &(struct reference){0}, ERR_IGNORED))
            self->out->syntax = str_dup(name);
        else
            strs_addf(&self->out->dropped, "the frontend %.200s is not run: only Docker's own is",
                      words.items[1]);
    }
}

static const char *argument(const void *context, const char *name)
{
    return json_string_value(json_object_get(((const struct reader *)context)->arguments, name));
}

static const char *expand(struct reader *self, const char *text, struct err *err)
{
    const char *value = arena_keep(
        &self->arena, variables_interpolate(text, &(struct variables){argument, self}, err));
    if (!value || strlen(value) <= ARGUMENT_MAX)
        return value;
    err_usage(err, "a name expands past the limit of 1 KiB");
    return NULL;
}

static void declare_platform(struct reader *self)
{
    static const char *const sides[] = {"BUILD", "TARGET"};
    const char *architecture = self->request->architecture;
    self->arguments = json_object();
    for (size_t i = 0; i < COUNT(sides); i++) {
        json_object_set_new(self->arguments, arena_fmt(&self->arena, "%sPLATFORM", sides[i]),
                            json_sprintf("linux/%s", architecture));
        json_object_set_new(self->arguments, arena_fmt(&self->arena, "%sOS", sides[i]),
                            json_string("linux"));
        json_object_set_new(self->arguments, arena_fmt(&self->arena, "%sARCH", sides[i]),
                            json_string(architecture));
    }
}

/* One that cannot be worked out here matters only if it names an image. */
static void declare(struct reader *self, const struct strs *words, json_t *overrides)
{
    for (size_t i = 0; i < words->count; i++) {
        OWNED char *name = str_ndup(words->items[i], strcspn(words->items[i], "="));
        const char *rest = words->items[i] + strlen(name);
        const char *given = json_string_value(json_object_get(overrides, name));
        const char *value = given || !*rest ? given : expand(self, rest + 1, ERR_IGNORED);
        if (value)
            json_object_set_new(self->arguments, name, json_text(value));
    }
}

static bool is_from(const struct strs *words)
{
    return words->count == 1 || (words->count == 3 && strcasecmp(words->items[1], "as") == 0);
}

static bool find_stages(struct reader *self, struct err *err)
{
    size_t i;
    json_t *instruction;
    json_array_foreach (self->instructions, i, instruction) {
        const char *name = json_text_at(instruction, "name");
        OWNED_STRS struct strs words = {0};
        self->line = (int)json_count_at(instruction, "line");
        value_split_words(json_text_at(instruction, "text"), self->escape, &words);
        if (!str_eq(name, "FROM") && self->count) {
            self->stages[self->count - 1].end = i + 1;
        } else if (str_eq(name, "ARG")) {
            declare(self, &words, self->request->args);
        } else if (!str_eq(name, "FROM") || !is_from(&words) ||
                   (words.count == 3 &&
                    !volume_name_is_valid(arena_fmt(&self->arena, "x%s", words.items[2])))) {
            return err_usage(err, "FROM IMAGE [AS NAME] is expected here");
        } else if (self->count == STAGES_MAX) {
            return err_usage(err, "it has more than the limit of %d stages", STAGES_MAX);
        } else {
            self->stages[self->count++] = (struct stage){
                i, i + 1, arena_fmt(&self->arena, "%s", words.count == 3 ? words.items[2] : ""),
                arena_fmt(&self->arena, "%s", words.items[0]), false};
        }
    }
    return self->count || err_usage(err, "it has no FROM");
}

static struct stage *stage_named(struct reader *self, const char *name, size_t before)
{
    for (size_t i = before; *name && i--;)
        if (strcasecmp(self->stages[i].name, name) == 0)
            return &self->stages[i];
    return NULL;
}

static bool need_stage(struct reader *self, struct stage *stage, struct err *err);

static bool need_image(struct reader *self, const char *name, size_t before, struct err *err)
{
    struct stage *stage = stage_named(self, name, before);
    if (stage || str_eq(name, "scratch"))
        return !stage || need_stage(self, stage, err);
    if (!strs_has(&self->out->images, name))
        strs_add(&self->out->images, name);
    return reference_parse(name, &self->arena, &(struct reference){0}, err);
}

static bool need_from(struct reader *self, const char *name, struct err *err)
{
    int64_t index;
    if (parse_count(name, (int64_t)self->count - 1, &index))
        return need_stage(self, &self->stages[index], err);
    return need_image(self, name, self->count, err);
}

static void need_source(struct reader *self, const char *pattern)
{
    strs_add(&self->out->sources, strpbrk(pattern, "$\\") ? "." : pattern);
}

/* The ids of cache mounts are the whole engine's, and the user's other builds fill them too. */
static bool check_mount(struct reader *self, const char *value, struct strs *flags, struct err *err)
{
    OWNED_STRS struct strs fields = {0};
    OWNED_STRS struct strs named = {0};
    strs_split(&fields, value, ",");
    for (size_t i = 0; i < fields.count; i++) {
        OWNED char *key = str_ndup(fields.items[i], strcspn(fields.items[i], "="));
        str_lower(key);
        const char *plain = str_eq(key, "src")                           ? "source"
                            : str_matches_any("dst destination", key, 0) ? "target"
                                                                         : key;
        strs_assign(&named, arena_fmt(&self->arena, "%s%s", plain, fields.items[i] + strlen(key)));
    }
    const char *type = strs_value(&named, "type"), *from = strs_value(&named, "from");
    const char *source = strs_value(&named, "source"), *id = strs_value(&named, "id");
    const char *target = strs_value(&named, "target");
    if (type && !str_matches_any("bind cache tmpfs", type, 0)) {
        strs_addf(&self->out->dropped,
                  "line %d gets no mount of type %.40s: a build has none of "
                  "the host's secrets or keys",
                  self->line, type);
        return true;
    }
    if (str_eq(type, "cache"))
        strs_assign(&named, arena_fmt(&self->arena, "id=%s/%s", self->request->cache_prefix,
                                      id       ? id
                                      : target ? target
                                               : ""));
    if (!from && (!type || str_eq(type, "bind")))
        need_source(self, source ? source : ".");
    OWNED char *joined = strs_join(&named, ",");
    strs_addf(flags, "--mount=%s", joined);
    return !from || need_from(self, from, err);
}

static bool is_plain(const char *flag)
{
    for (; *flag; flag++)
        if ((unsigned char)*flag < ' ' || (unsigned char)*flag > '~' || strchr("\"'\\", *flag))
            return false;
    return true;
}

static bool check_flags(struct reader *self, json_t *instruction, struct err *err)
{
    OWNED_STRS struct strs given = {0};
    OWNED_STRS struct strs kept = {0};
    json_to_strs(json_at(instruction, "flags"), &given);
    for (size_t i = 0; i < given.count; i++) {
        const char *flag = given.items[i],
                   *value = flag + strcspn(flag, "=") + (strchr(flag, '=') != NULL);
        if (!is_plain(flag))
            return err_usage(err, "a flag has a quote, a backslash or a character outside ASCII");
        if (str_starts(flag, "--mount=")) {
            if (!check_mount(self, value, &kept, err))
                return false;
        } else if (str_matches_any("--security* --device* --network*", flag, 0) &&
                   !str_eq(flag, "--network=none")) {
            strs_addf(&self->out->dropped, "line %d runs without %.80s", self->line, flag);
        } else {
            if (str_starts(flag, "--from=") && !need_from(self, value, err))
                return false;
            strs_add(&kept, flag);
        }
    }
    json_object_set_new(instruction, "flags", json_from_strs(&kept));
    return true;
}

static void need_sources(struct reader *self, json_t *instruction)
{
    const char *text = json_text_at(instruction, "text");
    OWNED_JSON json_t *list = *text == '[' ? json_loads(text, 0, NULL) : NULL;
    OWNED_STRS struct strs words = {0};
    json_to_strs(json_at(instruction, "flags"), &words);
    if (strs_value(&words, "--from"))
        return;
    strs_free(&words);
    if (list)
        json_to_strs(list, &words);
    else
        value_split_words(text, self->escape, &words);
    for (size_t i = 0; i + 1 < words.count; i++)
        if (!str_starts(words.items[i], "<<") && !strstr(words.items[i], "://"))
            need_source(self, words.items[i]);
}

static bool is_odd(char c)
{
    return (c & 0x80) || (c && c < ' ');
}

/* The engine takes more characters for blanks than we do. */
static bool may_be_instruction(const char *name, const char *text)
{
    bool has_odd = false;
    for (const char *at = name; *at; at++)
        has_odd |= is_odd(*at);
    OWNED char *line = str_fmt("%s %s", name, text);
    str_lower(line);
    return has_odd && str_matches_any("*add* *onbu* *from* *run* *copy*", line, 0);
}

/* An engine that knows no here-documents, or ends one elsewhere, reads these lines as its own. */
static bool hides_instruction(const struct reader *self, const char *body)
{
    OWNED_JSON json_t *lines = instructions_parse(body, self->escape, true, ERR_IGNORED);
    size_t i;
    json_t *line;
    json_array_foreach (lines, i, line) {
        const char *name = json_text_at(line, "name"), *text = json_text_at(line, "text");
        OWNED_STRS struct strs words = {0};
        strs_split(&words, text, " \t");
        bool has_flags = json_array_size(json_at(line, "flags")) || is_odd(*text);
        bool fetches =
            str_eq(name, "ADD") || (str_eq(name, "FROM") && (is_from(&words) || !is_plain(text)));
        if (str_eq(name, "ONBUILD") || may_be_instruction(name, text) ||
            (str_matches_any("RUN COPY", name, 0) && has_flags) ||
            (fetches && self->request->is_gated))
            return true;
    }
    return false;
}

static bool check_instruction(const struct reader *self, json_t *instruction, struct err *err)
{
    const char *name = json_text_at(instruction, "name"), *text = json_text_at(instruction, "text");
    if (str_eq(name, "ONBUILD") || (str_matches_any("RUN COPY", name, 0) && is_odd(*text)) ||
        hides_instruction(self, json_text_at(instruction, "body"))) {
        err_refuse(
            err,
            "this %s: the engine could find an instruction or a flag in it that was not judged",
            name);
        return err_hint(err, "Write it as plain instructions, or COPY the text from a file.");
    }
    /* The engine itself fetches what ADD names, whatever network the steps have. */
    if (!self->request->is_gated || !str_eq(name, "ADD") || !strpbrk(text, ":@$\\`"))
        return true;
    err_refuse(err, "this ADD behind the gate: it could make the engine fetch from anywhere");
    return err_hint(err, OPEN_BUILD_HINT);
}

static bool need_stage(struct reader *self, struct stage *stage, struct err *err)
{
    if (stage->is_needed)
        return true;
    stage->is_needed = true;
    for (size_t i = stage->first; i < stage->end; i++) {
        json_t *instruction = json_array_get(self->instructions, i);
        self->line = (int)json_count_at(instruction, "line");
        if (i == stage->first) {
            stage->base = expand(self, stage->base, err);
            if (!stage->base || !need_image(self, stage->base, (size_t)(stage - self->stages), err))
                return false;
        }
        if (!check_instruction(self, instruction, err))
            return false;
        if (!check_flags(self, instruction, err))
            return false;
        if (str_matches_any("COPY ADD", json_text_at(instruction, "name"), 0))
            need_sources(self, instruction);
    }
    return true;
}

/* On its own line where that can be, for the engine's messages. */
static void write_instruction(json_t *instruction, const char *text, int *lines, struct buf *out)
{
    size_t i;
    json_t *flag;
    for (; *lines + 1 < json_count_at(instruction, "line"); ++*lines)
        buf_add_char(out, '\n');
    size_t start = out->len;
    buf_add(out, json_text_at(instruction, "name"));
    json_array_foreach (json_at(instruction, "flags"), i, flag) {
        const char *quote = strchr(json_string_value(flag), ' ') ? "\"" : "";
        buf_addf(out, " --%s%s%s", quote, json_string_value(flag) + 2, quote);
    }
    buf_addf(out, " %s\n%s", text, json_text_at(instruction, "body"));
    for (; start < out->len; start++)
        *lines += out->data[start] == '\n';
}

/* A stage that is not needed stays as an empty one, since others count them. */
static void write_all(struct reader *self)
{
    struct buf *out = &self->out->text;
    int lines = (self->out->syntax != NULL) + (self->escape == '`');
    const struct stage *stage = NULL;
    size_t i;
    json_t *instruction;
    buf_add(out, self->escape == '`' ? "# escape=`\n" : "");
    json_array_foreach (self->instructions, i, instruction) {
        const char *text = json_text_at(instruction, "text");
        bool starts_stage = str_eq(json_text_at(instruction, "name"), "FROM");
        if (starts_stage) {
            stage = stage ? stage + 1 : self->stages;
            text = arena_fmt(&self->arena, "%s%s%s", stage->is_needed ? stage->base : "scratch",
                             *stage->name ? " AS " : "", stage->name);
        }
        if (!stage || !stage->is_needed)
            json_array_clear(json_at(instruction, "flags"));
        if (!stage || stage->is_needed || starts_stage)
            write_instruction(instruction, text, &lines, out);
    }
}

/* Finds the image that the stage comes from, and its user. That is only for showing: a build tells
 * the real one. A stage inherits ENV and not ARG. */
static void follow(struct reader *self, const struct stage *stage)
{
    const struct stage *parent = stage_named(self, stage->base, (size_t)(stage - self->stages));

    if (parent)
        follow(self, parent);
    else
        self->out->base = str_dup(str_eq(stage->base, "scratch") ? "" : stage->base);
    if (!parent && self->request->base_env)
        declare(self, self->request->base_env, NULL);
    OWNED_JSON json_t *before = json_copy(self->arguments);
    for (size_t i = stage->first; i < stage->end; i++) {
        json_t *instruction = json_array_get(self->instructions, i);
        const char *name = json_text_at(instruction, "name"), *user = NULL;
        OWNED_STRS struct strs words = {0};
        value_split_words(json_text_at(instruction, "text"), self->escape, &words);
        if (str_matches_any("ARG ENV", name, 0))
            declare(self, &words, str_eq(name, "ARG") ? self->request->args : NULL);
        for (size_t k = 0; str_eq(name, "ENV") && k < words.count; k++) {
            words.items[k][strcspn(words.items[k], "=")] = '\0';
            json_object_set(before, words.items[k],
                            json_object_get(self->arguments, words.items[k]));
        }
        if (str_eq(name, "USER") && words.count)
            user = expand(self, words.items[0], ERR_IGNORED);
        if (user && *user) {
            free(self->out->user);
            self->out->user = str_dup(user);
        }
    }
    json_decref(self->arguments);
    self->arguments = json_incref(before);
}

static bool check_instructions(struct reader *self, struct err *err)
{
    const char *name = self->request->target;
    if (!find_stages(self, err))
        return false;
    struct stage *stage =
        *name ? stage_named(self, name, self->count) : &self->stages[self->count - 1];
    if (!stage)
        return err_usage(err, "it has no stage \"%.100s\"", name);
    if (!need_stage(self, stage, err))
        return false;
    follow(self, stage);
    return true;
}

bool dockerfile_read(const char *text, const struct dockerfile_request *request,
                     struct dockerfile *dockerfile, struct err *err)
{
    CLEANUP(reader_free)
    struct reader self = {.request = request, .out = dockerfile, .escape = '\\', .line = 1};
    read_directives(&self, text);
    declare_platform(&self);
    self.instructions = instructions_parse(text, self.escape, false, err);
    if (!self.instructions)
        return false;
    if (!check_instructions(&self, err))
        return err_context(err, "%d:1", self.line);
    write_all(&self);
    return true;
}
