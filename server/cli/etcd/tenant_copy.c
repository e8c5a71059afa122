/* Speaks the Mirror service, as the copier of an original whose identity is etcd's cluster id. */
#include "server/cli/etcd/tenant_copy.h"

#include <inttypes.h>

#include "base/sha256.h"
#include "groups/common/limits.h"
#include "groups/machines/catalog/catalog.h"
#include "server/cli/etcd/etcd_reads.h"
#include "server/cli/mirror_sides.h"
#include "server/runtime/system.h"
#include "server/text/text.h"

enum {
    ROW_OVERHEAD_BYTES = 96,
    /* With one more row of any size, a copy stays below the 4 MiB of a request. */
    FULL_BYTES = 1 * MIB,
    MAX_GATHERED_BYTES = 32 * MIB, /* Well within what a shard keeps aside. */
    MAX_CACHED_LEASES = 64 * 1024,
    LEASES_AT_ONCE = 4096,
    SHOWN_KEY_BYTES = 120,
};

#define NEW(arena, name) message_create(&flotilla__v1__##name##__descriptor, arena)

static void drop_gathered(struct tenant_copy *copy)
{
    arena_reset(&copy->arena);
    copy->rows.count = 0;
    copy->gathered_bytes = 0;
}

void tenant_copy_close(struct tenant_copy *copy)
{
    standpoint_free(&copy->point);
    lease_table_clear(&copy->leases);
    VECTOR_FREE(&copy->rows);
    arena_free(&copy->arena);
}

/* ---- Opening ---- */

static Flotilla__V1__Handshake *describe_original(const struct tenant_copy *copy,
                                                  struct arena *arena)
{
    struct buffer name = {0};
    buffer_append_format(&name, "etcd %" PRIx64 " ", copy->etcd->cluster_id);
    buffer_append(&name, copy->prefix);
    struct sha256 *hashing = sha256_create();
    sha256_add(hashing, buffer_slice(&name));
    struct slice hash = sha256_finish(hashing, arena);
    sha256_destroy(hashing);
    buffer_free(&name);

    Flotilla__V1__Handshake *original = NEW(arena, handshake);
    original->kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
    original->identity = slice_to_field(slice_make(hash.data, CATALOG_IDENTITY_BYTES));
    original->lineage = slice_to_field(slice_skip(hash, CATALOG_IDENTITY_BYTES));
    original->anchor_time_ms = system_wall_ms();
    original->revision = 1;
    return original;
}

static Flotilla__V1__ShardIndex *describe_shards(struct arena *arena)
{
    Flotilla__V1__ShardIndex *shards = NEW(arena, shard_index);
    shards->no_split = true;
    return shards;
}

static const Flotilla__V1__OpenMirrorResponse *claim(struct tenant_copy *copy, struct arena *arena)
{
    struct cli *cli = copy->etcd->cli;
    if (copy->copier_id == 0) {
        copy->copier_id = (uint32_t)(system_draw_u64() % UINT32_MAX) + 1;
    }
    Flotilla__V1__OpenMirrorRequest *request = NEW(arena, open_mirror_request);
    request->name = (char *)copy->name;
    request->original = describe_original(copy, arena);
    request->shards = describe_shards(arena);
    request->etcd = true;
    request->copier_id = copy->copier_id;
    request->handle = copy->handle.copier != 0 ? &copy->handle : NULL;
    const Flotilla__V1__OpenMirrorResponse *opened = client_call(
        &cli->client, side_get_method(COPIER_OPEN_MIRROR), &request->base, arena, &cli->failure);
    if (opened == NULL && failure_has_reason(&cli->failure, "ALREADY_EXISTS")) {
        failure_set(&cli->failure, "ALREADY_EXISTS",
                    "the keyspace '%s' exists, and is no unfinished import of the etcd cluster "
                    "%" PRIx64 " with the same --prefix; an import makes its keyspace itself, so "
                    "pick another name, or delete it first",
                    copy->name, copy->etcd->cluster_id);
    }
    bool ok =
        opened != NULL && cli_require(cli, opened->handle) && cli_require(cli, opened->progress);
    return ok ? opened : NULL;
}

bool tenant_copy_open(struct tenant_copy *copy)
{
    drop_gathered(copy);
    const Flotilla__V1__OpenMirrorResponse *opened = claim(copy, &copy->arena);
    if (opened == NULL) {
        return false;
    }
    copy->handle = *opened->handle;
    copy->handle.base.n_unknown_fields = 0;
    return standpoint_decode(slice_from_field(opened->progress->cursor), &copy->point,
                             &copy->etcd->cli->failure);
}

