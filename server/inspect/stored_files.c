/* Makes the checks of a start, each in an attempt of its own, and with calls that only read. */
#include "server/inspect/stored_files.h"

#include "base/logging.h"
#include "base/macros.h"
#include "base/message.h"
#include "server/disk/entries.h"
#include "server/disk/set_aside.h"
#include "server/joining/admission_check.h"
#include "storage/log_store.h"
#include "storage/rocks_engine.h"
#include "storage/stamp.h"
#include "storage/torn_tail.h"
#include "storage/witness.h"

enum { CACHE_BYTES = 8 * MIB };

static void describe_stamp(struct inspector *inspector, const struct stamp *stamp)
{
    Flotilla__Disk__V1__InspectedStamp *shown =
        message_create(&flotilla__disk__v1__inspected_stamp__descriptor, inspector->arena);
    shown->node = arena_string(inspector->arena, stamp->node_name);
    shown->incarnation = stamp->incarnation;
    shown->cluster_version = stamp->cluster_version;
    inspector->report.stamp = shown;
    const Flotilla__Disk__V1__Admission *admission =
        message_unpack(&flotilla__disk__v1__admission__descriptor, buffer_slice(&stamp->admission),
                       inspector->arena);
    if (admission_is_for(admission, stamp->node_name, stamp->incarnation)) {
        inspector->admission = admission;
        shown->node_id = admission->node_id;
        shown->cluster_id = admission->catalog->origin->lineage->cluster_id;
    } else if (stamp->admission.size > 0) {
        inspector_note(inspector, FATAL_DAMAGED, 0, "the admission in the stamp is malformed");
    }
}

/* Without a stamp that tells, `*has_stores` stays as it is. */
static void read_stamp(struct inspector *inspector, void *has_stores)
{
    struct stamp stamp;
    enum stamp_outcome outcome = stamp_read(inspector->path, &stamp);
    if (outcome == STAMP_FOUND) {
        describe_stamp(inspector, &stamp);
        *(bool *)has_stores = stamp.has_stores;
        stamp_free(&stamp);
    } else if (outcome == STAMP_LATER_VERSION) {
        *(bool *)has_stores = false;
        inspector_note(inspector, FATAL_VERSION, 0, "the stamp has the format of a later version");
    } else if (outcome == STAMP_DAMAGED || *(bool *)has_stores) {
        inspector_note(inspector, FATAL_DAMAGED, 0,
                       outcome == STAMP_DAMAGED ? "the stamp is damaged" : "the stamp is missing");
    }
}

static void read_markers(struct inspector *inspector, void *unused)
{
    (void)unused;
    const char *path = inspector->path;
    char cause[LOGGING_MAX_MESSAGE_BYTES];
    inspector->report.failed = folder_holds(path, ENTRY_FAILURE);
    if (folder_read_line(path, ENTRY_FAILURE, cause, sizeof cause)) {
        inspector->report.failure_cause = arena_string(inspector->arena, cause);
    }
    if (folder_read_line(path, SET_ASIDE_CAUSE_FILE_NAME, cause, sizeof cause)) {
        char *what = alloc_format("this data was set aside: %s", cause);
        inspector_note(inspector, FATAL_DAMAGED, 0, what);
        free(what);
    }
    if (folder_holds(path, ENTRY_DAMAGED)) {
        inspector_note(inspector, FATAL_DAMAGED, 0,
                       "the node stopped for damage; inspect the data that it set aside");
    }
    struct set_aside set_aside = set_aside_find(path);
    if (set_aside.count > 0) {
        inspector->report.set_aside = arena_string(inspector->arena, set_aside.latest.text);
    }
}

static void read_witness(struct inspector *inspector, void *unused)
{
    (void)unused;
    bool is_there = folder_holds(inspector->path, WITNESS_FILE_NAME);
    inspector->report.witnessed_write = is_there ? witness_read(inspector->path) : 0;
    if (inspector->report.witnessed_write == 0) {
        inspector_note(inspector, FATAL_DAMAGED, 0,
                       is_there ? "the witness is damaged" : "the witness is missing");
    }
}

static void check_tail(struct inspector *inspector, void *store_name)
{
    inspector->report.torn_tail |= torn_tail_find(inspector->path, store_name);
}

static void open_log(struct inspector *inspector, void *opening)
{
    inspector->log_engine = rocks_engine_open_log(folder_join(inspector->path, ENTRY_LOG).text,
                                                  *(enum rocks_opening *)opening);
    inspector->log_store = log_store_open_remains(inspector->log_engine, &(bool){false});
}

static void open_state(struct inspector *inspector, void *opening)
{
    inspector->state_engine =
        rocks_engine_open_state(folder_join(inspector->path, ENTRY_STATE).text,
                                *(enum rocks_opening *)opening, CACHE_BYTES);
}

static void open_store(struct inspector *inspector, const char *name, inspector_attempt *open)
{
    inspector_try(inspector, 0, check_tail, (void *)name);
    if (!inspector_try(inspector, 0, open, &(enum rocks_opening){ROCKS_READ_ONLY})) {
        inspector_try(inspector, 0, open, &(enum rocks_opening){ROCKS_SALVAGE});
    }
}

static void check_writes(struct inspector *inspector, void *unused)
{
    (void)unused;
    /* The number is worth showing even if it is too low. */
    inspector->report.last_write = log_store_check_writes(inspector->log_store, 0);
    (void)log_store_check_writes(inspector->log_store, inspector->report.witnessed_write);
}

bool stored_files_inspect(struct inspector *inspector)
{
    const char *path = inspector->path;
    bool has_stores = folder_holds(path, ENTRY_LOG "/CURRENT") ||
                      folder_holds(path, ENTRY_STATE "/CURRENT") ||
                      folder_holds(path, WITNESS_FILE_NAME);
    if (!has_stores && !folder_holds(path, STAMP_FILE_NAME) &&
        !folder_holds(path, ENTRY_SET_ASIDE) && !folder_holds(path, ENTRY_FAILURE)) {
        return false;
    }
    inspector_try(inspector, 0, read_stamp, &has_stores);
    inspector_try(inspector, 0, read_markers, NULL);
    if (has_stores) {
        inspector_try(inspector, 0, read_witness, NULL);
        open_store(inspector, ENTRY_LOG, open_log);
        open_store(inspector, ENTRY_STATE, open_state);
    }
    if (inspector->log_store != NULL) {
        inspector_try(inspector, 0, check_writes, NULL);
    }
    return true;
}

void stored_files_close(struct inspector *inspector)
{
    if (inspector->log_store != NULL) {
        log_store_close(inspector->log_store);
        inspector->log_engine->ops->close(inspector->log_engine);
    }
    if (inspector->state_engine != NULL) {
        inspector->state_engine->ops->close(inspector->state_engine);
    }
}
