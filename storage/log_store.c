/* Lays the shared log out in an engine, and numbers its writes.
 *
 *   main column      0x00                        -> u32 format version
 *                    u8 record kind | u64 group  -> record
 *                    0xFD | u64 1                -> this node's starts: see peer_witness.c
 *                    0xFE | u64 node             -> how far that peer's log had come
 *                    0xFF | u64 write number     -> nothing: a marker
 *   other columns    u64 group | u64 first index -> run
 *   every column     0x00 0x00                   -> never put: see rocks_engine.h
 *
 * Each write puts its own marker and deletes that of the write before. A whole log therefore has
 * exactly one, and writes lost from the middle leave a second behind. */
#include "storage/log_store.h"

#include <endian.h>
#include <inttypes.h>

#include "base/arena.h"
#include "base/assert.h"
#include "base/fatal.h"
#include "base/macros.h"
#include "base/reader.h"
#include "base/vector.h"
#include "storage/peer_witness.h"

enum { FORMAT_VERSION = 1 };
enum { FORMAT_TAG = 0x00, BOOTS_TAG = 0xFD, PEER_TAG = 0xFE, MARKER_TAG = 0xFF };

struct trim {
    struct log_id log;
    uint64_t old_floor;
    uint64_t new_floor;
};

struct log_batch {
    struct arena arena;
    VECTOR(struct engine_change) changes;
    VECTOR(struct trim) trims; /* Where runs start is known only to the engine. */
};

struct log_store {
    struct engine *engine;
    uint64_t boot_id;
    uint64_t last_number;
    struct peer_witness *witness;
    struct log_batch merged; /* The write being made. It borrows from the loops' batches. */
};

/* ---- Keys ---- */

static struct slice make_main_key(struct arena *arena, uint8_t tag, uint64_t number)
{
    uint64_t big_endian = htobe64(number);
    uint8_t *key = arena_bytes(arena, 1 + sizeof big_endian);
    key[0] = tag;
    memcpy(key + 1, &big_endian, sizeof big_endian);
    return slice_make(key, 1 + sizeof big_endian);
}

static struct slice make_run_key(struct arena *arena, struct log_id log, uint64_t index)
{
    uint64_t words[] = {htobe64(log.group_id), htobe64(index)};
    return arena_copy(arena, slice_make(words, sizeof words));
}

/* The end of a range that includes the run at `index`. No run starts at UINT64_MAX. */
static struct slice make_run_end(struct arena *arena, struct log_id log, uint64_t index)
{
    return make_run_key(arena, log, index < UINT64_MAX ? index + 1 : index);
}

/* Every key but the format's ends with a number, which is never zero. */
static uint64_t read_key_number(struct slice key, size_t prefix_bytes)
{
    struct reader reader = reader_make(key);
    reader_take(&reader, prefix_bytes);
    uint64_t number = reader_take_u64(&reader);
    if (!reader_is_done(&reader) || number == 0) {
        fatal_stop(FATAL_DAMAGED, "the log holds a malformed key");
    }
    return number;
}

static uint64_t read_run_index(struct slice key)
{
    return read_key_number(key, sizeof(uint64_t));
}

static enum engine_column get_column(struct log_id log)
{
    return log.long_lived ? ENGINE_COLUMN_RECORDS : ENGINE_COLUMN_ENTRIES;
}

/* ---- Batches ---- */

struct log_batch *log_batch_create(void)
{
    return ALLOC(struct log_batch);
}

static void free_contents(struct log_batch *batch)
{
    arena_free(&batch->arena);
    VECTOR_FREE(&batch->changes);
    VECTOR_FREE(&batch->trims);
}

void log_batch_destroy(struct log_batch *batch)
{
    if (batch != NULL) {
        free_contents(batch);
        free(batch);
    }
}

size_t log_batch_get_bytes(const struct log_batch *batch)
{
    return batch->arena.used_bytes + batch->trims.count * sizeof(struct trim);
}

static void add_change(struct log_batch *batch, struct engine_change change)
{
    VECTOR_PUSH(&batch->changes, change);
}

static void put_main(struct log_batch *batch, struct slice key, struct slice value)
{
    add_change(batch, (struct engine_change){ENGINE_PUT, ENGINE_COLUMN_MAIN, key,
                                             arena_copy(&batch->arena, value)});
}

