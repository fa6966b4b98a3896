/* `gh auth git-credential`, for an image that has git and no gh. */
#include "entrypoint/shim/shim.h"

#include "protocol/paths.h"
#include "protocol/protocol.h"

#include <string.h>
#include <unistd.h>

#define KEY "oauth_token: "

int shim_credential(const char *operation)
{
    OWNED_BUF struct buf asked = BUF_CAPPED(64 << 10);
    OWNED_BUF struct buf hosts = BUF_CAPPED(SECRET_MAX * 4);
    OWNED_BUF struct buf answer = {0};
    buf_add_char(&asked, '\n');
    if (!fd_read_all(STDIN_FILENO, &asked) || !str_eq(operation, "get"))
        return 0;
    bool is_github = strstr(asked.data, "\nprotocol=https\n") &&
                     (strstr(asked.data, "\nhost=github.com\n") ||
                      strstr(asked.data, "\nhost=gist.github.com\n"));
    const char *token = is_github && file_read(PATH_GH_CONFIG "/hosts.yml", &hosts, ERR_IGNORED)
                            ? strstr(buf_str(&hosts), KEY)
                            : NULL;
    if (!token)
        return 1;
    token += strlen(KEY);
    buf_addf(&answer, "username=x-access-token\npassword=%.*s\n", (int)strcspn(token, "\n"), token);
    return !fd_write_all(STDOUT_FILENO, answer.data, answer.len);
}
