/* The three phases, and what is made of the watch's events. */
#include "server/cli/etcd/follower.h"

#include <inttypes.h>

#include "base/macros.h"
#include "server/runtime/system.h"

enum { MAX_GATHERING_MS = 50, CATCH_UP_WAIT_MS = 100 };

static struct failure *get_failure(const struct follower *follower)
{
    return &follower->copy.etcd->cli->failure;
}

/* Returns false. */
static bool stop(struct follower *follower)
{
    etcd_pages_close(&follower->pages);
    etcd_watch_close(&follower->watch);
    follower->phase = FOLLOWER_STOPPED;
    follower->recopies |= failure_has_reason(get_failure(follower), "COMPACTED");
    return false;
}

void follower_close(struct follower *follower)
{
    etcd_pages_close(&follower->pages);
    etcd_watch_close(&follower->watch);
    tenant_copy_close(&follower->copy);
}

static void reach(struct follower *follower, uint64_t revision)
{
    follower->reached_revision = revision;
    follower->heard_ms = system_now_ms();
    if (follower->awaited_ms != 0 && revision >= follower->awaited_revision) {
        follower->current_ms = follower->awaited_ms;
        follower->awaited_ms = 0;
    }
}

/* ---- Starting and loading ---- */

/* At the revision that the copy has, and not the next: some releases lose the deletions of the very
 * revision at which they were compacted. */
static bool start_watching(struct follower *follower)
{
    uint64_t revision = follower->copy.point.revision;
    follower->phase = FOLLOWER_WATCHING;
    follower->seen_revision = revision;
    follower->is_mid_revision = false;
    reach(follower, revision);
    return etcd_watch_open(&follower->watch, follower->copy.etcd, revision);
}

static bool start(struct follower *follower)
{
    struct tenant_copy *copy = &follower->copy;
    const struct standpoint *point = &copy->point;
    if (!tenant_copy_open(copy) || !etcd_read_revision(copy->etcd, &follower->head)) {
        return false;
    }
    if (!standpoint_check(point, copy->etcd, follower->head) &&
        !(follower->recopies && failure_forgive(get_failure(follower), "COMPACTED"))) {
        return false;
    }
    if (follower->recopies || point->revision == 0) {
        follower->recopies = false;
        if (!tenant_copy_begin_contents(copy, follower->head)) {
            return false;
        }
    }
    if (!point->is_loading) {
        return start_watching(follower);
    }
    follower->phase = FOLLOWER_LOADING;
    struct etcd_pages *pages = &follower->pages;
    *pages = (struct etcd_pages){
        .etcd = copy->etcd, .span = follower->keys, .revision = point->revision};
    if (point->loaded_key.size > 0) {
        buffer_assign(&pages->start, buffer_slice(&point->loaded_key));
        buffer_append_u8(&pages->start, 0);
        pages->span.start = buffer_slice(&pages->start);
    }
    return true;
}

static bool load(struct follower *follower)
{
    struct tenant_copy *copy = &follower->copy;
    const Mvccpb__KeyValue *pair = NULL;
    do {
        if (!etcd_pages_take(&follower->pages, &pair) ||
            (pair != NULL && !tenant_copy_gather(copy, pair))) {
            return false;
        }
    } while (pair != NULL && !tenant_copy_is_full(copy));
    if (!tenant_copy_send_contents(copy, pair == NULL)) {
        return false;
    }
    if (pair != NULL) {
        return true;
    }
    etcd_pages_close(&follower->pages);
    return start_watching(follower);
}

/* ---- Watching ---- */

static bool send_changes(struct follower *follower)
{
    if (!follower->only_judges &&
        !tenant_copy_send_changes(&follower->copy, follower->seen_revision)) {
        return false;
    }
    reach(follower, follower->seen_revision);
    return true;
}

/* etcd goes on ending leases when no client is left. Such a revision deletes nothing else, so its
 * first key tells. */
