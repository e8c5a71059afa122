/* Finds the identity and the stores among the remains, and writes them out again. */
#include "server/disk/salvage_directory.h"

#include <errno.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/message.h"
#include "server/directory_lock.h"
#include "server/disk/entries.h"
#include "server/disk/set_aside.h"
#include "server/joining/admission_check.h"
#include "server/peers/identity.h"
#include "server/peers/key_file.h"
#include "server/runtime/system.h"
#include "server/version.h"
#include "storage/rocks_engine.h"
#include "storage/rocks_remains.h"
#include "storage/stamp.h"
#include "storage/witness.h"

#define KEY_NAME IDENTITY_FILE_PREFIX ".pem"

/* The old numbers may be lost, and the new must be higher: no log makes this many writes in 1 ms.
 */
enum { NUMBERS_PER_MS = 1 << 16, CACHE_BYTES = 8 * MIB };

static void require(bool succeeded, const char *directory)
{
    if (!succeeded) {
        fatal_stop(FATAL_STORAGE, "cannot write to %s: %m", directory);
    }
}

static bool find_source(const char *directory, struct path *source, struct refusal *refusal)
{
    set_aside_finish(directory);
    struct set_aside set_aside = set_aside_find(directory);
    bool has_stores = folder_holds(directory, ENTRY_LOG) || folder_holds(directory, ENTRY_STATE);
    if (has_stores && !folder_holds(directory, ENTRY_SALVAGING)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s holds a node's data that has not been found damaged; start the node, and "
                      "run this only if it exits with 65",
                      directory);
    }
    return (set_aside.count > 0 && realpath(set_aside.latest.text, source->text) != NULL) ||
           refuse(refusal, EXIT_CODE_CONFIGURATION, "%s holds no data that was set aside",
                  directory);
}

/* Returns the node's id, or zero. The caller frees the stamp either way. */
static uint64_t read_stamp(const char *source, struct stamp *stamp, struct refusal *refusal)
{
    enum stamp_outcome outcome = stamp_read(source, stamp);
    if (outcome != STAMP_FOUND && outcome != STAMP_LATER_VERSION &&
        folder_holds(source, ENTRY_LOG)) {
        outcome = stamp_read(folder_join(source, ENTRY_LOG).text, stamp);
    }
    struct arena arena = {0};
    const Flotilla__Disk__V1__Admission *admission = message_unpack(
        &flotilla__disk__v1__admission__descriptor, buffer_slice(&stamp->admission), &arena);
    uint64_t node_id = 0;
    if (outcome == STAMP_LATER_VERSION || stamp->cluster_version > build_versions.payload) {
        refuse(refusal, EXIT_CODE_VERSION, "%s needs a later build", source);
    } else if (!admission_is_for(admission, stamp->node_name, stamp->incarnation)) {
        refuse(refusal, EXIT_CODE_DAMAGED, "nothing in %s says whose data it is; restore a backup",
               source);
    } else {
        node_id = admission->node_id;
    }
    arena_free(&arena);
    return node_id;
}

/* What an earlier salvage left, or a node that waited to join. */
static void clear(const char *directory)
{
    static const char *const names[] = {STAMP_FILE_NAME, (KEY_NAME), WITNESS_FILE_NAME, ENTRY_LOG,
                                        ENTRY_STATE};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        require(folder_remove(folder_join(directory, names[i]).text), directory);
    }
}

static void add_log(struct salvage_sources *sources, struct engine *engine)
{
    if (engine != NULL) {
        sources->logs[sources->log_count++] = engine;
    }
}

static void open_sources(const char *source, const char *scratch, struct salvage_sources *sources)
{
    struct path log = folder_join(source, ENTRY_LOG);
    struct path found_log = folder_join(folder_join(source, ENTRY_AS_FOUND).text, ENTRY_LOG);
    add_log(sources, rocks_remains_open_log(log.text, folder_join(scratch, "listed").text));
    add_log(sources, rocks_remains_rebuild_log(log.text, found_log.text,
                                               folder_join(scratch, "rebuilt").text));
    sources->state = rocks_remains_open_state(folder_join(source, ENTRY_STATE).text,
                                              folder_join(scratch, ENTRY_STATE).text);
}

