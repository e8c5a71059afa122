/* Gets a spool that is made to its receiver: offers it, and sends pieces from where the receiver
 * says, under a window and the loop's rate. When answers stop, it offers again. */
#pragma once

#include "groups/host/snapshots/source.h"

struct delivery {
    struct replica *replica;
    struct raft_member receiver;
    struct source *source;

    bool offering;
    bool admitted; /* The receiver has given it a place, at least once. */
    uint64_t round;
    uint64_t spooled_offset;
    uint64_t next_offset;
    uint64_t work_count;  /* From the last VERDICT_WORKING. */
    uint64_t heard_ms;    /* Or when it last had nothing to hear about. */
    uint64_t progress_ms; /* The last sign of it. */
    uint64_t sent_bytes;

    /* The piece that waits for its turn under the rate, or is being read. */
    struct timer pace;
    uint64_t piece_offset;
    size_t piece_size; /* Zero if there is none. */
};

void delivery_start(struct delivery *delivery, struct replica *replica, struct raft_member receiver,
                    struct source *source);

/* Leaves it all zero, as it may be already. The source is the caller's. */
void delivery_stop(struct delivery *delivery);

/* Call it every resend_ms. */
void delivery_tick(struct delivery *delivery);

/* After SOURCE_READ. */
void delivery_send_piece(struct delivery *delivery);

/* For an answer that ends nothing: one that is neither VERDICT_HELD nor a lasting refusal. */
void delivery_take_answer(struct delivery *delivery, const snapshot_message *message);
