/* Sets RocksDB up as a log or as state, writes to it, and turns each of its errors into a stop. */
#include "storage/rocks_engine.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "base/macros.h"
#include "storage/rocks_load.h"
#include "storage/rocks_options.h"
#include "storage/rocks_parts.h"

enum {
    /* A read after a new range delete pays for all those in memory, until they are flushed. */
    MAX_UNFLUSHED_RANGE_DELETES = 256,
    MIN_LOADED_FILE_BYTES = MIB, /* Less is not worth a flush and a file. */
    COMPACT_LAST_LEVEL_ONCE = 3, /* kForceOptimized, which the C API does not name. */
    BEHIND_FILES = 20,           /* At level 0. */
    FAR_BEHIND_FILES = 40,
    PACE_NAP_US = 10000,
    PACE_NAPS = 100,
    FLUSH_THREADS = 2,  /* The pools serve both engines. */
    QUIET_INFO_LOG = 5, /* RocksDB aborts if it cannot write its own log, as on a full disk. */
};

/* Debian builds RocksDB for any processor, so its CRC-32C runs from tables, many times slower than
 * ours. Where it is linked statically, its calls come here instead: see CMakeLists.txt. */
uint32_t rocks_extend_crc32c(uint32_t crc, const char *bytes,
                             size_t size) __asm__("__wrap__ZN7rocksdb6crc32c6ExtendEjPKcm");

uint32_t rocks_extend_crc32c(uint32_t crc, const char *bytes, size_t size)
{
    return checksum_extend_crc32c(crc, slice_make(bytes, size));
}

/* RocksDB's errors have no codes. */
static bool means_damage(const char *error)
{
    static const char *const signs[] = {"Corruption:", "does not exist", "No such file",
                                        "Column family not found"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strstr(error, signs[i]) != NULL) {
            return true;
        }
    }
    return false;
}

void rocks_stop_on_error(const struct rocks_engine *rocks, const char *action, const char *error)
{
    if (error != NULL) {
        fatal_stop(means_damage(error) ? FATAL_DAMAGED : FATAL_STORAGE, "cannot %s %s: %s", action,
                   rocks->path, error);
    }
}

size_t rocks_engine_count_errors(struct engine *engine)
{
    return get_rocks(engine)->error_count;
}

/* RocksDB would resume by itself after some of these, such as a full disk. */
static void stop_on_background_error(const struct rocks_engine *rocks)
{
    uint64_t count = 0;
    if (rocksdb_property_int(rocks->db, "rocksdb.background-errors", &count) == 0 && count > 0) {
        /* Only a write that it refuses tells the cause, which may be damage. */
        char *error = NULL;
        rocksdb_write(rocks->db, rocks->write_options, rocksdb_writebatch_create(), &error);
        rocks_stop_on_error(rocks, "flush or compact", error);
        fatal_stop(FATAL_STORAGE, "a flush or compaction of %s failed; check the disk's free space",
                   rocks->path);
    }
}

static void flush_column(struct rocks_engine *rocks, enum engine_column column, bool wait)
{
    char *error = NULL;
    rocksdb_flushoptions_t *options = rocksdb_flushoptions_create();
    rocksdb_flushoptions_set_wait(options, wait);
    rocks->range_deletes[column] = 0;
    rocksdb_flush_cf(rocks->db, options, get_column(rocks, column), &error);
    rocksdb_flushoptions_destroy(options);
    if (!wait && error != NULL && strstr(error, "Try again") != NULL) {
        rocksdb_free(error); /* It has stopped writes to catch up, and this flush can wait. */
        return;
    }
    rocks_stop_on_error(rocks, "flush", error);
}

/* A log's columns are flushed together. RocksDB before 8.0 aborts if one of them is asked for alone
 * while such a flush waits. Only writes and reclaims begin one, and the lock is held. */
static bool may_flush_alone(struct rocks_engine *rocks)
{
    bool may = rocks->reclaim_count == 0;
    for (size_t i = 0; may && i < rocks->column_count; i++) {
        uint64_t pending = 0;
        ASSERT(rocksdb_property_int_cf(rocks->db, rocks->columns[i],
                                       "rocksdb.mem-table-flush-pending", &pending) == 0);
        may = pending == 0;
    }
    return may;
}

