/* Checks a selection's fields against each other and against their bounds. */
#include "groups/routing/feed/selection_checks.h"

#include "base/message.h"
#include "groups/common/limits.h"
#include "groups/machines/catalog/catalog.h"

enum {
    MIN_INTERVAL_MS = 100,
    MAX_INTERVAL_MS = 60 * 1000,
    MIN_REFRESH_INTERVAL_MS = 1000,
    MAX_REFRESH_INTERVAL_MS = 60 * 60 * 1000,
    MAX_POSITIONS = 65536,
};

static bool check_target(const Flotilla__V1__Selection *asked, struct status *status)
{
    switch (asked->target_case) {
    case SELECTION_TARGET(GROUP):
        return catalog_check_group_name(asked->group, status);
    case SELECTION_TARGET(GROUP_PREFIX):
        return strlen(asked->group_prefix) <= LIMIT_NAME_BYTES ||
               status_fail(status, REASON_INVALID_ARGUMENT,
                           "the group prefix is longer than a name; use at most %d bytes",
                           LIMIT_NAME_BYTES);
    case SELECTION_TARGET(KEYSPACE):
        return asked->keyspace[0] == '\0' ||
               catalog_check_name("keyspace", asked->keyspace, status);
    default:
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the selection names nothing; set group, group_prefix or keyspace");
    }
}

static bool check_options(const Flotilla__V1__Selection *asked, struct status *status)
{
    if (asked->target_case != SELECTION_TARGET(KEYSPACE) &&
        (asked->key_prefix.len > 0 || asked->previous_values ||
         asked->start_case == SELECTION_START(AFTER_REVISION))) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "key_prefix, previous_values and after_revision are for keyspaces only");
    }
    if (asked->target_case != SELECTION_TARGET(GROUP) &&
        asked->start_case == SELECTION_START(FROM_OFFSET)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "from_offset is for one log group only");
    }
    return asked->key_prefix.len <= LIMIT_KEY_BYTES ||
           status_fail(status, REASON_TOO_LARGE, "the key prefix has %zu bytes; use at most %d",
                       asked->key_prefix.len, LIMIT_KEY_BYTES);
}

static bool check_interval(const char *name, uint32_t interval_ms, uint32_t min_ms, uint32_t max_ms,
                           struct status *status)
{
    return interval_ms == 0 || (interval_ms >= min_ms && interval_ms <= max_ms) ||
           status_fail(status, REASON_INVALID_ARGUMENT, "%s is %u; use %u to %u, or zero", name,
                       interval_ms, min_ms, max_ms);
}

static struct start read_start(const Flotilla__V1__Selection *asked)
{
    switch (asked->start_case) {
    case SELECTION_START(CONTENTS):
        return (struct start){.kind = asked->contents ? START_CONTENTS : START_NOW};
    case SELECTION_START(SINCE_TIME_MS):
        /* To a shard, zero would mean now. */
        return (struct start){.kind = START_TIME, .value = MAX(asked->since_time_ms, 1)};
    case SELECTION_START(FROM_OFFSET):
        return (struct start){.kind = START_MARK, .value = asked->from_offset};
    case SELECTION_START(AFTER_REVISION):
        return (struct start){.kind = START_MARK, .value = asked->after_revision};
    default:
        return (struct start){.kind = START_NOW};
    }
}

static bool read_cursor(const Flotilla__V1__Selection *asked, struct start *start,
                        struct arena *arena, struct status *status)
{
    if (asked->n_cursor > MAX_POSITIONS) {
        return status_fail(status, REASON_TOO_LARGE,
                           "the cursor has %zu positions; keep only the latest of each part, and "
                           "at most %d",
                           asked->n_cursor, MAX_POSITIONS);
    }
    struct bookmark *bookmarks = ARENA_ARRAY(arena, struct bookmark, asked->n_cursor);
    for (size_t i = 0; i < asked->n_cursor; i++) {
        if (!bookmark_decode(slice_from_field(asked->cursor[i]), &bookmarks[i], status)) {
            return false;
        }
    }
    start->bookmarks = bookmarks;
    start->bookmark_count = asked->n_cursor;
    return true;
}

bool selection_check(const Flotilla__V1__Selection *asked, struct start *start, struct arena *arena,
                     struct status *status)
{
    *start = read_start(asked);
    return check_target(asked, status) && check_options(asked, status) &&
           check_interval("interval_ms", asked->interval_ms, MIN_INTERVAL_MS, MAX_INTERVAL_MS,
                          status) &&
           check_interval("refresh_interval_ms", asked->refresh_interval_ms,
                          MIN_REFRESH_INTERVAL_MS, MAX_REFRESH_INTERVAL_MS, status) &&
           read_cursor(asked, start, arena, status);
}
