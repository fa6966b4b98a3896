#include "base/base.h"

#include <sodium.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void out_of_memory(void)
{
    (void)fputs("sandbox: out of memory\n", stderr);
    abort();
}

void *mem_alloc(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void *mem_resize(void *memory, size_t count, size_t size)
{
    if (size && count > SIZE_MAX / size)
        out_of_memory();
    size_t total = count * size;
    memory = realloc(memory, total ? total : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void mem_release(void *pointer_to_pointer)
{
    void *memory;
    memcpy(&memory, pointer_to_pointer, sizeof memory);
    free(memory);
}

void mem_wipe(void *memory, size_t size)
{
    if (size)
        sodium_memzero(memory, size);
}

char *str_dup(const char *text)
{
    return str_ndup(text, strlen(text));
}

char *str_ndup(const char *bytes, size_t length)
{
    char *copy = mem_alloc(length + 1);
    if (length)
        memcpy(copy, bytes, length);
    return copy;
}

char *str_vfmt(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        out_of_memory();
    return text;
}

char *str_fmt(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = str_vfmt(format, args);
    va_end(args);
    return text;
}

void *arena_keep(struct arena *arena, void *memory)
{
    if (arena->count % 64 == 0)
        arena->items = mem_resize(arena->items, arena->count + 64, sizeof *arena->items);
    arena->items[arena->count++] = memory;
    return memory;
}

char *arena_fmt(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = str_vfmt(format, args);
    va_end(args);
    return arena_keep(arena, text);
}

void arena_free(struct arena *arena)
{
    for (size_t i = 0; i < arena->count; i++)
        free(arena->items[i]);
    free(arena->items);
    *arena = (struct arena){0};
}
