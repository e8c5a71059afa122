/* A queue of jobs behind a lock. The host bounds how many it submits. */
#include "server/runtime/worker.h"

#include "server/runtime/system.h"

struct job_list {
    VECTOR(struct job *) jobs;
};

struct worker {
    pthread_t thread;
    struct mailbox *mailbox;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job_list waiting;
    bool stopping;
};

/* Swaps the empty `taken` for what waits. False once the worker is to stop. */
static bool wait_for_jobs(struct worker *worker, struct job_list *taken)
{
    pthread_mutex_lock(&worker->lock);
    while (worker->waiting.jobs.count == 0 && !worker->stopping) {
        pthread_cond_wait(&worker->changed, &worker->lock);
    }
    struct job_list spare = *taken;
    *taken = worker->waiting;
    worker->waiting = spare;
    pthread_mutex_unlock(&worker->lock);
    return taken->jobs.count > 0;
}

static void *run_jobs(void *argument)
{
    struct worker *worker = argument;
    struct job_list taken = {0};
    while (wait_for_jobs(worker, &taken)) {
        VECTOR_FOREACH (job, &taken.jobs) {
            (*job)->run(*job);
            mailbox_post_finished_job(worker->mailbox, *job);
        }
        taken.jobs.count = 0;
    }
    VECTOR_FREE(&taken.jobs);
    return NULL;
}

struct worker *worker_start(const char *thread_name, struct mailbox *mailbox)
{
    struct worker *worker = ALLOC(struct worker);
    worker->mailbox = mailbox;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    worker->thread = system_start_thread(thread_name, run_jobs, worker);
    return worker;
}

void worker_stop(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
    pthread_join(worker->thread, NULL);

    VECTOR_FREE(&worker->waiting.jobs);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
    pthread_mutex_lock(&worker->lock);
    VECTOR_PUSH(&worker->waiting.jobs, job);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}
