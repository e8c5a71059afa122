/* The main thread hosts no groups. It accepts connections and deals them to the serving loops,
 * answers the HTTP port, holds the founders' meeting, and leads the loops from stage to stage. */
#include "server/node.h"

#include <inttypes.h>

#include "server/founding/agreement.h"
#include "server/founding/meeting.h"
#include "server/http_health.h"
#include "server/runtime/system.h"
#include "server/serving_loop.h"

enum {
    /* A group that has no successor by then elects one after this node has gone. */
    HAND_OVER_TIMEOUT_MS = 2000,
    /* Requests that peers sent before they learned of the new leaders need their answers. */
    MIN_DRAIN_MS = 200,
};

struct port {
    struct node *node;
    enum port_kind kind;
    struct rpc_listener *listener; /* NULL unless open. */
    size_t accepted_count;
};

struct node {
    const struct settings *settings;
    const struct secret *secret;
    struct data_directory *directory;
    struct refusal *refusal;
    struct arena arena;

    uv_loop_t uv;
    uv_poll_t stop_request;
    uv_async_t progress;
    uv_timer_t stage_timer;
    uv_work_t opening;

    struct port ports[PORT_KIND_COUNT];
    struct rpc_listener *http_listener;
    struct http_health *health;

    struct bulletin *bulletin;
    struct meeting *meeting; /* NULL unless founding. */
    struct serving_loop *loops[SETTINGS_MAX_LOOPS];
    struct mailbox *mailboxes[SETTINGS_MAX_LOOPS];
    struct link_census census;
    struct host_setup setup;

    enum stage stage;
    bool opening_stores; /* Another thread has the directory. */
    bool announced;
    bool stopping;
};

/* ---- Ports ---- */

static void deal_connection(void *context, int fd)
{
    struct port *port = context;
    struct node *node = port->node;
    serving_loop_adopt(node->loops[port->accepted_count++ % node->settings->loops], port->kind, fd);
}

static void serve_http(void *context, int fd)
{
    struct node *node = context;
    http_health_adopt(node->health, fd);
}

static bool open_port(struct node *node, enum port_kind kind, const struct rpc_address *address,
                      const char *flag)
{
    struct port *port = &node->ports[kind];
    *port = (struct port){.node = node, .kind = kind};
    port->listener = address_listen(&node->uv, address, flag, deal_connection, port, node->refusal);
    return port->listener != NULL;
}

static bool open_ports(struct node *node)
{
    const struct settings *settings = node->settings;
    if (open_port(node, PORT_CLIENT, &settings->client_address, "--listen") &&
        open_port(node, PORT_PEER, &settings->peer_address, "--peer-listen")) {
        node->http_listener = address_listen(&node->uv, &settings->http_address, "--http-listen",
                                             serve_http, node, node->refusal);
    }
    return node->http_listener != NULL;
}

static void close_listener(struct rpc_listener **listener)
{
    if (*listener != NULL) {
        rpc_listener_close(*listener);
        *listener = NULL;
    }
}

static void close_ports(struct node *node)
{
    close_listener(&node->ports[PORT_CLIENT].listener);
    close_listener(&node->ports[PORT_PEER].listener);
    close_listener(&node->http_listener);
}

/* ---- Stopping ---- */

static void order_stage(struct node *node, enum stage stage)
{
    node->stage = stage;
    for (size_t i = 0; i < node->settings->loops; i++) {
        serving_loop_order(node->loops[i], stage);
    }
}

static void on_min_drain_over(uv_timer_t *timer)
{
    struct node *node = timer->data;
    uv_async_send(&node->progress);
}

static void begin_draining(struct node *node)
{
    bool has_peers = node->setup.membership.founding.founder_count > 1;
    uv_timer_start(&node->stage_timer, on_min_drain_over, has_peers ? MIN_DRAIN_MS : 0, 0);
    close_listener(&node->ports[PORT_CLIENT].listener);
    order_stage(node, STAGE_DRAINING);
}

static void on_hand_over_timeout(uv_timer_t *timer)
{
    LOG_INFO("some groups found no new leader in %d ms; stopping anyway", HAND_OVER_TIMEOUT_MS);
    begin_draining(timer->data);
}

