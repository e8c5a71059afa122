/* Finds each thing that a mirror shows in its original's story. */
#include "tests/sim/checks/mirror_rules.h"

#include <inttypes.h>

#include "tests/sim/sim.h"

/* ---- Keys ---- */

/* `item` is NULL if the mirror lacks the key. */
static bool is_state_after(const struct key_story *key, size_t count,
                           const Flotilla__V1__KeyValue *item)
{
    const struct key_change *change = count > 0 ? &key->changes.items[count - 1] : NULL;
    if (change == NULL || change->version == 0 || item == NULL) {
        return item == NULL && (change == NULL || change->version == 0);
    }
    return item->mod_revision == change->revision && item->version == change->version &&
           item->create_revision == change->create_revision && item->lease == change->lease &&
           slice_equal(slice_from_field(item->value), change->value);
}

static const Flotilla__V1__KeyValue *find_item(const Flotilla__V1__ScanResponse *page,
                                               struct slice key)
{
    for (size_t i = 0; i < page->n_items; i++) {
        if (slice_equal(slice_from_field(page->items[i]->key), key)) {
            return page->items[i];
        }
    }
    return NULL;
}

static bool covers(const Flotilla__V1__ScanResponse *page, struct slice after, struct slice key)
{
    return slice_compare(after, key) < 0 &&
           (page->next_page_token.len == 0 ||
            (page->n_items > 0 &&
             slice_compare(key, slice_from_field(page->items[page->n_items - 1]->key)) <= 0));
}

bool mirror_check_keys(const struct keyspace_story *story, mirrored_keys *had, struct slice after,
                       const Flotilla__V1__ScanResponse *page)
{
    /* Within one shard of the original, a change comes with all those before it. */
    uint64_t revision = 0;
    for (size_t i = 0; i < page->n_items; i++) {
        SIM_REQUIRE(keyspace_story_find(story, slice_from_field(page->items[i]->key)) <
                        story->keys.count,
                    "a mirror has a key that its original never had");
        revision = story->layout.no_split ? MAX(revision, page->items[i]->mod_revision) : 0;
    }
    while (had->count < story->keys.count) {
        VECTOR_PUSH(had, 0);
    }
    bool is_latest = true;
    for (size_t i = 0; i < story->keys.count; i++) {
        const struct key_story *key = &story->keys.items[i];
        if (!covers(page, after, key->key)) {
            continue;
        }
        const Flotilla__V1__KeyValue *item = find_item(page, key->key);
        size_t *count = &had->items[i];
        while (!is_state_after(key, *count, item) ||
               (*count < key->changes.count && key->changes.items[*count].revision <= revision)) {
            SIM_REQUIRE(*count < key->changes.count,
                        "a mirror's %.*s, at revision %" PRIu64
                        ", is wrong, has gone back, or was torn from its transaction",
                        (int)key->key.size, key->key.data, item != NULL ? item->mod_revision : 0);
            ++*count;
        }
        is_latest = is_latest && is_state_after(key, key->changes.count, item);
    }
    return is_latest;
}

/* ---- Logs ---- */

bool mirror_check_records(const struct log_story *story, uint64_t *end_offset,
                          const Flotilla__V1__ReadResponse *page)
{
    SIM_REQUIRE(page->end_offset >= *end_offset && page->end_offset <= story->records.count,
                "a mirror ends at offset %" PRIu64 ", after %" PRIu64 " and with %zu written",
                page->end_offset, *end_offset, story->records.count);
    SIM_REQUIRE(page->oldest_offset <=
                    MAX(story->oldest_offset, log_story_get_checkpoint_offset(story, 0)),
                "a mirror lacks records that its original still has");
    *end_offset = page->end_offset;
    for (size_t i = 0; i < page->n_records; i++) {
        const Flotilla__V1__Record *record = page->records[i];
        const struct log_record *original = &story->records.items[record->offset];
        SIM_REQUIRE(slice_equal(slice_from_field(record->data), original->data) &&
                        record->time_ms == original->time_ms,
                    "a mirror has another record at offset %" PRIu64, record->offset);
    }
    return page->oldest_offset >= story->oldest_offset && page->end_offset == story->records.count;
}

void mirror_check_whole(const struct log_story *story, const Flotilla__V1__ReadResponse *page)
{
    SIM_REQUIRE(page->oldest_offset == page->end_offset ||
                    story->records.items[page->end_offset - 1].ends_proposal,
                "a mirror was promoted inside a proposal, at offset %" PRIu64, page->end_offset);
}

bool mirror_check_index(const struct log_story *story, uint64_t offset,
                        const Flotilla__V1__GetIndexResponse *index)
{
    bool is_of_record = offset < story->records.count;
    size_t count = is_of_record ? story->records.items[offset].index_count : story->indexes.count;
    bool is_alike = slice_equal(slice_from_field(index->hash), log_story_get_hash(story, count)) &&
                    index->n_changes <= count;
    for (size_t i = 0; is_alike && i < index->n_changes; i++) {
        const struct index_change *change = &story->indexes.items[count - index->n_changes + i];
        is_alike = slice_equal(slice_from_field(index->changes[i]->blob), change->blob) &&
                   change->is_delta == (i > 0);
    }
    SIM_REQUIRE(is_alike || !is_of_record, "a mirror has another index at offset %" PRIu64, offset);
    return is_alike;
}

bool mirror_check_checkpoint(const struct log_story *story,
                             const Flotilla__V1__Checkpoint *checkpoint, struct slice bytes)
{
    SIM_REQUIRE(log_story_has_checkpoint(story, checkpoint->next_offset, bytes),
                "a mirror has a checkpoint that its original never had");
    const struct known_checkpoint *last = &story->checkpoints.items[story->checkpoints.count - 1];
    return checkpoint->next_offset == last->next_offset &&
           slice_equal(slice_from_field(checkpoint->sha256), last->sha256);
}
