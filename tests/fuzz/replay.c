/* Stands in for libFuzzer's main, so that any compiler can replay a corpus. */
#include "base/base.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        OWNED_BUF struct buf input = {0};
        struct err err;
        if (!file_read(argv[i], &input, &err)) {
            log_error(&err);
            return 1;
        }
        /* An exact copy, so that reading one byte too far is caught. */
        OWNED uint8_t *exact = mem_alloc(input.len);
        memcpy(exact, buf_str(&input), input.len);
        LLVMFuzzerTestOneInput(exact, input.len);
    }
    printf("%s: replayed %d inputs\n", argv[0], argc - 1);
    return argc > 1 ? 0 : 1;
}