static void close_meeting(struct node *node)
{
    if (node->meeting != NULL) {
        meeting_close(node->meeting);
        node->meeting = NULL;
    }
}

static void begin_stopping(struct node *node)
{
    node->stopping = true;
    uv_poll_stop(&node->stop_request);
    close_meeting(node);
    http_health_set_ready(node->health, false);
    if (!node->opening_stores) {
        order_stage(node, STAGE_HANDING_OVER);
        uv_timer_start(&node->stage_timer, on_hand_over_timeout, HAND_OVER_TIMEOUT_MS, 0);
    }
}

static void on_stop_request(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    LOG_INFO("stopping: handing leadership away and draining calls");
    begin_stopping(poll->data);
}

static void finish_stopping(struct node *node)
{
    node->stage = STAGE_EXITING;
    close_ports(node);
    if (node->setup.log_writer != NULL) {
        log_writer_stop(node->setup.log_writer);
    }
    for (size_t i = 0; i < node->settings->loops; i++) {
        serving_loop_join(node->loops[i]);
    }
    http_health_destroy(node->health);
    bulletin_destroy(node->bulletin);
    uv_close((uv_handle_t *)&node->stop_request, NULL);
    uv_close((uv_handle_t *)&node->progress, NULL);
    uv_close((uv_handle_t *)&node->stage_timer, NULL);
}

/* ---- Starting ---- */

static void announce_serving(struct node *node)
{
    const struct settings *settings = node->settings;
    const struct membership *membership = &node->setup.membership;
    node->announced = true;
    LOG_INFO("ready: %s is node %" PRIu64 " of %zu in cluster %016" PRIx64 ", serving on %s",
             settings->name, membership->node_id, membership->founding.founder_count,
             membership->founding.cluster_id,
             address_format(&settings->client_address, &node->arena));
    http_health_set_ready(node->health, true);
}

static void on_progress(uv_async_t *progress)
{
    struct node *node = progress->data;
    for (size_t i = 0; i < node->settings->loops; i++) {
        if (!serving_loop_has_completed(node->loops[i], node->stage)) {
            return;
        }
    }
    if (node->stage == STAGE_SERVING && !node->announced) {
        announce_serving(node);
    } else if (node->stage == STAGE_HANDING_OVER) {
        begin_draining(node);
    } else if (node->stage == STAGE_DRAINING && !uv_is_active((uv_handle_t *)&node->stage_timer)) {
        order_stage(node, STAGE_CLOSING);
    } else if (node->stage == STAGE_CLOSING) {
        order_stage(node, STAGE_STOPPING);
    } else if (node->stage == STAGE_STOPPING) {
        finish_stopping(node);
    }
}

/* The rest of the cache holds RocksDB's blocks. */
static size_t get_row_cache_bytes(const struct node *node)
{
    return node->settings->cache_bytes / 4;
}

static void start_hosts(struct node *node)
{
    const struct data_directory *directory = node->directory;
    struct host_setup *setup = &node->setup;
    setup->membership.secret = node->secret;
    if (agreement_decode(buffer_slice(&directory->stamp.agreement), &node->arena,
                         &setup->membership.founding)) {
        setup->membership.node_id = agreement_find_node_id(
            &setup->membership.founding, node->settings->name, directory->stamp.incarnation);
    }
    if (setup->membership.node_id == 0) {
        fatal_stop(FATAL_DAMAGED, "the founders in the stamp of %s lack this node",
                   directory->path);
    }
    setup->loop_count = node->settings->loops;
    setup->tuning = host_get_default_tuning();
    setup->tuning.row_cache_bytes = get_row_cache_bytes(node) / setup->loop_count;
    setup->tuning.flush_interval_ms = node->settings->flush_interval_ms;
    setup->tuning.min_free_bytes = node->settings->min_free_bytes;
    setup->tuning.snapshots.max_bytes = node->settings->max_snapshot_bytes;
    setup->tuning.snapshots.bytes_per_second =
        node->settings->snapshot_bytes_per_second / setup->loop_count;
    setup->disk_gauge = directory->disk_gauge;
    setup->log_store = directory->log_store;
    setup->state_engine = directory->state_engine;
    setup->log_writer = log_writer_start(directory->log_store, directory->witness);
    setup->census = &node->census;
    setup->mailboxes = node->mailboxes;

    node->stage = STAGE_SERVING;
    for (size_t i = 0; i < setup->loop_count; i++) {
        serving_loop_serve(node->loops[i], setup);
    }
}