static bool judge(struct follower *follower, const Mvccpb__KeyValue *change)
{
    struct etcd_client *etcd = follower->copy.etcd;
    uint64_t revision = (uint64_t)change->mod_revision;
    if (follower->quiet_revision == 0 || revision <= follower->quiet_revision ||
        follower->written_revision != 0 ||
        (change->version == 0 && revision == follower->expiry_revision)) {
        return true;
    }
    struct arena arena = {0};
    const Mvccpb__KeyValue *before = NULL;
    uint64_t ttl_ms = 1;
    bool ok =
        change->version != 0 ||
        (etcd_read_key(etcd, slice_from_field(change->key), revision - 1, &arena, &before) &&
         (before == NULL || before->lease == 0 || etcd_read_lease(etcd, before->lease, &ttl_ms)));
    arena_free(&arena);
    *(ttl_ms == 0 ? &follower->expiry_revision : &follower->written_revision) = revision;
    return ok;
}

static bool take_change(struct follower *follower, const Mvccpb__KeyValue *change)
{
    uint64_t revision = (uint64_t)change->mod_revision;
    if (revision <= follower->reached_revision) {
        return true;
    }
    if (revision != follower->seen_revision && revision != follower->seen_revision + 1) {
        return failure_set(get_failure(follower), "COMPACTED",
                           "etcd's watch went from revision %" PRIu64 " to %" PRIu64,
                           follower->seen_revision, revision);
    }
    if (revision > follower->seen_revision && tenant_copy_is_full(&follower->copy) &&
        !send_changes(follower)) {
        return false;
    }
    follower->seen_revision = revision;
    if (!key_span_contains(follower->keys, slice_from_field(change->key))) {
        return true;
    }
    return judge(follower, change) &&
           (follower->only_judges || tenant_copy_gather(&follower->copy, change));
}

/* All that has arrived shares one copy, so the copy keeps up with any number of writers. */
static bool watch(struct follower *follower, uint64_t wait_ms)
{
    uint64_t deadline_ms = system_now_ms() + MAX_GATHERING_MS;
    const Etcdserverpb__WatchResponse *reply = NULL;
    do {
        if (!etcd_watch_take(&follower->watch, wait_ms, &reply)) {
            return false;
        }
        for (size_t i = 0; reply != NULL && i < reply->n_events; i++) {
            if (!take_change(follower, reply->events[i]->kv)) {
                return false;
            }
            follower->is_mid_revision = reply->fragment;
            follower->heard_ms = system_now_ms();
        }
        wait_ms = 0;
    } while (reply != NULL && system_now_ms() < deadline_ms);
    return follower->is_mid_revision || follower->seen_revision == follower->reached_revision ||
           send_changes(follower);
}

bool follower_step(struct follower *follower, uint64_t wait_ms)
{
    bool ok = follower->phase == FOLLOWER_STOPPED   ? start(follower)
              : follower->phase == FOLLOWER_LOADING ? load(follower)
                                                    : watch(follower, wait_ms);
    return ok || stop(follower);
}

/* ---- Lag ---- */

static bool check_heard(struct follower *follower)
{
    struct etcd_client *etcd = follower->copy.etcd;
    if (follower->awaited_ms == 0 ||
        system_now_ms() - MAX(follower->heard_ms, follower->awaited_ms) < etcd->client.timeout_ms) {
        return true;
    }
    client_move_on(&etcd->client);
    failure_set(get_failure(follower), "TIMEOUT",
                "etcd is at revision %" PRIu64 ", and its watch has stood still at %" PRIu64,
                follower->head, follower->seen_revision);
    return stop(follower);
}

bool follower_look_ahead(struct follower *follower)
{
    uint64_t asked_ms = system_now_ms();
    if (!etcd_read_revision(follower->copy.etcd, &follower->head)) {
        return stop(follower);
    }
    if (follower->phase != FOLLOWER_WATCHING) {
        return true;
    }
    if (follower->head < follower->reached_revision) {
        failure_set(get_failure(follower), "INTERRUPTED", "etcd's revision has gone back");
        return stop(follower);
    }
    if (follower->head == follower->reached_revision) {
        follower->current_ms = asked_ms;
    } else if (follower->awaited_ms == 0) {
        follower->awaited_revision = follower->head;
        follower->awaited_ms = asked_ms;
    }
    return check_heard(follower);
}

bool follower_catch_up(struct follower *follower)
{
    follower->awaited_ms = 0;
    bool ok = follower_look_ahead(follower);
    while (ok && follower->reached_revision < follower->head) {
        ok = follower_step(follower, CATCH_UP_WAIT_MS) && check_heard(follower);
    }
    return ok;
}
