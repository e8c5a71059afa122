/* Two texts behind a lock. */
#include "server/founding/bulletin.h"

#include <pthread.h>
#include <stdio.h>

#include "base/alloc.h"

struct bulletin {
    pthread_mutex_t lock;
    struct buffer greeting;
    char missing[STATUS_MESSAGE_BYTES];
};

struct bulletin *bulletin_create(void)
{
    struct bulletin *bulletin = ALLOC(struct bulletin);
    pthread_mutex_init(&bulletin->lock, NULL);
    return bulletin;
}

void bulletin_destroy(struct bulletin *bulletin)
{
    pthread_mutex_destroy(&bulletin->lock);
    buffer_free(&bulletin->greeting);
    free(bulletin);
}

void bulletin_post_greeting(struct bulletin *bulletin, struct slice greeting)
{
    pthread_mutex_lock(&bulletin->lock);
    buffer_assign(&bulletin->greeting, greeting);
    pthread_mutex_unlock(&bulletin->lock);
}

void bulletin_copy_greeting(struct bulletin *bulletin, struct buffer *greeting)
{
    pthread_mutex_lock(&bulletin->lock);
    buffer_assign(greeting, buffer_slice(&bulletin->greeting));
    pthread_mutex_unlock(&bulletin->lock);
}

void bulletin_post_missing(struct bulletin *bulletin, const char *names)
{
    pthread_mutex_lock(&bulletin->lock);
    (void)snprintf(bulletin->missing, sizeof bulletin->missing, "%s", names);
    pthread_mutex_unlock(&bulletin->lock);
}

void bulletin_explain_wait(struct bulletin *bulletin, struct status *status)
{
    pthread_mutex_lock(&bulletin->lock);
    if (bulletin->missing[0] != '\0') {
        status_fail(status, REASON_NO_QUORUM,
                    "the cluster is not founded yet; start every founder; waiting for %s",
                    bulletin->missing);
    } else {
        status_fail(status, REASON_NO_QUORUM, "this node is starting; try again, or try another");
    }
    pthread_mutex_unlock(&bulletin->lock);
}
