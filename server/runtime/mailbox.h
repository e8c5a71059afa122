/* All that other threads bring to one loop: frames, finished jobs and news of synced batches.
 * The loop takes everything at once, and is woken only when the mailbox stops being empty. */
#pragma once

#include "base/vector.h"
#include "groups/host/platform.h"

struct mail {
    struct buffer frames; /* See mail_append_frame(). */
    VECTOR(struct job *) finished_jobs;
    uint64_t durable_number; /* Zero if there is no news. */
};

/* `wake` runs on the posting thread. */
struct mailbox *mailbox_create(void (*wake)(void *context), void *context);
void mailbox_destroy(struct mailbox *mailbox);

/* ---- Any thread ---- */

/* Moves the frames in, leaving `frames` empty. */
void mailbox_post_frames(struct mailbox *mailbox, struct buffer *frames);
void mailbox_post_finished_job(struct mailbox *mailbox, struct job *job);
void mailbox_post_durable(struct mailbox *mailbox, uint64_t batch_number);

/* Of the frames that the loop has not taken yet. */
size_t mailbox_get_waiting_bytes(const struct mailbox *mailbox);

/* ---- The loop ---- */

/* What was posted since the last call, and lasts until the next; NULL if nothing was. */
const struct mail *mailbox_take(struct mailbox *mailbox);

/* ---- Batches of frames ---- */

void mail_append_frame(struct buffer *frames, uint64_t from_node_id, struct slice frame);

/* Takes the first frame off `frames`. False if there is none. */
bool mail_take_frame(struct slice *frames, uint64_t *from_node_id, struct slice *frame);
