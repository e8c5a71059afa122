/* The applied state of one loop's groups, on an engine that all loops share.
 *
 * The Raft log is the write-ahead log, so changes gather in memory and go down to the engine
 * sorted, in one atomic write, at a point that the host picks between entries. Reads see gathered
 * changes. One thread at a time uses a store and its views, and every call may block. */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "storage/engine.h"

enum { STATE_KEY_PREFIX_BYTES = sizeof(uint64_t) };

/* `cache_bytes` is for rows that were read. Nothing else may write to the rows of an open view. */
struct state_store *state_store_create(struct engine *engine, size_t cache_bytes);
/* Drops what was not written down. Views are closed first. */
void state_store_destroy(struct state_store *store);

/* The memory of the changes that are not sealed. */
size_t state_store_get_gathered_bytes(const struct state_store *store);

/* A write-down in three steps, so that reads and changes can go on beside the slow one. Sealing
 * fixes what goes down. Any thread may then write that, and settling frees its memory. Each of the
 * three first does, or waits for, whatever must come before it. */
void state_store_seal(struct state_store *store);
void state_store_write_sealed(struct state_store *store);
void state_store_settle(struct state_store *store);

/* All three at once, at a pace that the engine can keep up with. */
void state_store_write_down(struct state_store *store);

/* At most one range delete, written at once. The group has no open view. */
void state_store_remove_group(struct state_store *store, uint64_t group_id);

/* Frees the room of a group that was removed. Slow; any thread. */
void state_store_reclaim_group(struct engine *engine, uint64_t group_id);

/* A cursor over all that the engine holds of a group, as of now; keys start with the group's id. */
struct engine_cursor *state_store_cut_group(struct state_store *store, uint64_t group_id);
/* The same from any thread, and for any loop's group. */
struct engine_cursor *state_store_cut_written(struct engine *engine, uint64_t group_id);

/* The lowest group id, from this one on, that the engine holds rows of, or zero. Any thread. */
uint64_t state_store_find_group(struct engine *engine, uint64_t first_id);

struct state_row {
    struct slice key; /* As a view has it. */
    struct slice value;
};

/* Writes straight to the engine, from any thread. No view of the group has been opened since it
 * was removed, so nothing of it is gathered or cached. Each key comes once, in any order. */
void state_store_load_rows(struct engine *engine, uint64_t group_id, const struct state_row *rows,
                           size_t count);

/* The same for rows that come one by one, in key order. */
struct state_load {
    uint64_t group_id; /* The rest starts as zeros. */
    struct arena arena;
    VECTOR(struct engine_change) puts;
};

void state_load_add(struct state_load *load, struct state_row row);
size_t state_load_get_bytes(const struct state_load *load);
/* Each leaves it empty, and holding no memory. */
void state_load_write(struct state_load *load, struct engine *engine);
void state_load_clear(struct state_load *load);

/* ---- One group's keys ---- */

struct state_view *state_view_open(struct state_store *store, uint64_t group_id);
/* Drops the group's changes, but for those that were sealed. */
void state_view_close(struct state_view *view);

/* When it returns the engine has all of this group's changes, and maybe none of another's. */
void state_view_write_down(struct state_view *view);

/* `*value` lasts until the next call on any view of the store. */
bool state_get(struct state_view *view, struct slice key, struct slice *value);
/* Copies both; they may be slices that state_get() or a cursor returned. */
void state_put(struct state_view *view, struct slice key, struct slice value);
void state_delete(struct state_view *view, struct slice key);
/* A row that does not exist counts as empty. Neither slice is the store's. */
void state_append(struct state_view *view, struct slice key, struct slice tail);

/* Rows cost far less together than one by one. So name those that will soon be read, and then have
 * them brought near, before any other call on the store. That changes no result. */
enum { STATE_MAX_EXPECTED_ROWS = 256 }; /* More are passed over. */
void state_expect(struct state_view *view, struct slice key);
size_t state_store_count_expected(const struct state_store *store);
void state_store_read_ahead(struct state_store *store);

/* Walks [start, end); an empty `end` means no end. The caller may get, put and delete meanwhile:
 * whether the cursor sees a change to a key that it has not reached is undefined. Close it before
 * returning to the host. The slices last until the next call on the cursor or change to the key. */
struct state_cursor *state_cursor_open(struct state_view *view, struct slice start,
                                       struct slice end, bool reverse);
bool state_cursor_next(struct state_cursor *cursor, struct slice *key, struct slice *value);
void state_cursor_close(struct state_cursor *cursor);
