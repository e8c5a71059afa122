/* Reads the keyspace as a backup does, which gives its keys at one revision and all its leases. */
#include "server/cli/etcd/etcd_export.h"

#include <inttypes.h>

#include "flotilla/v1/backup.pb-c.h"
#include "flotilla/v1/kv.pb-c.h"
#include "groups/feed/segment_reader.h"
#include "groups/routing/etcd/cluster_id.h"
#include "server/cli/etcd/etcd_reads.h"
#include "server/cli/etcd/etcd_writer.h"
#include "server/cli/output.h"
#include "server/cli/progress.h"
#include "server/json/message_json.h"

#define BLOCK(name) FLOTILLA__V1__BACKUP_BLOCK__BODY_##name

struct etcd_export {
    struct cli *cli;
    const char *keyspace;
    const struct prefix_options *prefixes;
    bool replaces;
    struct key_span span; /* In etcd. */

    struct etcd_client etcd;
    struct etcd_writer writer;
    struct progress progress;
    uint64_t keyspace_id;
    bool has_users;
    uint64_t revision; /* Of the keyspace's cut. Until it is set, etcd is as it was. */
};

/* ---- The blocks ---- */

/* After a move, etcd's old address may well lead here. */
static bool check_is_other(const struct etcd_export *export)
{
    static const struct method method = {"/flotilla.v1.KV/GetShardMap",
                                         &flotilla__v1__get_shard_map_response__descriptor,
                                         .effect = CALL_READS};
    Flotilla__V1__GetShardMapRequest request = FLOTILLA__V1__GET_SHARD_MAP_REQUEST__INIT;
    request.keyspace = (char *)export->keyspace;
    const Flotilla__V1__GetShardMapResponse *map = cli_call(export->cli, &method, &request.base);
    return map != NULL && (export->etcd.cluster_id !=
                               etcd_derive_cluster_id(map->cluster_id, export->keyspace_id) ||
                           CLI_FAIL_USAGE(export->cli, "--to-etcd leads to this very keyspace"));
}

static bool clear_target(struct etcd_export *export)
{
    uint64_t count = 0;
    if (!etcd_count_keys(&export->etcd, export->span, &count) || !check_is_other(export)) {
        return false;
    }
    if (count > 0 && !export->replaces) {
        return failure_set(&export->cli->failure, "ALREADY_EXISTS",
                           "etcd has %" PRIu64 " key%s%s, and nothing was written; --force deletes "
                           "what it has there first",
                           count, output_plural(count),
                           export->span.start.size > 0 ? " under that prefix" : "");
    }
    Etcdserverpb__DeleteRangeRequest request = ETCDSERVERPB__DELETE_RANGE_REQUEST__INIT;
    etcd_encode_span(export->span, &request.key, &request.range_end);
    return count == 0 || ETCD_CALL(&export->etcd, "KV/DeleteRange", &request, delete_range,
                                   &export->cli->arena) != NULL;
}

static bool refuse_shards(const struct etcd_export *export)
{
    return failure_set(&export->cli->failure, "CROSS_SHARD",
                       "the keyspace has several shards, and so no one revision; only one that "
                       "has a single shard can go to etcd");
}

static bool begin_cut(struct etcd_export *export, const Flotilla__V1__BackupCut *cut)
{
    if (!cli_require(export->cli, cut->range)) {
        return false;
    }
    if (cut->range->start.len > 0 || cut->range->end.len > 0) {
        return refuse_shards(export);
    }
    if (!clear_target(export)) {
        return false;
    }
    export->revision = cut->revision;
    return true;
}