static void delete_main(struct log_batch *batch, struct slice key)
{
    add_change(batch, (struct engine_change){ENGINE_DELETE, ENGINE_COLUMN_MAIN, key, SLICE_EMPTY});
}

static void delete_runs(struct log_batch *batch, struct log_id log, uint64_t first_index,
                        uint64_t last_index)
{
    add_change(batch, (struct engine_change){ENGINE_DELETE_RANGE, get_column(log),
                                             make_run_key(&batch->arena, log, first_index),
                                             make_run_end(&batch->arena, log, last_index)});
}

void log_batch_put_record(struct log_batch *batch, enum log_record_kind kind, uint64_t group_id,
                          struct slice record)
{
    put_main(batch, make_main_key(&batch->arena, (uint8_t)kind, group_id), record);
}

void log_batch_delete_record(struct log_batch *batch, enum log_record_kind kind, uint64_t group_id)
{
    delete_main(batch, make_main_key(&batch->arena, (uint8_t)kind, group_id));
}

void log_batch_append_run(struct log_batch *batch, struct log_id log, uint64_t first_index,
                          struct slice run)
{
    ASSERT(first_index > 0 && first_index < UINT64_MAX);
    add_change(batch, (struct engine_change){ENGINE_PUT, get_column(log),
                                             make_run_key(&batch->arena, log, first_index),
                                             arena_copy(&batch->arena, run)});
}

void log_batch_truncate(struct log_batch *batch, struct log_id log, uint64_t first_index,
                        uint64_t last_index)
{
    if (first_index <= last_index) {
        delete_runs(batch, log, first_index, last_index);
    }
}

void log_batch_trim(struct log_batch *batch, struct log_id log, uint64_t old_floor,
                    uint64_t new_floor)
{
    ASSERT(old_floor <= new_floor);
    VECTOR_PUSH(&batch->trims, (struct trim){log, old_floor, new_floor});
}

void log_batch_remove_log(struct log_batch *batch, struct log_id log)
{
    delete_runs(batch, log, 0, UINT64_MAX);
}

/* ---- Writing ---- */

/* The first index of the last run that starts at or below `index`, or zero. */
static uint64_t find_run_start(struct engine *engine, struct arena *arena, struct log_id log,
                               uint64_t index)
{
    struct engine_range range = {get_column(log), make_run_key(arena, log, 0),
                                 make_run_end(arena, log, index), .reverse = true};
    struct engine_cursor *cursor = engine->ops->open_cursor(engine, &range);
    struct slice key;
    struct slice run;
    uint64_t first_index = engine->ops->next(cursor, &key, &run) ? read_run_index(key) : 0;
    engine->ops->close_cursor(cursor);
    return first_index;
}

/* Starts where the trim before ended, because overlapping range deletes cost quadratically. */
static void add_trim(struct log_store *store, const struct trim *trim)
{
    struct arena *arena = &store->merged.arena;
    uint64_t first = find_run_start(store->engine, arena, trim->log, trim->old_floor);
    uint64_t kept = find_run_start(store->engine, arena, trim->log, trim->new_floor);
    if (first < kept) {
        delete_runs(&store->merged, trim->log, first, kept - 1);
    }
}

static void save_peer(void *context, uint64_t node_id, struct slice record)
{
    struct log_batch *merged = context;
    struct slice key = make_main_key(&merged->arena, PEER_TAG, node_id);
    if (record.size > 0) {
        put_main(merged, key, record);
    } else {
        delete_main(merged, key);
    }
}

uint64_t log_store_write(struct log_store *store, struct log_batch *const *batches, size_t count)
{
    struct log_batch *merged = &store->merged;
    /* Trims are worked out on what is stored, so they go before anything that this write adds. */
    for (size_t i = 0; i < count; i++) {
        VECTOR_FOREACH (trim, &batches[i]->trims) {
            add_trim(store, trim);
        }
    }
    for (size_t i = 0; i < count; i++) {
        VECTOR_FOREACH (change, &batches[i]->changes) {
            add_change(merged, *change);
        }
    }
    bool is_told = merged->changes.count > 0;
    peer_witness_save(store->witness, save_peer, merged);
    delete_main(merged, make_main_key(&merged->arena, MARKER_TAG, store->last_number));
    put_main(merged, make_main_key(&merged->arena, MARKER_TAG, store->last_number + 1),
             SLICE_EMPTY);

    store->engine->ops->write(store->engine, merged->changes.items, merged->changes.count);
    merged->changes.count = 0;
    arena_reset(&merged->arena);
    peer_witness_report_synced(store->witness, ++store->last_number, is_told);
    return store->last_number;
}

