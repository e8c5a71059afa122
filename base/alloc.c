/* The C allocator with its failures turned into aborts. */
#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/logging.h"
#include "base/macros.h"

static void *require(void *memory)
{
    if (memory == NULL) {
        LOG_ERROR("out of memory");
        abort();
    }
    return memory;
}

void *alloc_bytes(size_t size)
{
    return require(malloc(MAX(size, 1)));
}

void *alloc_zeroed(size_t count, size_t size)
{
    return require(calloc(MAX(count, 1), MAX(size, 1)));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
    return require(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

char *alloc_string(const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(alloc_bytes(size), text, size);
}

char *alloc_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return require(length < 0 ? NULL : text);
}
