/* A message and a text behind a lock. */
#include "server/founding/bulletin.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/message.h"
#include "flotilla/peer/v1/admission.pb-c.h"

#define STARTING "this node is starting; try again, or try another"

struct bulletin {
    pthread_mutex_t lock;
    struct buffer greeting;
    char wait[STATUS_MESSAGE_BYTES];
};

struct bulletin *bulletin_create(void)
{
    struct bulletin *bulletin = ALLOC(struct bulletin);
    pthread_mutex_init(&bulletin->lock, NULL);
    bulletin_post_wait(bulletin, STARTING);
    return bulletin;
}

void bulletin_destroy(struct bulletin *bulletin)
{
    pthread_mutex_destroy(&bulletin->lock);
    buffer_free(&bulletin->greeting);
    free(bulletin);
}

static void post_greeting(struct bulletin *bulletin,
                          const Flotilla__Peer__V1__GreetResponse *greeting)
{
    pthread_mutex_lock(&bulletin->lock);
    buffer_clear(&bulletin->greeting);
    message_append(&greeting->base, &bulletin->greeting);
    pthread_mutex_unlock(&bulletin->lock);
}

void bulletin_post_founder(struct bulletin *bulletin, const Flotilla__Disk__V1__CatalogNode *self,
                           const struct stamp *stamp)
{
    Flotilla__Peer__V1__GreetResponse greeting = FLOTILLA__PEER__V1__GREET_RESPONSE__INIT;
    greeting.founder = (Flotilla__Disk__V1__CatalogNode *)self;
    greeting.list_digest = slice_to_field(slice_make(stamp->list_digest, STAMP_DIGEST_BYTES));
    greeting.agreement = slice_to_field(buffer_slice(&stamp->agreement));
    post_greeting(bulletin, &greeting);
}

void bulletin_post_member(struct bulletin *bulletin, uint64_t cluster_id)
{
    Flotilla__Peer__V1__GreetResponse greeting = FLOTILLA__PEER__V1__GREET_RESPONSE__INIT;
    greeting.cluster_id = cluster_id;
    post_greeting(bulletin, &greeting);
    bulletin_post_wait(bulletin, STARTING);
}

void bulletin_copy_greeting(struct bulletin *bulletin, struct buffer *greeting)
{
    pthread_mutex_lock(&bulletin->lock);
    buffer_assign(greeting, buffer_slice(&bulletin->greeting));
    pthread_mutex_unlock(&bulletin->lock);
}

void bulletin_post_wait(struct bulletin *bulletin, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&bulletin->lock);
    (void)vsnprintf(bulletin->wait, sizeof bulletin->wait, format, arguments);
    pthread_mutex_unlock(&bulletin->lock);
    va_end(arguments);
}

void bulletin_explain_wait(struct bulletin *bulletin, struct status *status)
{
    pthread_mutex_lock(&bulletin->lock);
    status_fail(status, REASON_NO_QUORUM, "%s", bulletin->wait);
    pthread_mutex_unlock(&bulletin->lock);
}