void log_store_reclaim(struct log_store *store, struct log_id log, uint64_t index)
{
    struct arena arena = {0};
    struct engine_range range = {.column = get_column(log),
                                 .start = make_run_key(&arena, log, 0),
                                 .end = make_run_key(&arena, log, index)};
    store->engine->ops->reclaim(store->engine, &range);
    arena_free(&arena);
}

/* ---- Reading ---- */

static void visit_main_keys(struct engine *engine, uint8_t tag, log_record_visitor *visit,
                            void *context)
{
    struct arena arena = {0};
    struct engine_range range = {.start = make_main_key(&arena, tag, 0),
                                 .end = make_main_key(&arena, tag, UINT64_MAX)};
    struct engine_cursor *cursor = engine->ops->open_cursor(engine, &range);
    arena_free(&arena);
    struct slice key;
    struct slice value;
    while (engine->ops->next(cursor, &key, &value)) {
        visit(context, read_key_number(key, sizeof tag), value);
    }
    engine->ops->close_cursor(cursor);
}

void log_store_visit_records(struct log_store *store, enum log_record_kind kind,
                             log_record_visitor *visit, void *context)
{
    visit_main_keys(store->engine, (uint8_t)kind, visit, context);
}

/* Opens a cursor and takes its first run, which is the one that holds from_index if any does.
 * `*first_index` is zero if there is none. */
static struct engine_cursor *seek_run(struct engine *engine, struct log_id log, uint64_t from_index,
                                      uint64_t *first_index, struct slice *run)
{
    struct arena arena = {0};
    for (;;) {
        uint64_t start = find_run_start(engine, &arena, log, from_index);
        struct engine_range range = {.column = get_column(log),
                                     .start = make_run_key(&arena, log, start),
                                     .end = make_run_end(&arena, log, UINT64_MAX)};
        struct engine_cursor *cursor = engine->ops->open_cursor(engine, &range);
        arena_free(&arena);
        struct slice key;
        *first_index = engine->ops->next(cursor, &key, run) ? read_run_index(key) : 0;
        if (start == 0 || *first_index == start) {
            return cursor;
        }
        /* The writer removed that run between the two looks. */
        engine->ops->close_cursor(cursor);
    }
}

void log_store_visit_runs(struct log_store *store, struct log_id log, uint64_t from_index,
                          log_run_visitor *visit, void *context)
{
    struct engine *engine = store->engine;
    uint64_t first_index = 0;
    struct slice run = SLICE_EMPTY;
    struct engine_cursor *cursor = seek_run(engine, log, from_index, &first_index, &run);
    struct buffer held = {0};
    for (bool more = first_index != 0; more;) {
        /* Only the next key tells where this run ends. */
        buffer_assign(&held, run);
        struct slice key;
        more = engine->ops->next(cursor, &key, &run);
        uint64_t end_index = more ? read_run_index(key) : UINT64_MAX;
        if (!visit(context, first_index, end_index, buffer_slice(&held))) {
            break;
        }
        first_index = end_index;
    }
    buffer_free(&held);
    engine->ops->close_cursor(cursor);
}

/* ---- Opening ---- */

static const uint8_t format_key[] = {FORMAT_TAG};

/* Returns whether the log was ever written. */
static bool check_format(struct engine *engine)
{
    struct buffer value = {0};
    bool found = engine->ops->get(engine, ENGINE_COLUMN_MAIN,
                                  slice_make(format_key, sizeof format_key), &value);
    struct reader reader = reader_make(buffer_slice(&value));
    uint32_t version = reader_take_u32(&reader);
    buffer_free(&value);
    if (found && version != FORMAT_VERSION) {
        fatal_stop(version > FORMAT_VERSION ? FATAL_VERSION : FATAL_DAMAGED,
                   "the log has format %" PRIu32 " and this build reads format %d", version,
                   FORMAT_VERSION);
    }
    return found;
}

