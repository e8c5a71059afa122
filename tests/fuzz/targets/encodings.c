/* Runs and tokens, as they are and with their checksums repaired, and configurations. What decodes
 * must come through another encoding unchanged. */
#include "groups/common/token.h"
#include "groups/raft/config.h"
#include "groups/raft/entry.h"
#include "tests/fuzz/fuzz.h"

static void check_run(struct slice bytes)
{
    struct raft_entries entries = {0};
    bool decoded = raft_run_decode(bytes, &entries) == RAFT_DECODED;
    ASSERT(decoded == (entries.count > 0));
    if (decoded) {
        struct buffer encoded = {0};
        struct raft_entries again = {0};
        raft_run_encode(entries.items, entries.count, &encoded);
        ASSERT(raft_run_decode(buffer_slice(&encoded), &again) == RAFT_DECODED);
        ASSERT(again.count == entries.count);
        for (size_t i = 0; i < again.count; i++) {
            ASSERT(raft_entry_is_intact(entries.items[i]) &&
                   again.items[i]->chain == entries.items[i]->chain);
        }
        raft_entries_free(&again);
        buffer_free(&encoded);
    }
    raft_entries_free(&entries);
}

static void try_run(struct slice input)
{
    fuzz_try_both_ways(input, fuzz_repair_run, check_run);
}

static void make_runs(void)
{
    struct raft_entries entries = {0};
    struct raft_entry header = {.index = 7, .term = 2, .wall_ms = 1000};
    for (header.kind = RAFT_ENTRY_TERM_START; header.kind <= RAFT_ENTRY_HASH; header.kind++) {
        VECTOR_PUSH(&entries, raft_entry_create(&header, slice_from_text("body")));
        header.previous_chain = entries.items[entries.count - 1]->chain;
        header.index++;
        header.wall_ms--;

        /* The bodies' CRCs were left out, so this also shows that the repair knows the format. */
        struct buffer run = {0};
        struct raft_entries decoded = {0};
        raft_run_encode(entries.items, entries.count, &run);
        fuzz_repair_run(run.data, run.size);
        ASSERT(raft_run_decode(buffer_slice(&run), &decoded) == RAFT_DECODED);
        fuzz_add_seed(buffer_slice(&run));
        raft_entries_free(&decoded);
        buffer_free(&run);
    }
    raft_entries_free(&entries);
}

const struct fuzz_target run_target = {"run", try_run, make_runs, false};

static void check_token(struct slice bytes)
{
    struct token token;
    struct status status = {0};
    if (!token_decode(bytes, &token, &status)) {
        ASSERT(status.reason == REASON_INVALID_ARGUMENT ||
               status.reason == REASON_VERSION_UNSUPPORTED);
        return;
    }
    struct arena arena = {0};
    struct slice encoded = token_encode(&token, &arena);
    ASSERT(token_decode(encoded, &token, &status) &&
           slice_equal(token_encode(&token, &arena), encoded));
    arena_free(&arena);
}

static void try_token(struct slice input)
{
    fuzz_try_both_ways(input, fuzz_repair_trailing_crc, check_token);
}

static void make_tokens(void)
{
    struct arena arena = {0};
    struct token token = {.lineage = {1, 2},
                          .group_id = 3,
                          .position = {4, 500},
                          .revision = 6,
                          .keyspace_id = 7,
                          .range_start = slice_from_text("a"),
                          .range_end = slice_from_text("m")};
    fuzz_add_seed(token_encode(&token, &arena));
    arena_free(&arena);
}

const struct fuzz_target token_target = {"token", try_token, make_tokens, false};

static void try_configuration(struct slice input)
{
    struct arena arena = {0};
    struct raft_config *config = raft_config_from_message(
        message_unpack(&flotilla__disk__v1__configuration__descriptor, input, &arena));
    if (config != NULL) {
        Flotilla__Disk__V1__Configuration *message = raft_config_to_message(config, &arena);
        struct raft_config *again = raft_config_from_message(message);
        ASSERT(again != NULL &&
               slice_equal(message_pack(&message->base, &arena),
                           message_pack(&raft_config_to_message(again, &arena)->base, &arena)));
        size_t voter_count = 0;
        for (size_t i = 0; i < config->member_count; i++) {
            const struct raft_member *member = &config->members[i];
            ASSERT(raft_config_find_node(config, member->node_id) == member &&
                   raft_config_find_replica(config, member->replica_id) == member &&
                   member->replica_id < config->next_replica_id);
            voter_count += member->voter;
        }
        ASSERT(voter_count >= 1 && voter_count <= RAFT_MAX_VOTERS);
        free(again);
    }
    free(config);
    arena_free(&arena);
}

static void make_configurations(void)
{
    struct raft_config *config = raft_config_copy(
        &(struct raft_config){.index = 9, .next_replica_id = 20, .timing = RAFT_DEFAULT_TIMING},
        RAFT_MAX_VOTERS + 1);
    for (uint64_t id = 1; id <= RAFT_MAX_VOTERS + 1; id++) {
        struct arena arena = {0};
        config->members[config->member_count++] = (struct raft_member){2 * id, id, id != 2};
        fuzz_add_seed(message_pack(&raft_config_to_message(config, &arena)->base, &arena));
        arena_free(&arena);
    }
    free(config);
}

const struct fuzz_target configuration_target = {"configuration", try_configuration,
                                                 make_configurations, true};
