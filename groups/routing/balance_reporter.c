/* Queues each change, and sends the queue a page at a time. A loop does not report that it has
 * ceased to lead: the next leader's higher term says so. */
#include "groups/routing/balance_reporter.h"

#include "base/containers.h"
#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/routing/router_parts.h"

enum {
    MAX_PAGE_GROUPS = 2048,
    ATTEMPT_MS = 5000,
    /* A size is reported again once it has changed by this many bytes, and by this part. */
    MIN_SIZE_CHANGE_BYTES = 16 * KIB,
    SIZE_CHANGE_DIVISOR = 32,
};

struct item {
    uint64_t group_id;
    uint64_t term; /* Zero unless this loop leads. */
    uint64_t bytes;
    uint64_t held_until_ms;
    char *held_zone; /* The leader zone when it was held. */
    bool queued;
    TAILQ_ENTRY(item) link;
    UT_hash_handle hh;
};

struct balance_reporter {
    struct router *router;
    uint32_t loop;
    uint32_t loop_count;
    uint64_t census_id;
    struct item *items;
    TAILQ_HEAD(, item) queue;
    bool sending;
    VECTOR(uint64_t) sent_group_ids;
};

static uint64_t get_now_ms(const struct balance_reporter *reporter)
{
    return reporter->router->platform->now_ms(reporter->router->platform);
}

/* ---- Items ---- */

static struct item *find_item(const struct balance_reporter *reporter, uint64_t group_id)
{
    struct item *item = NULL;
    HASH_FIND_U64(reporter->items, &group_id, item);
    return item;
}

static struct item *require_item(struct balance_reporter *reporter, uint64_t group_id)
{
    struct item *item = find_item(reporter, group_id);
    if (item == NULL) {
        item = ALLOC(struct item);
        item->group_id = group_id;
        HASH_ADD_U64(reporter->items, group_id, item);
    }
    return item;
}

static void enqueue(struct balance_reporter *reporter, struct item *item)
{
    if (item != NULL && !item->queued) {
        item->queued = true;
        TAILQ_INSERT_TAIL(&reporter->queue, item, link);
    }
}

static void enqueue_ids(struct balance_reporter *reporter, const uint64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enqueue(reporter, find_item(reporter, ids[i]));
    }
}

static void dequeue(struct balance_reporter *reporter, struct item *item)
{
    if (item->queued) {
        item->queued = false;
        TAILQ_REMOVE(&reporter->queue, item, link);
    }
}

static void free_item(struct item *item)
{
    free(item->held_zone);
    free(item);
}

/* A leader zone that is set later ends the hold. */
static uint64_t find_held_ms(const struct balance_reporter *reporter, const struct item *item)
{
    uint64_t now_ms = get_now_ms(reporter);
    const struct directory_group *group =
        item->held_until_ms > now_ms
            ? directory_get_group(reporter->router->directory, item->group_id)
            : NULL;
    bool stands = group != NULL && strcmp(group->plan.leader_zone, item->held_zone) == 0;
    return stands ? item->held_until_ms - now_ms : 0;
}

/* Returns whether there was nothing more to say of it. */
static bool drop_if_spent(struct balance_reporter *reporter, struct item *item)
{
    if (item->term != 0 || find_held_ms(reporter, item) != 0) {
        return false;
    }
    dequeue(reporter, item);
    HASH_DEL(reporter->items, item);
    free_item(item);
    return true;
}

void balance_reporter_hear_activity(struct balance_reporter *reporter,
                                    const struct host_activity *activity)
{
    struct item *item = require_item(reporter, activity->group_id);
    uint64_t bytes = activity->item_bytes;
    uint64_t change_bytes = MAX(bytes, item->bytes) - MIN(bytes, item->bytes);
    if (activity->term != item->term ||
        change_bytes >= MAX(MIN_SIZE_CHANGE_BYTES, item->bytes / SIZE_CHANGE_DIVISOR)) {
        item->term = activity->term;
        item->bytes = bytes;
        enqueue(reporter, item);
    }
    drop_if_spent(reporter, item);
}

void balance_reporter_hold_leader(struct balance_reporter *reporter, uint64_t group_id,
                                  uint64_t until_ms)
{
    const struct directory_group *group =
        directory_get_group(reporter->router->directory, group_id);
    struct item *item = require_item(reporter, group_id);
    free(item->held_zone);
    item->held_zone = alloc_string(group->plan.leader_zone);
    item->held_until_ms = until_ms;
    enqueue(reporter, item);
}

/* ---- Reports ---- */

