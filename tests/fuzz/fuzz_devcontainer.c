/* Whatever a repository's files hold, each reader ends with a value or an error. Behind the gate, a
 * Dockerfile that is written again names no image that was not listed. */
#include "devcontainer/internal.h"
#include "fuzz.h"

#include <string.h>

static const char *some_value(const void *context, const char *name)
{
    (void)context;
    return strlen(name) % 2 ? name : NULL;
}

static void check_dockerfile(const char *text)
{
    struct dockerfile_request request = {"", NULL, "prefix", "amd64", true, NULL};
    OWNED_DOCKERFILE struct dockerfile first = {0};
    OWNED_DOCKERFILE struct dockerfile second = {0};
    if (!dockerfile_read(text, &request, &first, ERR_IGNORED) ||
        !dockerfile_read(buf_str(&first.text), &request, &second, ERR_IGNORED))
        return;
    for (size_t i = 0; i < second.images.count; i++)
        must(strs_has(&first.images, second.images.items[i]));
    must(!second.syntax && !second.dropped.count);
}

static void check_words(const char *text)
{
    OWNED_ARENA struct arena arena = {0};
    OWNED_STRS struct strs lines = {0};
    struct reference reference;
    free(variables_interpolate(text, &(struct variables){some_value, NULL}, ERR_IGNORED));
    json_decref(mounts_from_option(text));
    json_decref(mounts_from_volume(text));
    if (reference_parse(text, &arena, &reference, ERR_IGNORED))
        must(!strpbrk(text, " ?#%\\\n") && !strstr(reference.path, ".."));
    OWNED char *clean = path_clean(text);
    must(*clean == '/' && !strstr(clean, "/../") && !str_ends(clean, "/.."));
    strs_split(&lines, text, "\n");
    if (lines.count)
        (void)context_is_ignored(&lines, lines.items[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED_BUF struct buf clean = {0};
    text_normalize((const char *)bytes, length, &clean);
    OWNED_JSON json_t *valid = json_text(buf_str(&clean));
    const char *text = json_string_value(valid);
    OWNED_JSON json_t *strict = json_loads(text, 0, NULL);
    OWNED_JSON json_t *lenient = jsonc_parse(text, strlen(text), ERR_IGNORED);
    must(!strict || !lenient || json_equal(strict, lenient));
    check_dockerfile(buf_str(&clean));
    check_words(text);
    return 0;
}
