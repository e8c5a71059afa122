/* Judges a directory by its stamp, and opens and closes what is stored in it. */
#include "server/data_directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/message.h"
#include "server/directory_lock.h"
#include "server/joining/admission_check.h"
#include "server/peers/identity.h"
#include "server/runtime/system.h"
#include "server/self_description.h"
#include "server/version.h"
#include "storage/rocks_engine.h"
#include "storage/witness.h"

#define LOG_NAME "log"
#define STATE_NAME "state"
#define RESTORE_ADVICE "put it back, or check that the right volume is mounted"

static bool holds(const struct data_directory *directory, const char *name)
{
    return faccessat(directory->lock_fd, name, F_OK, 0) == 0 || errno != ENOENT;
}

static int is_foreign(const struct dirent *entry)
{
    static const char *const harmless[] = {".", "..", "lost+found", STAMP_DRAFT_FILE_NAME};
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (strcmp(entry->d_name, harmless[i]) == 0) {
            return false;
        }
    }
    /* The key is made just before the first stamp. */
    return !slice_starts_with(slice_from_text(entry->d_name),
                              slice_from_text(IDENTITY_FILE_PREFIX));
}

static bool check_unstamped(const struct data_directory *directory, struct refusal *refusal)
{
    if (holds(directory, LOG_NAME "/CURRENT") && holds(directory, WITNESS_FILE_NAME)) {
        return refuse(refusal, EXIT_CODE_DAMAGED,
                      "%s holds a log, but its stamp is missing; " RESTORE_ADVICE, directory->path);
    }
    struct dirent **entries = NULL;
    int count = scandir(directory->path, &entries, is_foreign, alphasort);
    if (count < 0) {
        return refuse(refusal, EXIT_CODE_STORAGE, "cannot list %s: %m", directory->path);
    }
    if (count > 0) {
        refuse(refusal, EXIT_CODE_CONFIGURATION,
               "%s is not empty (it holds '%s') and is not a Flotilla data directory; give "
               "--data-dir an empty or new one",
               directory->path, entries[0]->d_name);
    }
    for (int i = 0; i < count; i++) {
        free(entries[i]);
    }
    free(entries);
    return count == 0;
}

static bool check_stores_exist(const struct data_directory *directory, struct refusal *refusal)
{
    static const char *const names[] = {LOG_NAME, LOG_NAME "/CURRENT", STATE_NAME,
                                        STATE_NAME "/CURRENT", WITNESS_FILE_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!holds(directory, names[i])) {
            return refuse(refusal, EXIT_CODE_DAMAGED,
                          "%s/%s is missing, and without it this node would break what it has "
                          "promised; " RESTORE_ADVICE,
                          directory->path, names[i]);
        }
    }
    return true;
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
        return refuse(refusal, EXIT_CODE_DAMAGED,
                      "the admission in %s/" STAMP_FILE_NAME " is malformed", directory->path);
    }
    return !stamp->has_stores || check_stores_exist(directory, refusal);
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
    switch (stamp_read(directory->path, &directory->stamp)) {
    case STAMP_FOUND:
        directory->stamped = true;
        return check_stamped(directory, settings, refusal);
    case STAMP_ABSENT:
        return check_unstamped(directory, refusal);
    case STAMP_DAMAGED:
        return refuse(refusal, EXIT_CODE_DAMAGED,
                      "%s/" STAMP_FILE_NAME " is damaged, or was not written by Flotilla",
                      directory->path);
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
        log_store_close(directory->log_store);
        directory->log_engine->ops->close(directory->log_engine);
        witness_close(directory->witness);
        directory->spools->ops->close(directory->spools);
        disk_gauge_stop(directory->disk_gauge);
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

void data_directory_open_stores(struct data_directory *directory, size_t cache_bytes)
{
    struct stamp *stamp = &directory->stamp;
    ASSERT(directory->admission != NULL);
    enum rocks_opening opening = stamp->has_stores ? ROCKS_MUST_EXIST : ROCKS_CREATE_IF_MISSING;
    char *log_path = alloc_format("%s/" LOG_NAME, directory->path);
    char *state_path = alloc_format("%s/" STATE_NAME, directory->path);

    directory->witness = witness_open(directory->path);
    directory->log_engine = rocks_engine_open_log(log_path, opening);
    directory->log_store =
        log_store_open(directory->log_engine, witness_get_number(directory->witness));
    witness_record(directory->witness, log_store_get_boot_id(directory->log_store));
    directory->state_engine = rocks_engine_open_state(state_path, opening, cache_bytes);
    directory->spools = spool_files_open(directory->path);
    directory->disk_gauge = disk_gauge_start(directory->path);
    free(log_path);
    free(state_path);

    if (!stamp->has_stores) {
        stamp->has_stores = true;
        stamp_write(directory->path, stamp);
    }
}

void data_directory_raise_version(struct data_directory *directory, uint32_t cluster_version)
{
    if (cluster_version > directory->stamp.cluster_version) {
        directory->stamp.cluster_version = cluster_version;
        stamp_write(directory->path, &directory->stamp);
        LOG_INFO("the cluster's version is %u: earlier builds can no longer run on %s",
                 cluster_version, directory->path);
    }
}
