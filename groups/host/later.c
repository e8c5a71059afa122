/* One timer for each promised call. */
#include "groups/host/later.h"

#include "groups/host/parts.h"

struct later {
    struct timer timer;
    host_later_handler *handler;
    void *context;
    LIST_ENTRY(later) link;
};

static void call(struct host *host, struct timer *timer)
{
    struct later *later = CONTAINER_OF(timer, struct later, timer);
    timers_cancel(&host->timers, timer);
    LIST_REMOVE(later, link);
    later->handler(later->context, host->closed);
    free(later);
}

static void promise(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    struct later *later = ALLOC(struct later);
    *later = (struct later){.timer.fire = call, .handler = handler, .context = context};
    LIST_INSERT_HEAD(&host->laters, later, link);
    timers_set(&host->timers, &later->timer, due_ms);
}

void host_call_later(struct host *host, uint64_t due_ms, host_later_handler *handler, void *context)
{
    /* A handler that asks again for a time that has come must not keep the turn from ending. */
    promise(host, MAX(due_ms, host->now_ms + 1), handler, context);
}

void host_call_soon(struct host *host, host_later_handler *handler, void *context)
{
    promise(host, host->now_ms, handler, context);
}

bool later_end_all(struct host *host)
{
    bool any = !LIST_EMPTY(&host->laters);
    struct later *later = NULL;
    struct later *next = NULL;
    LIST_FOREACH_SAFE (later, &host->laters, link, next) {
        call(host, &later->timer);
    }
    return any;
}
