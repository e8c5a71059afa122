/* A key's revision never falls, so its state at a cut's revision is known whatever shard has it. */
#include "tests/sim/checks/backup_rules.h"

#include <inttypes.h>

#include "tests/sim/checks/chronicle.h"
#include "tests/sim/sim.h"

static bool are_equal(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return slice_equal(slice_from_field(a), slice_from_field(b));
}

static bool is_of(const struct image_cut *cut, const char *name)
{
    return strcmp(cut->source->name, name) == 0;
}

static const Flotilla__V1__Change *find_row(const struct backup_image *image, const char *name,
                                            struct slice key)
{
    VECTOR_FOREACH (cut, &image->cuts) {
        for (size_t i = 0; is_of(cut, name) && i < cut->keys.count; i++) {
            if (slice_equal(slice_from_field(cut->keys.items[i]->key), key)) {
                return cut->keys.items[i];
            }
        }
    }
    return NULL;
}

/* ---- Against the chronicle ---- */

/* Returns whether the key exists at the cut. */
static bool check_key(const struct key_story *key, uint64_t revision, uint64_t first_serial,
                      const Flotilla__V1__Change *row)
{
    const struct key_change *last = NULL;
    VECTOR_FOREACH (change, &key->changes) {
        last = change->revision <= revision ? change : last;
        SIM_REQUIRE(change->revision <= revision || change->serial >= first_serial,
                    "a backup misses a change of %.*s from before it began", (int)key->key.size,
                    key->key.data);
    }
    bool exists = last != NULL && last->version != 0;
    const Flotilla__V1__KeyVersion *held = row != NULL ? row->current : NULL;
    SIM_REQUIRE(held == NULL ? !exists
                             : exists && held->mod_revision == last->revision &&
                                   held->version == last->version && held->lease == last->lease &&
                                   held->create_revision == last->create_revision &&
                                   (held->lease == 0 || row->ttl_ms != 0) &&
                                   slice_equal(slice_from_field(held->value), last->value),
                "a backup's %.*s is not as it was at its cut's revision %" PRIu64,
                (int)key->key.size, key->key.data, revision);
    return exists;
}

static void check_keyspace(struct sim *sim, const struct backup_image *image,
                           const struct backup_entry *entry, uint64_t first_serial)
{
    const char *name = entry->source->name;
    const struct keyspace_story *story = chronicle_get_keyspace(sim, entry->source->id);
    uint64_t existing_count = 0;
    VECTOR_FOREACH (key, &story->keys) {
        size_t owner_count = 0;
        VECTOR_FOREACH (cut, &image->cuts) {
            const Flotilla__V1__ShardRange *range = cut->cut->range;
            if (is_of(cut, name) &&
                key_layout_is_within(
                    &story->layout,
                    (struct key_span){slice_from_field(range->start), slice_from_field(range->end)},
                    key->key)) {
                owner_count++;
                existing_count += check_key(key, cut->cut->revision, first_serial,
                                            find_row(image, name, key->key));
            }
        }
        SIM_REQUIRE(owner_count == 1, "%.*s is in %zu cuts of a backup", (int)key->key.size,
                    key->key.data, owner_count);
    }
    SIM_REQUIRE(entry->counts.rows == existing_count, "a backup has keys that %s never had", name);
}

static void check_log(struct sim *sim, const struct image_cut *cut, uint64_t first_serial)
{
    const char *name = cut->source->name;
    const struct log_story *story = chronicle_get_log(sim, cut->source->id);
    uint64_t end = cut->log->end_offset;
    SIM_REQUIRE(
        end <= story->records.count && cut->log->oldest_offset <= story->oldest_offset &&
            (end == 0 || story->records.items[end - 1].ends_proposal) &&
            (end == story->records.count || story->records.items[end].serial >= first_serial),
        "a backup of %s has offsets that the log did not have meanwhile", name);
    for (size_t i = 0; i < cut->records.count; i++) {
        const Flotilla__V1__FeedRecord *record = cut->records.items[i];
        const struct log_record *original = &story->records.items[record->offset];
        SIM_REQUIRE(slice_equal(slice_from_field(record->data), original->data) &&
                        record->time_ms == original->time_ms &&
                        slice_equal(cut->index_hashes.items[i],
                                    log_story_get_hash(story, original->index_count)),
                    "a backup of %s has another record or index at offset %" PRIu64, name,
                    record->offset);
    }
    bool had_index = false;
    size_t last_count =
        end < story->records.count ? story->records.items[end].index_count : story->indexes.count;
    for (size_t count = end > 0 ? story->records.items[end - 1].index_count : 0;
         count <= last_count; count++) {
        had_index |= slice_equal(cut->last_index_hash, log_story_get_hash(story, count));
    }
    SIM_REQUIRE(had_index, "a backup of %s ends with an index that it never had there", name);
    SIM_REQUIRE(cut->log->checkpoint == NULL ||
                    log_story_has_checkpoint(story, cut->log->checkpoint->next_offset,
                                             buffer_slice(&cut->checkpoint)),
                "a backup of %s has a checkpoint that it never had", name);
}

