/* Spaces are kept, since a password may have them anywhere. */
#include "server/access/credential_file.h"

#include <ctype.h>

#include "base/utf8.h"
#include "groups/machines/catalog/catalog_access.h"
#include "server/peers/key_file.h"

enum { MIN_TOKEN_BYTES = 16, MAX_TOKEN_BYTES = 1024 };

static const char *find_fault(struct slice line)
{
    if (line.size == 0) {
        return "is empty";
    }
    if (memchr(line.data, '\n', line.size) != NULL) {
        return "has more than one line";
    }
    if (line.size > CATALOG_MAX_PASSWORD_BYTES) {
        return "is too long";
    }
    return memchr(line.data, '\0', line.size) != NULL || !utf8_is_valid(line) ? "is not UTF-8 text"
                                                                              : NULL;
}

const char *credential_file_read(const char *path, struct arena *arena, struct refusal *refusal)
{
    struct buffer text = {0};
    char *copy = NULL;
    if (key_file_read(path, &text, refusal)) {
        struct slice line = buffer_slice(&text);
        while (line.size > 0 &&
               (line.data[line.size - 1] == '\n' || line.data[line.size - 1] == '\r')) {
            line.size--;
        }
        const char *fault = find_fault(line);
        if (fault != NULL) {
            refuse(refusal, EXIT_CODE_CONFIGURATION,
                   "%s %s; it must hold one password or token, of at most %d bytes", path, fault,
                   CATALOG_MAX_PASSWORD_BYTES);
        } else {
            copy = arena_zeroed(arena, line.size + 1, 1);
            slice_copy_to(line, copy);
        }
    }
    key_file_forget(&text);
    return copy;
}

bool credential_check_token(const char *token, const char *source, struct refusal *refusal)
{
    size_t size = 0;
    while (isascii(token[size]) && isgraph((unsigned char)token[size])) {
        size++;
    }
    return (token[size] == '\0' && size >= MIN_TOKEN_BYTES && size <= MAX_TOKEN_BYTES) ||
           refuse(refusal, EXIT_CODE_CONFIGURATION,
                  "%s holds no token, which has %d to %d ASCII characters and no space", source,
                  MIN_TOKEN_BYTES, MAX_TOKEN_BYTES);
}
