/* What a fuzz target is, and the helpers that the targets share. */
#pragma once

#include "base/assert.h"
#include "base/macros.h"
#include "base/message.h"

struct fuzz_target {
    const char *name;
    void (*run)(struct slice input);
    /* Calls fuzz_add_seed() with what our encoders make. */
    void (*make_seeds)(void);
    bool takes_protobuf; /* Inputs are then mostly mutated field by field. */
};

extern const struct fuzz_target grpc_connection_target;
extern const struct fuzz_target json_connection_target;
extern const struct fuzz_target grpc_messages_target;
extern const struct fuzz_target http_requests_target;
extern const struct fuzz_target api_calls_target;
extern const struct fuzz_target peer_frames_target;
extern const struct fuzz_target stored_log_target;
extern const struct fuzz_target snapshot_target;
extern const struct fuzz_target run_target;
extern const struct fuzz_target token_target;
extern const struct fuzz_target configuration_target;
extern const struct fuzz_target stamp_target;
extern const struct fuzz_target witness_target;
extern const struct fuzz_target feed_frames_target;
extern const struct fuzz_target feed_cursor_target;
extern const struct fuzz_target backup_file_target;
extern const struct fuzz_target backup_blocks_target;
extern const struct fuzz_target pairs_target;

void fuzz_add_seed(struct slice bytes);
void fuzz_write_file(const char *path, struct slice bytes);

/* Changes one field of a protobuf message of any type, at any depth. */
void fuzz_mutate_fields(struct slice message, uint64_t seed, struct buffer *mutated);

/* Calls `run`, which may end in fatal_stop() once it has called fuzz_allow_stop(). What it had
 * allocated is then freed. Returns whether it ran to its end. */
bool fuzz_survive_stop(void (*run)(struct slice input), struct slice input);
void fuzz_allow_stop(void);
/* Ends `run` in the same way, for an input that is valid but would take too long. */
_Noreturn void fuzz_abandon_input(void);

/* Each of these puts checksums right in place, so that what lies behind them is reached. */
void fuzz_repair_trailing_crc(uint8_t *bytes, size_t size);
void fuzz_repair_run(uint8_t *bytes, size_t size);
/* Checks the input as it is, and then repaired. */
void fuzz_try_both_ways(struct slice input, void (*repair)(uint8_t *bytes, size_t size),
                        void (*check)(struct slice bytes));

/* Frames a message as gRPC does, with deflate if it is to be compressed. */
void fuzz_append_grpc_message(struct buffer *stream, struct slice message, bool compressed);
