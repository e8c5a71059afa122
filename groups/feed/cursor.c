/* A hash table from part to position, and its stored form. */
#include "groups/feed/cursor.h"

#include "base/containers.h"
#include "base/reader.h"

enum { FORMAT_VERSION = 1, CHECKSUM_BYTES = 4 };

struct cursor_part {
    uint64_t part;
    struct buffer value;
    UT_hash_handle hh;
};

static struct cursor_part *find_part(const struct feed_cursor *cursor, uint64_t part)
{
    struct cursor_part *found = NULL;
    HASH_FIND_U64(cursor->parts, &part, found);
    return found;
}

static void set_part(struct feed_cursor *cursor, uint64_t part, struct slice value)
{
    struct cursor_part *found = find_part(cursor, part);
    if (found == NULL) {
        found = ALLOC(struct cursor_part);
        found->part = part;
        HASH_ADD_U64(cursor->parts, part, found);
    }
    buffer_assign(&found->value, value);
}

void feed_cursor_forget(struct feed_cursor *cursor, uint64_t part)
{
    struct cursor_part *found = find_part(cursor, part);
    if (found != NULL) {
        HASH_DEL(cursor->parts, found);
        buffer_free(&found->value);
        free(found);
    }
}

void feed_cursor_free(struct feed_cursor *cursor)
{
    struct cursor_part *part = cursor->parts;
    HASH_CLEAR(hh, cursor->parts);
    while (part != NULL) {
        struct cursor_part *next = part->hh.next;
        buffer_free(&part->value);
        free(part);
        part = next;
    }
}

void feed_cursor_advance(struct feed_cursor *cursor, const Flotilla__V1__Position *position)
{
    for (size_t i = 0; i < position->n_replaces; i++) {
        feed_cursor_forget(cursor, position->replaces[i]);
    }
    set_part(cursor, position->part, slice_from_field(position->value));
}

size_t feed_cursor_count_parts(const struct feed_cursor *cursor)
{
    return HASH_COUNT(cursor->parts);
}

static int compare_parts(const void *left, const void *right)
{
    uint64_t a = ((const struct cursor_part *)left)->part;
    uint64_t b = ((const struct cursor_part *)right)->part;
    return (a > b) - (a < b);
}

/* The copies borrow their values. */
static struct cursor_part *list_in_order(const struct feed_cursor *cursor, struct arena *arena)
{
    struct cursor_part *list =
        ARENA_ARRAY(arena, struct cursor_part, feed_cursor_count_parts(cursor));
    size_t count = 0;
    for (const struct cursor_part *part = cursor->parts; part != NULL; part = part->hh.next) {
        list[count++] = *part;
    }
    qsort(list, count, sizeof *list, compare_parts);
    return list;
}

void feed_cursor_fill_selection(const struct feed_cursor *cursor,
                                Flotilla__V1__Selection *selection, struct arena *arena)
{
    const struct cursor_part *list = list_in_order(cursor, arena);
    selection->n_cursor = feed_cursor_count_parts(cursor);
    selection->cursor = ARENA_ARRAY(arena, ProtobufCBinaryData, selection->n_cursor);
    for (size_t i = 0; i < selection->n_cursor; i++) {
        selection->cursor[i] = slice_to_field(buffer_slice(&list[i].value));
    }
}

void feed_cursor_encode(const struct feed_cursor *cursor, struct buffer *bytes)
{
    struct arena arena = {0};
    const struct cursor_part *list = list_in_order(cursor, &arena);
    size_t count = feed_cursor_count_parts(cursor);
    size_t start = bytes->size;
    buffer_append_u8(bytes, FORMAT_VERSION);
    buffer_append_varint(bytes, count);
    for (size_t i = 0; i < count; i++) {
        buffer_append_u64(bytes, list[i].part);
        buffer_append_sized(bytes, buffer_slice(&list[i].value));
    }
    buffer_append_u32(bytes, checksum_crc32c(slice_skip(buffer_slice(bytes), start)));
    arena_free(&arena);
}

bool feed_cursor_decode(struct slice bytes, struct feed_cursor *cursor, struct status *status)
{
    struct reader whole = reader_make(bytes);
    struct slice body =
        reader_take(&whole, bytes.size > CHECKSUM_BYTES ? bytes.size - CHECKSUM_BYTES : 1);
    if (reader_take_u32(&whole) != checksum_crc32c(body) || whole.failed) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the cursor is damaged");
    }
    struct reader reader = reader_make(body);
    unsigned version = reader_take_u8(&reader);
    if (version != FORMAT_VERSION) {
        return status_fail(status, REASON_VERSION_UNSUPPORTED,
                           "the cursor has version %u, which this release cannot read", version);
    }
    for (uint64_t left = reader_take_varint(&reader); left > 0 && !reader.failed; left--) {
        uint64_t part = reader_take_u64(&reader);
        set_part(cursor, part, reader_take_sized(&reader));
    }
    if (!reader_is_done(&reader)) {
        feed_cursor_free(cursor);
        return status_fail(status, REASON_INVALID_ARGUMENT, "the cursor is malformed");
    }
    return true;
}
