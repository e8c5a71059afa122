/* Judges changes, positions and contents as they arrive. */
#include "tests/sim/checks/key_view.h"

#include <inttypes.h>

#include "base/message.h"
#include "tests/sim/checks/owners.h"
#include "tests/sim/sim.h"

#define START(name) FLOTILLA__V1__SELECTION__START_##name
#define REQUIRE(view, key, condition, format, ...)                                            \
    SIM_REQUIRE(condition, "selection %" PRIu64 ", key %.*s: " format, (view)->selection->id, \
                (int)(key).size, (const char *)(key).data, __VA_ARGS__)

struct key_view key_view_make(struct sim *sim, uint64_t keyspace_id,
                              const Flotilla__V1__Selection *selection)
{
    return (struct key_view){.sim = sim, .keyspace_id = keyspace_id, .selection = selection};
}

struct key_view key_view_copy(const struct key_view *view)
{
    struct key_view copy = key_view_make(view->sim, view->keyspace_id, view->selection);
    copy.has_caught_up = view->has_caught_up;
    VECTOR_FOREACH (claim, &view->claims) {
        VECTOR_PUSH(&copy.claims, *claim);
    }
    VECTOR_FOREACH (progress, &view->keys) {
        VECTOR_PUSH(&copy.keys, *progress);
    }
    return copy;
}

void key_view_free(struct key_view *view)
{
    VECTOR_FREE(&view->claims);
    VECTOR_FREE(&view->keys);
}

static const struct keyspace_story *get_story(const struct key_view *view)
{
    return chronicle_get_keyspace(view->sim, view->keyspace_id);
}

static struct key_progress *get_progress(struct key_view *view, const struct key_story *key)
{
    size_t place = key - get_story(view)->keys.items;
    while (view->keys.count <= place) {
        VECTOR_PUSH(&view->keys, (struct key_progress){0});
    }
    return &view->keys.items[place];
}

static bool is_selected(const struct key_view *view, struct slice key)
{
    return slice_starts_with(key, slice_from_field(view->selection->key_prefix));
}

static bool is_within(const struct key_view *view, struct key_span range, struct slice key)
{
    return is_selected(view, key) && key_layout_is_within(&get_story(view)->layout, range, key);
}

/* The highest revision that was claimed at this sort key, or zero. */
static uint64_t find_frontier(const struct key_view *view, struct slice sort_key)
{
    uint64_t revision = 0;
    VECTOR_FOREACH (claim, &view->claims) {
        if (key_span_contains(claim->range, sort_key)) {
            revision = MAX(revision, claim->revision);
        }
    }
    return revision;
}

static uint64_t find_key_frontier(const struct key_view *view, struct slice key)
{
    struct unit_hash storage;
    return find_frontier(view, key_layout_get_locator(&get_story(view)->layout, key, &storage));
}

static const struct key_story *find_key(const struct key_view *view, struct slice key)
{
    const struct keyspace_story *story = get_story(view);
    size_t place = keyspace_story_find(story, key);
    REQUIRE(view, key, place < story->keys.count && is_selected(view, key), "%s",
            "was sent, but is not selected or was never written");
    return &story->keys.items[place];
}

/* ---- Changes ---- */

static bool is_before_start(const struct key_view *view, const struct key_change *change)
{
    const Flotilla__V1__Selection *selection = view->selection;
    switch (selection->start_case) {
    case START(AFTER_REVISION):
        return change->revision <= selection->after_revision;
    case START(SINCE_TIME_MS):
        return change->time_ms < selection->since_time_ms || get_story(view)->times.is_broken;
    default:
        return false;
    }
}

/* For a key that no position covers yet: leaves out what the selection's start does. */
static void pass_start(struct key_view *view, const struct key_story *key, uint64_t revision)
{
    struct key_progress *progress = get_progress(view, key);
    while (!progress->is_held && progress->next < key->changes.count &&
           key->changes.items[progress->next].revision <= revision &&
           is_before_start(view, &key->changes.items[progress->next])) {
        progress->next++;
    }
}

/* Either may be NULL, for no such key. */
static bool is_same_version(const Flotilla__V1__KeyVersion *sent, const struct key_change *made)
{
    if (made == NULL || made->version == 0 || sent == NULL) {
        return (made == NULL || made->version == 0) && sent == NULL;
    }
    return sent->version == made->version && sent->mod_revision == made->revision &&
           sent->create_revision == made->create_revision && sent->lease == made->lease &&
           slice_equal(slice_from_field(sent->value), made->value);
}