static void flush_range_deletes(struct rocks_engine *rocks)
{
    /* A flush on request is not atomic, so a log's main column must not get one. */
    for (size_t i = rocks->is_log ? ENGINE_COLUMN_MAIN + 1 : 0; i < rocks->column_count; i++) {
        if (rocks->range_deletes[i] >= MAX_UNFLUSHED_RANGE_DELETES &&
            (!rocks->is_log || may_flush_alone(rocks))) {
            flush_column(rocks, (enum engine_column)i, false);
        }
    }
}

static void add_change(struct rocks_engine *rocks, rocksdb_writebatch_t *batch,
                       const struct engine_change *change)
{
    rocksdb_column_family_handle_t *column = get_column(rocks, change->column);
    const char *key = (const char *)change->key.data;
    const char *value = (const char *)change->value.data;
    switch (change->kind) {
    case ENGINE_PUT:
        rocksdb_writebatch_put_cf(batch, column, key, change->key.size, value, change->value.size);
        break;
    case ENGINE_DELETE:
        rocksdb_writebatch_delete_cf(batch, column, key, change->key.size);
        break;
    case ENGINE_DELETE_RANGE:
        /* A backward range would poison every later write. */
        ASSERT(slice_compare(change->key, change->value) < 0);
        rocksdb_writebatch_delete_range_cf(batch, column, key, change->key.size, value,
                                           change->value.size);
        rocks->range_deletes[change->column]++;
        break;
    }
}

static void write_changes(struct engine *engine, const struct engine_change *changes, size_t count)
{
    struct rocks_engine *rocks = get_rocks(engine);
    rocksdb_writebatch_t *batch = rocksdb_writebatch_create();
    size_t blob_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        add_change(rocks, batch, &changes[i]);
        blob_bytes += changes[i].column == ENGINE_COLUMN_RECORDS ? changes[i].value.size : 0;
    }
    char *error = NULL;
    pthread_mutex_lock(&rocks->write_lock);
    rocksdb_write(rocks->db, rocks->write_options, batch, &error);
    rocks_stop_on_error(rocks, "write to", error);
    rocks_stop_on_error(rocks, "configure", rocks_blobs_count_written(&rocks->blobs, blob_bytes));
    stop_on_background_error(rocks);
    flush_range_deletes(rocks);
    pthread_mutex_unlock(&rocks->write_lock);
    rocksdb_writebatch_destroy(batch);
}

static void flush(struct engine *engine)
{
    struct rocks_engine *rocks = get_rocks(engine);
    if (!rocks->is_log && !rocks->is_read_only && !rocks->is_remains) {
        flush_column(rocks, ENGINE_COLUMN_MAIN, true);
        stop_on_background_error(rocks);
    }
}

static unsigned long count_level0_files(const struct rocks_engine *rocks)
{
    char *text = rocksdb_property_value(rocks->db, "rocksdb.num-files-at-level0");
    ASSERT(text != NULL);
    unsigned long count = strtoul(text, NULL, 10);
    rocksdb_free(text);
    return count;
}

static void pace(struct engine *engine)
{
    struct rocks_engine *rocks = get_rocks(engine);
    if (rocks->is_read_only || rocks->is_remains) {
        return;
    }
    for (int naps = 0;
         count_level0_files(rocks) >= (naps < PACE_NAPS ? BEHIND_FILES : FAR_BEHIND_FILES);
         naps++) {
        stop_on_background_error(rocks);
        usleep(PACE_NAP_US);
    }
}

static void load(struct engine *engine, const struct engine_change *changes, size_t count,
                 enum engine_load kind)
{
    struct rocks_engine *rocks = get_rocks(engine);
    ASSERT(!rocks->is_log);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += changes[i].key.size + changes[i].value.size;
    }
    if (bytes < MIN_LOADED_FILE_BYTES) {
        write_changes(engine, changes, count);
        return;
    }
    size_t number = rocks->load_count++;
    rocksdb_options_t *options = rocksdb_options_create_copy(rocks->main_options);
    if (kind == ENGINE_LOAD_AMONG_OTHERS) {
        rocksdb_options_set_bottommost_compression(options, rocksdb_no_compression);
    }
    rocks_stop_on_error(rocks, "write to",
                        rocks_load_write(rocks->path, number, options, changes, count));
    rocksdb_options_destroy(options);
    /* No write may be left in memory: a crash must not keep these rows and lose earlier ones, and
     * RocksDB before 7.10 can misorder a file whose number lies among those of a later flush. */
    pthread_mutex_lock(&rocks->write_lock);
    flush(engine);
    rocks_stop_on_error(rocks, "write to", rocks_load_ingest(rocks->path, number, rocks->db));
    pthread_mutex_unlock(&rocks->write_lock);
}