bool tenant_copy_check_own(struct tenant_copy *copy)
{
    struct arena arena = {0};
    bool is_own = claim(copy, &arena) != NULL;
    arena_free(&arena);
    return is_own;
}

bool tenant_copy_admit_clients(struct tenant_copy *copy)
{
    struct cli *cli = copy->etcd->cli;
    Flotilla__V1__UpdateMirrorRequest *request = NEW(&copy->arena, update_mirror_request);
    request->handle = &copy->handle;
    request->original = describe_original(copy, &copy->arena);
    request->shards = describe_shards(&copy->arena);
    request->etcd_auth = NEW(&copy->arena, etcd_auth);
    request->etcd_auth->revision = 1;
    return client_call(&cli->client, side_get_method(COPIER_UPDATE_MIRROR), &request->base,
                       &copy->arena, &cli->failure) != NULL;
}

/* ---- Gathering ---- */

static size_t measure_row(const Flotilla__V1__Change *row)
{
    return row->key.len + (row->current != NULL ? row->current->value.len : 0) + ROW_OVERHEAD_BYTES;
}

static bool check_limits(struct cli *cli, const Mvccpb__KeyValue *pair)
{
    if (pair->key.len > LIMIT_KEY_BYTES) {
        failure_set(&cli->failure, "TOO_LARGE", "a key has %zu bytes, and the limit is %s",
                    pair->key.len, quantity_format_size(LIMIT_KEY_BYTES).text);
    } else if (pair->value.len > LIMIT_VALUE_BYTES) {
        failure_set(&cli->failure, "TOO_LARGE", "a value has %zu bytes, and the limit is %s",
                    pair->value.len, quantity_format_size(LIMIT_VALUE_BYTES).text);
    } else {
        return true;
    }
    struct slice shown = slice_make(pair->key.data, MIN(pair->key.len, (size_t)SHOWN_KEY_BYTES));
    return failure_append(&cli->failure,
                          ": '%s%s' at revision %" PRId64 "; delete or change it in etcd, compact "
                          "etcd, and run the command again",
                          text_escape(shown, &cli->arena), shown.size < pair->key.len ? "..." : "",
                          pair->mod_revision);
}

bool tenant_copy_gather(struct tenant_copy *copy, const Mvccpb__KeyValue *pair)
{
    struct cli *cli = copy->etcd->cli;
    if (!check_limits(cli, pair)) {
        return false;
    }
    Flotilla__V1__Change *row = NEW(&copy->arena, change);
    row->key = slice_to_field(arena_copy(&copy->arena, slice_from_field(pair->key)));
    row->revision = (uint64_t)pair->mod_revision;
    if (pair->version != 0) {
        Flotilla__V1__KeyVersion *current = row->current = NEW(&copy->arena, key_version);
        current->value = slice_to_field(arena_copy(&copy->arena, slice_from_field(pair->value)));
        current->create_revision = (uint64_t)pair->create_revision;
        current->mod_revision = (uint64_t)pair->mod_revision;
        current->version = (uint64_t)pair->version;
        current->lease = (uint64_t)pair->lease;
    }
    VECTOR_PUSH(&copy->rows, row);
    copy->gathered_bytes += measure_row(row);
    standpoint_note_change(&copy->point, pair);
    return copy->gathered_bytes <= MAX_GATHERED_BYTES ||
           failure_set(&cli->failure, "COMPACTED",
                       "revision %" PRIu64 " is too large to copy in one step", row->revision);
}

bool tenant_copy_is_full(const struct tenant_copy *copy)
{
    return copy->gathered_bytes >= FULL_BYTES;
}

/* etcd is asked after the rows were read. So a lease that has ended, or whose id now is another's,
 * belongs to keys whose deletion is on its way. */
static bool add_ttls(struct tenant_copy *copy)
{
    if (HASH_COUNT(copy->leases) > MAX_CACHED_LEASES) {
        lease_table_clear(&copy->leases);
    }
    VECTOR_FOREACH (row, &copy->rows) {
        uint64_t id = (*row)->current != NULL ? (*row)->current->lease : 0;
        struct known_lease *lease = NULL;
        if (id != 0 && lease_table_provide(&copy->leases, id, &lease) &&
            !etcd_read_lease(copy->etcd, (int64_t)id, &lease->ttl_ms)) {
            lease_table_clear(&copy->leases);
            return false;
        }
        (*row)->ttl_ms = lease != NULL ? lease->ttl_ms : 0;
    }
    return true;
}

/* ---- Sending ---- */

