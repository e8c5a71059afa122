/* Judges a directory by its stamp, and opens and closes what is stored in it. */
#include "server/data_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/message.h"
#include "server/directory_lock.h"
#include "server/disk/as_found.h"
#include "server/disk/entries.h"
#include "server/disk/page_cache.h"
#include "server/disk/stops.h"
#include "server/joining/admission_check.h"
#include "server/peers/identity.h"
#include "server/runtime/system.h"
#include "server/self_description.h"
#include "server/version.h"
#include "storage/peer_witness.h"
#include "storage/rocks_engine.h"
#include "storage/torn_tail.h"
#include "storage/witness.h"

static bool holds(const struct data_directory *directory, const char *name)
{
    return faccessat(directory->lock_fd, name, F_OK, 0) == 0 || errno != ENOENT;
}

static bool is_foreign(const char *name)
{
    static const char *const harmless[] = {"lost+found", STAMP_DRAFT_FILE_NAME, ENTRY_FAILURE,
                                           ENTRY_SET_ASIDE};
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (strcmp(name, harmless[i]) == 0) {
            return false;
        }
    }
    /* The key is made just before the first stamp. */
    return !slice_starts_with(slice_from_text(name), slice_from_text(IDENTITY_FILE_PREFIX));
}

static bool check_empty(const struct data_directory *directory, struct refusal *refusal)
{
    struct listing files;
    if (!folder_list(directory->path, &files)) {
        fatal_stop(FATAL_STORAGE, "cannot list %s: %m", directory->path);
    }
    bool is_empty = true;
    VECTOR_FOREACH (name, &files.names) {
        if (is_empty && is_foreign(*name)) {
            is_empty = refuse(refusal, EXIT_CODE_CONFIGURATION,
                              "%s is not empty (it holds '%s') and is not a Flotilla data "
                              "directory; give --data-dir an empty or new one",
                              directory->path, *name);
        }
    }
    listing_free(&files);
    return is_empty;
}

/* Damage moves files, so it takes more than one familiar name to count as a node's directory. */
static bool check_unstamped(const struct data_directory *directory, struct refusal *refusal)
{
    bool has_stamp = holds(directory, STAMP_FILE_NAME);
    int store_count = holds(directory, ENTRY_LOG "/CURRENT") +
                      holds(directory, ENTRY_STATE "/CURRENT") +
                      holds(directory, WITNESS_FILE_NAME);
    if (has_stamp + store_count + holds(directory, IDENTITY_FILE_PREFIX ".pem") > 1) {
        fatal_stop(FATAL_DAMAGED, "%s/" STAMP_FILE_NAME " is %s", directory->path,
                   has_stamp ? "damaged" : "missing");
    }
    /* The node that was here left what was not its own. */
    return (directory->set_aside.count > 0 && !has_stamp && store_count == 0) ||
           check_empty(directory, refusal);
}

static void require_stores(const struct data_directory *directory)
{
    static const char *const names[] = {ENTRY_LOG, ENTRY_LOG "/CURRENT", ENTRY_STATE,
                                        ENTRY_STATE "/CURRENT", WITNESS_FILE_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!holds(directory, names[i])) {
            fatal_stop(FATAL_DAMAGED, "%s/%s is missing", directory->path, names[i]);
        }
    }
}

static bool load_admission(struct data_directory *directory)
{
    const struct stamp *stamp = &directory->stamp;
    directory->admission = message_unpack(&flotilla__disk__v1__admission__descriptor,
                                          buffer_slice(&stamp->admission), &directory->arena);
    return admission_is_for(directory->admission, stamp->node_name, stamp->incarnation);
}

