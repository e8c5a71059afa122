/* The run: consecutive entries as bytes, the same on disk and wire.
 *
 *   run    | version | count  | first index | previous chain | entry ... | last chain |
 *          | u8 = 1  | varint | varint      | u64            |           | u64        |
 *
 *   entry  | kind | payload version | term   | clock  | wall   | body CRC | size   | body |
 *          | u8   | varint          | varint | varint | zigzag | u32      | varint |      |
 *
 * Term, clock and wall time are differences from the entry before, or from zero in the first, so a
 * small entry's header takes 10 bytes. Chain values are worked out again on decoding: the last one
 * depends on every header before it, and each header on its body's CRC, so it checks them all. */
#include "base/assert.h"
#include "base/checksum.h"
#include "base/reader.h"
#include "groups/raft/entry.h"

enum { RUN_VERSION = 1, MAX_FRAMING_BYTES = 40, MAX_HEADER_BYTES = 50 };

static uint64_t fold_sign(uint64_t difference)
{
    return (difference << 1) ^ (0 - (difference >> 63));
}

static uint64_t unfold_sign(uint64_t folded)
{
    return (folded >> 1) ^ (0 - (folded & 1));
}

static void encode_entry(const struct raft_entry *entry, const struct raft_entry *previous,
                         struct buffer *run)
{
    buffer_append_u8(run, (uint8_t)entry->kind);
    buffer_append_varint(run, entry->payload_version);
    buffer_append_varint(run, entry->term - previous->term);
    buffer_append_varint(run, entry->clock_ms - previous->clock_ms);
    buffer_append_varint(run, fold_sign(entry->wall_ms - previous->wall_ms));
    buffer_append_u32(run, entry->body_crc);
    buffer_append_sized(run, raft_entry_get_body(entry));
}

void raft_run_encode(struct raft_entry *const *entries, size_t count, struct buffer *run)
{
    ASSERT(count > 0);
    size_t max_bytes = MAX_FRAMING_BYTES;
    for (size_t i = 0; i < count; i++) {
        max_bytes += MAX_HEADER_BYTES + entries[i]->body_size;
    }
    buffer_reserve(run, max_bytes);

    const struct raft_entry origin = {.index = entries[0]->index - 1,
                                      .chain = entries[0]->previous_chain};
    buffer_append_u8(run, RUN_VERSION);
    buffer_append_varint(run, count);
    buffer_append_varint(run, entries[0]->index);
    buffer_append_u64(run, origin.chain);
    const struct raft_entry *previous = &origin;
    for (size_t i = 0; i < count; i++) {
        ASSERT(entries[i]->index == previous->index + 1);
        ASSERT(entries[i]->previous_chain == previous->chain);
        encode_entry(entries[i], previous, run);
        previous = entries[i];
    }
    buffer_append_u64(run, previous->chain);
}

/* Returns NULL if the bytes are not an entry. */
static struct raft_entry *decode_entry(struct reader *reader, const struct raft_entry *previous)
{
    struct raft_entry header = {.index = previous->index + 1, .previous_chain = previous->chain};
    header.kind = reader_take_u8(reader);
    uint64_t payload_version = reader_take_varint(reader);
    header.payload_version = (uint32_t)payload_version;
    header.term = previous->term + reader_take_varint(reader);
    header.clock_ms = previous->clock_ms + reader_take_varint(reader);
    header.wall_ms = previous->wall_ms + unfold_sign(reader_take_varint(reader));
    header.body_crc = reader_take_u32(reader);
    struct slice body = reader_take_sized(reader);
    if (reader->failed || header.index == 0 || header.kind == 0 || payload_version > UINT32_MAX ||
        body.size > RAFT_MAX_BODY_BYTES || checksum_crc32c(body) != header.body_crc) {
        return NULL;
    }
    return raft_entry_create(&header, body);
}

/* May leave entries in the list when it fails. */
static enum raft_decoding decode_entries(struct reader *reader, struct raft_entries *entries)
{
    uint64_t count = reader_take_varint(reader);
    struct raft_entry origin = {.index = reader_take_varint(reader) - 1};
    origin.chain = reader_take_u64(reader);

    const struct raft_entry *previous = &origin;
    bool has_unknown_kind = false;
    for (uint64_t i = 0; i < count; i++) {
        struct raft_entry *entry = decode_entry(reader, previous);
        if (entry == NULL) {
            return RAFT_MALFORMED;
        }
        VECTOR_PUSH(entries, entry);
        has_unknown_kind |= entry->kind > RAFT_LAST_ENTRY_KIND;
        previous = entry;
    }
    if (count == 0 || reader_take_u64(reader) != previous->chain || !reader_is_done(reader)) {
        return RAFT_MALFORMED;
    }
    return has_unknown_kind ? RAFT_LATER_VERSION : RAFT_DECODED;
}

enum raft_decoding raft_run_decode(struct slice run, struct raft_entries *entries)
{
    struct reader reader = reader_make(run);
    uint8_t version = reader_take_u8(&reader);
    if (version != RUN_VERSION) {
        return version > RUN_VERSION ? RAFT_LATER_VERSION : RAFT_MALFORMED;
    }
    size_t count_before = entries->count;
    enum raft_decoding decoding = decode_entries(&reader, entries);
    while (decoding != RAFT_DECODED && entries->count > count_before) {
        raft_entry_release(entries->items[--entries->count]);
    }
    if (entries->count == 0) {
        raft_entries_free(entries);
    }
    return decoding;
}
