/* Keys, after MACHINE_HOST_KEY_PREFIX:
 *
 *   'a'           -> u8 version | varint index, term, clock | u64 chain
 *   't' u64 term  -> u64 index of the term's first entry
 *   'v'           -> u32 latest payload version, if that is above 1
 */
#include "groups/host/applied_position.h"

#include <endian.h>

#include "base/fatal.h"
#include "base/reader.h"
#include "groups/machines/machine.h"

enum { STATE_VERSION = 1 };

static const uint8_t applied_key[] = {MACHINE_HOST_KEY_PREFIX, 'a'};
static const uint8_t version_key[] = {MACHINE_HOST_KEY_PREFIX, 'v'};

struct term_key {
    uint8_t bytes[2 + sizeof(uint64_t)];
};

static struct slice make_term_key(struct term_key *key, uint64_t term)
{
    uint64_t big_endian = htobe64(term);
    key->bytes[0] = MACHINE_HOST_KEY_PREFIX;
    key->bytes[1] = 't';
    memcpy(key->bytes + 2, &big_endian, sizeof big_endian);
    return slice_make(key->bytes, sizeof key->bytes);
}

static struct state_cursor *open_terms(struct state_view *view, uint64_t from, uint64_t below)
{
    struct term_key start;
    struct term_key end;
    return state_cursor_open(view, make_term_key(&start, from), make_term_key(&end, below), false);
}

bool applied_position_is_key(struct slice key)
{
    return slice_equal(key, slice_make(applied_key, sizeof applied_key));
}

enum raft_decoding applied_position_decode(struct slice value, struct raft_base *applied)
{
    struct reader reader = reader_make(value);
    if (reader_take_u8(&reader) > STATE_VERSION) {
        return RAFT_LATER_VERSION;
    }
    applied->index = reader_take_varint(&reader);
    applied->term = reader_take_varint(&reader);
    applied->clock_ms = reader_take_varint(&reader);
    applied->chain = reader_take_u64(&reader);
    return reader_is_done(&reader) ? RAFT_DECODED : RAFT_MALFORMED;
}

struct raft_base applied_position_load(struct state_view *view)
{
    struct raft_base applied = {0};
    struct slice value;
    if (!state_get(view, slice_make(applied_key, sizeof applied_key), &value)) {
        return applied;
    }
    enum raft_decoding decoding = applied_position_decode(value, &applied);
    if (decoding == RAFT_LATER_VERSION) {
        fatal_stop(FATAL_VERSION, "a group's state was written by a later version");
    }
    if (decoding == RAFT_MALFORMED) {
        fatal_stop(FATAL_DAMAGED, "a group's applied position cannot be read");
    }
    return applied;
}

static struct state_row encode(const struct raft_base *applied, struct buffer *value)
{
    buffer_append_u8(value, STATE_VERSION);
    buffer_append_varint(value, applied->index);
    buffer_append_varint(value, applied->term);
    buffer_append_varint(value, applied->clock_ms);
    buffer_append_u64(value, applied->chain);
    return (struct state_row){slice_make(applied_key, sizeof applied_key), buffer_slice(value)};
}

void applied_position_save(struct state_view *view, const struct raft_base *applied)
{
    struct buffer value = {0};
    struct state_row row = encode(applied, &value);
    state_put(view, row.key, row.value);
    buffer_free(&value);
}

void applied_position_seal(struct engine *engine, uint64_t group_id,
                           const struct raft_base *applied)
{
    struct buffer value = {0};
    struct state_row row = encode(applied, &value);
    state_store_load_rows(engine, group_id, &row, 1);
    buffer_free(&value);
}

void applied_position_seal_first(struct engine *engine, uint64_t group_id,
                                 const struct raft_base *applied, uint32_t payload_version)
{
    struct term_key key;
    uint64_t index = htobe64(applied->index);
    uint32_t version = htobe32(payload_version);
    struct state_row rows[] = {
        {make_term_key(&key, applied->term), slice_make(&index, sizeof index)},
        {slice_make(version_key, sizeof version_key), slice_make(&version, sizeof version)},
    };
    state_store_load_rows(engine, group_id, rows, payload_version > 1 ? 2 : 1);
    applied_position_seal(engine, group_id, applied);
}

bool applied_position_take_from_cut(struct engine_cursor *cut)
{
    struct slice key;
    struct slice value;
    return cut->engine->ops->next(cut, &key, &value) &&
           applied_position_is_key(slice_skip(key, STATE_KEY_PREFIX_BYTES));
}

uint32_t applied_position_load_version(struct state_view *view)
{
    struct slice value;
    if (!state_get(view, slice_make(version_key, sizeof version_key), &value)) {
        return 1;
    }
    struct reader reader = reader_make(value);
    return reader_take_u32(&reader);
}

void applied_position_save_version(struct state_view *view, uint32_t version)
{
    uint32_t big_endian = htobe32(version);
    state_put(view, slice_make(version_key, sizeof version_key),
              slice_make(&big_endian, sizeof big_endian));
}

void applied_position_begin_term(struct state_view *view, struct position first_entry)
{
    struct term_key key;
    uint64_t index = htobe64(first_entry.index);
    state_put(view, make_term_key(&key, first_entry.term), slice_make(&index, sizeof index));
    if (first_entry.term <= APPLIED_TERMS_KEPT) {
        return;
    }
    struct state_cursor *cursor = open_terms(view, 0, first_entry.term - APPLIED_TERMS_KEPT);
    struct slice old_key;
    struct slice value;
    while (state_cursor_next(cursor, &old_key, &value)) {
        state_delete(view, old_key);
    }
    state_cursor_close(cursor);
}

/* The first index of the cursor's next term, or UINT64_MAX. */
static uint64_t take_first_index(struct state_cursor *cursor)
{
    struct slice key;
    struct slice value;
    if (!state_cursor_next(cursor, &key, &value)) {
        return UINT64_MAX;
    }
    struct reader reader = reader_make(value);
    return reader_take_u64(&reader);
}

bool applied_position_covers(struct state_view *view, const struct raft_base *applied,
                             struct position entry)
{
    if (entry.index > applied->index || entry.term > applied->term) {
        return false;
    }
    /* The leader of the last applied term made both entries, so both are in its one log. */
    if (entry.term == applied->term || applied->term - entry.term > APPLIED_TERMS_KEPT) {
        return true;
    }
    /* If the term has no entry here, the next one is found twice and the range is empty. */
    struct state_cursor *cursor = open_terms(view, entry.term, UINT64_MAX);
    uint64_t first_index = take_first_index(cursor);
    state_cursor_close(cursor);
    cursor = open_terms(view, entry.term + 1, UINT64_MAX);
    uint64_t end_index = take_first_index(cursor);
    state_cursor_close(cursor);
    return first_index <= entry.index && entry.index < end_index;
}
