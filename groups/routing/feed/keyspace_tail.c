/* A shard's tail. It sends only whole transactions: a part that matches one which is too large for
 * a page reads that for itself. */
#include "groups/routing/feed/keyspace_tail.h"

#include "groups/routing/feed/pulse.h"

/* ---- Handing out ---- */

struct handout {
    const struct shared_page *page;
    const struct slice *sort_keys;
    Flotilla__V1__Change *plain; /* The changes without their previous values, if they have any. */
    Flotilla__V1__Change **chosen;
};

static void hand_to_part(const struct handout *handout, const struct prefix_match *match,
                         struct part *part)
{
    const struct shared_page *page = handout->page;
    uint64_t mark = part_get_mark(part);
    if (part->state != page->state || mark < page->after_revision) {
        return;
    }
    bool wants_previous = part->source->selection->previous_values;
    bool misses_some = false;
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    rows.changes = handout->chosen;
    for (const struct prefix_hit *hit = match->hits; hit != NULL; hit = hit->next) {
        Flotilla__V1__Change *change = page->answer->changes[hit->key_number];
        if (change->revision <= mark ||
            !key_span_contains(part->range, handout->sort_keys[hit->key_number])) {
            continue;
        }
        if (page->starts_inside || change->revision > page->answer->revision) {
            misses_some = true;
            break;
        }
        rows.changes[rows.n_changes++] =
            page->has_previous && !wants_previous ? &handout->plain[hit->key_number] : change;
    }
    if (rows.n_changes > 0 && (!part_can_take(part) || (wants_previous && !page->has_previous))) {
        part_fall_back(part);
        return;
    }
    /* Even without rows, or a crowd would bring it to this same page for ever. */
    if (!page->starts_inside) {
        part->mark = MAX(mark, page->answer->revision);
    }
    if (rows.n_changes > 0) {
        pulse_send_shared_rows(part, &rows, !misses_some);
    }
    if (misses_some) {
        part_fall_back(part);
    }
}

void keyspace_tail_hand_out(struct tail *tail, const struct shared_page *page)
{
    struct arena *arena = &tail->hub->scratch;
    size_t count = page->answer->n_changes;
    struct slice *keys = ARENA_ARRAY(arena, struct slice, count);
    struct slice *sort_keys = ARENA_ARRAY(arena, struct slice, count);
    struct unit_hash *hashes = ARENA_ARRAY(arena, struct unit_hash, count);
    struct handout handout = {
        .page = page,
        .sort_keys = sort_keys,
        .plain = ARENA_ARRAY(arena, Flotilla__V1__Change, page->has_previous ? count : 0),
        .chosen = ARENA_ARRAY(arena, Flotilla__V1__Change *, count),
    };
    for (size_t i = 0; i < count; i++) {
        keys[i] = slice_from_field(page->answer->changes[i]->key);
        sort_keys[i] = key_layout_get_locator(&tail->layout, keys[i], &hashes[i]);
        if (page->has_previous) {
            handout.plain[i] = *page->answer->changes[i];
            handout.plain[i].previous = NULL;
        }
    }
    for (const struct prefix_match *match = prefix_index_match(&tail->prefixes, keys, count, arena);
         match != NULL; match = match->next) {
        struct prefix_watcher *watcher = NULL;
        LIST_FOREACH (watcher, match->watchers, link) {
            hand_to_part(&handout, match, CONTAINER_OF(watcher, struct part, watcher));
        }
    }
}

/* ---- The tail's query ---- */

static KvFeedQuery start_query(const struct tail *tail)
{
    KvFeedQuery query = FLOTILLA__PEER__V1__KV_FEED_QUERY__INIT;
    query.range_start = slice_to_field(tail->range.start);
    query.range_end = slice_to_field(tail->range.end);
    query.max_bytes = tail->hub->tuning.tail_bytes;
    return query;
}

struct slice keyspace_tail_ask_changes(const struct tail *tail, uint64_t after_revision,
                                       uint32_t next_sequence)
{
    KvFeedChanges changes = FLOTILLA__PEER__V1__KV_FEED_QUERY__CHANGES__INIT;
    changes.after_revision = after_revision;
    changes.next_sequence = next_sequence;
    changes.previous_values = tail->previous_count > 0;
    KvFeedQuery query = start_query(tail);
    query.question_case = KV_QUESTION(CHANGES);
    query.changes = &changes;
    return kv_feed_pack_query(&query, &tail->hub->scratch);
}

static struct slice make_query(struct tail *tail)
{
    if (tail->placed) {
        tail->asked_previous = tail->previous_count > 0;
        return keyspace_tail_ask_changes(tail, tail->mark, tail->next_sequence);
    }
    KvFeedLocate now = FLOTILLA__PEER__V1__KV_FEED_QUERY__LOCATE__INIT;
    KvFeedQuery query = start_query(tail);
    query.question_case = KV_QUESTION(LOCATE);
    query.locate = &now;
    return kv_feed_pack_query(&query, &tail->hub->scratch);
}

static bool take_answer(struct tail *tail, const void *body)
{
    const KvFeedReply *answer = body;
    if (answer->behind) {
        return false;
    }
    if (answer->referral != NULL) {
        tail_restart(tail);
        return true;
    }
    tail->more = answer->more;
    if (tail->placed) {
        struct shared_page page = {answer, PART_LIVE, tail->mark, tail->asked_previous,
                                   tail->next_sequence != 0};
        keyspace_tail_hand_out(tail, &page);
    }
    tail->placed = true;
    tail->mark = answer->revision;
    tail->next_sequence = answer->next_sequence;
    return true;
}

static bool is_current(const struct tail *tail)
{
    const struct directory_shard *shard =
        directory_get_shard(hub_get_directory(tail->hub), tail->group_id);
    return shard != NULL && slice_equal(shard->range_start, tail->range.start) &&
           slice_equal(shard->range_end, tail->range.end);
}

const struct tail_kind keyspace_tail_kind = {
    is_current, make_query, &flotilla__peer__v1__kv_feed_reply__descriptor, take_answer};
