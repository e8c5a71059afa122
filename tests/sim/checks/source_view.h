/* What one selection has been told of one source, over any number of streams. */
#pragma once

#include "groups/feed/subscriber.h"
#include "tests/sim/checks/key_view.h"
#include "tests/sim/checks/log_view.h"
#include "tests/sim/checks/sources.h"

struct sim_node;

struct source_view {
    struct sim *sim;
    const struct known_source *source;
    const Flotilla__V1__Selection *selection;
    struct key_view keys;
    struct log_view log;

    /* On the present stream. */
    uint64_t sent_us;
    uint64_t moved_us;     /* When it began, last got rows, or was told why not. */
    uint64_t caught_up_us; /* When it first was, or zero. */
    const Flotilla__V1__Handshake *handshake;
    size_t state_revision; /* The lowest that fits it. */
    uint8_t index_hash[FEED_HASH_BYTES];
    bool has_ended;
};

/* The selection is borrowed. */
struct source_view source_view_make(struct sim *sim, const struct known_source *source,
                                    const Flotilla__V1__Selection *selection);
struct source_view source_view_copy(const struct source_view *view,
                                    const Flotilla__V1__Selection *selection);
void source_view_free(struct source_view *view);

/* For its first frame on a stream, to which the selection was sent at this serial and time. */
void source_view_begin(struct source_view *view, uint64_t start_serial, uint64_t sent_us);

/* `arena` lasts as long as the view and its copies. */
void source_view_take_handshake(struct source_view *view, const Flotilla__V1__Handshake *handshake,
                                struct arena *arena);
void source_view_take_index(struct source_view *view, const Flotilla__V1__Index *index);
void source_view_take_batch(struct source_view *view, const struct feed_batch *batch,
                            struct arena *arena);
void source_view_take_stall(struct source_view *view);
/* `error` is NULL for a source that is complete. */
void source_view_take_end(struct source_view *view, const Flotilla__V1__Error *error);

/* When the oldest row that it certainly is owed was applied, or UINT64_MAX. */
uint64_t source_view_find_debt_us(struct source_view *view);

/* The node has said that there is nothing new, to a subscriber that has read since then. That may
 * be wrong only for as long as it takes a node to notice that it is cut off. */
void source_view_require_fresh(struct source_view *view, const struct sim_node *node,
                               uint64_t reading_since_us, bool caught_up);

/* At rest: what it still lacks, or NULL. Then its rebuilt state must equal the source's. */
const char *source_view_find_lack(struct source_view *view);
