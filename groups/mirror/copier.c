/* Surveys the originals, keeps a lane for each, and lets the lanes take turns at calling. */
#include "groups/mirror/lane.h"

enum {
    DEFAULT_SURVEY_INTERVAL_MS = 2000,
    MIN_SURVEY_PAUSE_MS = 50,
    /* With its progress, a copy stays below the 4 MiB of a request. */
    DEFAULT_COPY_BYTES = 3 * MIB,
    MAX_QUEUED_BYTES = 32 * MIB,
};

struct copier {
    struct lane_commons commons;
    struct lane *lanes; /* By name. */
    struct lane *next_lane;
    struct status refusal; /* Of the survey, for good. */

    uint64_t surveyed_ms;
    bool has_surveyed;  /* To the end. */
    char *survey_after; /* NULL unless a survey has another page. */

    struct copier_call call;
    struct lane *caller; /* NULL for a survey. */
    struct arena call_arena;
};

static void take_refusal(void *context, uint64_t selection_id, const Flotilla__V1__Error *error)
{
    const struct copier *copier = context;
    for (struct lane *lane = copier->lanes; lane != NULL; lane = lane->hh.next) {
        if (lane->selection_id == selection_id) {
            lane_take_feed_error(lane, error);
        }
    }
}

struct copier *copier_create(const struct copier_options *options)
{
    struct copier *copier = ALLOC(struct copier);
    struct copier_options *own = &copier->commons.options;
    *own = *options;
    own->max_copy_bytes = own->max_copy_bytes != 0 ? own->max_copy_bytes : DEFAULT_COPY_BYTES;
    if (own->survey_interval_ms == 0) {
        own->survey_interval_ms = DEFAULT_SURVEY_INTERVAL_MS;
    }
    struct feed_subscriber_options following = {.context = copier, .on_refusal = take_refusal};
    lane_set_callbacks(&following);
    copier->commons.subscriber = feed_subscriber_create(&following);
    return copier;
}

void copier_destroy(struct copier *copier)
{
    feed_subscriber_destroy(copier->commons.subscriber);
    struct lane *lane = copier->lanes;
    HASH_CLEAR(hh, copier->lanes);
    while (lane != NULL) {
        struct lane *next = lane->hh.next;
        lane_destroy(lane);
        lane = next;
    }
    free(copier->survey_after);
    arena_free(&copier->call_arena);
    free(copier);
}

struct feed_subscriber *copier_get_subscriber(const struct copier *copier)
{
    return copier->commons.subscriber;
}

bool copier_has_room(const struct copier *copier)
{
    return copier->commons.queued_bytes < MAX_QUEUED_BYTES;
}

/* ---- Surveys ---- */

static uint64_t get_survey_due_ms(const struct copier *copier)
{
    const struct lane_commons *commons = &copier->commons;
    bool is_keyspace = commons->options.kind != FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG;
    if (!status_is_ok(&copier->refusal) || (is_keyspace && copier->lanes != NULL)) {
        return UINT64_MAX;
    }
    if (commons->survey_count == 0 || copier->survey_after != NULL) {
        return 0;
    }
    return copier->surveyed_ms +
           (commons->wants_survey ? MIN_SURVEY_PAUSE_MS : commons->options.survey_interval_ms);
}

