/* Judges which sources a selection takes in, and why it ends. */
#include "tests/sim/checks/selection_view.h"

#include <inttypes.h>

#include "tests/sim/sim.h"

#define TARGET(name) FLOTILLA__V1__SELECTION__TARGET_##name

struct selection_view selection_view_copy(const struct selection_view *view,
                                          const Flotilla__V1__Selection *selection)
{
    struct selection_view copy = {.sim = view->sim,
                                  .selection = selection,
                                  .sent_source_count = view->sent_source_count,
                                  .first_placed = view->first_placed,
                                  .placed_source_count = view->placed_source_count};
    VECTOR_FOREACH (source, &view->sources) {
        struct source_view *own = ALLOC(struct source_view);
        *own = source_view_copy(*source, selection);
        VECTOR_PUSH(&copy.sources, own);
    }
    return copy;
}

void selection_view_free(struct selection_view *view)
{
    VECTOR_FOREACH (source, &view->sources) {
        source_view_free(*source);
        free(*source);
    }
    VECTOR_FREE(&view->sources);
}

void selection_view_begin(struct selection_view *view)
{
    view->was_sent_before = view->sent_source_count > 0;
    view->sent_us = view->sim->now_us;
    view->sent_serial = chronicle_get_serial(view->sim);
    view->sent_source_count = view->sim->sources.all.count;
    VECTOR_FOREACH (source, &view->sources) {
        (*source)->handshake = NULL;
    }
}

static bool is_prefix(const struct selection_view *view)
{
    return view->selection->target_case == TARGET(GROUP_PREFIX);
}

static bool selects(const struct selection_view *view, const struct known_source *source)
{
    const char *name = view->selection->group; /* The other targets share its place. */
    if (source->is_keyspace != (view->selection->target_case == TARGET(KEYSPACE))) {
        return false;
    }
    return is_prefix(view) ? strncmp(source->name, name, strlen(name)) == 0
                           : strcmp(source->name, name[0] != '\0' ? name : "default") == 0;
}

static struct source_view *find_source(const struct selection_view *view,
                                       const struct known_source *source)
{
    VECTOR_FOREACH (known, &view->sources) {
        if ((*known)->source == source) {
            return *known;
        }
    }
    return NULL;
}

struct source_view *selection_view_take_source(struct selection_view *view,
                                               const Flotilla__V1__Handshake *handshake)
{
    const struct known_source *source = sources_find(
        &view->sim->sources, handshake->kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE,
        handshake->name, slice_from_field(handshake->identity));
    SIM_REQUIRE(source != NULL && selects(view, source),
                "selection %" PRIu64
                " got %s, which it does not name or which has another identity",
                view->selection->id, handshake->name);
    struct source_view *found = find_source(view, source);
    if (found == NULL) {
        found = ALLOC(struct source_view);
        *found = source_view_make(view->sim, source, view->selection);
        VECTOR_PUSH(&view->sources, found);
    }
    SIM_REQUIRE(found->handshake == NULL, "selection %" PRIu64 " got %s twice on one stream",
                view->selection->id, handshake->name);
    source_view_begin(found, view->sent_serial, view->sent_us);
    if (is_prefix(view)) {
        bool is_new = source->number >= view->sent_source_count;
        found->log.may_start_at_oldest = is_new || view->was_sent_before;
        found->log.must_start_at_oldest =
            view->first_placed != NULL && source->number >= view->placed_source_count;
        view->sim->situations[SITUATION_FEED_LATER_GROUP] += is_new;
    }
    return found;
}

void selection_view_take_position(struct selection_view *view, const struct source_view *source)
{
    if (view->first_placed == NULL) {
        view->first_placed = source->source;
        view->placed_source_count = view->sim->sources.all.count;
    }
    SIM_REQUIRE(is_prefix(view) || view->first_placed == source->source,
                "selection %" PRIu64 " went on with another %s than its cursor's",
                view->selection->id, source->source->name);
}

static bool has_lost_lineage(const struct selection_view *view, const Flotilla__V1__Error *error)
{
    bool has = strcmp(error->reason, "LINEAGE_MISMATCH") == 0 && view->first_placed != NULL &&
               !is_prefix(view) && source_is_deleted(view->sim, view->first_placed);
    view->sim->situations[SITUATION_FEED_OTHER_LINEAGE] += has;
    return has;
}

/* Whether one source has had its name all the time since it was sent. */
static bool has_lasting_source(const struct selection_view *view)
{
    VECTOR_FOREACH (source, &view->sim->sources.all) {
        if (selects(view, *source) && (*source)->number < view->sent_source_count &&
            !source_is_deleted(view->sim, *source)) {
            return true;
        }
    }
    return false;
}

/* A node whose catalog is behind takes the name for that of an earlier source. */
static bool has_found_deleted_namesake(const struct selection_view *view,
                                       const Flotilla__V1__Error *error)
{
    VECTOR_FOREACH (source, &view->sim->sources.all) {
        if (selects(view, *source) && source_is_deleted(view->sim, *source)) {
            return strstr(error->message, "has been deleted") != NULL;
        }
    }
    return false;
}

void selection_view_take_refusal(struct selection_view *view, const Flotilla__V1__Error *error)
{
    bool is_missing = strcmp(error->reason, "NOT_FOUND") == 0 && !is_prefix(view) &&
                      (!has_lasting_source(view) || has_found_deleted_namesake(view, error));
    SIM_REQUIRE(is_missing || has_lost_lineage(view, error),
                "selection %" PRIu64 " was refused with %s: %s", view->selection->id, error->reason,
                error->message);
    view->has_ended = true;
}

void selection_view_take_end(struct selection_view *view, struct source_view *source,
                             const Flotilla__V1__Error *error)
{
    if (error == NULL || !has_lost_lineage(view, error)) {
        source_view_take_end(source, error);
    }
    source->has_ended = true;
    view->has_ended = !is_prefix(view);
}

const char *selection_view_find_lack(struct selection_view *view, const char **name)
{
    *name = view->selection->group;
    bool is_served = is_prefix(view);
    VECTOR_FOREACH (place, &view->sim->sources.all) {
        const struct known_source *source = *place;
        struct source_view *told = find_source(view, source);
        const char *lack = NULL;
        if (told != NULL && told->handshake != NULL) {
            is_served = true;
            lack = told->has_ended ? NULL : source_view_find_lack(told);
        } else if (selects(view, source) && !source_is_deleted(view->sim, source)) {
            lack = "a handshake";
        }
        if (lack != NULL && !view->has_ended) {
            *name = source->name;
            return lack;
        }
    }
    return is_served || view->has_ended ? NULL : "a refusal";
}
