/* Starts a node on a damaged log: its markers, replica records, hard states, tombstones and runs,
 * and the spool of an unfinished install. The node may stop and name the damage. If it starts, it
 * must be able to run. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

enum { UNTIL_FLUSHED_MS = 1500, UNTIL_ELECTION_MS = 2100 };

static void dump(struct engine *engine, size_t column_count, bool flushed, struct buffer *out)
{
    static const uint8_t last_key[] = {0xFF, 0xFF, 0xFF};
    Fuzz__Disk disk = FUZZ__DISK__INIT;
    Fuzz__Disk__Pair pair = FUZZ__DISK__PAIR__INIT;
    disk.flushed = flushed;
    message_append(&disk.base, out);
    disk.flushed = false;
    disk.n_pairs = 1;
    disk.pairs = (Fuzz__Disk__Pair *[]){&pair};
    for (; pair.column < column_count; pair.column++) {
        struct engine_range range = {.column = pair.column,
                                     .end = slice_make(last_key, sizeof last_key)};
        struct engine_cursor *cursor = engine->ops->open_cursor(engine, &range);
        struct slice key;
        struct slice value;
        while (engine->ops->next(cursor, &key, &value)) {
            pair.key = slice_to_field(key);
            pair.value = slice_to_field(value);
            message_append(&disk.base, out);
        }
        engine->ops->close_cursor(cursor);
    }
}

static void fill(struct engine *engine, const Fuzz__Disk *disk)
{
    for (size_t i = 0; i < disk->n_pairs; i++) {
        const Fuzz__Disk__Pair *pair = disk->pairs[i];
        struct engine_change change = {ENGINE_PUT, pair->column % ENGINE_COLUMN_COUNT,
                                       slice_from_field(pair->key), slice_from_field(pair->value)};
        if (change.column != ENGINE_COLUMN_MAIN) {
            fuzz_repair_run(pair->value.data, pair->value.len);
        }
        engine->ops->write(engine, &change, 1);
    }
}

static struct buffer flushed_state;

static void boot(struct slice input)
{
    struct arena arena = {0};
    const Fuzz__Disk *log = message_unpack(&fuzz__disk__descriptor, input, &arena);
    if (log != NULL) {
        struct cluster *cluster = cluster_create();
        struct node *node = cluster->nodes;
        fill(node->log_engine, log);
        for (size_t i = 0; i < log->n_spools; i++) {
            const Fuzz__Disk__Spool *spool = log->spools[i];
            node->spools->ops->append(node->spools,
                                      (struct spool_id){spool->group_id, true, spool->tag},
                                      slice_from_field(spool->contents));
        }
        if (log->flushed) {
            fill(node->state_engine,
                 message_unpack(&fuzz__disk__descriptor, buffer_slice(&flushed_state), &arena));
        }
        cluster->is_cut = true;
        fuzz_allow_stop();
        node_start(node);
        cluster_run(cluster, UNTIL_ELECTION_MS);
        cluster_destroy(cluster);
    }
    arena_free(&arena);
}

static void make_flushed_state(void)
{
    struct player player = {0};
    player_start(&player);
    cluster_run(player.cluster, UNTIL_FLUSHED_MS);
    dump(player.cluster->nodes->state_engine, 1, false, &flushed_state);
    player_finish(&player);
}

static void run(struct slice input)
{
    if (flushed_state.size == 0) {
        make_flushed_state();
    }
    fuzz_survive_stop(boot, input);
}

static void add_seed(size_t sample, bool flushed)
{
    struct player player = {0};
    const Fuzz__Script *script = script_get_samples(&player.arena)->scripts[sample];
    player_start(&player);
    cluster_run(player.cluster, flushed ? UNTIL_FLUSHED_MS : 0);
    for (size_t i = 0;
         i < script->n_steps && script->steps[i]->kind_case != FUZZ__STEP__KIND_WAIT_MS; i++) {
        player_fill_tokens(&player, script->steps[i]);
        player_take_step(&player, player.cluster->nodes, script->steps[i]);
    }
    struct buffer seed = {0};
    dump(player.cluster->nodes->log_engine, ENGINE_COLUMN_COUNT, flushed, &seed);
    player_finish(&player);
    ASSERT(fuzz_survive_stop(boot, buffer_slice(&seed)));
    fuzz_add_seed(buffer_slice(&seed));
    buffer_free(&seed);
}

static void add_seed_with_spool(struct node *node, struct spool_id id)
{
    struct buffer seed = {0};
    struct buffer contents = {0};
    dump(node->log_engine, ENGINE_COLUMN_COUNT, true, &seed);
    node->spools->ops->read(node->spools, id, 0, MIB, &contents);
    Fuzz__Disk disk = FUZZ__DISK__INIT;
    Fuzz__Disk__Spool spool = FUZZ__DISK__SPOOL__INIT;
    spool.group_id = id.group_id;
    spool.tag = id.tag;
    spool.contents = slice_to_field(buffer_slice(&contents));
    disk.n_spools = 1;
    disk.spools = (Fuzz__Disk__Spool *[]){&spool};
    message_append(&disk.base, &seed);
    fuzz_add_seed(buffer_slice(&seed));
    buffer_free(&contents);
    buffer_free(&seed);
}

static void make_seeds(void)
{
    make_flushed_state();
    struct arena arena = {0};
    size_t count = script_get_samples(&arena)->n_scripts;
    arena_free(&arena);
    for (size_t i = 0; i < count; i++) {
        add_seed(i, i % 2 == 0);
    }
    script_catch_installs(add_seed_with_spool);
}

const struct fuzz_target stored_log_target = {"stored_log", run, make_seeds, true};
