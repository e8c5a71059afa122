/* Scan. A list is made in rounds: each asks the next shard of an ordered keyspace, or every shard
 * of a hashed one, and merges their results into the page. A count asks one shard after another. */
#include "groups/routing/kv_exchange.h"
#include "groups/routing/kv_page.h"
#include "groups/routing/kv_responses.h"
#include "groups/routing/kv_routes.h"

enum {
    MAX_OPEN_QUERIES = 16,
    MAX_FULL_STEPS = 256, /* Of a count: those that a shard ended for their work. */
    /* Keys that are hashed one by one spread evenly, so a shard is asked for twice its share of a
     * page and this much more. If that is too little, the page is merely short. */
    SPARE_ITEMS = 32,
    SPARE_BYTES = 64 * KIB,
};

struct scan {
    struct route_call *call;
    struct route_freshness freshness;
    uint64_t keyspace_id;
    uint64_t stop_ms;   /* Half the call's time, after which it returns what it has. */
    size_t share_count; /* Of shards over which a page's items spread evenly. */
    KvRequest *request;
    struct kv_walk walk;
    struct kv_walk round; /* Over the pieces that this round has yet to ask. */
    size_t open_count;
    bool misrouted; /* A piece of this round was, so it must be made again. */
    unsigned miss_count;
    struct status failure;

    struct kv_page page;
    uint64_t counted;
    size_t full_step_count;
    uint64_t revision;
};

static void finish(struct scan *scan)
{
    struct route_call *call = scan->call;
    /* `scan` is in the call's arena, which ends with the call. */
    struct kv_page page = scan->page;
    if (status_is_ok(&scan->failure)) {
        KvResult total = {.items = page.items,
                          .n_items = page.count,
                          .count = scan->counted,
                          .revision = scan->walk.one_shard ? scan->revision : 0};
        Flotilla__V1__ScanResponse *response = kv_make_scan_response(&total, call->arena);
        response->next_page_token = slice_to_field(kv_walk_make_token(&scan->walk));
        route_succeed(call, &response->base);
    } else {
        struct status failure = scan->failure;
        route_fail_or_restart(call, &failure);
    }
    kv_page_free(&page);
}

/* Asks for the walk's current piece, or sets the scan's failure. */
static bool ask_piece(struct scan *scan, struct kv_walk *walk, kv_receiver *receive)
{
    const struct directory_keyspace *keyspace =
        kv_find_keyspace_again(scan->call, scan->keyspace_id, &scan->failure);
    if (keyspace == NULL) {
        return false;
    }
    KvScan *query = scan->request->operation->scan;
    struct kv_dispatch dispatch = {.shard = kv_walk_enter_piece(walk, keyspace, query->span),
                                   .requests = &scan->request,
                                   .request_count = 1,
                                   .receive = receive,
                                   .context = scan};
    scan->walk.one_shard = walk->one_shard;
    if (query->revision != 0 && !walk->one_shard) {
        return kv_refuse_split_revision(&scan->failure);
    }
    return kv_courier_read(scan->call, &dispatch, &scan->freshness, &scan->failure);
}

static void take_count(void *context, const struct kv_receipt *receipt);

static void count_piece(void *context, bool closed)
{
    (void)closed;
    struct scan *scan = context;
    if (!ask_piece(scan, &scan->walk, take_count)) {
        finish(scan);
    }
}

static void take_count(void *context, const struct kv_receipt *receipt)
{
    struct scan *scan = context;
    if (kv_receipt_is_misrouted(receipt, 0) &&
        route_pause(scan->call, &scan->miss_count, count_piece, scan)) {
        return;
    }
    const KvOutcome *outcome = kv_read_outcome(receipt, 0, scan->request, &scan->failure);
    if (outcome == NULL) {
        finish(scan);
        return;
    }
    const KvResult *result = outcome->results[0];
    scan->counted += result->count;
    scan->revision = result->revision;
    scan->full_step_count += result->stopped_after.len > 0;
    kv_walk_pass_result(&scan->walk, result);
    if (kv_walk_is_done(&scan->walk) || scan->full_step_count == MAX_FULL_STEPS ||
        route_has_passed(scan->call, scan->stop_ms)) {
        finish(scan);
    } else {
        count_piece(scan, false);
    }
}

static void start_round(struct scan *scan);

static void end_round(struct scan *scan)
{
    struct kv_page *page = &scan->page;
    bool stopped_early = page->horizon.size > 0;
    if (stopped_early) {
        kv_walk_pass_key(&scan->walk, buffer_slice(&page->horizon));
        buffer_clear(&page->horizon);
    } else {
        scan->walk.keys = scan->round.keys;
    }
    if (page->count > 0) {
        kv_walk_pass_item(&scan->walk, page->items[page->count - 1]);
    }
    /* Asking a shard again would mix two of its revisions in one page. */
    bool should_pause = stopped_early || route_has_passed(scan->call, scan->stop_ms);
    if (kv_walk_is_done(&scan->walk) || page->count == page->max_items ||
        (should_pause && page->count > 0)) {
        finish(scan);
    } else {
        start_round(scan);
    }
}