void backup_check_cuts(struct sim *sim, const struct backup_image *image, uint64_t first_serial)
{
    VECTOR_FOREACH (entry, &image->outline.entries) {
        if (backup_is_keyspace(entry->source)) {
            check_keyspace(sim, image, entry, first_serial);
        }
    }
    VECTOR_FOREACH (cut, &image->cuts) {
        if (cut->log != NULL) {
            check_log(sim, cut, first_serial);
        }
    }
}

/* ---- Against an earlier backup ---- */

static bool are_rows_alike(const Flotilla__V1__Change *a, const Flotilla__V1__Change *b)
{
    return are_equal(a->current->value, b->current->value) &&
           a->current->mod_revision == b->current->mod_revision &&
           a->current->create_revision == b->current->create_revision &&
           a->current->version == b->current->version && a->current->lease == b->current->lease &&
           (a->ttl_ms == 0) == (b->ttl_ms == 0) && b->ttl_ms <= a->ttl_ms;
}

static bool has_keys(const struct backup_image *earlier, const char *name,
                     const struct backup_image *later, const struct backup_entry *copy)
{
    uint64_t found_count = 0;
    VECTOR_FOREACH (cut, &earlier->cuts) {
        for (size_t i = 0; is_of(cut, name) && i < cut->keys.count; i++) {
            const Flotilla__V1__Change *row = cut->keys.items[i];
            const Flotilla__V1__Change *found =
                find_row(later, copy->source->name, slice_from_field(row->key));
            if (found != NULL ? !are_rows_alike(row, found)
                              : row->ttl_ms == 0 || cut->source->sealed) {
                return false;
            }
            found_count += found != NULL;
        }
    }
    return found_count == copy->counts.rows;
}

static const struct image_cut *find_log(const struct backup_image *image, const char *name)
{
    const struct image_cut *cut = image->cuts.items;
    while (!is_of(cut, name)) {
        cut++;
    }
    return cut;
}

static bool has_records(const struct image_cut *log, const struct image_cut *copy)
{
    const Flotilla__V1__Retention *retention = log->source->retention;
    bool keeps_all = retention->max_age_ms == 0 && retention->max_bytes == 0;
    bool is_alike = copy->log->end_offset == log->log->end_offset &&
                    (keeps_all ? copy->records.count == log->records.count
                               : copy->records.count <= log->records.count) &&
                    copy->log->writer_epoch >= log->log->writer_epoch &&
                    slice_equal(copy->last_index_hash, log->last_index_hash) &&
                    (copy->log->checkpoint == NULL) == (log->log->checkpoint == NULL) &&
                    (log->log->checkpoint == NULL ||
                     copy->log->checkpoint->next_offset == log->log->checkpoint->next_offset) &&
                    slice_equal(buffer_slice(&copy->checkpoint), buffer_slice(&log->checkpoint));
    for (size_t i = 0; is_alike && i < copy->records.count; i++) {
        size_t place = log->records.count - copy->records.count + i;
        is_alike = are_equal(copy->records.items[i]->data, log->records.items[place]->data) &&
                   copy->records.items[i]->time_ms == log->records.items[place]->time_ms &&
                   slice_equal(copy->index_hashes.items[i], log->index_hashes.items[place]);
    }
    return is_alike;
}

bool backup_is_restored(const struct backup_image *earlier, const char *name,
                        const struct backup_image *later, const char *copy_name)
{
    const struct backup_entry *original = backup_image_find(earlier, name);
    const struct backup_entry *copy = backup_image_find(later, copy_name);
    if (original == NULL || copy == NULL ||
        !are_equal(original->source->identity, copy->source->identity) ||
        original->source->sealed > copy->source->sealed) {
        return false;
    }
    return backup_is_keyspace(original->source)
               ? has_keys(earlier, name, later, copy)
               : has_records(find_log(earlier, name), find_log(later, copy_name));
}
