/* The way from one original to its mirror. Only this folder includes it.
 *
 *   introducing   follows the original only to hear its handshake and its shards
 *   opening       makes or claims the mirror, and learns its progress
 *   copying       follows from that cursor, and turns batches into a queue of copies
 *
 * After any failure it drops the queue and opens again, so only the mirror's word counts. */
#pragma once

#include "base/containers.h"
#include "base/vector.h"
#include "groups/mirror/copier.h"

/* One request that waits to be sent, or for its outcome. */
struct copy {
    TAILQ_ENTRY(copy) link;
    struct arena arena;
    union {
        Flotilla__V1__CopyRecordsRequest log;
        Flotilla__V1__CopyChangesRequest keys;
    };
    VECTOR(void *) rows;
    size_t bytes;
    size_t time_step_count;
    bool takes_rows;
    bool ends_inside_proposal;
    uint64_t time_ms; /* Unless zero, the lane's once this is stored. */
};

/* A log's mirror, as it will be when the queue is empty. */
struct lane_log {
    uint64_t copy_count; /* Of those that are confirmed. */
    uint64_t oldest_offset;
    uint64_t end_offset;
    bool whole;
    uint8_t index_hash[FEED_HASH_BYTES];
    uint32_t index_length;
    uint64_t checkpoint_offset;
    struct buffer checkpoint_hash;

    struct arena index_arena;
    VECTOR(Flotilla__V1__Index *) index; /* The original's: a full one, and its deltas. */

    /* The checkpoint that is on its way: from the feed, or fetched page by page. */
    struct sha256 *hashing; /* NULL if there is none. */
    uint64_t upload;
    uint64_t upload_offset;
    uint64_t piece_count;
    bool fetching;
    struct buffer fetched_hash; /* As surveyed: a read by name could meet another group. */
    struct buffer page_token;

    Flotilla__V1__LogExtent surveyed; /* Without its checkpoint. */
    bool survey_was_late;             /* See lane.awaited_survey. */
};

/* What it knows of an etcd tenant's users and roles, since the opening. */
struct lane_users {
    uint64_t due_ms; /* Of the next look. */
    bool has_looked;
    bool was_denied;
    Flotilla__V1__EtcdAuth *unsent; /* For the next update, or NULL. */
    uint64_t revision;              /* These three are of the last that were read. */
    bool enabled;
    bool closed;
};

/* What the lanes of one copier share. */
struct lane_commons {
    struct copier_options options;
    struct feed_subscriber *subscriber;
    uint64_t last_selection_id;
    size_t queued_bytes;
    uint64_t row_count;
    uint64_t survey_count; /* That have begun. */
    bool wants_survey;
};

struct lane {
    UT_hash_handle hh;
    struct lane_commons *commons;
    char *name;
    char *mirror_name;
    Flotilla__V1__Retention retention;
    bool etcd;
    struct buffer listed_identity; /* When the lane was made. */
    uint64_t listed_survey;        /* The last that had its name. */

    enum { LANE_INTRODUCING, LANE_OPENING, LANE_COPYING, LANE_ENDED } state;
    struct status ending;
    uint64_t due_ms; /* It does nothing before this. */
    unsigned setback_count;
    bool was_refused; /* The last setback was an unmet condition. */
    bool recopies;    /* The stored cursor is of no use. */

    uint64_t selection_id; /* Zero if it follows nothing. */
    Flotilla__V1__Handshake *original;
    Flotilla__V1__ShardIndex *shards;
    Flotilla__V1__MirrorHandle handle; /* Its copier is zero until the first opening. */
    uint64_t update_due_ms;            /* UINT64_MAX if the mirror has all of those two. */
    bool has_caught_up;                /* Since the opening. */
    bool is_complete;                  /* The feed has ended. */
    bool seals;                        /* And once the queue is empty, nothing is missing. */
    /* Unless zero, the first survey to begin after the log was caught up, or had ended. */
    uint64_t awaited_survey;

    TAILQ_HEAD(copy_queue, copy) queue;
    struct feed_cursor cursor; /* Covers what is queued. */
    uint64_t time_ms;          /* See copier_report. */

    struct lane_log log;
    struct lane_users users;
    uint64_t run; /* Of a keyspace: the latest, and the last key of its cut so far. */
    struct buffer cut_key;
};

static inline bool lane_is_log(const struct lane *lane)
{
    return lane->commons->options.kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_LOG;
}

static inline uint64_t lane_get_now_ms(const struct lane *lane)
{
    return lane->commons->options.now_ms(lane->commons->options.context);
}

/* No later attempt would fare better. */
static inline bool reason_is_hopeless(enum reason reason)
{
    return reason == REASON_INVALID_ARGUMENT || reason == REASON_TOO_LARGE ||
           reason == REASON_VERSION_UNSUPPORTED || reason == REASON_UNAUTHENTICATED ||
           reason == REASON_PERMISSION_DENIED;
}

/* ---- lane.c ---- */

struct lane *lane_create(struct lane_commons *commons, const Flotilla__V1__ListedSource *listed);
void lane_destroy(struct lane *lane);

/* The feed's callbacks, but for refusals. */
void lane_set_callbacks(struct feed_subscriber_options *options);
void lane_take_feed_error(struct lane *lane, const Flotilla__V1__Error *error);

/* As for the copier. The request is in `arena`, or in the queue. `*due_ms` is only ever lowered. */
bool lane_next_call(struct lane *lane, struct copier_call *call, uint64_t *due_ms,
                    struct arena *arena);
void lane_finish_call(struct lane *lane, const struct copier_call *call,
                      const struct status *status, const void *response);

bool lane_is_current(const struct lane *lane);

/* ---- lane_queue.c ---- */

struct copy *lane_add_copy(struct lane *lane);
void lane_add_row(struct lane *lane, struct copy *copy, void *row, size_t bytes);
void lane_count_bytes(struct lane *lane, struct copy *copy, size_t bytes);
bool lane_has_room(const struct lane *lane, const struct copy *copy, size_t bytes);
/* Completes the first copy's request. It stays in the queue, and takes no more rows. */
struct copier_call lane_prepare_copy(struct lane *lane);
void lane_remove_copy(struct lane *lane);
void lane_clear_queue(struct lane *lane);

static inline ProtobufCBinaryData copy_keep(struct copy *copy, ProtobufCBinaryData bytes)
{
    return slice_to_field(arena_copy(&copy->arena, slice_from_field(bytes)));
}

/* ---- lane_keys.c ---- */

void lane_keys_take_batch(struct lane *lane, const struct feed_batch *batch);

/* ---- lane_users.c ---- */

void lane_users_reset(struct lane *lane);
struct copier_call lane_users_ask(const struct lane *lane, struct arena *arena);
void lane_users_take(struct lane *lane, const struct status *status, const void *response);

/* ---- lane_log.c ---- */

void lane_log_start(struct lane *lane, const Flotilla__V1__OpenMirrorResponse *opened);
void lane_log_free(struct lane *lane);
void lane_log_take_index(struct lane *lane, const Flotilla__V1__Index *index);
/* False if records are missing before it, which only copying the contents again explains. */
bool lane_log_take_batch(struct lane *lane, const struct feed_batch *batch);
void lane_log_take_survey(struct lane *lane, const Flotilla__V1__LogExtent *extent);
/* NULL if the page could not be read. */
void lane_log_take_page(struct lane *lane, const Flotilla__V1__ReadCheckpointResponse *page);
