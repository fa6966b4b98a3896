/* A Compose file gives a value of bounded size, or an error with a position. */
#include "devcontainer/internal.h"
#include "fuzz.h"

#include <ctype.h>

/* libfyaml leaks after some errors, which is why the product calls it in a child. */
const char *__asan_default_options(void); /* NOLINT: the runtime's name */
const char *__asan_default_options(void)  /* NOLINT */
{
    return "detect_leaks=0";
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    OWNED_BUF struct buf printed = {0};
    struct err err;
    text_normalize((const char *)bytes, length, &text);
    OWNED_JSON json_t *value = yaml_parse(buf_str(&text), text.len, &err);
    if (value)
        buf_add_json(&printed, value, JSON_ENCODE_ANY | JSON_COMPACT);
    must(value ? printed.len < 32 << 20 : isdigit((unsigned char)*err.text));
    return 0;
}