static bool check_admitted(struct data_directory *directory, struct refusal *refusal)
{
    const struct stamp *stamp = &directory->stamp;
    if (stamp->cluster_version > build_versions.payload) {
        return refuse(refusal, EXIT_CODE_VERSION,
                      "%s belongs to a cluster at version %u, and this build (" FLOTILLA_VERSION
                      ") follows only up to %u; run a later one",
                      directory->path, stamp->cluster_version, build_versions.payload);
    }
    if (!load_admission(directory)) {
        fatal_stop(FATAL_DAMAGED, "the admission in %s/" STAMP_FILE_NAME " is malformed",
                   directory->path);
    }
    if (stamp->has_stores) {
        require_stores(directory);
    }
    return true;
}

static bool has_begun_founding(const struct stamp *stamp)
{
    static const uint8_t no_digest[STAMP_DIGEST_BYTES];
    return stamp->agreement.size > 0 ||
           memcmp(stamp->list_digest, no_digest, STAMP_DIGEST_BYTES) != 0;
}

static bool check_stamped(struct data_directory *directory, const struct settings *settings,
                          struct refusal *refusal)
{
    const struct stamp *stamp = &directory->stamp;
    if (strcmp(stamp->node_name, settings->name) != 0) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s belongs to node %s, not to %s; correct --name or --data-dir",
                      directory->path, stamp->node_name, settings->name);
    }
    if (stamp->admission.size > 0) {
        return check_admitted(directory, refusal);
    }
    if (settings->join == NULL && has_begun_founding(stamp) &&
        memcmp(stamp->list_digest, settings->founder_list.digest, STAMP_DIGEST_BYTES) != 0) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s began founding a cluster with other --founders; give the same list "
                      "again, or, to start over, stop every founder and empty its data directory",
                      directory->path);
    }
    return true;
}

static bool inspect(struct data_directory *directory, const struct settings *settings,
                    struct refusal *refusal)
{
    if (holds(directory, ENTRY_SALVAGING)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "a salvage of %s was interrupted; run `flotilla recover --data-dir` again",
                      directory->path);
    }
    switch (stamp_read(directory->path, &directory->stamp)) {
    case STAMP_FOUND:
        directory->stamped = true;
        return check_stamped(directory, settings, refusal);
    case STAMP_ABSENT:
    case STAMP_DAMAGED:
        return check_unstamped(directory, refusal);
    case STAMP_LATER_VERSION:
        return refuse(refusal, EXIT_CODE_VERSION,
                      "%s has the format of a later version than this one (" FLOTILLA_VERSION
                      "); run the version that wrote it",
                      directory->path);
    }
    UNREACHABLE();
}

bool data_directory_open(const struct settings *settings, struct data_directory *directory,
                         struct refusal *refusal)
{
    *directory = (struct data_directory){
        .path = settings->data_dir,
        .lock_fd = directory_lock_take(settings->data_dir, refusal),
    };
    if (directory->lock_fd < 0) {
        return false;
    }
    set_aside_finish(directory->path);
    directory->set_aside = set_aside_find(directory->path);
    if (!inspect(directory, settings, refusal)) {
        data_directory_close(directory);
        return false;
    }
    return true;
}

void data_directory_close(struct data_directory *directory)
{
    if (directory->log_store != NULL) {
        directory->state_engine->ops->flush(directory->state_engine);
        directory->state_engine->ops->close(directory->state_engine);
        if (peer_witness_find_unsaved(log_store_get_peer_witness(directory->log_store)) != 0) {
            witness_record(directory->witness, log_store_write(directory->log_store, NULL, 0));
        }
        log_store_close(directory->log_store);
        directory->log_engine->ops->close(directory->log_engine);
        witness_close(directory->witness);
        directory->spools->ops->close(directory->spools);
        disk_gauge_stop(directory->disk_gauge);
        as_found_release(directory->path);
    }
    stamp_free(&directory->stamp);
    arena_free(&directory->arena);
    close(directory->lock_fd);
}

