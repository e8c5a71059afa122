/* How far one selection has been followed: the latest position of each part. Zero is empty.
 *
 *   u8 version | varint count | for each part, in order: u64 part | sized value | u32 CRC-32C
 */
#pragma once

#include "base/message.h"
#include "flotilla/v1/feed.pb-c.h"
#include "groups/common/status.h"

struct feed_cursor {
    struct cursor_part *parts;
};

void feed_cursor_free(struct feed_cursor *cursor);

/* Copies the position, and forgets the parts that it replaces. */
void feed_cursor_advance(struct feed_cursor *cursor, const Flotilla__V1__Position *position);
void feed_cursor_forget(struct feed_cursor *cursor, uint64_t part);

size_t feed_cursor_count_parts(const struct feed_cursor *cursor);

/* Sets the selection's cursor, as a list in `arena` that borrows the values. */
void feed_cursor_fill_selection(const struct feed_cursor *cursor,
                                Flotilla__V1__Selection *selection, struct arena *arena);

/* Appends. Equal cursors give equal bytes. */
void feed_cursor_encode(const struct feed_cursor *cursor, struct buffer *bytes);

/* Into an empty cursor. Fails with INVALID_ARGUMENT or VERSION_UNSUPPORTED, and leaves it empty. */
bool feed_cursor_decode(struct slice bytes, struct feed_cursor *cursor, struct status *status);