static Flotilla__V1__CopyChangesRequest *start_run(struct tenant_copy *copy)
{
    Flotilla__V1__CopyChangesRequest *request = NEW(&copy->arena, copy_changes_request);
    request->handle = &copy->handle;
    request->range = NEW(&copy->arena, shard_range);
    request->run = ++copy->run;
    return request;
}

static void add_progress(struct tenant_copy *copy, Flotilla__V1__CopyChangesRequest *request)
{
    request->revision = copy->point.revision;
    request->progress = NEW(&copy->arena, mirror_progress);
    request->progress->cursor = slice_to_field(standpoint_encode(&copy->point, &copy->arena));
}

static bool send_copy(struct tenant_copy *copy, const Flotilla__V1__CopyChangesRequest *request)
{
    struct cli *cli = copy->etcd->cli;
    if (client_call(&cli->client, side_get_method(COPIER_COPY_CHANGES), &request->base,
                    &copy->arena, &cli->failure) != NULL) {
        copy->row_count += request->n_changes;
        return true;
    }
    /* If the mirror is still its own, a killed import has left it in another cut. */
    return failure_forgive(&cli->failure, "PRECONDITION_FAILED") && tenant_copy_check_own(copy) &&
           failure_set(&cli->failure, "COMPACTED", "the copy cannot go on from where it stands");
}

bool tenant_copy_send_contents(struct tenant_copy *copy, bool is_last)
{
    struct standpoint *point = &copy->point;
    if (!add_ttls(copy)) {
        return false;
    }
    Flotilla__V1__CopyChangesRequest *request = start_run(copy);
    request->contents = true;
    request->continued = point->is_loading = !is_last;
    request->after_key = slice_to_field(arena_copy(&copy->arena, buffer_slice(&point->loaded_key)));
    request->changes = copy->rows.items;
    request->n_changes = copy->rows.count;
    if (is_last) {
        buffer_clear(&point->loaded_key);
    } else if (copy->rows.count > 0) {
        buffer_assign(&point->loaded_key,
                      slice_from_field(copy->rows.items[copy->rows.count - 1]->key));
    }
    add_progress(copy, request);
    bool ok = send_copy(copy, request);
    drop_gathered(copy);
    return ok;
}

bool tenant_copy_begin_contents(struct tenant_copy *copy, uint64_t revision)
{
    standpoint_free(&copy->point);
    lease_table_clear(&copy->leases);
    copy->point.revision = revision;
    /* An empty page makes older revisions read as compacted even if there are no keys. An etcd at
     * its first revision has neither. */
    return tenant_copy_send_contents(copy, revision == 1);
}

bool tenant_copy_send_changes(struct tenant_copy *copy, uint64_t revision)
{
    lease_table_clear(&copy->leases);
    if (!add_ttls(copy)) {
        return false;
    }
    copy->point.revision = revision;
    Flotilla__V1__CopyChangesRequest *request = start_run(copy);
    add_progress(copy, request);
    bool ok = true;
    size_t next = 0;
    do {
        size_t first = next;
        for (size_t bytes = 0; next < copy->rows.count && bytes < FULL_BYTES; next++) {
            bytes += measure_row(copy->rows.items[next]);
        }
        request->changes = next > first ? &copy->rows.items[first] : NULL;
        request->n_changes = next - first;
        request->continued = next < copy->rows.count;
        ok = send_copy(copy, request);
        request->piece++;
    } while (ok && request->continued);
    drop_gathered(copy);
    return ok;
}

bool tenant_copy_send_leases(struct tenant_copy *copy, const struct known_lease *leases,
                             uint64_t *count)
{
    while (leases != NULL) {
        struct arena arena = {0};
        Flotilla__V1__CopyChangesRequest *request = start_run(copy);
        request->leases = ARENA_ARRAY(&arena, Flotilla__V1__MirrorLease *, LEASES_AT_ONCE);
        bool ok = true;
        for (; ok && leases != NULL && request->n_leases < LEASES_AT_ONCE;
             leases = leases->hh.next) {
            Flotilla__V1__MirrorLease *lease = NEW(&arena, mirror_lease);
            lease->id = leases->id;
            ok = etcd_read_lease(copy->etcd, (int64_t)lease->id, &lease->ttl_ms);
            request->leases[request->n_leases] = lease;
            request->n_leases += lease->ttl_ms != 0;
        }
        *count += request->n_leases;
        ok = ok && (request->n_leases == 0 || send_copy(copy, request));
        arena_free(&arena);
        if (!ok) {
            return false;
        }
    }
    return true;
}