static void take_change(struct key_view *view, const Flotilla__V1__Change *change)
{
    const struct key_story *key = find_key(view, slice_from_field(change->key));
    uint64_t frontier = find_key_frontier(view, key->key);
    Flotilla__V1__Selection__StartCase start = view->selection->start_case;
    REQUIRE(view, key->key, change->revision > frontier,
            "revision %" PRIu64 " came after a position at %" PRIu64, change->revision, frontier);
    if (frontier == 0) {
        REQUIRE(view, key->key, start == START(AFTER_REVISION) || start == START(SINCE_TIME_MS),
                "revision %" PRIu64 " came before the first position", change->revision);
        pass_start(view, key, change->revision - 1);
    }
    struct key_progress *progress = get_progress(view, key);
    REQUIRE(view, key->key, progress->next < key->changes.count,
            "revision %" PRIu64 " came twice, or was never applied", change->revision);
    const struct key_change *due = &key->changes.items[progress->next];
    REQUIRE(view, key->key, change->revision == due->revision,
            "revision %" PRIu64 " came where %" PRIu64 " was due", change->revision, due->revision);
    bool has_previous = view->selection->previous_values && progress->next > 0;
    REQUIRE(view, key->key,
            is_same_version(change->current, due) && change->time_ms == due->time_ms &&
                is_same_version(change->previous, has_previous ? due - 1 : NULL),
            "revision %" PRIu64 " is not as it was applied", change->revision);
    REQUIRE(view, key->key, start != START(AFTER_REVISION) || !is_before_start(view, due),
            "revision %" PRIu64 " is from before the start", change->revision);
    *progress = (struct key_progress){progress->next + 1, true, due->version ? due->revision : 0};
}

/* ---- Positions ---- */

/* Starts a key at a cut, which must hold all that had been applied when it was asked for. */
static struct key_progress *start_at(struct key_view *view, const struct key_story *key,
                                     uint64_t revision)
{
    struct key_progress *progress = get_progress(view, key);
    for (; progress->next < key->changes.count; progress->next++) {
        const struct key_change *change = &key->changes.items[progress->next];
        if (change->revision > revision) {
            REQUIRE(view, key->key, change->serial >= view->start_serial,
                    "it starts at revision %" PRIu64 ", but %" PRIu64 " had been applied", revision,
                    change->revision);
            break;
        }
    }
    return progress;
}

static void add_claim(struct key_view *view, struct claim claim)
{
    VECTOR_FOREACH (known, &view->claims) {
        if (slice_equal(known->range.start, claim.range.start) &&
            slice_equal(known->range.end, claim.range.end)) {
            known->revision = MAX(known->revision, claim.revision);
            return;
        }
    }
    VECTOR_PUSH(&view->claims, claim);
}

static void take_claim(struct key_view *view, struct claim claim)
{
    VECTOR_FOREACH (key, &get_story(view)->keys) {
        if (!is_within(view, claim.range, key->key)) {
            continue;
        }
        if (find_key_frontier(view, key->key) == 0) {
            REQUIRE(view, key->key, view->selection->start_case != START(CONTENTS), "%s",
                    "a position came before the contents");
            if (view->selection->start_case == FLOTILLA__V1__SELECTION__START__NOT_SET) {
                start_at(view, key, claim.revision);
            }
            pass_start(view, key, claim.revision);
        }
        size_t next = get_progress(view, key)->next;
        REQUIRE(view, key->key,
                next == key->changes.count || key->changes.items[next].revision > claim.revision,
                "a position at %" PRIu64 " is ahead of revision %" PRIu64 ", which was not sent",
                claim.revision, key->changes.items[next].revision);
    }
    add_claim(view, claim);
}

void key_view_take_changes(struct key_view *view, Flotilla__V1__Change *const *changes,
                           size_t count, struct claim claim)
{
    /* A start from now may show first in its first change. */
    if (count > 0 && view->selection->start_case == FLOTILLA__V1__SELECTION__START__NOT_SET &&
        find_key_frontier(view, slice_from_field(changes[0]->key)) == 0) {
        take_claim(view, (struct claim){claim.range, changes[0]->revision - 1});
    }
    for (size_t i = 0; i < count; i++) {
        struct slice key = slice_from_field(changes[i]->key);
        REQUIRE(view, key,
                changes[i]->revision <= claim.revision && is_within(view, claim.range, key),
                "revision %" PRIu64 " is not covered by its position", changes[i]->revision);
        take_change(view, changes[i]);
        view->sim->situations[SITUATION_FEED_TRANSACTION] +=
            i > 0 && changes[i]->revision == changes[i - 1]->revision;
    }
    take_claim(view, claim);
}

void key_view_take_contents(struct key_view *view, Flotilla__V1__Change *const *keys, size_t count,
                            struct claim cut)
{
    size_t held_count = 0;
    VECTOR_FOREACH (key, &get_story(view)->keys) {
        if (!is_within(view, cut.range, key->key)) {
            continue;
        }
        REQUIRE(view, key->key, find_key_frontier(view, key->key) == 0,
                "contents at %" PRIu64 " came after a position", cut.revision);
        struct key_progress *progress = start_at(view, key, cut.revision);
        const struct key_change *last =
            progress->next > 0 ? &key->changes.items[progress->next - 1] : NULL;
        const Flotilla__V1__KeyVersion *sent = NULL;
        for (size_t i = 0; i < count; i++) {
            sent = slice_equal(slice_from_field(keys[i]->key), key->key) ? keys[i]->current : sent;
        }
        REQUIRE(view, key->key, is_same_version(sent, last),
                "the contents at %" PRIu64 " are not as they were", cut.revision);
        progress->is_held = true;
        progress->held_revision = sent != NULL ? sent->mod_revision : 0;
        held_count += sent != NULL;
    }
    SIM_REQUIRE(held_count == count, "selection %" PRIu64 ": contents have keys too many",
                view->selection->id);
    add_claim(view, cut);
}