static struct copier_call build_survey(struct copier *copier)
{
    const struct copier_options *options = &copier->commons.options;
    Flotilla__V1__ListSourcesRequest *request =
        message_create(&flotilla__v1__list_sources_request__descriptor, &copier->call_arena);
    request->kind = options->kind;
    request->name = (char *)options->name;
    request->is_prefix = options->is_prefix;
    request->current = options->surveys_are_current;
    if (copier->survey_after != NULL) {
        request->after_name = copier->survey_after;
    } else {
        copier->commons.survey_count++;
        copier->commons.wants_survey = false;
    }
    return (struct copier_call){COPIER_LIST_SOURCES, &request->base};
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Within one cluster, a prefix may take in the copier's own mirrors. */
static bool is_selected(const struct copier_options *options,
                        const Flotilla__V1__ListedSource *listed)
{
    bool may_be_own = listed->source->mirror && strcmp(options->name, options->mirror_name) != 0 &&
                      starts_with(options->mirror_name, options->name) &&
                      starts_with(listed->name, options->mirror_name);
    return !options->is_prefix || (starts_with(listed->name, options->name) && !may_be_own);
}

static void forget_lane(struct copier *copier, struct lane *lane)
{
    HASH_DEL(copier->lanes, lane);
    copier->next_lane = NULL;
    lane_destroy(lane);
}

static void take_listed(struct copier *copier, const Flotilla__V1__ListedSource *listed)
{
    struct lane *lane = NULL;
    HASH_FIND_STR(copier->lanes, listed->name, lane);
    bool is_known = lane != NULL && slice_equal(buffer_slice(&lane->listed_identity),
                                                slice_from_field(listed->source->identity));
    if (lane != NULL && !is_known && lane->state == LANE_ENDED &&
        copier->commons.options.is_prefix) {
        forget_lane(copier, lane);
        lane = NULL;
    }
    if (lane == NULL) {
        lane = lane_create(&copier->commons, listed);
        HASH_ADD_STR(copier->lanes, name, lane);
    } else if (lane->state == LANE_COPYING && listed->extent != NULL &&
               slice_equal(slice_from_field(listed->source->identity),
                           slice_from_field(lane->original->identity))) {
        lane_log_take_survey(lane, listed->extent);
    }
    lane->listed_survey = copier->commons.survey_count;
}

/* Or groups that come and go under a prefix would use ever more memory. */
static void forget_deleted_groups(struct copier *copier)
{
    for (struct lane *lane = copier->lanes, *next; lane != NULL; lane = next) {
        next = lane->hh.next;
        if (lane->state == LANE_ENDED && lane->listed_survey != copier->commons.survey_count) {
            forget_lane(copier, lane);
        }
    }
}

static void take_survey(struct copier *copier, const struct status *status,
                        const Flotilla__V1__ListSourcesResponse *page)
{
    const struct copier_options *options = &copier->commons.options;
    copier->surveyed_ms = options->now_ms(options->context);
    free(copier->survey_after);
    copier->survey_after = NULL;
    if (status_is_ok(status)) {
        for (size_t i = 0; i < page->n_sources; i++) {
            if (page->sources[i]->source != NULL && is_selected(options, page->sources[i])) {
                take_listed(copier, page->sources[i]);
            }
        }
        copier->has_surveyed |= !page->more;
        if (page->more && page->n_sources > 0) {
            copier->survey_after = alloc_string(page->sources[page->n_sources - 1]->name);
        } else if (options->is_prefix) {
            forget_deleted_groups(copier);
        }
    } else if (reason_is_hopeless(status->reason) || status->reason == REASON_NOT_FOUND) {
        copier->refusal = *status;
    } else {
        options->tell(options->context, COPIER_RETRIES, options->name, status);
    }
}

/* ---- Calls ---- */

static bool find_lane_call(struct copier *copier, uint64_t *due_ms)
{
    for (size_t left = HASH_COUNT(copier->lanes); left > 0; left--) {
        struct lane *lane = copier->next_lane != NULL ? copier->next_lane : copier->lanes;
        copier->next_lane = lane->hh.next;
        if (lane_next_call(lane, &copier->call, due_ms, &copier->call_arena)) {
            copier->caller = lane;
            return true;
        }
    }
    return false;
}

bool copier_next_call(struct copier *copier, struct copier_call *call, uint64_t *due_ms)
{
    const struct copier_options *options = &copier->commons.options;
    arena_reset(&copier->call_arena);
    *due_ms = get_survey_due_ms(copier);
    /* Surveys go first, or busy lanes would keep new groups out. */
    if (*due_ms <= options->now_ms(options->context)) {
        copier->call = build_survey(copier);
        copier->caller = NULL;
    } else if (!find_lane_call(copier, due_ms)) {
        return false;
    }
    *call = copier->call;
    return true;
}

void copier_finish_call(struct copier *copier, const struct status *status, const void *response)
{
    if (copier->caller != NULL) {
        lane_finish_call(copier->caller, &copier->call, status, response);
    } else {
        take_survey(copier, status, response);
    }
}

/* ---- Looking ---- */

struct copier_report copier_report(const struct copier *copier)
{
    struct copier_report report = {.row_count = copier->commons.row_count};
    for (const struct lane *lane = copier->lanes; lane != NULL; lane = lane->hh.next) {
        uint64_t time_ms = lane_is_log(lane) && !lane->log.whole ? 0 : lane->time_ms;
        if (lane->state != LANE_ENDED && (report.mirror_count++ == 0 || time_ms < report.time_ms)) {
            report.slowest = lane->name;
            report.time_ms = time_ms;
        }
    }
    return report;
}

bool copier_is_current(const struct copier *copier)
{
    for (const struct lane *lane = copier->lanes; lane != NULL; lane = lane->hh.next) {
        if (!lane_is_current(lane)) {
            return false;
        }
    }
    return copier->has_surveyed;
}

const struct status *copier_get_ending(const struct copier *copier)
{
    if (!status_is_ok(&copier->refusal)) {
        return &copier->refusal;
    }
    /* A prefix may yet get new groups, but those are for whoever has taken the others over. */
    const struct status *ending = NULL;
    for (const struct lane *lane = copier->lanes; lane != NULL; lane = lane->hh.next) {
        if (lane->state != LANE_ENDED) {
            return NULL;
        }
        if (!copier->commons.options.is_prefix ||
            lane->ending.reason == REASON_PRECONDITION_FAILED) {
            ending = &lane->ending;
        }
    }
    return ending;
}