/* A compaction first flushes the columns that have writes in memory. RocksDB before 8.1 chooses
 * them before it holds other writes off, and could so flush the main column ahead of an empty one.
 */
static void write_to_every_column(struct rocks_engine *rocks)
{
    struct engine_change changes[ENGINE_COLUMN_COUNT];
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        changes[i] = (struct engine_change){
            .kind = ENGINE_DELETE, .column = (enum engine_column)i, .key = slice_make("\0", 2)};
    }
    write_changes(&rocks->engine, changes, COUNT_OF(changes));
}

/* Bounds that are NULL are none. */
static void compact(struct rocks_engine *rocks, const struct engine_range *range)
{
    rocksdb_compactoptions_t *options = rocksdb_compactoptions_create();
    rocksdb_compactoptions_set_exclusive_manual_compaction(options, false);
    rocksdb_compactoptions_set_bottommost_level_compaction(options, COMPACT_LAST_LEVEL_ONCE);
    pthread_mutex_lock(&rocks->write_lock);
    rocks->reclaim_count++;
    pthread_mutex_unlock(&rocks->write_lock);
    if (rocks->is_log) {
        write_to_every_column(rocks);
    }
    rocksdb_compact_range_cf_opt(rocks->db, get_column(rocks, range->column), options,
                                 (const char *)range->start.data, range->start.size,
                                 (const char *)range->end.data, range->end.size);
    pthread_mutex_lock(&rocks->write_lock);
    rocks->reclaim_count--;
    pthread_mutex_unlock(&rocks->write_lock);
    rocksdb_compactoptions_destroy(options);
}

static void reclaim(struct engine *engine, const struct engine_range *range)
{
    struct rocks_engine *rocks = get_rocks(engine);
    compact(rocks, range);
    if (range->column != ENGINE_COLUMN_RECORDS) {
        return;
    }
    /* Only now is it known how many blobs are dead. They share their files with other ranges. */
    pthread_mutex_lock(&rocks->write_lock);
    rocks_stop_on_error(rocks, "configure", rocks_blobs_review(&rocks->blobs));
    bool collects = rocks->blobs.are_collected;
    pthread_mutex_unlock(&rocks->write_lock);
    if (collects) {
        compact(rocks, &(struct engine_range){.column = range->column});
    }
}

static void close_engine(struct engine *engine)
{
    struct rocks_engine *rocks = get_rocks(engine);
    /* Closing would flush too, but could not report a failure. */
    flush(engine);
    for (size_t i = 0; i < rocks->column_count; i++) {
        rocksdb_column_family_handle_destroy(rocks->columns[i]);
    }
    rocksdb_close(rocks->db);
    rocksdb_options_destroy(rocks->main_options);
    rocksdb_writeoptions_destroy(rocks->write_options);
    rocksdb_readoptions_destroy(rocks->read_options);
    pthread_mutex_destroy(&rocks->write_lock);
    free(rocks->path);
    free(rocks);
}

static const struct engine_ops rocks_ops = {
    .write = write_changes,
    .load = load,
    .pace = pace,
    .flush = flush,
    .reclaim = reclaim,
    .get = rocks_get,
    .get_many = rocks_get_many,
    .open_cursor = rocks_open_cursor,
    .next = rocks_next,
    .skip_to = rocks_skip_to,
    .close_cursor = rocks_close_cursor,
    .close = close_engine,
};