struct host_request balance_make_request(const Flotilla__Peer__V1__BalanceQuestion *question,
                                         struct arena *arena)
{
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_QUESTION;
    control.question = slice_to_field(message_pack(&question->base, arena));
    return (struct host_request){.kind = HOST_LEADER_CONTROL,
                                 .group_id = CATALOG_GROUP_ID,
                                 .payload = message_pack(&control.base, arena)};
}

static void take_receipt(void *context, const struct host_reply *reply)
{
    struct balance_reporter *reporter = context;
    struct arena arena = {0};
    const Flotilla__Peer__V1__BalanceReceipt *receipt =
        status_is_ok(reply->status)
            ? message_unpack(&flotilla__peer__v1__balance_receipt__descriptor, reply->body, &arena)
            : NULL;
    reporter->sending = false;
    if (receipt == NULL) {
        enqueue_ids(reporter, reporter->sent_group_ids.items, reporter->sent_group_ids.count);
    } else if (receipt->census_id != reporter->census_id) {
        reporter->census_id = receipt->census_id;
        for (struct item *item = reporter->items; item != NULL; item = item->hh.next) {
            enqueue(reporter, item);
        }
    } else {
        enqueue_ids(reporter, receipt->unknown_group_ids, receipt->n_unknown_group_ids);
        if (reporter->sent_group_ids.count == MAX_PAGE_GROUPS &&
            receipt->n_unknown_group_ids == 0) {
            balance_reporter_send(reporter);
        }
    }
    arena_free(&arena);
}

static void fill_page(struct balance_reporter *reporter, Flotilla__Peer__V1__BalanceReport *report,
                      struct arena *arena)
{
    reporter->sent_group_ids.count = 0;
    report->groups = ARENA_ARRAY(arena, Flotilla__Peer__V1__BalanceReport__Group *,
                                 TAILQ_EMPTY(&reporter->queue) ? 0 : MAX_PAGE_GROUPS);
    struct item *item = NULL;
    struct item *next = NULL;
    TAILQ_FOREACH_SAFE (item, &reporter->queue, link, next) {
        if (report->n_groups == MAX_PAGE_GROUPS) {
            return;
        }
        if (drop_if_spent(reporter, item)) {
            continue;
        }
        Flotilla__Peer__V1__BalanceReport__Group *group =
            message_create(&flotilla__peer__v1__balance_report__group__descriptor, arena);
        group->id = item->group_id;
        group->term = item->term;
        group->bytes = item->bytes;
        group->held_ms = find_held_ms(reporter, item);
        report->groups[report->n_groups++] = group;
        VECTOR_PUSH(&reporter->sent_group_ids, item->group_id);
        dequeue(reporter, item);
    }
    report->complete = true;
}

void balance_reporter_send(struct balance_reporter *reporter)
{
    if (reporter->sending) {
        return;
    }
    reporter->sending = true;
    struct arena arena = {0};
    Flotilla__Peer__V1__BalanceReport report = FLOTILLA__PEER__V1__BALANCE_REPORT__INIT;
    report.node_id = reporter->router->node_id;
    report.loop = reporter->loop;
    report.loop_count = reporter->loop_count;
    report.census_id = reporter->census_id;
    fill_page(reporter, &report, &arena);
    Flotilla__Peer__V1__BalanceQuestion question = FLOTILLA__PEER__V1__BALANCE_QUESTION__INIT;
    question.what_case = FLOTILLA__PEER__V1__BALANCE_QUESTION__WHAT_REPORT;
    question.report = &report;

    struct host_request request = balance_make_request(&question, &arena);
    request.deadline_ms = get_now_ms(reporter) + ATTEMPT_MS;
    request.on_reply = take_receipt;
    request.context = reporter;
    host_submit(reporter->router->host, &request);
    arena_free(&arena);
}

struct balance_reporter *balance_reporter_create(struct router *router,
                                                 const struct host_options *options)
{
    struct balance_reporter *reporter = ALLOC(struct balance_reporter);
    reporter->router = router;
    reporter->loop = (uint32_t)options->loop;
    reporter->loop_count = (uint32_t)options->loop_count;
    TAILQ_INIT(&reporter->queue);
    return reporter;
}

void balance_reporter_destroy(struct balance_reporter *reporter)
{
    struct item *item = reporter->items;
    HASH_CLEAR(hh, reporter->items);
    while (item != NULL) {
        struct item *next = item->hh.next;
        free_item(item);
        item = next;
    }
    VECTOR_FREE(&reporter->sent_group_ids);
    free(reporter);
}
