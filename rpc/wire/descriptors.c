/* Reads descriptor.proto on the wire: only names are needed, and files go out as they came. */
#include "rpc/wire/descriptors.h"

#include "base/fields.h"

enum { SET_FILE = 1, ANY_NAME = 1, FILE_PACKAGE = 2, FILE_DEPENDENCY = 3, MAX_SCOPE_FIELD = 8 };

enum scope { SCOPE_NONE, SCOPE_FILE, SCOPE_MESSAGE, SCOPE_ENUM, SCOPE_SERVICE, SCOPE_LEAF };

/* What each field of a descriptor declares. */
static const enum scope declared[SCOPE_LEAF + 1][MAX_SCOPE_FIELD + 1] = {
    [SCOPE_FILE] = {[4] = SCOPE_MESSAGE, [5] = SCOPE_ENUM, [6] = SCOPE_SERVICE, [7] = SCOPE_LEAF},
    [SCOPE_MESSAGE] = {[2] = SCOPE_LEAF, [3] = SCOPE_MESSAGE, [4] = SCOPE_ENUM, [8] = SCOPE_LEAF},
    [SCOPE_ENUM] = {[2] = SCOPE_LEAF},
    [SCOPE_SERVICE] = {[2] = SCOPE_LEAF},
};

void rpc_descriptors_add_set(descriptor_files *all, struct slice set)
{
    struct reader reader = reader_make(set);
    for (struct field field; fields_take(&reader, &field);) {
        if (field.number == SET_FILE) {
            VECTOR_PUSH(all, field.bytes);
        }
    }
}

struct slice rpc_descriptors_find_file(const descriptor_files *all, struct slice name)
{
    VECTOR_FOREACH (file, all) {
        if (slice_equal(fields_find(*file, ANY_NAME), name)) {
            return *file;
        }
    }
    return SLICE_EMPTY;
}

/* Removes `scope` and its dot from the front of `symbol`, if they are there. */
static bool enter_scope(struct slice *symbol, struct slice scope)
{
    if (symbol->size <= scope.size || !slice_starts_with(*symbol, scope) ||
        symbol->data[scope.size] != '.') {
        return false;
    }
    *symbol = slice_skip(*symbol, scope.size + 1);
    return true;
}

static bool declares(struct slice descriptor, enum scope scope, struct slice symbol)
{
    struct reader reader = reader_make(descriptor);
    for (struct field field; fields_take(&reader, &field);) {
        if (field.number > MAX_SCOPE_FIELD || declared[scope][field.number] == SCOPE_NONE) {
            continue;
        }
        struct slice name = fields_find(field.bytes, ANY_NAME);
        struct slice inner = symbol;
        if (slice_equal(name, symbol) ||
            (enter_scope(&inner, name) &&
             declares(field.bytes, declared[scope][field.number], inner))) {
            return true;
        }
    }
    return false;
}

struct slice rpc_descriptors_find_symbol(const descriptor_files *all, struct slice symbol)
{
    VECTOR_FOREACH (file, all) {
        struct slice package = fields_find(*file, FILE_PACKAGE);
        struct slice inner = symbol;
        if ((package.size == 0 || enter_scope(&inner, package)) &&
            declares(*file, SCOPE_FILE, inner)) {
            return *file;
        }
    }
    return SLICE_EMPTY;
}

void rpc_descriptors_collect(const descriptor_files *all, struct slice file,
                             descriptor_files *found)
{
    if (file.size == 0 || rpc_descriptors_find_file(found, fields_find(file, ANY_NAME)).size > 0) {
        return;
    }
    VECTOR_PUSH(found, file);
    struct reader reader = reader_make(file);
    for (struct field field; fields_take(&reader, &field);) {
        if (field.number == FILE_DEPENDENCY) {
            rpc_descriptors_collect(all, rpc_descriptors_find_file(all, field.bytes), found);
        }
    }
}