/* ---- Ends ---- */

static bool needs_revision(const struct key_view *view, struct slice sort_key, uint64_t revision)
{
    uint64_t frontier = find_frontier(view, sort_key);
    if (frontier == 0 && view->selection->start_case == START(AFTER_REVISION)) {
        return view->selection->after_revision < revision;
    }
    return frontier > 0 ? frontier < revision : view->selection->start_case == START(SINCE_TIME_MS);
}

/* The frontier changes only at the bounds of claims. */
static bool needs_revision_in(const struct key_view *view, struct key_span range, uint64_t revision)
{
    bool needs = needs_revision(view, range.start, revision);
    VECTOR_FOREACH (claim, &view->claims) {
        const struct slice bounds[] = {claim->range.start, claim->range.end};
        for (size_t i = 0; i < COUNT_OF(bounds); i++) {
            needs = needs || (key_span_contains(range, bounds[i]) &&
                              needs_revision(view, bounds[i], revision));
        }
    }
    return needs;
}

/* The node finds "now" before it sends a position, so a change since the request may be owed. */
static bool may_have_lost_start(const struct key_view *view, const struct tenure *tenure,
                                uint64_t lost_revision)
{
    if (view->selection->start_case != FLOTILLA__V1__SELECTION__START__NOT_SET ||
        view->has_caught_up) {
        return false;
    }
    const struct keyspace_story *story = get_story(view);
    VECTOR_FOREACH (key, &story->keys) {
        if (!key_layout_is_within(&story->layout, tenure->range, key->key) ||
            find_key_frontier(view, key->key) > 0) {
            continue;
        }
        VECTOR_FOREACH (change, &key->changes) {
            if (change->serial >= view->start_serial && change->revision <= lost_revision) {
                return true;
            }
        }
    }
    return false;
}

bool key_view_lacks_history(const struct key_view *view)
{
    VECTOR_FOREACH (tenure, &get_story(view)->tenures) {
        bool is_removed = view->sim->census.groups.items[tenure->group_id].removed;
        uint64_t lost =
            is_removed ? tenure->last_revision : MIN(tenure->lost_revision, tenure->last_revision);
        if ((is_removed || lost > tenure->first_revision) &&
            (needs_revision_in(view, tenure->range, lost) ||
             may_have_lost_start(view, tenure, lost))) {
            return true;
        }
    }
    return false;
}

uint64_t key_view_find_debt_us(struct key_view *view)
{
    uint64_t debt_us = UINT64_MAX;
    VECTOR_FOREACH (key, &get_story(view)->keys) {
        size_t next = get_progress(view, key)->next;
        if (next < key->changes.count && is_selected(view, key->key) &&
            find_key_frontier(view, key->key) > 0) {
            debt_us = MIN(debt_us, key->changes.items[next].applied_us);
        }
    }
    return debt_us;
}

bool key_view_selects_nothing(const struct key_view *view)
{
    VECTOR_FOREACH (key, &get_story(view)->keys) {
        if (is_selected(view, key->key)) {
            return false;
        }
    }
    return true;
}

static bool is_before_birth(const struct key_view *view, const struct tenure *child)
{
    struct slice boundary = child->range.start;
    uint64_t frontier = find_frontier(view, boundary);
    VECTOR_FOREACH (claim, &view->claims) {
        if (claim->revision == frontier && frontier <= child->first_revision &&
            key_span_contains(claim->range, boundary) &&
            !slice_equal(claim->range.start, boundary)) {
            return true;
        }
    }
    return false;
}

bool key_view_is_before_split(const struct key_view *view)
{
    VECTOR_FOREACH (tenure, &get_story(view)->tenures) {
        if (tenure_get_parent_id(view->sim, tenure) != 0 &&
            tenure->last_revision > tenure->first_revision && is_before_birth(view, tenure)) {
            return true;
        }
    }
    return false;
}

bool key_view_is_placed(const struct key_view *view)
{
    VECTOR_FOREACH (key, &get_story(view)->keys) {
        if (is_selected(view, key->key) && find_key_frontier(view, key->key) == 0) {
            return false;
        }
    }
    return true;
}

void key_view_require_equal(struct key_view *view)
{
    VECTOR_FOREACH (key, &get_story(view)->keys) {
        const struct key_progress *progress = get_progress(view, key);
        bool has_all =
            view->selection->start_case == START(CONTENTS) && is_selected(view, key->key);
        if (progress->is_held || has_all) {
            uint64_t revision = owners_read_revision(view->sim, view->keyspace_id, key->key);
            REQUIRE(view, key->key, progress->held_revision == revision,
                    "the rebuilt state has revision %" PRIu64 ", and the shard %" PRIu64,
                    progress->held_revision, revision);
        }
    }
}
