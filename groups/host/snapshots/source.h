/* A snapshot on its sender's disk: cuts the state, spools it chunk by chunk, and reads it back. */
#pragma once

#include "groups/host/snapshots/transfer.h"

enum source_event {
    SOURCE_GREW, /* By a chunk, and there are more. */
    SOURCE_MADE,
    SOURCE_READ,
    SOURCE_FAILED, /* The disk is full, or the spool or the replica is gone. */
};

/* Ends each step, on the loop. One step runs at a time. */
typedef void source_handler(void *context, enum source_event event);

/* The first step: cuts the state as it is after the entries handed out, and spools one chunk. */
struct source *source_create(struct replica *replica, source_handler *handler, void *context);

/* After SOURCE_GREW. */
void source_grow(struct source *source);

/* After SOURCE_MADE. The bytes must lie inside the spool. */
void source_read(struct source *source, uint64_t offset, size_t size);

/* After SOURCE_GREW its sizes so far, until the next step; after SOURCE_MADE all of it. */
const snapshot_manifest *source_get_manifest(const struct source *source);

/* What was read; the caller frees it. */
struct buffer source_take_piece(struct source *source);

/* At any time. Deletes the spool, and the handler is not called again. */
void source_drop(struct source *source);
