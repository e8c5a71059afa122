/* Lists keys until it has those that the range wants, and then counts the rest of the span. */
#include "groups/routing/etcd/long_range.h"

#include "base/vector.h"
#include "groups/routing/etcd/range_rules.h"
#include "groups/routing/router_parts.h"

/* In the call's arena. */
struct reading {
    struct etcd_call *call;
    const EtcdRange *range;
    KvRequest *request;
    KvScan *scan; /* In the request. Its span is what is still to be read. */
    Etcdserverpb__ResponseHeader *header; /* This and the position are the first answer's. */
    struct position position;

    struct arena arena; /* Of the items. */
    VECTOR(KvItem *) items;
    size_t item_bytes;
    size_t sifted_bytes; /* What the last sifting left. */
    uint64_t key_count;

    struct etcd_count rest; /* What the list left unread. It is known once the count ends. */
    uint64_t listed_count;
    bool counts_down; /* It counts the keys between a known span's start and the rest. */
};

static struct router *get_router(const struct reading *reading)
{
    return reading->call->routed.router;
}

static void set_item_bytes(struct reading *reading, size_t bytes)
{
    get_router(reading)->etcd_gathered_bytes += bytes - reading->item_bytes;
    reading->item_bytes = bytes;
}

static void release(struct reading *reading)
{
    set_item_bytes(reading, 0);
    VECTOR_FREE(&reading->items);
    arena_free(&reading->arena);
}

static void fail(struct reading *reading, const struct status *status)
{
    struct route_call *routed = &reading->call->routed;
    release(reading);
    if (status->reason == REASON_COMPACTED && reading->range->revision <= 0) {
        /* It asked for the present, which was compacted under it. */
        routed->handler(routed);
    } else {
        route_fail_or_restart(routed, status);
    }
}

static void respond(struct reading *reading)
{
    /* The response borrows the items, and its call takes the reading with it. */
    struct reading finished = *reading;
    Etcdserverpb__RangeResponse *response =
        etcd_range_respond(finished.range, finished.items.items, finished.items.count,
                           finished.key_count, &finished.arena);
    response->header = finished.header;
    set_item_bytes(&finished, 0);
    route_succeed(&finished.call->routed, &response->base);
    VECTOR_FREE(&finished.items);
    arena_free(&finished.arena);
}

static void ask(struct reading *reading, etcd_receiver *receive)
{
    bool is_first = reading->header == NULL;
    etcd_ask(reading->call, &(struct etcd_question){
                                .request = reading->request,
                                .serializable = !is_first || reading->range->serializable,
                                .after = reading->position,
                                .arena = &reading->arena,
                                .hears_failure = true,
                                .receive = receive,
                                .context = reading,
                            });
}

/* Moves on past what the answer has dealt with. NULL if it is a failure, which ends the reading. */
static const KvResult *take_step(struct reading *reading, const struct etcd_answer *answer)
{
    if (answer->outcome == NULL) {
        fail(reading, answer->status);
        return NULL;
    }
    KvScan *scan = reading->scan;
    if (reading->header == NULL) {
        reading->header = answer->header;
        reading->position = answer->position;
        scan->revision = scan->revision != 0 ? scan->revision : answer->outcome->revision;
    }
    const KvResult *result = answer->outcome->results[0];
    if (result->stopped_after.len > 0) {
        struct arena *arena = reading->call->routed.arena;
        struct key_span rest =
            key_span_after_key(kv_span_get_keys(scan->span),
                               slice_from_field(result->stopped_after), scan->reverse, arena);
        scan->span = etcd_make_span(rest, arena);
    }
    return result;
}

/* ---- Counting ---- */

/* The next page will start at the one key that was listed beyond the limit, and list past it. */
static void note_rest(struct reading *reading)
{
    if (reading->rest.revision != 0 && !reading->scan->reverse) {
        reading->rest.key_count = reading->key_count - reading->listed_count;
        etcd_counts_note(&get_router(reading)->etcd_counts, &reading->rest);
    }
}

static void take_count(struct etcd_call *call, const struct etcd_answer *answer)
{
    (void)call;
    struct reading *reading = answer->context;
    const KvResult *result = take_step(reading, answer);
    if (result == NULL) {
        return;
    }
    reading->key_count += reading->counts_down ? -result->count : result->count;
    if (result->stopped_after.len > 0) {
        ask(reading, take_count);
    } else {
        note_rest(reading);
        respond(reading);
    }
}

