#include "entrypoint/egress/egress.h"

#include "entrypoint/process/process.h"
#include "protocol/paths.h"

#include <unistd.h>

/* Python takes 30 ms to start, which a sandbox with no JDK is spared. */
void java_set_up(void)
{
    static const char *const folders[] = {"/usr/lib/jvm",
                                          "/opt/java",
                                          "/usr/local/share/mise/installs/java",
                                          PATH_TOOLCHAINS "/mise/installs/java",
                                          PATH_HOME "/.sdkman",
                                          PATH_HOME "/.gradle/jdks",
                                          PATH_HOME "/.jdks"};
    OWNED_BUF struct buf unused = {0};
    size_t at = 0;
    while (at < COUNT(folders) && access(folders[at], F_OK) < 0)
        at++;
    if (at < COUNT(folders))
        (void)tool_capture(WORDS(PATH_SCRIPTS "/set-up-java"), &unused);
}