static void resume_round(void *context, bool closed)
{
    (void)closed;
    start_round(context);
}

/* The walk has not moved. If it is hashed, all that the page holds is from the spoilt round. */
static void repeat_round(struct scan *scan)
{
    struct kv_page *page = &scan->page;
    if (scan->walk.hashed) {
        kv_page_free(page);
        *page = (struct kv_page){
            .reverse = page->reverse, .max_items = page->max_items, .max_bytes = page->max_bytes};
    }
    if (page->count > 0 && route_has_passed(scan->call, scan->stop_ms)) {
        finish(scan);
    } else if (!route_pause(scan->call, &scan->miss_count, resume_round, scan)) {
        status_fail(&scan->failure, REASON_NO_QUORUM,
                    "a split or a merge of the keyspace did not end in time; try again");
        finish(scan);
    }
}

static void take_list(void *context, const struct kv_receipt *receipt);

static bool ask_next_piece(struct scan *scan)
{
    if (!ask_piece(scan, &scan->round, take_list)) {
        return false;
    }
    kv_walk_leave_piece(&scan->round);
    scan->open_count++;
    return true;
}

static void continue_round(struct scan *scan)
{
    while (status_is_ok(&scan->failure) && !scan->misrouted && scan->round.hashed &&
           !kv_walk_is_done(&scan->round) && scan->open_count < MAX_OPEN_QUERIES) {
        ask_next_piece(scan);
    }
    if (scan->open_count > 0) {
        return;
    }
    if (!status_is_ok(&scan->failure)) {
        finish(scan);
    } else if (scan->misrouted) {
        repeat_round(scan);
    } else {
        end_round(scan);
    }
}

static void take_list(void *context, const struct kv_receipt *receipt)
{
    struct scan *scan = context;
    scan->open_count--;
    if (kv_receipt_is_misrouted(receipt, 0)) {
        scan->misrouted = true;
    } else if (status_is_ok(&scan->failure)) {
        const KvOutcome *outcome = kv_read_outcome(receipt, 0, scan->request, &scan->failure);
        if (outcome != NULL) {
            kv_page_merge(&scan->page, outcome->results[0]);
            scan->revision = outcome->revision;
        }
    }
    continue_round(scan);
}

static uint32_t get_share(const struct scan *scan, size_t left, size_t spare)
{
    return (uint32_t)MIN(left, 2 * left / scan->share_count + spare);
}

static void start_round(struct scan *scan)
{
    const struct kv_page *page = &scan->page;
    KvScan *query = scan->request->operation->scan;
    query->max_items = get_share(scan, page->max_items - page->count, SPARE_ITEMS);
    query->max_bytes = get_share(scan, page->max_bytes - page->bytes, SPARE_BYTES);
    scan->misrouted = false;
    scan->round = scan->walk;
    scan->round.asked = scan->walk.keys;
    ask_next_piece(scan);
    continue_round(scan);
}

void route_kv_scan(struct route_call *call)
{
    const Flotilla__V1__ScanRequest *asked = (const Flotilla__V1__ScanRequest *)call->request;
    struct kv_translator translator;
    if (!kv_start_translator(&translator, call, asked->keyspace)) {
        return;
    }
    struct scan *scan = ARENA_NEW(call->arena, struct scan);
    KvOperation *operation = kv_translate_scan(&translator, asked, &scan->walk);
    if (operation == NULL ||
        !route_read_freshness(call, asked->consistency, asked->tokens, asked->n_tokens,
                              &scan->freshness, &translator.status)) {
        route_fail_or_restart(call, &translator.status);
        return;
    }
    const struct directory_keyspace *keyspace = translator.keyspace;
    bool spreads_evenly =
        keyspace->layout.hashed && keyspace->layout.unit_depth == 0 && asked->delimiter.len == 0;
    scan->call = call;
    scan->stop_ms = route_limit_wait(call, LIMIT_MAX_TIMEOUT_MS);
    scan->keyspace_id = keyspace->id;
    scan->share_count = spreads_evenly ? keyspace->shard_count : 1;
    scan->request = kv_make_request(&translator, operation, (ProtobufCBinaryData){0});
    scan->page = (struct kv_page){.reverse = scan->walk.reverse,
                                  .max_items = operation->scan->max_items,
                                  .max_bytes = operation->scan->max_bytes};
    if (kv_walk_is_done(&scan->walk)) {
        finish(scan);
    } else if (asked->count_only) {
        count_piece(scan, false);
    } else {
        start_round(scan);
    }
}
