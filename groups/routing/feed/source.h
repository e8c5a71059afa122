/* One log group or keyspace on one stream: its frames, and which of its parts reads next.
 * It has one read out at a time, so the frames of a run need no sorting from those of others. */
#pragma once

#include "groups/routing/feed/part.h"
#include "groups/routing/feed/selection.h"

#define END_CAUSE(name) FLOTILLA__V1__END_CAUSE__END_CAUSE_##name
#define FRAME_BODY(name) FLOTILLA__V1__FRAME__BODY_##name

/* What the directory says of a source. */
struct source_view {
    const char *name;
    const Flotilla__Disk__V1__CatalogSource *record;
    struct lineage lineage;
};

struct source;

/* What differs between log groups and keyspaces. */
struct source_kind {
    Flotilla__V1__SourceKind kind;
    const char *noun;
    /* False if it has been deleted. */
    bool (*find)(const struct feed_hub *hub, uint64_t id, struct source_view *view);
    /* Makes its parts, and returns about how many it will have. */
    size_t (*begin)(struct source *source, const struct start *start);
    /* Sends the index, or has a part fetch it, if it has changed or `again`. Never in a run. */
    void (*update_index)(struct source *source, bool again);

    /* Joins the part to the tail of the group that holds it, and may split it for that. */
    void (*route)(struct part *part);
    /* Each starts the source's read, or has the part wait some other way. */
    void (*ask_goal)(struct part *part);
    void (*read)(struct part *part);
    /* Whether something besides rows keeps the part from being live. */
    bool (*lacks)(const struct part *part);
};

extern const struct source_kind log_source_kind;
extern const struct source_kind keyspace_source_kind;

struct source {
    struct feed_hub *hub;
    struct feed_stream *stream;
    struct selection *selection;
    const struct source_kind *kind;
    uint64_t id;            /* Of the group or the keyspace. */
    struct lineage lineage; /* Of its positions. */
    /* For its handshakes. A keyspace's also changes with a recovery of any of its shards. */
    uint64_t history;
    uint64_t fingerprint;
    size_t kept_bytes;
    TAILQ_ENTRY(source) link;
    TAILQ_ENTRY(source) woken_link;
    LIST_ENTRY(source) selection_link;
    bool woken;

    /* What it has told. */
    uint32_t ordinal;
    uint64_t sequence;
    uint64_t record_revision;
    uint64_t anchor_time_ms;
    bool complete;
    bool has_index;
    uint8_t index_hash[FEED_HASH_BYTES];
    struct shard_map *map; /* Of a keyspace. */
    bool stalled;

    struct part_list parts; /* In order of range. */
    struct part_list waiting;
    size_t part_count;
    size_t settled_count;  /* Those that are live or done. */
    size_t unissued_count; /* Those whose range no position has named. */
    /* Parts of the cursor that have been split or joined. They go once none is unissued. */
    VECTOR(uint64_t) former_parts;
    /* Unless zero, a start that may lie ahead of the source, and so is no position yet. */
    uint64_t unreached_mark;

    struct query query;
    struct part *asking;
    size_t asked_slots;
    uint64_t asked_ms;
    /* Unless NULL, it has begun a run, and no other part may send. */
    struct part *running;
    bool running_rows;

    struct timer timer;
    uint64_t created_ms;
    uint64_t refresh_ms;
    uint64_t pulse_count;
    uint64_t pulse_needless_until_ms;
    bool pulse_due;

    Flotilla__V1__EndCause end_cause; /* Once set, it has no parts, and only waits to say so. */
    struct status *failure;
};

uint64_t source_make_fingerprint(const Flotilla__Disk__V1__CatalogSource *record, const char *name);

/* The directory has it. */
void source_begin(struct selection *selection, const struct source_kind *kind, uint64_t id,
                  const struct start *start);
void source_destroy(struct source *source);

/* Queues it for a step. */
void source_wake(struct source *source);

/* Tells what is new, and moves one part on. May free the source. */
void source_step(struct source *source);

/* Both free its parts. The first end counts. */
void source_end(struct source *source, Flotilla__V1__EndCause cause);
void source_end_failed(struct source *source, const struct status *status);

/* Numbers the frame. */
void source_send(struct source *source, Flotilla__V1__Frame *frame);
