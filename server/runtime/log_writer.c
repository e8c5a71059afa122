/* A queue of batches behind a lock. Each host bounds the bytes that it has in the queue. */
#include "server/runtime/log_writer.h"

#include "server/runtime/system.h"
#include "storage/witness.h"

/* A loop, and the latest of its batches in a round. */
struct receipt {
    struct mailbox *mailbox;
    uint64_t number;
};

/* What one sync covers. */
struct round {
    VECTOR(struct log_batch *) batches;
    VECTOR(struct receipt) receipts;
};

struct log_writer {
    pthread_t thread;
    struct log_store *store;
    struct witness *witness;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct round waiting;
    struct durations durations;
    bool stopping;
};

static void free_round(struct round *round)
{
    VECTOR_FREE(&round->batches);
    VECTOR_FREE(&round->receipts);
}

/* Swaps the empty `taken` for what waits. False once the writer is to stop. */
static bool wait_for_round(struct log_writer *writer, struct round *taken)
{
    pthread_mutex_lock(&writer->lock);
    while (writer->waiting.batches.count == 0 && !writer->stopping) {
        pthread_cond_wait(&writer->changed, &writer->lock);
    }
    struct round spare = *taken;
    *taken = writer->waiting;
    writer->waiting = spare;
    pthread_mutex_unlock(&writer->lock);
    return taken->batches.count > 0;
}

static void *write_rounds(void *argument)
{
    struct log_writer *writer = argument;
    struct round round = {0};
    while (wait_for_round(writer, &round)) {
        uint64_t started_ns = uv_hrtime();
        witness_record(writer->witness,
                       log_store_write(writer->store, round.batches.items, round.batches.count));
        VECTOR_FOREACH (receipt, &round.receipts) {
            mailbox_post_durable(receipt->mailbox, receipt->number);
        }
        pthread_mutex_lock(&writer->lock);
        durations_add(&writer->durations, (uv_hrtime() - started_ns) / 1000);
        pthread_mutex_unlock(&writer->lock);
        VECTOR_FOREACH (batch, &round.batches) {
            log_batch_destroy(*batch);
        }
        round.batches.count = round.receipts.count = 0;
    }
    free_round(&round);
    return NULL;
}

struct log_writer *log_writer_start(struct log_store *store, struct witness *witness)
{
    struct log_writer *writer = ALLOC(struct log_writer);
    writer->store = store;
    writer->witness = witness;
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->changed, NULL);
    writer->thread = system_start_thread("log-writer", write_rounds, writer);
    return writer;
}

void log_writer_stop(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->changed);
    pthread_join(writer->thread, NULL);

    free_round(&writer->waiting);
    pthread_cond_destroy(&writer->changed);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

static void note_receipt(struct round *round, struct receipt latest)
{
    VECTOR_FOREACH (receipt, &round->receipts) {
        if (receipt->mailbox == latest.mailbox) {
            *receipt = latest;
            return;
        }
    }
    VECTOR_PUSH(&round->receipts, latest);
}

void log_writer_submit(struct log_writer *writer, struct log_batch *batch, uint64_t number,
                       struct mailbox *mailbox)
{
    pthread_mutex_lock(&writer->lock);
    VECTOR_PUSH(&writer->waiting.batches, batch);
    note_receipt(&writer->waiting, (struct receipt){mailbox, number});
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->changed);
}

struct durations log_writer_get_durations(struct log_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct durations durations = writer->durations;
    pthread_mutex_unlock(&writer->lock);
    return durations;
}
