/* A log group's checkpoint, and the uploads that may replace it. Finishing an upload moves no
 * piece: it only changes which number is the checkpoint's.
 *
 *   0x05 | u64 number | u64 piece -> its bytes
 *   0x06 | u64 number             -> how many pieces of a discarded one are still to be deleted
 */
#pragma once

#include "groups/machines/log/log_command.h"

/* Zero is none. */
struct log_upload {
    uint64_t number;
    uint64_t next_offset;
    uint64_t piece_count;
    uint64_t bytes;
    uint64_t expiry_ms;
};

struct log_checkpoints {
    const struct machine_context *context;
    struct log_upload current;
    uint8_t sha256[LOG_CHECKPOINT_HASH_BYTES];
    struct log_upload uploads[LOG_MAX_UPLOADS];
    uint64_t last_number;
    uint64_t installed_count; /* Readers' number for `current`, since uploads end in any order. */
    uint64_t discarded_count;
};

/* `checkpoints` starts with only its context set, which is also a log that has none. */
void log_checkpoints_decode(struct log_checkpoints *checkpoints, struct reader *reader);
void log_checkpoints_encode(const struct log_checkpoints *checkpoints, struct buffer *bytes);

/* NULL, with OVERLOADED, if too many are under way. */
struct log_upload *log_checkpoints_begin(struct log_checkpoints *checkpoints, uint64_t next_offset,
                                         uint64_t clock_ms, struct status *status);

/* NULL, with PRECONDITION_FAILED, unless it is under way. */
struct log_upload *log_checkpoints_find_upload(struct log_checkpoints *checkpoints, uint64_t number,
                                               struct status *status);

bool log_checkpoints_add_piece(struct log_checkpoints *checkpoints, struct log_upload *upload,
                               const struct log_operation *piece, uint64_t clock_ms,
                               struct status *status);

/* Both end the upload. */
void log_checkpoints_install(struct log_checkpoints *checkpoints, struct log_upload *upload,
                             struct slice sha256);
void log_checkpoints_discard(struct log_checkpoints *checkpoints, struct log_upload *upload);

/* Discards the uploads that are idle, and deletes a bounded number of discarded pieces. */
void log_checkpoints_tidy(struct log_checkpoints *checkpoints, uint64_t clock_ms);
uint64_t log_checkpoints_get_deadline(const struct log_checkpoints *checkpoints);

/* Of the checkpoint and the uploads. */
uint64_t log_checkpoints_count_bytes(const struct log_checkpoints *checkpoints);

/* One that the checkpoint has. It lasts as long as what state_get() returns. */
struct slice log_checkpoints_load_piece(const struct log_checkpoints *checkpoints, uint64_t piece);
