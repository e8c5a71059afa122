/* The thread that writes the node's log. All the batches that arrive during one sync, from every
 * loop, share the next; there is no timer. */
#pragma once

#include "server/metrics/durations.h"
#include "server/runtime/mailbox.h"

struct witness;

struct log_writer *log_writer_start(struct log_store *store, struct witness *witness);

/* Writes what was submitted, and then joins the thread. */
void log_writer_stop(struct log_writer *writer);

/* Takes the batch. Once it is synced, its number is posted to `mailbox`. Any thread. */
void log_writer_submit(struct log_writer *writer, struct log_batch *batch, uint64_t number,
                       struct mailbox *mailbox);

/* Of its writes so far. Any thread. */
struct durations log_writer_get_durations(struct log_writer *writer);
