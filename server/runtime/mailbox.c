/* Two sets of mail that swap places under a lock: one fills while the loop reads the other. */
#include "server/runtime/mailbox.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/assert.h"
#include "base/reader.h"

/* A buffer that a burst made larger than this is not kept for reuse. */
enum { MAX_KEPT_BYTES = 1 * MIB };

struct mailbox {
    pthread_mutex_t lock;
    struct mail filling;
    atomic_bool has_mail; /* Changed under the lock, like waiting_bytes. */
    atomic_size_t waiting_bytes;

    struct mail taken;
    void (*wake)(void *context);
    void *context;
};

struct mailbox *mailbox_create(void (*wake)(void *context), void *context)
{
    struct mailbox *mailbox = ALLOC(struct mailbox);
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->wake = wake;
    mailbox->context = context;
    return mailbox;
}

static void free_mail(struct mail *mail)
{
    buffer_free(&mail->frames);
    VECTOR_FREE(&mail->finished_jobs);
}

void mailbox_destroy(struct mailbox *mailbox)
{
    ASSERT(mailbox->filling.finished_jobs.count == 0);
    free_mail(&mailbox->filling);
    free_mail(&mailbox->taken);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

static void recycle(struct buffer *frames)
{
    if (frames->capacity > MAX_KEPT_BYTES) {
        buffer_free(frames);
    }
    buffer_clear(frames);
}

static void unlock_and_wake(struct mailbox *mailbox)
{
    bool had_mail = atomic_exchange(&mailbox->has_mail, true);
    pthread_mutex_unlock(&mailbox->lock);
    if (!had_mail) {
        mailbox->wake(mailbox->context);
    }
}

void mailbox_post_frames(struct mailbox *mailbox, struct buffer *frames)
{
    pthread_mutex_lock(&mailbox->lock);
    struct buffer *waiting = &mailbox->filling.frames;
    if (waiting->size == 0) {
        struct buffer spare = *waiting;
        *waiting = *frames;
        *frames = spare;
    } else {
        buffer_append(waiting, buffer_slice(frames));
    }
    atomic_store(&mailbox->waiting_bytes, waiting->size);
    unlock_and_wake(mailbox);
    recycle(frames);
}

void mailbox_post_finished_job(struct mailbox *mailbox, struct job *job)
{
    pthread_mutex_lock(&mailbox->lock);
    VECTOR_PUSH(&mailbox->filling.finished_jobs, job);
    unlock_and_wake(mailbox);
}

void mailbox_post_durable(struct mailbox *mailbox, uint64_t batch_number)
{
    pthread_mutex_lock(&mailbox->lock);
    mailbox->filling.durable_number = batch_number;
    unlock_and_wake(mailbox);
}

size_t mailbox_get_waiting_bytes(const struct mailbox *mailbox)
{
    return atomic_load(&mailbox->waiting_bytes);
}

const struct mail *mailbox_take(struct mailbox *mailbox)
{
    if (!atomic_load(&mailbox->has_mail)) {
        return NULL;
    }
    struct mail spare = mailbox->taken;
    recycle(&spare.frames);
    spare.finished_jobs.count = 0;
    spare.durable_number = 0;

    pthread_mutex_lock(&mailbox->lock);
    mailbox->taken = mailbox->filling;
    mailbox->filling = spare;
    atomic_store(&mailbox->has_mail, false);
    atomic_store(&mailbox->waiting_bytes, 0);
    pthread_mutex_unlock(&mailbox->lock);
    return &mailbox->taken;
}

void mail_append_frame(struct buffer *frames, uint64_t from_node_id, struct slice frame)
{
    buffer_append_varint(frames, from_node_id);
    buffer_append_sized(frames, frame);
}

bool mail_take_frame(struct slice *frames, uint64_t *from_node_id, struct slice *frame)
{
    if (frames->size == 0) {
        return false;
    }
    struct reader reader = reader_make(*frames);
    *from_node_id = reader_take_varint(&reader);
    *frame = reader_take_sized(&reader);
    ASSERT(!reader.failed);
    *frames = reader.rest;
    return true;
}
