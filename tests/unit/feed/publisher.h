/* Plays a node: builds frames, gives them to a subscriber, and writes down what that hands on. */
#pragma once

#include "groups/feed/subscriber.h"
#include "groups/machines/segment.h"
#include "tests/support/unit.h"

#define KIND(name) FLOTILLA__V1__SEGMENT_KIND__SEGMENT_KIND_##name

enum { MAX_ORDINALS = 8 };

struct publisher {
    struct arena arena;
    struct feed_subscriber *subscriber;
    struct feed_fault fault;
    uint64_t sequences[MAX_ORDINALS];
    ProtobufCBinaryData hashes[MAX_ORDINALS];
    struct buffer heard;
    void (*after_batch)(struct publisher *publisher);
};

/* Fixtures: the state is a publisher, whose subscriber has no selections. */
int publisher_set_up(void **state);
int publisher_tear_down(void **state);
/* Replaces the subscriber by one with these options, and the usual callbacks. */
void publisher_use_options(struct publisher *publisher, struct feed_subscriber_options options);

void publisher_select(struct publisher *publisher, uint64_t id,
                      Flotilla__V1__Selection__TargetCase target);
/* Starts a new stream, and returns its first request. */
const Flotilla__V1__SubscribeRequest *publisher_connect(struct publisher *publisher);

/* Each returns the kind of the fault, if any. The second numbers the frame, and gives rows and
 * segments the source's index hash unless they have one. */
enum feed_fault_kind publisher_respond(struct publisher *publisher,
                                       const Flotilla__V1__SubscribeResponse *response);
enum feed_fault_kind publisher_send(struct publisher *publisher, uint32_t ordinal, void *body);
#define SEND(publisher, ordinal, body) \
    assert_int_equal(publisher_send(publisher, ordinal, body), FEED_FAULT_NONE)

/* A handshake and a full index: none for a log, one shard for a keyspace. */
void publisher_introduce(struct publisher *publisher, uint32_t ordinal, uint64_t selection,
                         bool is_keyspace);

/* Asserts what was handed on since the last time. */
void publisher_expect(struct publisher *publisher, const char *heard);

/* Each letter of `letters` is a boundary, a key or a record. A NULL `position` is none. */
Flotilla__V1__Handshake *make_handshake(struct publisher *publisher, uint64_t selection,
                                        bool is_keyspace);
Flotilla__V1__ShardIndex *make_shards(struct publisher *publisher, const char *letters,
                                      const char *removed_letters);
/* Of a keyspace whose boundaries are then `all_letters`. */
Flotilla__V1__Index *make_index(struct publisher *publisher, Flotilla__V1__ShardIndex *shards,
                                const char *all_letters);
Flotilla__V1__Position *make_position(struct publisher *publisher, uint64_t part,
                                      const char *value);
Flotilla__V1__Rows *make_changes(struct publisher *publisher, const char *letters,
                                 const char *position);
Flotilla__V1__Rows *make_records(struct publisher *publisher, uint64_t offset, const char *letters,
                                 const char *position);
/* It is `continued` unless it has a position. */
Flotilla__V1__Segment *make_segment(struct publisher *publisher, Flotilla__V1__SegmentKind kind,
                                    const char *letters, bool first, const char *position);
Flotilla__V1__Error *make_error(struct publisher *publisher, enum reason reason);
/* REASON_OK is a complete source. */
Flotilla__V1__End *make_end(struct publisher *publisher, enum reason reason);
