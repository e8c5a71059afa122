/* Tells from a view and the chronicle what a frame has come through. */
#include "tests/sim/checks/feed_situations.h"

#include "groups/host/replica.h"
#include "groups/machines/kv/kv_shard.h"
#include "tests/sim/sim.h"

#define START(name) FLOTILLA__V1__SELECTION__START_##name
#define COUNT(view, name, condition) ((view)->sim->situations[SITUATION_##name] += (condition))

static bool is_since_caught_up(const struct source_view *view, uint64_t time_us)
{
    return view->caught_up_us != 0 && time_us > view->caught_up_us;
}

static bool has_outlasted_install(const struct source_view *view, const struct sim_node *node)
{
    const struct install_times *installs =
        view->source->is_keyspace ? &chronicle_get_keyspace(view->sim, view->source->id)->installs
                                  : &chronicle_get_log(view->sim, view->source->id)->installs;
    return is_since_caught_up(view, installs->latest_us[node->number - 1]);
}

static bool is_eventless_from_past(const struct source_view *view)
{
    Flotilla__V1__Selection__StartCase start = view->selection->start_case;
    return view->source->is_keyspace && key_view_selects_nothing(&view->keys) &&
           (start == START(SINCE_TIME_MS) || start == START(AFTER_REVISION));
}

static bool is_before_split(const struct source_view *view)
{
    return view->source->is_keyspace && key_view_is_before_split(&view->keys);
}

/* Whether the node's replica of a parent still has keys that were since written in its child. */
static bool is_late_for_split(const struct source_view *view, const struct sim_node *node)
{
    if (!view->source->is_keyspace) {
        return false;
    }
    VECTOR_FOREACH (child, &chronicle_get_keyspace(view->sim, view->source->id)->tenures) {
        const struct replica *parent =
            node_find_replica(node, tenure_get_parent_id(view->sim, child));
        if (parent == NULL || parent->applier.worker == NULL ||
            child->last_revision == child->first_revision) {
            continue;
        }
        const struct kv_shard *shard =
            CONTAINER_OF(parent->applier.machine, struct kv_shard, machine);
        if (shard->header.revision <= child->first_revision &&
            key_span_contains(kv_shard_get_range(shard), child->range.start)) {
            return true;
        }
    }
    return false;
}

void feed_situations_note_begin(struct source_view *view)
{
    view->caught_up_us = 0;
    COUNT(view, FEED_RESUMED_BEFORE_SPLIT, is_before_split(view));
}

void feed_situations_note_batch(struct source_view *view, const struct feed_batch *batch,
                                const struct sim_node *node, uint64_t reading_since_us)
{
    if (batch->change_count + batch->record_count > 0) {
        COUNT(view, FEED_THROUGH_SNAPSHOT, has_outlasted_install(view, node));
        COUNT(view, FEED_SLOW_FELL_BACK,
              batch->from_segment && is_since_caught_up(view, reading_since_us));
    } else if (batch->kind == FEED_BATCH_CHANGES) {
        COUNT(view, FEED_PROGRESS_IN_BACKLOG, source_view_find_debt_us(view) < view->sent_us);
    }
    COUNT(view, FEED_LATE_SPLIT, is_late_for_split(view, node));
    if (batch->caught_up) {
        COUNT(view, FEED_EVENTLESS_PROGRESS, is_eventless_from_past(view));
        view->caught_up_us = view->caught_up_us != 0 ? view->caught_up_us : view->sim->now_us;
    }
}

void feed_situations_note_compacted(const struct source_view *view, uint64_t reading_since_us)
{
    COUNT(view, FEED_SLOW_COMPACTED, is_since_caught_up(view, reading_since_us));
}
