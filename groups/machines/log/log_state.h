/* What the parts of the log machine share. It keeps a header and a mirror's cursor itself:
 *
 *   0x01 -> u8 version | writer epoch | u8 sealed | u8 read-only | copies | when retention may next
 *           act | the offset map | the index | the checkpoints | if recovered, epoch floor
 *   0x07 -> the cursor
 *
 * 0x02 to 0x06 belong to those three parts, and 0x08 to 0xEF are free. */
#pragma once

#include "groups/machines/log/log_checkpoints.h"
#include "groups/machines/log/log_index.h"
#include "groups/machines/log/log_retention.h"

struct log_state {
    const struct machine_context *context;
    uint64_t writer_epoch;
    uint64_t epoch_floor; /* Unless zero, a recovery may have lost claims up to here. */
    bool sealed;
    bool read_only; /* It is a mirror. */
    bool whole;     /* The last copy has left it fit to be promoted. */
    uint64_t copy_count;
    struct offset_map map;
    struct log_retention retention;
    struct log_index index;
    struct log_checkpoints checkpoints;
};

/* From the view, or for a new group from its settings. */
void log_state_load(struct log_state *log, const struct machine_context *context);
void log_state_save(const struct log_state *log);
void log_state_free(struct log_state *log);

/* What is loaded lasts as long as what state_get() returns. */
void log_state_store_cursor(struct log_state *log, struct slice cursor);
struct slice log_state_load_cursor(const struct log_state *log);
