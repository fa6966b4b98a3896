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

void *pool_keep(struct pool *pool, void *memory)
{
    if (pool->count % 64 == 0)
        pool->items = mem_resize(pool->items, pool->count + 64, sizeof *pool->items);
    pool->items[pool->count++] = memory;
    return memory;
}

char *pool_fmt(struct pool *pool, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = str_vfmt(format, args);
    va_end(args);
    return pool_keep(pool, text);
}

void pool_free(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        free(pool->items[i]);
    free(pool->items);
    *pool = (struct pool){0};
}
