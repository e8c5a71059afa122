/* The copy is compared with etcd at one revision. From before that until after the promotion the
 * watch shows that nothing happens in etcd but the ends of leases. */
#include "server/cli/etcd/cut_over.h"

#include <inttypes.h>

#include "server/cli/progress.h"
#include "server/cli/scan_pages.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

struct comparison {
    struct etcd_pages pages;
    struct known_lease *leases; /* Of the keys so far. */
    uint64_t key_count;
    struct progress progress;
};

/* ---- Silence ---- */

static bool check_unwritten(const struct follower *follower)
{
    return follower->written_revision == 0 ||
           failure_set(&follower->copy.etcd->cli->failure, "PRECONDITION_FAILED",
                       "a client still writes to etcd, as at revision %" PRIu64,
                       follower->written_revision);
}

static bool confirm_silence(struct follower *follower)
{
    return check_unwritten(follower) && follower_catch_up(follower) && check_unwritten(follower);
}

static bool await_silence(struct follower *follower, uint64_t quiet_ms)
{
    if (!etcd_read_revision(follower->copy.etcd, &follower->quiet_revision)) {
        return false;
    }
    uint64_t end_ms = system_now_ms() + quiet_ms;
    for (uint64_t now_ms; follower->written_revision == 0 && (now_ms = system_now_ms()) < end_ms;) {
        if (!follower_step(follower, end_ms - now_ms)) {
            return false;
        }
    }
    return confirm_silence(follower);
}

/* ---- Comparing ---- */

static bool refuse_difference(struct cli *cli, const struct comparison *comparison,
                              struct slice key)
{
    return failure_set(&cli->failure, "LINEAGE_MISMATCH",
                       "the copy differs from etcd's revision %" PRIu64
                       " in the key '%.200s', as after a restore of etcd; delete the keyspace "
                       "and import again",
                       comparison->pages.revision, text_escape(key, &cli->arena));
}

static bool are_equal(const Flotilla__V1__KeyValue *own, const Mvccpb__KeyValue *pair)
{
    return slice_equal(slice_from_field(own->key), slice_from_field(pair->key)) &&
           slice_equal(slice_from_field(own->value), slice_from_field(pair->value)) &&
           own->create_revision == (uint64_t)pair->create_revision &&
           own->mod_revision == (uint64_t)pair->mod_revision &&
           own->version == (uint64_t)pair->version && own->lease == (uint64_t)pair->lease;
}

static bool compare_page(struct cli *cli, const Flotilla__V1__ScanResponse *page, void *context)
{
    struct comparison *comparison = context;
    if (page->revision != comparison->pages.revision) {
        return failure_set(&cli->failure, "PRECONDITION_FAILED",
                           "the copy is at revision %" PRIu64 ", and not at etcd's %" PRIu64,
                           page->revision, comparison->pages.revision);
    }
    for (size_t i = 0; i < page->n_items; i++) {
        const Flotilla__V1__KeyValue *own = page->items[i];
        const Mvccpb__KeyValue *pair = NULL;
        if (!etcd_pages_take(&comparison->pages, &pair)) {
            return false;
        }
        if (pair == NULL || !are_equal(own, pair)) {
            bool lacks = pair != NULL &&
                         slice_compare(slice_from_field(pair->key), slice_from_field(own->key)) < 0;
            return refuse_difference(cli, comparison,
                                     slice_from_field(lacks ? pair->key : own->key));
        }
        if (own->lease != 0) {
            lease_table_provide(&comparison->leases, own->lease, &(struct known_lease *){NULL});
        }
    }
    comparison->key_count += page->n_items;
    progress_show(&comparison->progress, comparison->key_count,
                  comparison->key_count + comparison->pages.left_count,
                  "comparing: %" PRIu64 " keys", comparison->key_count);
    return true;
}

static bool compare(const struct follower *follower, struct comparison *comparison)
{
    struct cli *cli = follower->copy.etcd->cli;
    comparison->pages = (struct etcd_pages){.etcd = follower->copy.etcd,
                                            .span = follower->keys,
                                            .revision = follower->reached_revision};
    Flotilla__V1__ScanRequest request = FLOTILLA__V1__SCAN_REQUEST__INIT;
    request.keyspace = (char *)follower->copy.name;
    const Mvccpb__KeyValue *rest = NULL;
    bool ok = scan_pages_follow(cli, &request, 0, compare_page, comparison, &(uint64_t){0}) &&
              etcd_pages_take(&comparison->pages, &rest) &&
              (rest == NULL || refuse_difference(cli, comparison, slice_from_field(rest->key)));
    progress_clear(&comparison->progress);
    etcd_pages_close(&comparison->pages);
    return ok;
}

/* ---- Leases and promotion ---- */

static bool list_leases(struct etcd_client *etcd, struct known_lease **leases)
{
    Etcdserverpb__LeaseLeasesRequest request = ETCDSERVERPB__LEASE_LEASES_REQUEST__INIT;
    struct arena arena = {0};
    const Etcdserverpb__LeaseLeasesResponse *reply =
        ETCD_CALL(etcd, "Lease/LeaseLeases", &request, lease_leases, &arena);
    for (size_t i = 0; reply != NULL && i < reply->n_leases; i++) {
        lease_table_provide(leases, (uint64_t)reply->leases[i]->id, &(struct known_lease *){NULL});
    }
    arena_free(&arena);
    return reply != NULL;
}

/* A lease without keys belongs to no prefix. */
static bool prepare(struct follower *follower, bool admits_clients, struct cut_over_result *result)
{
    struct tenant_copy *copy = &follower->copy;
    struct comparison comparison = {0};
    bool ok = compare(follower, &comparison) && confirm_silence(follower) &&
              (copy->prefix.size > 0 || list_leases(copy->etcd, &comparison.leases)) &&
              tenant_copy_send_leases(copy, comparison.leases, &result->lease_count);
    result->key_count = comparison.key_count;
    lease_table_clear(&comparison.leases);
    return ok && (!admits_clients || tenant_copy_admit_clients(copy)) &&
           confirm_silence(follower) && tenant_copy_check_own(copy);
}

static bool promote(const struct tenant_copy *copy)
{
    static const struct method method = {"/flotilla.v1.Mirror/PromoteMirror",
                                         &flotilla__v1__promote_mirror_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct cli *cli = copy->etcd->cli;
    Flotilla__V1__PromoteMirrorRequest request = FLOTILLA__V1__PROMOTE_MIRROR_REQUEST__INIT;
    request.kind = copy->handle.kind;
    request.name = (char *)copy->name;
    request.keep_revision = true;
    request.expected_cluster_id = copy->handle.cluster_id;
    return cli_call(cli, &method, &request.base) != NULL ||
           failure_append(&cli->failure, "; the copy is complete, but may not be promoted: finish "
                                         "with `flotilla mirror --promote --keep-revision`");
}

bool cut_over(struct follower *follower, uint64_t quiet_ms, bool admits_clients,
              struct cut_over_result *result)
{
    struct failure *failure = &follower->copy.etcd->cli->failure;
    if (!await_silence(follower, quiet_ms) || !prepare(follower, admits_clients, result)) {
        return failure_append(failure, "; nothing was promoted%s",
                              follower->written_revision != 0
                                  ? ", so stop etcd's clients and run the command again"
                                  : "");
    }
    result->revision = follower->reached_revision;
    follower->only_judges = true;
    return promote(&follower->copy) &&
           (confirm_silence(follower) ||
            failure_append(failure,
                           "; the keyspace has been promoted at revision %" PRIu64
                           ", and lacks whatever etcd took after that",
                           result->revision));
}
