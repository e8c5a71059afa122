/* Heap memory that is never NULL: running out aborts. Release it with free(). */
#pragma once

#include <stdlib.h>

#define ALLOC(type) ((type *)alloc_zeroed(1, sizeof(type)))

void *alloc_bytes(size_t size) __attribute__((returns_nonnull));
void *alloc_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *alloc_string(const char *text) __attribute__((returns_nonnull));
char *alloc_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
