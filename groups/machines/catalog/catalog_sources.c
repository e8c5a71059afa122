/* What the feed tells of a log group or a keyspace: its identity, labels, metadata and seal. */
#include "groups/machines/catalog/catalog_actions.h"

#include <endian.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/message.h"
#include "base/utf8.h"

#define SEAL(name) FLOTILLA__DISK__V1__SEAL__SEAL_##name

typedef Flotilla__Disk__V1__CatalogCommand__ChangeSource ChangeSource;
typedef Flotilla__Disk__V1__CatalogSource Source;
typedef Flotilla__Disk__V1__SourceLabel Label;

/* ---- Checks ---- */

static bool check_label_count(size_t count, struct status *status)
{
    return count <= LIMIT_LABELS ||
           status_fail(status, REASON_TOO_LARGE, "a source has at most %d labels", LIMIT_LABELS);
}

static size_t find_label(Label *const *labels, size_t count, const char *name)
{
    size_t place = 0;
    while (place < count && strcmp(labels[place]->name, name) != 0) {
        place++;
    }
    return place;
}

static bool check_labels(Label *const *labels, size_t count, struct status *status)
{
    if (!check_label_count(count, status)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const char *name = labels[i]->name;
        struct slice value = slice_from_text(labels[i]->value);
        if (!catalog_check_name("label", name, status)) {
            return false;
        }
        if (find_label(labels, i, name) < i) {
            return status_fail(status, REASON_INVALID_ARGUMENT, "label '%s' is given twice", name);
        }
        if (value.size > LIMIT_LABEL_VALUE_BYTES) {
            return status_fail(status, REASON_TOO_LARGE,
                               "the value of label '%s' has %zu bytes; use at most %d", name,
                               value.size, LIMIT_LABEL_VALUE_BYTES);
        }
        if (!utf8_is_valid(value)) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "the value of label '%s' is not UTF-8", name);
        }
    }
    return true;
}

static bool check_metadata(ProtobufCBinaryData metadata, struct status *status)
{
    return metadata.len <= LIMIT_METADATA_BYTES ||
           status_fail(status, REASON_TOO_LARGE, "the metadata has %zu bytes; use at most %d",
                       metadata.len, LIMIT_METADATA_BYTES);
}

bool catalog_check_original(const Source *original, struct status *status)
{
    if (original->identity.len != CATALOG_IDENTITY_BYTES) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "a source's identity has %d bytes",
                           CATALOG_IDENTITY_BYTES);
    }
    return check_labels(original->labels, original->n_labels, status) &&
           check_metadata(original->metadata, status);
}

bool catalog_check_source_change(const ChangeSource *change, struct status *status)
{
    if ((unsigned)change->seal > SEAL(COMPLETE)) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the state of the seal is unknown");
    }
    if (!check_label_count(change->n_removed_labels, status)) {
        return false;
    }
    for (size_t i = 0; i < change->n_removed_labels; i++) {
        if (!catalog_check_name("label", change->removed_labels[i], status)) {
            return false;
        }
    }
    return check_labels(change->labels, change->n_labels, status) &&
           check_metadata(change->metadata, status);
}

/* ---- Labels ---- */

static int compare_labels(const void *left, const void *right)
{
    return strcmp((*(Label *const *)left)->name, (*(Label *const *)right)->name);
}

/* Copies each label's fields, so that no unknown one is stored. */
static void set_labels(Source *source, Label *const *labels, size_t count, struct arena *arena)
{
    Label **merged = ARENA_ARRAY(arena, Label *, source->n_labels + count);
    for (size_t i = 0; i < source->n_labels; i++) {
        merged[i] = source->labels[i];
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = find_label(merged, source->n_labels, labels[i]->name);
        source->n_labels = MAX(source->n_labels, place + 1);
        merged[place] = message_create(&flotilla__disk__v1__source_label__descriptor, arena);
        merged[place]->name = labels[i]->name;
        merged[place]->value = labels[i]->value;
    }
    qsort(merged, source->n_labels, sizeof(Label *), compare_labels);
    source->labels = merged;
}

static void change_labels(Source *source, const ChangeSource *change, struct arena *arena)
{
    if (change->clears_labels) {
        source->n_labels = 0;
    }
    for (size_t i = 0; i < change->n_removed_labels; i++) {
        size_t place = find_label(source->labels, source->n_labels, change->removed_labels[i]);
        if (place < source->n_labels) {
            source->labels[place] = source->labels[--source->n_labels];
        }
    }
    set_labels(source, change->labels, change->n_labels, arena);
}

/* ---- A new source ---- */

static struct slice draw_identity(const struct catalog_action *action)
{
    const Flotilla__Disk__V1__CatalogHeader *header = &action->store->header;
    uint64_t words[CATALOG_IDENTITY_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t origin[] = {htobe64(header->cluster_id), htobe64(header->next_group_id),
                             htobe64(i)};
        words[i] = htobe64(
            checksum_hash64(slice_make(origin, sizeof(origin)), action->command->epoch_seed));
    }
    return arena_copy(action->store->arena, slice_make(words, sizeof(words)));
}

