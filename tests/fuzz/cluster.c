/* The platform of the nodes in memory: what they ask of it is queued, and done in order. */
#include "tests/fuzz/cluster.h"

#include "flotilla/disk/v1/snapshot.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/routing/router_tuning.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/memory_engine.h"
#include "tests/support/memory_spools.h"

/* Honest work settles in tens of rounds; beyond this many, a node spins. */
enum { MAX_ROUNDS_AT_ONE_TIME = 100000 };

/* A keyspace of thousands of shards would take seconds and show nothing new. */
enum { MAX_REPLICAS_STARTED = 128 };
static size_t replicas_started;

/* One of a job, a batch and a frame. */
struct chore {
    struct loop *loop;
    struct job *job;
    struct log_batch *batch;
    uint64_t number; /* Of the batch, or of the node that sent the frame. */
    struct buffer frame;
};

static struct loop *get_loop(struct platform *platform)
{
    return CONTAINER_OF(platform, struct loop, platform);
}

static uint64_t read_clock(struct platform *platform)
{
    return get_loop(platform)->node->cluster->now_ms;
}

static uint64_t draw(struct platform *platform)
{
    return rng_next(&get_loop(platform)->node->cluster->rng);
}

static uint64_t read_free_bytes(struct platform *platform)
{
    (void)platform;
    return UINT64_MAX;
}

static void queue(struct chore chore, struct slice frame)
{
    buffer_assign(&chore.frame, frame);
    VECTOR_PUSH(&chore.loop->node->cluster->chores, chore);
}

static bool send_to_node(struct platform *platform, uint64_t node_id, enum peer_lane lane,
                         struct slice frame)
{
    (void)lane;
    struct node *node = get_loop(platform)->node;
    struct cluster *cluster = node->cluster;
    ASSERT(node_id != 0);
    /* A node that an input had admitted does not exist. */
    if (!cluster->is_cut && node_id <= NODE_COUNT) {
        queue((struct chore){.loop = cluster->nodes[node_id - 1].loops, .number = node->id}, frame);
        if (node_id == 1 && cluster->overhear != NULL) {
            cluster->overhear(cluster->context, node->id, frame);
        }
    }
    return true;
}

static void send_to_loop(struct platform *platform, size_t loop, uint64_t from_node_id,
                         struct slice frame)
{
    queue((struct chore){.loop = &get_loop(platform)->node->loops[loop], .number = from_node_id},
          frame);
}

static void write_log(struct platform *platform, struct log_batch *batch, uint64_t number)
{
    queue((struct chore){.loop = get_loop(platform), .batch = batch, .number = number},
          SLICE_EMPTY);
}

static void execute(struct platform *platform, enum job_lane lane, struct job *job)
{
    (void)lane;
    queue((struct chore){.loop = get_loop(platform), .job = job}, SLICE_EMPTY);
}

struct router *loop_wake(struct loop *loop)
{
    loop->due_ms = 0;
    return loop->router;
}

static void look_for_install(void *context, uint64_t group_id, struct slice bytes)
{
    struct node *node = context;
    struct arena arena = {0};
    const Flotilla__Disk__V1__ReplicaRecord *record =
        message_unpack(&flotilla__disk__v1__replica_record__descriptor, bytes, &arena);
    const Flotilla__Disk__V1__SnapshotManifest *manifest =
        message_unpack(&flotilla__disk__v1__snapshot_manifest__descriptor,
                       slice_from_field(record->installing), &arena);
    if (manifest->header != NULL && manifest->tag != node->caught_tag) {
        node->caught_tag = manifest->tag;
        node->cluster->catch_install(node, (struct spool_id){group_id, true, manifest->tag});
    }
    arena_free(&arena);
}

static void do_chores(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->chores.count; i++) {
        struct chore chore = cluster->chores.items[i];
        struct router *router = loop_wake(chore.loop);
        if (chore.job != NULL) {
            chore.job->run(chore.job);
            chore.job->finish(chore.job);
        } else if (chore.batch != NULL) {
            log_store_write(chore.loop->node->log_store, &chore.batch, 1);
            log_batch_destroy(chore.batch);
            if (cluster->catch_install != NULL && chore.loop->node->id == 1) {
                log_store_visit_records(cluster->nodes->log_store, LOG_RECORD_REPLICA,
                                        look_for_install, cluster->nodes);
            }
            host_report_durable(router_get_host(router), chore.number);
        } else if (router != NULL) {
            host_receive_frame(router_get_host(router), chore.number, buffer_slice(&chore.frame));
        }
        buffer_free(&chore.frame);
    }
    cluster->chores.count = 0;
}

/* Returns when the next turn is due. */
static uint64_t run_turns(struct cluster *cluster)
{
    uint64_t due_ms = UINT64_MAX;
    for (struct node *node = cluster->nodes; node < cluster->nodes + NODE_COUNT; node++) {
        for (struct loop *loop = node->loops; loop < node->loops + node->loop_count; loop++) {
            if (loop->router != NULL) {
                if (loop->due_ms <= cluster->now_ms) {
                    loop->due_ms = host_run_turn(router_get_host(loop->router));
                }
                due_ms = MIN(due_ms, loop->due_ms);
            }
        }
    }
    return due_ms;
}

