/* A thread that runs one lane of one loop's jobs, in order, and mails each back when it is done. */
#pragma once

#include "server/runtime/mailbox.h"

struct worker *worker_start(const char *thread_name, struct mailbox *mailbox);

/* Runs what was submitted, and then joins the thread. */
void worker_stop(struct worker *worker);

void worker_submit(struct worker *worker, struct job *job);