static void count_rest(struct reading *reading)
{
    struct arena *arena = reading->call->routed.arena;
    KvScan *scan = reading->scan;
    scan->count_only = true;
    reading->listed_count = reading->key_count;
    reading->rest = (struct etcd_count){reading->call->visitor.keyspace_id, scan->revision,
                                        kv_span_get_keys(scan->span), 0};
    const struct etcd_count *known =
        etcd_counts_find(&get_router(reading)->etcd_counts, &reading->rest);
    if (known != NULL) {
        reading->key_count += known->key_count;
        reading->counts_down = true;
        struct key_span passed = {arena_copy(arena, known->span.start), reading->rest.span.start};
        scan->span = etcd_make_span(passed, arena);
    }
    ask(reading, take_count);
}

/* ---- Listing ---- */

/* Drops what the range does not want, so that only the rest counts against the bounds. */
static void sift(struct reading *reading)
{
    reading->items.count =
        etcd_range_select(reading->range, reading->items.items, reading->items.count);
    struct arena kept = {0};
    size_t bytes = 0;
    VECTOR_FOREACH (item, &reading->items) {
        KvItem *copy = ARENA_NEW(&kept, KvItem);
        *copy = **item;
        copy->key = slice_to_field(arena_copy(&kept, slice_from_field(copy->key)));
        copy->value = slice_to_field(arena_copy(&kept, slice_from_field(copy->value)));
        bytes += kv_measure_item(copy);
        *item = copy;
    }
    arena_free(&reading->arena);
    reading->arena = kept;
    reading->sifted_bytes = bytes;
    set_item_bytes(reading, bytes);
}

/* A client that reads in pages goes on after the last key that it got, so a page may be short. */
static void shorten_page(struct reading *reading)
{
    const EtcdRange *range = reading->range;
    if (reading->item_bytes > ETCD_MAX_PAGE_BYTES &&
        range->limit >= (int64_t)reading->items.count &&
        range->sort_target == ETCDSERVERPB__RANGE_REQUEST__SORT_TARGET__KEY &&
        !etcd_range_sifts(range)) {
        EtcdRange *shorter = ARENA_NEW(reading->call->routed.arena, EtcdRange);
        *shorter = *range;
        shorter->limit = (int64_t)reading->items.count - 1;
        reading->range = shorter;
    }
}

static bool check_room(const struct reading *reading, struct status *status)
{
    if (reading->item_bytes > ETCD_MAX_RANGE_BYTES) {
        return status_fail(status, REASON_TOO_LARGE,
                           "the reply would hold more than %zu MiB; read the range in pages, with "
                           "a limit and in key order",
                           ETCD_MAX_RANGE_BYTES / MIB);
    }
    return get_router(reading)->etcd_gathered_bytes <= ETCD_MAX_GATHERED_BYTES ||
           etcd_fail(status, ETCD_TOO_MANY_REQUESTS);
}

static void take_page(struct etcd_call *call, const struct etcd_answer *answer)
{
    (void)call;
    struct reading *reading = answer->context;
    const KvResult *result = take_step(reading, answer);
    if (result == NULL) {
        return;
    }
    size_t bytes = reading->item_bytes;
    for (size_t i = 0; i < result->n_items; i++) {
        VECTOR_PUSH(&reading->items, result->items[i]);
        bytes += kv_measure_item(result->items[i]);
    }
    set_item_bytes(reading, bytes);
    reading->key_count += result->n_items;
    reading->scan->max_items -= (uint32_t)result->n_items;
    bool is_last = result->stopped_after.len == 0;

    if (!is_last) {
        shorten_page(reading);
    }
    const EtcdRange *range = reading->range;
    /* Each sifting copies what it keeps, so they come further apart as that grows. */
    if (etcd_range_sifts(range) &&
        (bytes > 2 * reading->sifted_bytes || bytes > ETCD_MAX_RANGE_BYTES)) {
        sift(reading);
    }
    bool has_enough = !etcd_range_needs_all(range) &&
                      reading->items.count > (uint64_t)range->limit &&
                      (!etcd_range_sifts(range) || reading->item_bytes == reading->sifted_bytes);
    struct status status;
    if (is_last) {
        respond(reading);
    } else if (!check_room(reading, &status)) {
        fail(reading, &status);
    } else if (has_enough) {
        count_rest(reading);
    } else {
        ask(reading, take_page);
    }
}

void etcd_long_range_start(struct etcd_call *call, KvRequest *request)
{
    struct reading *reading = ARENA_NEW(call->routed.arena, struct reading);
    *reading = (struct reading){.call = call,
                                .range = etcd_get_request(call),
                                .request = request,
                                .scan = request->operation->scan};
    ask(reading, reading->scan->count_only ? take_count : take_page);
}
