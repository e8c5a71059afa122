/* Reviews wait for a turn of their own, since ending a stream may start calls. */
#include "groups/routing/access/access_watch.h"

#include "groups/routing/router_parts.h"

void access_watch_start(struct access_watch *watch, struct router *router,
                        void (*review)(struct access_watch *watch))
{
    *watch = (struct access_watch){.review = review, .is_started = true};
    LIST_INSERT_HEAD(&router->access_watches.reviewed, watch, link);
}

void access_watch_stop(struct access_watch *watch)
{
    if (watch->is_started) {
        watch->is_started = false;
        LIST_REMOVE(watch, link);
    }
}

static void review_all(void *context, bool closed)
{
    struct access_watches *watches = context;
    watches->is_review_due = false;
    if (closed) {
        return;
    }
    LIST_SWAP(&watches->reviewed, &watches->waiting, access_watch, link);
    struct access_watch *watch = NULL;
    while ((watch = LIST_FIRST(&watches->waiting)) != NULL) {
        LIST_REMOVE(watch, link);
        LIST_INSERT_HEAD(&watches->reviewed, watch, link);
        watch->review(watch);
    }
}

void access_watches_hear_change(struct router *router)
{
    struct access_watches *watches = &router->access_watches;
    if (!watches->is_review_due && !LIST_EMPTY(&watches->reviewed)) {
        watches->is_review_due = true;
        host_call_later(router->host, router->platform->now_ms(router->platform), review_all,
                        watches);
    }
}