static rocksdb_options_t *parse_options(const struct rocks_engine *rocks, const char *text,
                                        enum rocks_opening opening)
{
    char *error = NULL;
    rocksdb_options_t *defaults = rocksdb_options_create();
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_get_options_from_string(defaults, text, options, &error);
    rocksdb_options_destroy(defaults);
    rocks_stop_on_error(rocks, "configure", error);
    rocksdb_options_set_info_log_level(options, QUIET_INFO_LOG);
    bool creates = opening == ROCKS_CREATE_IF_MISSING || opening == ROCKS_REMAINS;
    rocksdb_options_set_create_if_missing(options, creates);
    rocksdb_options_set_create_missing_column_families(options, creates);
    if (rocks->is_read_only) {
        rocksdb_options_set_wal_recovery_mode(options, rocksdb_point_in_time_recovery);
        rocksdb_options_set_paranoid_checks(options, opening != ROCKS_SALVAGE);
    } else if (opening == ROCKS_REMAINS) {
        rocksdb_options_set_paranoid_checks(options, false);
        rocksdb_options_set_disable_auto_compactions(options, true);
        rocksdb_options_set_wal_recovery_mode(options, rocksdb_skip_any_corrupted_records_recovery);
    }
    return options;
}

static struct engine *open_engine(const char *path, enum rocks_opening opening, bool is_log,
                                  const char *const *column_options)
{
    static const char *const names[ENGINE_COLUMN_COUNT] = {"default", "entries", "records"};
    struct rocks_engine *rocks = ALLOC(struct rocks_engine);
    rocks->engine.ops = &rocks_ops;
    rocks->path = alloc_string(path);
    rocks->is_log = is_log;
    rocks->is_read_only = opening == ROCKS_READ_ONLY || opening == ROCKS_SALVAGE;
    rocks->is_remains = opening == ROCKS_REMAINS;

    rocksdb_env_t *shared = rocksdb_create_default_env();
    rocksdb_env_set_high_priority_background_threads(shared, FLUSH_THREADS);
    rocksdb_env_destroy(shared);

    size_t count = is_log ? ENGINE_COLUMN_COUNT : 1;
    rocksdb_options_t *options[ENGINE_COLUMN_COUNT] = {0};
    for (size_t i = 0; i < count; i++) {
        options[i] = parse_options(rocks, column_options[i], opening);
    }
    char *error = NULL;
    const rocksdb_options_t *const *each = (const rocksdb_options_t *const *)options;
    rocks->db = rocks->is_read_only
                    ? rocksdb_open_for_read_only_column_families(
                          options[0], path, (int)count, names, each, rocks->columns, false, &error)
                    : rocksdb_open_column_families(options[0], path, (int)count, names, each,
                                                   rocks->columns, &error);
    rocks->main_options = options[ENGINE_COLUMN_MAIN];
    for (size_t i = ENGINE_COLUMN_MAIN + 1; i < count; i++) {
        rocksdb_options_destroy(options[i]);
    }
    if (error != NULL && rocks->is_remains) {
        free(error);
        rocksdb_options_destroy(rocks->main_options);
        free(rocks->path);
        free(rocks);
        return NULL;
    }
    rocks_stop_on_error(rocks, "open", error);

    rocks->column_count = count;
    pthread_mutex_init(&rocks->write_lock, NULL);
    rocks->blobs =
        (struct rocks_blobs){.db = rocks->db, .column = rocks->columns[ENGINE_COLUMN_RECORDS]};
    rocks->read_options = rocksdb_readoptions_create();
    rocks->write_options = rocksdb_writeoptions_create();
    rocksdb_writeoptions_set_sync(rocks->write_options, is_log);
    rocksdb_writeoptions_disable_WAL(rocks->write_options, !is_log);
    return &rocks->engine;
}

struct engine *rocks_engine_open_log(const char *path, enum rocks_opening opening)
{
    static const char *const options[ENGINE_COLUMN_COUNT] = {
        [ENGINE_COLUMN_MAIN] = LOG_OPTIONS,
        [ENGINE_COLUMN_ENTRIES] = ENTRIES_OPTIONS,
        [ENGINE_COLUMN_RECORDS] = RECORDS_OPTIONS,
    };
    return open_engine(path, opening, true, options);
}

struct engine *rocks_engine_open_state(const char *path, enum rocks_opening opening,
                                       size_t cache_bytes)
{
    char *text = alloc_format(STATE_OPTIONS_FORMAT, cache_bytes);
    const char *const options[ENGINE_COLUMN_COUNT] = {[ENGINE_COLUMN_MAIN] = text};
    struct engine *engine = open_engine(path, opening, false, options);
    free(text);
    if (!get_rocks(engine)->is_read_only) {
        rocks_load_remove_leftovers(path);
    }
    return engine;
}
