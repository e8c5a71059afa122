/* An ordered key-value store: RocksDB in the product, a model of a disk in the simulator.
 *
 * Any thread may call, and every call may block. No call returns an error: after a failed read,
 * write or sync what is durable is unknown, so the engine stops the process (base/fatal.h). */
#pragma once

#include "base/buffer.h"

enum engine_column {
    ENGINE_COLUMN_MAIN,    /* The only one of a state engine. */
    ENGINE_COLUMN_ENTRIES, /* Short-lived entries. */
    ENGINE_COLUMN_RECORDS, /* Entries of log groups, which stay. */
    ENGINE_COLUMN_COUNT
};

struct engine_change {
    enum { ENGINE_PUT, ENGINE_DELETE, ENGINE_DELETE_RANGE } kind;
    enum engine_column column;
    struct slice key;
    struct slice value; /* For a range: its end, which is excluded and above the key. */
};

enum engine_load {
    ENGINE_LOAD_AMONG_OTHERS, /* The rows will soon be compacted. */
    ENGINE_LOAD_APART, /* Nothing else lies between them, so they stay as they are, compressed. */
};

struct engine_range {
    enum engine_column column;
    struct slice start;
    struct slice end; /* Excluded. */
    bool reverse;
    bool read_once; /* What it reads is not worth caching. */
};

enum { ENGINE_MAX_LOOKUPS = 32 };

struct engine_lookups {
    /* Of the main column, in any order. None comes twice: RocksDB before 9.0 can then err. */
    struct slice keys[ENGINE_MAX_LOOKUPS];
    size_t count;
    /* Called once for each key. `value` is NULL if there is none, and lasts for the call. */
    void (*take)(struct engine_lookups *lookups, size_t place, const struct slice *value);
};

struct engine {
    const struct engine_ops *ops;
};

struct engine_cursor {
    struct engine *engine;
};

struct engine_ops {
    /* Atomic and in order. A log engine returns once the changes are synced. A state engine keeps
     * them in memory, and a crash leaves some prefix of its writes: at least those flushed. */
    void (*write)(struct engine *engine, const struct engine_change *changes, size_t count);
    /* Like write, on a state engine, for puts and deletes whose keys ascend. Many megabytes of them
     * cost far less this way. */
    void (*load)(struct engine *engine, const struct engine_change *changes, size_t count,
                 enum engine_load kind);
    /* A state engine takes writes faster than it can compact them, so whoever writes much calls
     * this first. It waits up to a second if the engine is behind, and longer if far behind. */
    void (*pace)(struct engine *engine);
    /* Makes every earlier write survive a crash. */
    void (*flush)(struct engine *engine);
    /* Frees the room of what was deleted in the range, now rather than some time. Slow. */
    void (*reclaim)(struct engine *engine, const struct engine_range *range);
    /* Replaces the contents of `value`. */
    bool (*get)(struct engine *engine, enum engine_column column, struct slice key,
                struct buffer *value);
    /* Costs less than a get of each key. */
    void (*get_many)(struct engine *engine, struct engine_lookups *lookups);
    /* A cursor sees the store as it was when opened, and may move to another thread. */
    struct engine_cursor *(*open_cursor)(struct engine *engine, const struct engine_range *range);
    /* False at the end. The slices last until the next call on the cursor. */
    bool (*next)(struct engine_cursor *cursor, struct slice *key, struct slice *value);
    /* A cursor that is not reverse goes on at `key`, which is in its range and above all that it
     * has given. */
    void (*skip_to)(struct engine_cursor *cursor, struct slice key);
    void (*close_cursor)(struct engine_cursor *cursor);
    void (*close)(struct engine *engine);
};
