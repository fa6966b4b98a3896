/* Allocation. Running out of memory aborts, so none of these returns NULL. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLEANUP(function) __attribute__((cleanup(function)))

/* A heap pointer that is freed at the end of its scope. */
#define OWNED CLEANUP(mem_release)

void *mem_alloc(size_t size); /* zeroed */
void *mem_resize(void *memory, size_t count, size_t size);
void mem_release(void *pointer_to_pointer);
void mem_wipe(void *memory, size_t size); /* sodium_memzero; NULL is fine with size 0 */

char *str_dup(const char *text);
char *str_ndup(const char *bytes, size_t length);
char *str_fmt(const char *format, ...) PRINTF(1, 2);
char *str_vfmt(const char *format, va_list args) PRINTF(1, 0);

/* Owns many allocations that share one lifetime. */
struct pool {
    void **items;
    size_t count;
};
#define OWNED_POOL CLEANUP(pool_free)

void *pool_keep(struct pool *pool, void *memory); /* returns memory, which may be NULL */
char *pool_fmt(struct pool *pool, const char *format, ...) PRINTF(2, 3);
void pool_free(struct pool *pool);