void cluster_run(struct cluster *cluster, uint64_t duration_ms)
{
    uint64_t end_ms = cluster->now_ms + duration_ms;
    for (size_t rounds = 0;; rounds++) {
        ASSERT(rounds < MAX_ROUNDS_AT_ONE_TIME);
        do_chores(cluster);
        uint64_t due_ms = run_turns(cluster);
        if (cluster->chores.count == 0 && due_ms > cluster->now_ms) {
            cluster->now_ms = MIN(due_ms, end_ms);
            rounds = 0;
            if (due_ms > end_ms) {
                return;
            }
        }
    }
}

static const struct machine_type *count_and_find_machine(Flotilla__Disk__V1__GroupKind kind)
{
    if (++replicas_started > MAX_REPLICAS_STARTED) {
        fuzz_abandon_input();
    }
    return machine_find_type(kind);
}

static Flotilla__Disk__V1__CatalogNode *describe_founder(uint64_t id, struct arena *arena)
{
    static char *const names[NODE_COUNT] = {"n1", "n2", "n3"};
    Flotilla__Disk__V1__CatalogNode *node =
        message_create(&flotilla__disk__v1__catalog_node__descriptor, arena);
    node->name = names[id - 1];
    node->peer_address = "peer:1";
    node->client_address = "client:1";
    node->incarnation = id;
    uint8_t pin[CATALOG_PIN_BYTES] = {(uint8_t)id};
    node->n_pins = 1;
    node->pins = ARENA_NEW(arena, ProtobufCBinaryData);
    node->pins[0] = slice_to_field(arena_copy(arena, slice_make(pin, sizeof pin)));
    node->abilities = message_create(&flotilla__disk__v1__abilities__descriptor, arena);
    node->abilities->release = "0.0.0";
    node->abilities->protocol_version = 1;
    node->abilities->payload_version = MACHINE_PAYLOAD_VERSION;
    return node;
}

static const Flotilla__Disk__V1__Admission *admit_founder(uint64_t id, struct arena *arena)
{
    Flotilla__Disk__V1__CatalogSettings *settings =
        message_create(&flotilla__disk__v1__catalog_settings__descriptor, arena);
    settings->cluster_id = 0xC1;
    settings->n_founders = NODE_COUNT;
    settings->founders = ARENA_ARRAY(arena, Flotilla__Disk__V1__CatalogNode *, NODE_COUNT);
    for (size_t i = 0; i < NODE_COUNT; i++) {
        settings->founders[i] = describe_founder(i + 1, arena);
    }
    return catalog_make_admission(settings, id, arena);
}

void node_start(struct node *node)
{
    struct arena arena = {0};
    const Flotilla__Disk__V1__Admission *admission = admit_founder(node->id, &arena);
    node->log_store = log_store_open(node->log_engine, 0);
    struct host_options options = {
        .log_store = node->log_store,
        .state_engine = node->state_engine,
        .spools = node->spools,
        .find_machine = count_and_find_machine,
        .tuning = host_get_default_tuning(),
        .payload_version = MACHINE_PAYLOAD_VERSION,
        .node_id = node->id,
        .loop_count = node->loop_count,
    };
    /* So that a short run flushes and trims. */
    options.tuning.flush_interval_ms = 1000;
    options.tuning.min_trim_entries = 2;
    options.tuning.snapshots.chunk_bytes = 256;
    for (; options.loop < node->loop_count; options.loop++) {
        struct loop *loop = &node->loops[options.loop];
        *loop = (struct loop){
            .platform = {read_clock, read_clock, draw, read_free_bytes, send_to_node, send_to_loop,
                         write_log, execute},
            .node = node,
        };
        options.platform = &loop->platform;
        loop->router = router_create(&options, &(struct router_tuning){0}, admission, NULL);
    }
    arena_free(&arena);
}

void node_stop(struct node *node)
{
    if (node->log_store == NULL) {
        return;
    }
    for (size_t i = 0; i < node->loop_count; i++) {
        host_close(router_get_host(node->loops[i].router));
    }
    do_chores(node->cluster);
    for (size_t i = 0; i < node->loop_count; i++) {
        router_destroy(node->loops[i].router);
        node->loops[i].router = NULL;
    }
    do_chores(node->cluster);
    log_store_close(node->log_store);
    node->log_store = NULL;
}

struct cluster *cluster_create(void)
{
    struct cluster *cluster = ALLOC(struct cluster);
    cluster->now_ms = 1000000;
    replicas_started = 0;
    for (size_t i = 0; i < NODE_COUNT; i++) {
        cluster->nodes[i] = (struct node){
            .cluster = cluster,
            .id = i + 1,
            .log_engine = memory_engine_create(MEMORY_ENGINE_LOG),
            .state_engine = memory_engine_create(MEMORY_ENGINE_STATE),
            .spools = memory_spools_create(),
            .loop_count = i == 0 ? MAX_LOOPS : 1,
        };
    }
    return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
    cluster->is_cut = true;
    for (struct node *node = cluster->nodes; node < cluster->nodes + NODE_COUNT; node++) {
        node_stop(node);
        node->log_engine->ops->close(node->log_engine);
        node->state_engine->ops->close(node->state_engine);
        node->spools->ops->close(node->spools);
    }
    VECTOR_FREE(&cluster->chores);
    free(cluster);
}