Source *catalog_build_source(const struct catalog_action *action, const Source *original)
{
    struct arena *arena = action->store->arena;
    Source *source = message_create(&flotilla__disk__v1__catalog_source__descriptor, arena);
    source->revision = 1;
    if (original == NULL) {
        source->identity = slice_to_field(draw_identity(action));
        source->anchor_time_ms = action->store->wall_ms;
        return source;
    }
    source->identity = original->identity;
    source->anchor_time_ms = original->anchor_time_ms;
    source->metadata = original->metadata;
    source->mirror = true;
    source->original_lineage = original->original_lineage;
    source->original_revision = original->original_revision;
    set_labels(source, original->labels, original->n_labels, arena);
    return source;
}

bool catalog_check_same_original(const Source *existing, const Source *original, const char *name,
                                 struct status *status)
{
    if (original == NULL) {
        return !existing->mirror ||
               status_fail(status, REASON_ALREADY_EXISTS,
                           "'%s' exists as a mirror; pick another name, or promote it", name);
    }
    if (!slice_equal(slice_from_field(existing->identity), slice_from_field(original->identity))) {
        return status_fail(status, REASON_ALREADY_EXISTS,
                           "'%s' exists and is no mirror of this source; pick another name, or "
                           "delete it first",
                           name);
    }
    if (!existing->mirror) {
        return status_fail(
            status, REASON_ALREADY_EXISTS,
            "'%s' is the original, or a mirror that has been promoted; pick another name", name);
    }
    return slice_equal(slice_from_field(existing->original_lineage),
                       slice_from_field(original->original_lineage)) ||
           status_fail(status, REASON_LINEAGE_MISMATCH,
                       "the mirror is of another history of this source; copy from the cluster "
                       "that it came from, or delete it first");
}

/* ---- A change ---- */

static bool check_author(const Source *source, const ChangeSource *change, struct status *status)
{
    bool edits = change->clears_labels || change->n_removed_labels > 0 || change->n_labels > 0 ||
                 change->sets_metadata || change->seal != SEAL(UNSPECIFIED);
    if (!edits || !source->mirror == !change->copied) {
        return true;
    }
    return status_fail(status, REASON_PRECONDITION_FAILED, "%s",
                       source->mirror
                           ? "it is a mirror; change its original, or promote it"
                           : "it is not a mirror, or has been promoted; stop copying to it");
}

/* Changes the record in memory, and its revision if that made a difference. */
static bool edit_source(struct catalog_action *action, Source *source, bool *changed)
{
    const ChangeSource *change = action->command->change_source;
    struct arena *arena = action->store->arena;
    if (!check_author(source, change, action->status)) {
        return false;
    }
    if (change->original_revision != 0 && change->original_revision <= source->original_revision) {
        return true;
    }
    struct slice before = message_pack(&source->base, arena);
    change_labels(source, change, arena);
    if (change->sets_metadata) {
        source->metadata = change->metadata;
    }
    source->original_revision = MAX(source->original_revision, change->original_revision);
    source->seal = MAX(source->seal, change->seal);
    source->mirror = source->mirror && !change->promotes;
    *changed = !slice_equal(before, message_pack(&source->base, arena));
    source->revision += *changed;
    return check_label_count(source->n_labels, action->status);
}

static bool change_group(struct catalog_action *action, uint64_t id)
{
    Flotilla__Disk__V1__CatalogGroup *group = catalog_require_group(action, id, NULL);
    if (group == NULL) {
        return false;
    }
    if (group->source == NULL) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT, "'%s' is not a log group",
                           group->name);
    }
    bool changed = false;
    if (!edit_source(action, group->source, &changed)) {
        return false;
    }
    if (changed) {
        catalog_store_update_group(action->store, group);
    }
    return true;
}

static bool is_at_rest(void *context, Flotilla__Disk__V1__CatalogGroup *group)
{
    (void)context;
    return group->reshaping == NULL;
}

static bool check_keyspace_seal(struct catalog_action *action, uint64_t id, const char *name)
{
    Flotilla__Disk__V1__Seal seal = action->command->change_source->seal;
    if (seal != SEAL(UNSPECIFIED) && strcmp(name, CATALOG_DEFAULT_KEYSPACE_NAME) == 0) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "the default keyspace cannot be sealed");
    }
    return seal != SEAL(COMPLETE) ||
           catalog_store_walk_shards(action->store, id, is_at_rest, NULL) ||
           status_fail(action->status, REASON_PRECONDITION_FAILED,
                       "a shard is in a split or a merge; try again when that is over");
}

static bool change_keyspace(struct catalog_action *action, uint64_t id)
{
    Flotilla__Disk__V1__CatalogKeyspace *keyspace = catalog_store_get_keyspace(action->store, id);
    if (keyspace == NULL) {
        return status_fail(action->status, REASON_NOT_FOUND, "the keyspace has been deleted");
    }
    bool changed = false;
    if (!check_keyspace_seal(action, id, keyspace->name) ||
        !edit_source(action, keyspace->source, &changed)) {
        return false;
    }
    if (changed) {
        catalog_store_update_keyspace(action->store, keyspace);
    }
    return true;
}

bool catalog_change_source(struct catalog_action *action)
{
    const ChangeSource *change = action->command->change_source;
    if ((change->group_id != 0) == (change->keyspace_id != 0)) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "name either a group or a keyspace");
    }
    action->result->id = MAX(change->group_id, change->keyspace_id);
    return catalog_check_source_change(change, action->status) &&
           (change->group_id != 0 ? change_group : change_keyspace)(action, action->result->id);
}