static bool write_row(struct etcd_export *export, const Flotilla__V1__Change *row,
                      struct arena *arena)
{
    struct slice key = slice_from_field(row->key);
    if (!prefixes_apply(export->prefixes, &key, arena)) {
        return true;
    }
    if (key.size == 0) {
        return failure_set(&export->cli->failure, "INVALID_ARGUMENT",
                           "the prefix is itself a key, which --strip-prefix would leave empty");
    }
    int64_t lease = 0;
    return cli_require(export->cli, row->current) &&
           ((row->current->lease == 0 && row->ttl_ms == 0) ||
            etcd_writer_grant(&export->writer, row->current->lease, row->ttl_ms, &lease)) &&
           etcd_writer_put(&export->writer, key, slice_from_field(row->current->value), lease);
}

static bool write_keys(struct etcd_export *export, const Flotilla__V1__Segment *segment,
                       struct arena *arena)
{
    struct slice bytes;
    Flotilla__V1__Rows rows = FLOTILLA__V1__ROWS__INIT;
    const char *flaw = segment_open(segment, arena, &bytes);
    flaw = flaw != NULL ? flaw : segment_read_changes(bytes, arena, &rows);
    bool ok = flaw == NULL || failure_set(&export->cli->failure, "DAMAGED", "a segment %s", flaw);
    for (size_t i = 0; ok && i < rows.n_changes; i++) {
        ok = write_row(export, rows.changes[i], arena);
    }
    return ok;
}

/* A lease without keys belongs to no prefix. */
static bool write_leases(struct etcd_export *export, const Flotilla__V1__BackupLeases *list)
{
    bool ok = true;
    for (size_t i = 0; ok && export->prefixes->wanted == NULL && i < list->n_leases; i++) {
        ok = etcd_writer_grant(&export->writer, list->leases[i]->id, list->leases[i]->ttl_ms,
                               &(int64_t){0});
    }
    return ok;
}

static bool take_block(struct etcd_export *export, const Flotilla__V1__BackupBlock *block,
                       struct arena *arena)
{
    switch (block->body_case) {
    case BLOCK(SOURCE):
        export->keyspace_id = block->source->id;
        export->has_users = block->source->etcd_auth != NULL && block->source->etcd_auth->enabled;
        return true;
    case BLOCK(CUT):
        return begin_cut(export, block->cut);
    case BLOCK(KEYS):
        return write_keys(export, block->keys, arena);
    case BLOCK(LEASES):
        return write_leases(export, block->leases);
    case BLOCK(MARK):
        return block->mark == FLOTILLA__V1__BACKUP_MARK__BACKUP_MARK_CUT_ENDED ||
               failure_set(&export->cli->failure, "COMPACTED",
                           "the keyspace was compacted, split or deleted while it was read");
    default:
        return true;
    }
}

static bool write_all(struct etcd_export *export)
{
    static const struct method method = {"/flotilla.v1.Backup/ReadBackup",
                                         &flotilla__v1__read_backup_response__descriptor,
                                         .effect = CALL_READS};
    struct cli *cli = export->cli;
    Flotilla__V1__ReadBackupRequest request = FLOTILLA__V1__READ_BACKUP_REQUEST__INIT;
    request.kind = FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE;
    request.name = (char *)export->keyspace;
    struct arena arena = {0};
    struct buffer position = {0};
    bool ok = true;
    do {
        request.position = slice_to_field(buffer_slice(&position));
        const Flotilla__V1__ReadBackupResponse *page =
            client_call(&cli->client, &method, &request.base, &arena, &cli->failure);
        ok = page != NULL &&
             (!page->gone || failure_set(&cli->failure, "NOT_FOUND", "there is no keyspace '%s'",
                                         export->keyspace));
        for (size_t i = 0; ok && i < page->n_blocks; i++) {
            ok = take_block(export, page->blocks[i], &arena);
        }
        if (ok) {
            buffer_assign(&position, slice_from_field(page->position));
            progress_show(&export->progress, (uint64_t)(page->progress * 1000), 1000,
                          "exporting: %" PRIu64 " keys", export->writer.key_count);
        }
        arena_reset(&arena);
    } while (ok && position.size > 0);
    progress_clear(&export->progress);
    buffer_free(&position);
    arena_free(&arena);
    return ok;
}

