/* Keeps mirrors of a log group, a keyspace, or all groups with a prefix, without any I/O. It stores
 * nothing itself, so it may be dropped at any moment. One thread uses it, and:
 *
 *   - supplies copier_get_subscriber() from the original's cluster, while copier_has_room();
 *   - makes each copier_next_call(), and reports its outcome before asking for another. */
#pragma once

#include "flotilla/v1/mirror.pb-c.h"
#include "groups/feed/subscriber.h"

enum { COPIER_MAX_PAUSE_MS = 3200 }; /* After many failures in a row. */

enum copier_news {
    COPIER_RETRIES,  /* It will try again. */
    COPIER_RECOPIES, /* The original's history is gone, so its contents are copied again. */
    COPIER_FINISHES, /* The original is sealed, and so is the mirror. */
    COPIER_STOPS,    /* It leaves this mirror alone from now on. */
};

/* What it points to outlives the copier. */
struct copier_options {
    Flotilla__V1__SourceKind kind;
    const char *name;
    bool is_prefix;
    const char *mirror_name;  /* Takes the place of `name`, and so of a prefix. */
    bool surveys_are_current; /* See ListSourcesRequest, and copier_is_current(). */
    uint32_t id;              /* Random, and not zero. */

    /* Zero takes the default. */
    uint32_t interval_ms;        /* See Selection. */
    uint64_t survey_interval_ms; /* Between looks for new groups, checkpoints and trims. */
    size_t max_copy_bytes;

    void *context;
    uint64_t (*now_ms)(void *context);
    uint64_t (*wall_ms)(void *context);
    /* `name` is the original's. `status` is success only with COPIER_FINISHES. */
    void (*tell)(void *context, enum copier_news news, const char *name,
                 const struct status *status);
};

struct copier *copier_create(const struct copier_options *options);
void copier_destroy(struct copier *copier);

struct feed_subscriber *copier_get_subscriber(const struct copier *copier);

/* False while 32 MiB wait to be copied. */
bool copier_has_room(const struct copier *copier);

enum copier_method {
    /* Of the original's cluster. */
    COPIER_LIST_SOURCES,
    COPIER_READ_CHECKPOINT,
    COPIER_READ_BACKUP,
    /* Of the mirror's. */
    COPIER_OPEN_MIRROR,
    COPIER_UPDATE_MIRROR,
    COPIER_COPY_RECORDS,
    COPIER_COPY_CHANGES,
};

struct copier_call {
    enum copier_method method;
    const ProtobufCMessage *request; /* Lasts until the outcome is reported. */
};

/* Without a call it returns false, and sets when to ask again if no frame comes first. */
bool copier_next_call(struct copier *copier, struct copier_call *call, uint64_t *due_ms);

/* Borrows both. `response` is NULL unless the status is success. Whatever has no reason of its own,
 * such as a lost connection, is OUTCOME_UNKNOWN. */
void copier_finish_call(struct copier *copier, const struct status *status, const void *response);

struct copier_report {
    size_t mirror_count; /* That it is keeping. */
    uint64_t row_count;  /* Copied so far. */
    /* The original whose mirror is furthest behind, or NULL, and the Unix time up to which that has
     * everything. Zero if its contents are still being copied. */
    const char *slowest;
    uint64_t time_ms;
};

struct copier_report copier_report(const struct copier *copier);

/* Each mirror has all that its original had when this copier began, or has been left alone.
 * Without surveys_are_current, a lagging node may have hidden a group, a checkpoint or a trim. */
bool copier_is_current(const struct copier *copier);

/* NULL while there is more to do. Then success if all is copied and sealed, or else the cause. */
const struct status *copier_get_ending(const struct copier *copier);
