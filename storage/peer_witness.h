/* The second witness: what nodes tell each other of their logs, and remember.
 *
 * A directory that is put back from an older copy agrees with its own witness, so only a peer can
 * show that writes are missing. Numbers alone would not do, since the copy goes on counting: so
 * each start draws a token, and the log keeps the number at which each start began.
 *
 * The log store owns the witness and keeps it in the log. Any thread may call, and none blocks.
 */
#pragma once

#include "base/buffer.h"

/* A synced write, and the start that made it. All zero for none. */
struct log_mark {
    uint64_t boot_token;
    uint64_t number;
};

/* Goes with every frame, so whoever holds a vote or an acknowledgement knows of its write. */
struct peer_word {
    struct log_mark of_sender;
    struct log_mark of_receiver; /* As the sender remembers it. */
    /* Of the latest mark that the receiver has recalled to this start of the sender. Until the
     * sender has found that in its log, the receiver must not forget it for a new one. */
    uint64_t checked_number;
};

struct peer_witness;

/* ---- For hosts ---- */

struct peer_word peer_witness_make_word(struct peer_witness *witness, uint64_t to_node_id);

/* False if the peer knows of a write that this log does not have. */
bool peer_witness_hear(struct peer_witness *witness, uint64_t from_node_id,
                       const struct peer_word *word);

/* Whether every peer that this log remembers has been heard since the start. */
bool peer_witness_has_heard_all(struct peer_witness *witness);

void peer_witness_forget(struct peer_witness *witness, uint64_t node_id);

/* Zero if all that was heard is in the log, or on its way. Otherwise the last write's number. */
uint64_t peer_witness_find_unsaved(struct peer_witness *witness);

/* ---- For the log store ---- */

struct peer_witness *peer_witness_create(void);
void peer_witness_destroy(struct peer_witness *witness);

/* False for a record that is malformed. */
bool peer_witness_restore_boots(struct peer_witness *witness, struct slice record);
bool peer_witness_restore_peer(struct peer_witness *witness, uint64_t node_id, struct slice record);

/* Appends the record of all starts, which must be in the write of that number. Without this call,
 * the witness tells and checks nothing. */
void peer_witness_begin_boot(struct peer_witness *witness, struct log_mark first,
                             struct buffer *record);

/* Gives the peers' records that have changed since the last call. An empty one is to be deleted. */
typedef void peer_witness_saver(void *context, uint64_t node_id, struct slice record);
void peer_witness_save(struct peer_witness *witness, peer_witness_saver *save, void *context);

/* A write that holds only such records is not told, or peers would answer each other's for ever. */
void peer_witness_report_synced(struct peer_witness *witness, uint64_t number, bool is_told);
