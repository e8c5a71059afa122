/* Our own subscriber of the feed, without any I/O: it makes the requests of a stream, checks its
 * responses, and hands on whole transactions, each once. It outlives its streams, and each new one
 * resumes from its cursors. One thread uses it.
 *
 *   for each stream:  feed_subscriber_restart(), send each feed_subscriber_build_request(),
 *                     then feed_subscriber_take() until that or the stream fails.
 */
#pragma once

#include "base/macros.h"
#include "groups/feed/cursor.h"
#include "groups/feed/shard_index.h"

enum { FEED_DEFAULT_JOINED_BYTES = 512 * MIB };

/* One source on the current stream. It lasts until its `on_end`, or the next restart. */
struct feed_source {
    const Flotilla__V1__Handshake *handshake; /* The latest. It has the selection's id. */
    const struct feed_cursor *cursor;         /* Of its selection. */
    uint8_t index_hash[FEED_HASH_BYTES];
    const Flotilla__V1__ShardIndex *shards; /* A keyspace's whole index, once that has come. */
    void *context;                          /* The owner's. It starts as the selection's. */
};

enum feed_batch_kind {
    FEED_BATCH_CHANGES,    /* Whole transactions or proposals, or none at all. */
    FEED_BATCH_CONTENTS,   /* `changes` are all the selected keys in `range`, at `revision`. */
    FEED_BATCH_CHECKPOINT, /* `checkpoint` stands for the records below `next_offset`. */
};

/* Rows and segments alike, decoded. */
struct feed_batch {
    enum feed_batch_kind kind;
    Flotilla__V1__Change *const *changes;
    size_t change_count;
    Flotilla__V1__FeedRecord *const *records;
    size_t record_count;
    struct slice checkpoint;
    uint64_t next_offset;

    /* As in Rows. Either pointer may be NULL. The source's cursor has the position already. */
    const Flotilla__V1__Position *position;
    const Flotilla__V1__ShardRange *range;
    uint64_t revision;
    bool caught_up;
    bool from_segment;

    /* Always true and false, unless the owner takes parts. A run that has not ended is void after
     * a restart, or when the source's next run starts. */
    bool first;
    bool continued;
};

/* Each callback is optional, and borrows what it is given. They run inside feed_subscriber_take(),
 * and may call anything here but that, restart and destroy. */
struct feed_subscriber_options {
    void *context;
    /* Cuts and checkpoints, which may be of any size, come a segment at a time. */
    bool takes_parts;
    bool takes_checkpoint_parts; /* The same for checkpoints alone. */
    /* The memory for all unfinished runs and indexes together. Zero takes the default. */
    size_t max_joined_bytes;

    /* On each stream, and again when it changes. */
    void (*on_handshake)(void *context, struct feed_source *source);
    /* Once it is whole and checked, repeats too. A keyspace's is in `source->shards`. */
    void (*on_index)(void *context, struct feed_source *source, const Flotilla__V1__Index *index);
    void (*on_batch)(void *context, struct feed_source *source, const struct feed_batch *batch);
    void (*on_clock_offset)(void *context, struct feed_source *source,
                            const Flotilla__V1__ClockOffset *offset);
    void (*on_stall)(void *context, struct feed_source *source, const Flotilla__V1__Error *error);
    /* `error` is NULL if the source is complete. Its selection ends too, unless a group prefix. */
    void (*on_end)(void *context, struct feed_source *source, const Flotilla__V1__Error *error);
    /* The selection has ended. */
    void (*on_refusal)(void *context, uint64_t selection_id, const Flotilla__V1__Error *error);
};

/* Why a stream is of no more use. Nothing of the frame at fault has been handed on. */
struct feed_fault {
    enum feed_fault_kind {
        FEED_FAULT_NONE,
        FEED_FAULT_GAP,         /* An ordinal, a sequence number or an offset is not the next. */
        FEED_FAULT_INDEX,       /* An index hash differs from ours. */
        FEED_FAULT_MALFORMED,   /* A checksum or a size is wrong, or a frame is out of place. */
        FEED_FAULT_UNAVAILABLE, /* The node cannot serve a selection now. */
        FEED_FAULT_TOO_LARGE,   /* Beyond max_joined_bytes. Only this one is sure to come again. */
    } kind;
    char message[2 * STATUS_MESSAGE_BYTES];
};

struct feed_subscriber *feed_subscriber_create(const struct feed_subscriber_options *options);
void feed_subscriber_destroy(struct feed_subscriber *subscriber);

/* Copies the selection, whose id must be new to this subscriber, and takes over `cursor`, which is
 * left empty and may be NULL. The selection's own `cursor` field is not used. */
void feed_subscriber_add(struct feed_subscriber *subscriber,
                         const Flotilla__V1__Selection *selection, struct feed_cursor *cursor,
                         void *context);

/* Nothing more of it is handed on, not even an end. It may have ended already. */
void feed_subscriber_drop(struct feed_subscriber *subscriber, uint64_t selection_id);

/* Covers all that has been handed on. It stays after the selection's end, until that is dropped. */
const struct feed_cursor *feed_subscriber_get_cursor(const struct feed_subscriber *subscriber,
                                                     uint64_t selection_id);

/* For a new stream: forgets the sources, and whatever was not handed on. */
void feed_subscriber_restart(struct feed_subscriber *subscriber);

/* The adds and drops that the stream has yet to hear of, in `arena`. Call it until it is NULL. */
Flotilla__V1__SubscribeRequest *feed_subscriber_build_request(struct feed_subscriber *subscriber,
                                                              struct arena *arena);

/* Takes a packed SubscribeResponse. After a fault it is halted: say why, and open a new stream. */
bool feed_subscriber_take(struct feed_subscriber *subscriber, struct slice response,
                          struct feed_fault *fault);

/* Ignores all further frames until a restart, so that the cursors stay where they are. */
void feed_subscriber_halt(struct feed_subscriber *subscriber);

struct feed_counts {
    size_t selections; /* That have not ended. */
    size_t sources;
    size_t stalled; /* Sources that have not got over their last stall. */
    size_t behind;  /* Sources yet to be introduced or caught up on this stream. */
};
struct feed_counts feed_subscriber_count(const struct feed_subscriber *subscriber);