/* ---- The command ---- */

static bool report(struct etcd_export *export, uint64_t etcd_revision)
{
    static const struct method method = {
        "/flotilla.v1.KV/Scan", &flotilla__v1__scan_response__descriptor, .effect = CALL_READS};
    Flotilla__V1__ScanRequest request = FLOTILLA__V1__SCAN_REQUEST__INIT;
    request.keyspace = (char *)export->keyspace;
    request.limit = 1;
    request.keys_only = true;
    const Flotilla__V1__ScanResponse *now = cli_call(export->cli, &method, &request.base);
    if (now == NULL) {
        return failure_append(&export->cli->failure, " (etcd has all of revision %" PRIu64 ")",
                              export->revision);
    }
    if (export->has_users) {
        output_note(
            "the tenant has authentication enabled, and its users and roles are not copied");
    }
    uint64_t key_count = export->writer.key_count;
    uint64_t lease_count = HASH_COUNT(export->writer.leases) + HASH_COUNT(export->writer.timers);
    if (output_is_json(export->cli)) {
        output_json(json_pack("{sososososo}", "count", message_json_build_unsigned(key_count),
                              "leases", message_json_build_unsigned(lease_count), "revision",
                              message_json_build_unsigned(export->revision), "latest_revision",
                              message_json_build_unsigned(now->revision), "etcd_revision",
                              message_json_build_unsigned(etcd_revision)));
        return true;
    }
    printf("exported and verified %" PRIu64 " key%s and %" PRIu64 " lease%s of revision %" PRIu64
           "\n",
           key_count, output_plural(key_count), lease_count, output_plural(lease_count),
           export->revision);
    if (now->revision != export->revision) {
        output_note("the keyspace has gone on to revision %" PRIu64
                    ", and etcd lacks those changes",
                    now->revision);
    }
    output_note("etcd cannot be given revisions or versions: the keys have new ones, and etcd is "
                "at revision %" PRIu64 ". Restart every client that remembers one; for "
                "Kubernetes, see docs/import.md",
                etcd_revision);
    return true;
}

static struct key_span find_span(const struct prefix_options *prefixes, struct arena *arena)
{
    struct slice prefix = slice_from_field(field_from_text(prefixes->wanted));
    prefixes_apply(prefixes, &prefix, arena);
    return key_span_of_prefix(prefix, arena);
}

bool etcd_export_run(struct cli *cli, const struct etcd_options *to, const char *keyspace,
                     const struct prefix_options *prefixes, bool replaces)
{
    static const char *const file_flags[] = {"format", "revision", "consistency",
                                             "stale",  "after",    NULL};
    if (cli->word_count > 0 || !cli_was_given(cli, "keyspace")) {
        return CLI_FAIL_USAGE(cli, "--to-etcd takes no FILE, and needs --keyspace");
    }
    if (!etcd_refuse_flags(cli, file_flags, "does not go with --to-etcd")) {
        return false;
    }
    struct etcd_export *export = ARENA_NEW(&cli->arena, struct etcd_export);
    export->cli = cli;
    export->keyspace = keyspace;
    export->prefixes = prefixes;
    export->replaces = replaces;
    export->span = find_span(prefixes, &cli->arena);
    etcd_writer_start(&export->writer, &export->etcd);
    uint64_t etcd_revision = 0;
    bool ok = etcd_client_open(&export->etcd, cli, "--to-etcd", to) && write_all(export) &&
              etcd_writer_finish(&export->writer, export->span, &etcd_revision);
    if (!ok && export->revision != 0) {
        failure_append(&cli->failure, "; etcd may hold part of the keys, so repeat with --force");
    }
    ok = ok && report(export, etcd_revision);
    etcd_writer_free(&export->writer);
    etcd_client_close(&export->etcd);
    return ok;
}