struct markers {
    size_t count;
    uint64_t first;
};

static void count_marker(void *context, uint64_t number, struct slice value)
{
    (void)value;
    struct markers *markers = context;
    if (markers->count++ == 0) {
        markers->first = number;
    }
}

static uint64_t find_last_number(struct engine *engine, uint64_t witnessed_number)
{
    bool written = check_format(engine);
    struct markers markers = {0};
    visit_main_keys(engine, MARKER_TAG, count_marker, &markers);
    if (markers.count != (written ? 1 : 0)) {
        fatal_stop(FATAL_DAMAGED, "the log is damaged: writes after number %" PRIu64 " are missing",
                   written ? markers.first : 0);
    }
    if (markers.first < witnessed_number) {
        fatal_stop(FATAL_DAMAGED,
                   "the log is damaged: it ends at write %" PRIu64 ", but write %" PRIu64
                   " was synced",
                   markers.first, witnessed_number);
    }
    return markers.first;
}

static void restore_boots(void *witness, uint64_t one, struct slice record)
{
    if (one != 1 || !peer_witness_restore_boots(witness, record)) {
        fatal_stop(FATAL_DAMAGED, "the log's record of starts is malformed");
    }
}

static void restore_peer(void *witness, uint64_t node_id, struct slice record)
{
    if (!peer_witness_restore_peer(witness, node_id, record)) {
        fatal_stop(FATAL_DAMAGED, "the log's record of node %" PRIu64 " is malformed", node_id);
    }
}

static void begin_peer_witness(struct log_store *store, uint64_t boot_token)
{
    visit_main_keys(store->engine, BOOTS_TAG, restore_boots, store->witness);
    visit_main_keys(store->engine, PEER_TAG, restore_peer, store->witness);
    struct buffer record = {0};
    peer_witness_begin_boot(store->witness, (struct log_mark){boot_token, store->last_number + 1},
                            &record);
    put_main(&store->merged, make_main_key(&store->merged.arena, BOOTS_TAG, 1),
             buffer_slice(&record));
    buffer_free(&record);
}

static struct log_store *create(struct engine *engine, uint64_t last_number)
{
    struct log_store *store = ALLOC(struct log_store);
    store->engine = engine;
    store->last_number = last_number;
    store->witness = peer_witness_create();
    return store;
}

static struct log_store *write_first(struct log_store *store, bool is_new)
{
    if (is_new) {
        uint32_t version = htobe32(FORMAT_VERSION);
        put_main(&store->merged, slice_make(format_key, sizeof format_key),
                 slice_make(&version, sizeof version));
    }
    store->boot_id = log_store_write(store, NULL, 0);
    return store;
}

struct log_store *log_store_open(struct engine *engine, uint64_t witnessed_number)
{
    return log_store_boot(engine, witnessed_number, 0);
}

struct log_store *log_store_boot(struct engine *engine, uint64_t witnessed_number,
                                 uint64_t boot_token)
{
    struct log_store *store = create(engine, find_last_number(engine, witnessed_number));
    if (boot_token != 0) {
        begin_peer_witness(store, boot_token);
    }
    return write_first(store, store->last_number == 0);
}

struct log_store *log_store_create_after(struct engine *engine, uint64_t last_number)
{
    return write_first(create(engine, last_number), true);
}

struct log_store *log_store_open_remains(struct engine *engine, bool *has_gap)
{
    struct markers markers = {0};
    visit_main_keys(engine, MARKER_TAG, count_marker, &markers);
    *has_gap = !check_format(engine) || markers.count != 1;
    return create(engine, markers.first);
}

uint64_t log_store_check_writes(struct log_store *store, uint64_t witnessed_number)
{
    return find_last_number(store->engine, witnessed_number);
}

void log_store_close(struct log_store *store)
{
    peer_witness_destroy(store->witness);
    free_contents(&store->merged);
    free(store);
}

struct peer_witness *log_store_get_peer_witness(const struct log_store *store)
{
    return store->witness;
}

uint64_t log_store_get_boot_id(const struct log_store *store)
{
    return store->boot_id;
}