void data_directory_stamp(struct data_directory *directory, const struct settings *settings)
{
    struct stamp *stamp = &directory->stamp;
    if (!directory->stamped) {
        (void)snprintf(stamp->node_name, sizeof stamp->node_name, "%s", settings->name);
        while (stamp->incarnation == 0) {
            stamp->incarnation = system_draw_u64();
        }
    }
    if (directory->admission == NULL) {
        self_note_listing(settings, stamp);
    }
    /* An earlier process may have died between renaming a stamp and syncing it, and what the stamp
     * says is about to be told to other nodes. */
    if (!stamp->has_stores) {
        stamp_write(directory->path, stamp);
    }
    directory->stamped = true;
}

void data_directory_record_agreement(struct data_directory *directory, struct slice agreement)
{
    ASSERT(directory->stamped && directory->stamp.agreement.size == 0);
    buffer_assign(&directory->stamp.agreement, agreement);
    stamp_write(directory->path, &directory->stamp);
}

void data_directory_record_admission(struct data_directory *directory,
                                     const Flotilla__Disk__V1__Admission *admission)
{
    struct stamp *stamp = &directory->stamp;
    ASSERT(directory->stamped && directory->admission == NULL);
    message_append(&admission->base, &stamp->admission);
    stamp->cluster_version = admission->cluster_version;
    buffer_free(&stamp->agreement);
    bool is_ours = load_admission(directory);
    ASSERT(is_ours);
    stamp_write(directory->path, stamp);
}

/* Only a salvage reads it. */
static void write_spare_stamp(const struct data_directory *directory)
{
    stamp_write(folder_join(directory->path, ENTRY_LOG).text, &directory->stamp);
}

static void open_log(struct data_directory *directory, enum rocks_opening opening)
{
    directory->witness = witness_open(directory->path);
    uint64_t witnessed_number = witness_get_number(directory->witness);
    if (opening == ROCKS_MUST_EXIST && witnessed_number == 0) {
        fatal_stop(FATAL_DAMAGED, "%s/" WITNESS_FILE_NAME " is damaged", directory->path);
    }
    directory->log_engine =
        rocks_engine_open_log(folder_join(directory->path, ENTRY_LOG).text, opening);
    directory->log_store =
        log_store_boot(directory->log_engine, witnessed_number, system_draw_u64() | 1);
    witness_record(directory->witness, log_store_get_boot_id(directory->log_store));
    witness_sync(directory->witness);
}

void data_directory_open_stores(struct data_directory *directory, size_t cache_bytes)
{
    struct stamp *stamp = &directory->stamp;
    ASSERT(directory->admission != NULL);
    enum rocks_opening opening = stamp->has_stores ? ROCKS_MUST_EXIST : ROCKS_CREATE_IF_MISSING;
    if (stamp->has_stores) {
        as_found_keep(directory->path);
    }
    page_cache_drop(directory->path, disk_stops_find_failure(directory->path));
    torn_tail_drop(directory->path, ENTRY_LOG);
    torn_tail_drop(directory->path, ENTRY_STATE);

    open_log(directory, opening);
    directory->state_engine = rocks_engine_open_state(
        folder_join(directory->path, ENTRY_STATE).text, opening, cache_bytes);
    directory->spools = spool_files_open(directory->path);
    directory->disk_gauge = disk_gauge_start(directory->path);
    disk_stops_clear_failure(directory->path);

    if (!stamp->has_stores) {
        stamp->has_stores = true;
        stamp_write(directory->path, stamp);
    }
    if (!holds(directory, ENTRY_LOG "/" STAMP_FILE_NAME)) {
        write_spare_stamp(directory);
    }
}

void data_directory_raise_version(struct data_directory *directory, uint32_t cluster_version)
{
    if (cluster_version > directory->stamp.cluster_version) {
        directory->stamp.cluster_version = cluster_version;
        stamp_write(directory->path, &directory->stamp);
        write_spare_stamp(directory);
        LOG_INFO("the cluster's version is %u: earlier builds can no longer run on %s",
                 cluster_version, directory->path);
    }
}
