/* What crosses between threads arrives once, in order, and with few wake-ups. */
#include "server/runtime/mailbox.h"

#include <semaphore.h>

#include "server/runtime/worker.h"
#include "tests/support/unit.h"

static void count_wake(void *context)
{
    (*(int *)context)++;
}

static void post_frame(struct mailbox *mailbox, uint64_t from_node_id, const char *text)
{
    struct buffer frames = {0};
    mail_append_frame(&frames, from_node_id, slice_from_text(text));
    mailbox_post_frames(mailbox, &frames);
    assert_int_equal(frames.size, 0);
    buffer_free(&frames);
}

static void assert_next_frame(struct slice *frames, uint64_t from_node_id, const char *text)
{
    uint64_t sender = 0;
    struct slice frame;
    assert_true(mail_take_frame(frames, &sender, &frame));
    assert_int_equal(sender, from_node_id);
    assert_slice_equal(frame, slice_from_text(text));
}

static void all_that_is_posted_between_takes_shares_one_wake(void **state)
{
    (void)state;
    int wake_count = 0;
    struct mailbox *mailbox = mailbox_create(count_wake, &wake_count);
    assert_null(mailbox_take(mailbox));
    post_frame(mailbox, 2, "first");
    mailbox_post_durable(mailbox, 5);
    post_frame(mailbox, 3, "second");
    mailbox_post_durable(mailbox, 6);
    assert_int_equal(wake_count, 1);
    assert_true(mailbox_get_waiting_bytes(mailbox) >= strlen("firstsecond"));

    const struct mail *mail = mailbox_take(mailbox);
    assert_int_equal(mailbox_get_waiting_bytes(mailbox), 0);
    post_frame(mailbox, 2, "third");
    assert_int_equal(wake_count, 2);
    struct slice frames = buffer_slice(&mail->frames);
    assert_int_equal(mail->durable_number, 6);
    assert_next_frame(&frames, 2, "first");
    assert_next_frame(&frames, 3, "second");
    assert_int_equal(frames.size, 0);

    mail = mailbox_take(mailbox);
    frames = buffer_slice(&mail->frames);
    assert_int_equal(mail->durable_number, 0);
    assert_next_frame(&frames, 2, "third");
    assert_null(mailbox_take(mailbox));
    mailbox_destroy(mailbox);
}

struct counting_job {
    struct job job;
    size_t *run_count;
    size_t place;
};

static void note_place(struct job *job)
{
    struct counting_job *counting = CONTAINER_OF(job, struct counting_job, job);
    counting->place = (*counting->run_count)++;
}

static void post_semaphore(void *context)
{
    sem_post(context);
}

static void a_worker_runs_and_returns_jobs_in_order_and_loses_no_wake(void **state)
{
    (void)state;
    enum { JOB_COUNT = 5000 };
    sem_t wakes;
    sem_init(&wakes, 0, 0);
    struct mailbox *mailbox = mailbox_create(post_semaphore, &wakes);
    struct worker *worker = worker_start("test", mailbox);
    struct counting_job *jobs = alloc_zeroed(JOB_COUNT, sizeof *jobs);
    size_t run_count = 0;
    for (size_t i = 0; i < JOB_COUNT; i++) {
        jobs[i] = (struct counting_job){{.run = note_place}, .run_count = &run_count};
        worker_submit(worker, &jobs[i].job);
    }
    for (size_t returned = 0; returned < JOB_COUNT;) {
        sem_wait(&wakes);
        const struct mail *mail = mailbox_take(mailbox);
        VECTOR_FOREACH (job, &mail->finished_jobs) {
            assert_ptr_equal(*job, &jobs[returned].job);
            assert_int_equal(jobs[returned].place, returned);
            returned++;
        }
    }
    worker_stop(worker);
    mailbox_destroy(mailbox);
    free(jobs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_is_posted_between_takes_shares_one_wake),
        cmocka_unit_test(a_worker_runs_and_returns_jobs_in_order_and_loses_no_wake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
