/* Finds each change's watches through the index of prefixes, so that the others cost nothing. */
#include "groups/routing/etcd/watch_handout.h"

#include "base/message.h"
#include "groups/routing/etcd/watch_replies.h"

struct handout {
    struct watch_page *page;
    enum watch_state state;      /* Of the watches that it is for. */
    uint64_t header_revision;    /* Zero for that of each reply's last event. */
    uint64_t compacted_revision; /* What the changes up to this one replaced has been given up. */
    struct slice *events[2];     /* Without and with previous values. Packed when first wanted. */
    size_t work_left;            /* So that a crowd on busy keys does not hold the loop up. */

    /* For one watch. */
    struct slice *chosen;
    size_t chosen_count;
    uint64_t last_revision;
};

static bool is_next_for(const struct watch_page *page, const struct watch *watch)
{
    uint64_t mark = watch_get_mark(watch);
    return mark >= page->after_revision && mark < page->revision &&
           key_span_covers(page->keys, watch->keys);
}

static void choose_events(struct handout *handout, const struct prefix_hit *hit,
                          const struct watch *watch)
{
    const struct watch_wishes *wishes = &watch->wishes;
    handout->chosen_count = 0;
    for (; hit != NULL; hit = hit->next) {
        const Flotilla__V1__Change *change = handout->page->changes.items[hit->key_number];
        handout->work_left -= handout->work_left > 0;
        if (change->revision <= watch->mark ||
            (change->current != NULL ? wishes->skips_puts : wishes->skips_deletions) ||
            !key_span_contains(watch->keys, slice_from_field(change->key))) {
            continue;
        }
        bool with_previous =
            wishes->wants_previous && change->revision > handout->compacted_revision;
        struct slice *event = &handout->events[with_previous][hit->key_number];
        if (event->size == 0) {
            *event = watch_page_pack_event(handout->page, hit->key_number, with_previous);
        }
        handout->chosen[handout->chosen_count++] = *event;
        handout->last_revision = change->revision;
    }
}

/* It keeps its mark, and so gets these changes from a later page. */
static void pass_over(struct watch *watch)
{
    if (watch->state == WATCH_LIVE) {
        watch_set_state(watch, WATCH_BEHIND);
    } else {
        watch->was_passed_over = true;
    }
}

static void serve(struct handout *handout, const struct prefix_hit *hits, struct watch *watch)
{
    /* The page's work must go to watches that it can move on. */
    if (handout->work_left == 0 || (watch->wishes.wants_previous && !handout->page->has_previous)) {
        pass_over(watch);
        return;
    }
    choose_events(handout, hits, watch);
    if (handout->chosen_count == 0) {
        return;
    }
    if (!watch_stream_has_room(watch->stream)) {
        watch_set_state(watch, WATCH_PARKED);
    } else if (watch_is_losing_its_right(watch)) {
        pass_over(watch);
    } else {
        watch_reply_events(watch, handout->chosen, handout->chosen_count,
                           MAX(handout->header_revision, handout->last_revision));
        watch->had_events = true;
    }
}

static void hand_out(struct watch_tail *tail, struct watch_page *page, struct handout handout)
{
    size_t count = page->changes.count;
    struct slice *keys = ARENA_ARRAY(&page->arena, struct slice, count);
    for (size_t i = 0; i < count; i++) {
        keys[i] = slice_from_field(page->changes.items[i]->key);
    }
    const struct prefix_match *match =
        prefix_index_match(&tail->prefixes, keys, count, &page->arena);
    if (match == NULL) {
        return;
    }
    handout.page = page;
    handout.work_left = tail->hub->tuning.page_work;
    handout.chosen = ARENA_ARRAY(&page->arena, struct slice, count);
    for (size_t i = 0; i < COUNT_OF(handout.events); i++) {
        handout.events[i] = ARENA_ARRAY(&page->arena, struct slice, count);
    }
    for (; match != NULL; match = match->next) {
        struct prefix_watcher *watcher = NULL;
        LIST_FOREACH (watcher, match->watchers, link) {
            struct watch *watch = CONTAINER_OF(watcher, struct watch, watcher);
            if (watch->state == handout.state && is_next_for(page, watch)) {
                serve(&handout, match->hits, watch);
            }
        }
    }
}

void watch_hand_out_news(struct watch_tail *tail, struct watch_page *page)
{
    hand_out(tail, page, (struct handout){.state = WATCH_LIVE});
}

void watch_hand_out_history(struct watch_tail *tail, struct watch_page *page,
                            const KvFeedReply *reply)
{
    struct watch *watch = NULL;
    while ((watch = watch_find_behind(tail, 0)) != NULL &&
           watch->mark + 1 < reply->history_start_revision) {
        watch_set_state(watch, WATCH_COMPACTED);
        watch_reply_compacted(watch, reply->history_start_revision);
    }
    if (reply->swept) {
        return;
    }
    hand_out(tail, page,
             (struct handout){.state = WATCH_BEHIND,
                              .header_revision = reply->shard_revision,
                              .compacted_revision = reply->compacted_revision});
    struct watch *next = watch_find_behind(tail, page->after_revision);
    while ((watch = next) != NULL && watch->mark < page->revision) {
        next = watch_get_next_behind(watch);
        if (!watch->was_passed_over && is_next_for(page, watch)) {
            watch_advance(watch, page->revision);
        }
        watch->was_passed_over = false;
    }
}
