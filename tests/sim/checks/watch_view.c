/* Each reply must hold exactly what happened between the watch's place and the reply's end. */
#include "tests/sim/checks/watch_view.h"

#include <inttypes.h>

#include "tests/sim/checks/chronicle.h"

struct due_event {
    struct slice key;
    const struct key_change *change;
    const struct key_change *previous; /* At the revision before. NULL if it did not exist. */
};

typedef VECTOR(struct due_event) due_events;

static const struct keyspace_story *get_story(const struct watched_tenant *tenant)
{
    return chronicle_get_keyspace(tenant->sim, tenant->keyspace_id);
}

uint64_t watched_tenant_get_revision(const struct watched_tenant *tenant)
{
    uint64_t revision = 1;
    VECTOR_FOREACH (story, &get_story(tenant)->keys) {
        revision = MAX(revision, story->changes.items[story->changes.count - 1].revision);
    }
    return revision;
}

static int compare_serials(const void *a, const void *b)
{
    uint64_t first = ((const struct due_event *)a)->change->serial;
    uint64_t second = ((const struct due_event *)b)->change->serial;
    return (first > second) - (first < second);
}

static void add_due_events(const struct watch_view *view, const struct key_story *story,
                           uint64_t last_revision, due_events *due)
{
    const struct key_change *previous = NULL;
    for (size_t i = 0; i < story->changes.count; i++) {
        const struct key_change *change = &story->changes.items[i];
        if (i > 0 && change[-1].revision < change->revision) {
            previous = change[-1].version > 0 ? &change[-1] : NULL;
        }
        if (change->revision >= view->next_revision && change->revision <= last_revision &&
            !(change->version > 0 ? view->skips_puts : view->skips_deletions)) {
            bool creates = change->create_revision == change->revision;
            VECTOR_PUSH(due, (struct due_event){story->key, change, creates ? NULL : previous});
        }
    }
}

static due_events list_due_events(const struct watch_view *view, uint64_t last_revision)
{
    due_events due = {0};
    VECTOR_FOREACH (story, &get_story(view->tenant)->keys) {
        if (key_span_contains(view->keys, story->key)) {
            add_due_events(view, story, last_revision, &due);
        }
    }
    if (due.count > 0) {
        qsort(due.items, due.count, sizeof *due.items, compare_serials);
    }
    return due;
}

static bool is_pair(const Mvccpb__KeyValue *pair, struct slice key, const struct key_change *change)
{
    return pair != NULL && slice_equal(slice_from_field(pair->key), key) &&
           slice_equal(slice_from_field(pair->value), change->value) &&
           (uint64_t)pair->mod_revision == change->revision &&
           (uint64_t)pair->create_revision == change->create_revision &&
           (uint64_t)pair->version == change->version && (uint64_t)pair->lease == change->lease;
}

static void check_event(const struct watch_view *view, const Mvccpb__Event *event,
                        const struct due_event *due)
{
    uint64_t revision = due->change->revision;
    SIM_REQUIRE(is_pair(event->kv, due->key, due->change) &&
                    (event->type == MVCCPB__EVENT__EVENT_TYPE__PUT) == (due->change->version > 0),
                "an etcd watch gets another event where that of revision %" PRIu64 " is due",
                revision);
    bool has_previous = view->wants_previous && due->previous != NULL;
    SIM_REQUIRE(event->prev_kv != NULL
                    ? has_previous && is_pair(event->prev_kv, due->key, due->previous)
                    : !has_previous || revision <= view->tenant->compacted_revision,
                "an etcd watch gets the wrong previous value at revision %" PRIu64, revision);
}

void watch_view_take_created(struct watch_view *view, uint64_t revision, uint64_t answered_revision)
{
    SIM_REQUIRE(revision <= watched_tenant_get_revision(view->tenant),
                "an etcd watch is created at revision %" PRIu64 ", which is yet to come", revision);
    if (view->next_revision == 0) {
        SIM_REQUIRE(revision >= answered_revision,
                    "an etcd watch from now starts after revision %" PRIu64
                    ", but a write had been answered with %" PRIu64,
                    revision, answered_revision);
        view->next_revision = revision + 1;
    }
}

void watch_view_take_events(struct watch_view *view, Mvccpb__Event *const *events, size_t count)
{
    uint64_t last_revision = (uint64_t)events[count - 1]->kv->mod_revision;
    due_events due = list_due_events(view, last_revision);
    SIM_REQUIRE(due.count == count,
                "an etcd watch gets %zu events for revisions %" PRIu64 " to %" PRIu64
                ", which have %zu",
                count, view->next_revision, last_revision, due.count);
    for (size_t i = 0; i < count; i++) {
        check_event(view, events[i], &due.items[i]);
    }
    VECTOR_FREE(&due);
    view->next_revision = last_revision + 1;
    view->event_count += count;
}

void watch_view_take_progress(struct watch_view *view, uint64_t revision)
{
    SIM_REQUIRE(revision + 1 >= view->next_revision &&
                    revision <= watched_tenant_get_revision(view->tenant),
                "an etcd watch that is due revision %" PRIu64 " is told of progress to %" PRIu64,
                view->next_revision, revision);
    due_events due = list_due_events(view, revision);
    SIM_REQUIRE(due.count == 0,
                "progress to revision %" PRIu64 " overtakes %zu events of an etcd watch", revision,
                due.count);
    VECTOR_FREE(&due);
    view->next_revision = revision + 1;
    view->progress_count++;
}

void watch_view_take_compacted(struct watch_view *view, uint64_t oldest_revision)
{
    SIM_REQUIRE(view->next_revision < oldest_revision &&
                    oldest_revision <= view->tenant->compacted_revision,
                "an etcd watch that is due revision %" PRIu64 " is told that the oldest is %" PRIu64
                ", after compactions up to %" PRIu64,
                view->next_revision, oldest_revision, view->tenant->compacted_revision);
}