static bool copy_stores(const char *directory, uint64_t node_id, struct salvage_report *report)
{
    struct path scratch = folder_join(folder_join(directory, ENTRY_SALVAGING).text, "scratch");
    require(folder_remove(scratch.text) &&
                folder_make(folder_join(directory, ENTRY_SALVAGING).text, "scratch"),
            directory);
    struct salvage_sources sources = {.count_errors = rocks_engine_count_errors,
                                      .node_id = node_id};
    open_sources(report->source.text, scratch.text, &sources);
    struct salvage_target target = {
        rocks_engine_open_log(folder_join(directory, ENTRY_LOG).text, ROCKS_CREATE_IF_MISSING),
        rocks_engine_open_state(folder_join(directory, ENTRY_STATE).text, ROCKS_CREATE_IF_MISSING,
                                CACHE_BYTES),
        system_wall_ms() * NUMBERS_PER_MS,
    };
    uint64_t last_number = salvage_copy(&sources, &target, &report->outcomes);

    struct engine *engines[] = {sources.logs[0], sources.logs[1], sources.state, target.log,
                                target.state};
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (engines[i] != NULL) {
            engines[i]->ops->close(engines[i]);
        }
    }
    struct witness *witness = witness_open(directory);
    witness_record(witness, last_number);
    witness_close(witness);
    return last_number != 0;
}

static bool has_sound_key(const char *directory, const char *name, bool is_known,
                          struct refusal *refusal)
{
    struct identity *identity = identity_open(
        &(struct identity_options){.name = name, .directory = directory, .key_is_known = is_known},
        refusal);
    if (identity != NULL) {
        identity_close(identity);
    }
    return identity != NULL;
}

static bool copy_key(const char *directory, const char *name, struct salvage_report *report,
                     struct refusal *refusal)
{
    struct path path = folder_join(directory, KEY_NAME);
    struct buffer text = {0};
    struct refusal fault;
    bool is_read = key_file_read(folder_join(report->source.text, KEY_NAME).text, &text, &fault);
    bool is_written = !is_read || key_file_write(path.text, buffer_slice(&text), refusal);
    key_file_forget(&text);
    report->has_new_key = is_written && !has_sound_key(directory, name, true, &fault);
    if (report->has_new_key) {
        require(folder_remove(path.text), directory);
        return has_sound_key(directory, name, false, refusal);
    }
    return is_written;
}

static bool rebuild(const char *directory, const struct stamp *stamp, uint64_t node_id,
                    struct salvage_report *report, struct refusal *refusal)
{
    require(folder_make(directory, ENTRY_SALVAGING), directory);
    clear(directory);
    bool is_rebuilt = (copy_stores(directory, node_id, report) ||
                       refuse(refusal, EXIT_CODE_DAMAGED,
                              "too little of the log in %s can be read; restore a backup",
                              report->source.text)) &&
                      copy_key(directory, stamp->node_name, report, refusal);
    if (is_rebuilt) {
        stamp_write(directory, stamp);
    } else {
        clear(directory);
    }
    require(folder_sync(directory) && folder_remove(folder_join(directory, ENTRY_SALVAGING).text) &&
                folder_sync(directory),
            directory);
    return is_rebuilt;
}

bool salvage_directory(const char *directory, struct salvage_report *report,
                       struct refusal *refusal)
{
    if (access(directory, F_OK) != 0) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot use %s: %m", directory);
    }
    int lock_fd = directory_lock_take(directory, refusal);
    if (lock_fd < 0) {
        return false;
    }
    struct stamp stamp = {0};
    uint64_t node_id = find_source(directory, &report->source, refusal)
                           ? read_stamp(report->source.text, &stamp, refusal)
                           : 0;
    stamp.has_stores = true;
    bool is_salvaged = node_id != 0 && rebuild(directory, &stamp, node_id, report, refusal);
    stamp_free(&stamp);
    close(lock_fd);
    return is_salvaged;
}