static void open_stores(uv_work_t *work)
{
    struct node *node = work->data;
    data_directory_open_stores(node->directory,
                               node->settings->cache_bytes - get_row_cache_bytes(node));
}

static void on_stores_open(uv_work_t *work, int status)
{
    (void)status;
    struct node *node = work->data;
    node->opening_stores = false;
    meeting_post_greeting(node->settings, &node->directory->stamp, node->bulletin);
    if (node->stopping) {
        begin_stopping(node);
    } else {
        start_hosts(node);
    }
}

/* Recovery can take long, and /healthz must answer meanwhile. */
static void begin_opening_stores(struct node *node)
{
    node->opening_stores = true;
    uv_queue_work(&node->uv, &node->opening, open_stores, on_stores_open);
}

static void on_meeting_end(void *context, const struct refusal *refusal)
{
    struct node *node = context;
    close_meeting(node);
    if (refusal != NULL) {
        *node->refusal = *refusal;
        begin_stopping(node);
    } else {
        LOG_INFO("founding: every founder has confirmed");
        begin_opening_stores(node);
    }
}

static void start_loops(struct node *node)
{
    for (size_t i = 0; i < node->settings->loops; i++) {
        node->loops[i] = serving_loop_start(&(struct serving_loop_options){
            .index = i,
            .settings = node->settings,
            .secret = node->secret,
            .bulletin = node->bulletin,
            .progress = &node->progress,
        });
        node->mailboxes[i] = serving_loop_get_mailbox(node->loops[i]);
    }
}

static void start(struct node *node, int stop_fd)
{
    uv_poll_init(&node->uv, &node->stop_request, stop_fd);
    uv_async_init(&node->uv, &node->progress, on_progress);
    uv_timer_init(&node->uv, &node->stage_timer);
    node->stop_request.data = node->progress.data = node;
    node->stage_timer.data = node->opening.data = node;
    uv_poll_start(&node->stop_request, UV_READABLE, on_stop_request);

    node->health = http_health_create(&node->uv);
    node->bulletin = bulletin_create();
    data_directory_stamp(node->directory, node->settings);
    meeting_post_greeting(node->settings, &node->directory->stamp, node->bulletin);
    start_loops(node);
    if (node->directory->stamp.founded) {
        begin_opening_stores(node);
        return;
    }
    node->meeting = meeting_open(&node->uv, &(struct meeting_options){
                                                .settings = node->settings,
                                                .secret = node->secret,
                                                .directory = node->directory,
                                                .bulletin = node->bulletin,
                                                .on_end = on_meeting_end,
                                                .context = node,
                                            });
}

bool node_run(const struct settings *settings, const struct secret *secret,
              struct data_directory *directory, int stop_fd, struct refusal *refusal)
{
    struct node node = {
        .settings = settings, .secret = secret, .directory = directory, .refusal = refusal};
    refusal->exit_code = EXIT_CODE_CLEAN;
    system_init_loop(&node.uv);
    /* The ports come before the stamp, so that a mistake in them leaves nothing to undo. */
    if (open_ports(&node)) {
        LOG_INFO("starting node %s (Flotilla " FLOTILLA_VERSION ") in %s with %" PRIu64 " loop%s",
                 settings->name, directory->path, settings->loops, settings->loops > 1 ? "s" : "");
        start(&node, stop_fd);
    } else {
        close_ports(&node);
    }
    uv_run(&node.uv, UV_RUN_DEFAULT);
    uv_loop_close(&node.uv);
    arena_free(&node.arena);
    return refusal->exit_code == EXIT_CODE_CLEAN;
}
