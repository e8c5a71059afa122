/* The main thread hosts no groups. It accepts connections and deals them to the serving loops,
 * answers the HTTP port, carries out the enrolment, and leads the loops from stage to stage. */
#include "server/node.h"

#include <inttypes.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/quantity.h"
#include "groups/routing/tenants/tenants.h"
#include "server/access/client_tls.h"
#include "server/access/exposure.h"
#include "server/access/rescue.h"
#include "server/config/file_watch.h"
#include "server/config/resources.h"
#include "server/disk/as_found.h"
#include "server/enrolment.h"
#include "server/etcd/ports.h"
#include "server/http/web.h"
#include "server/joining/admission_check.h"
#include "server/runtime/system.h"
#include "server/self_description.h"
#include "server/serving_loop.h"

enum {
    /* A group that has no successor by then elects one after this node has gone. */
    HAND_OVER_TIMEOUT_MS = 2000,
    /* Requests that peers sent before they learned of the new leaders need their answers. */
    MIN_DRAIN_MS = 200,
};

struct node {
    const struct settings *settings;
    struct data_directory *directory;
    struct refusal *refusal;
    int signal_fd;
    struct identity *identity;
    struct client_tls client_tls;
    struct first_admin first_admin;
    const char *need_for_authentication; /* See exposure_find_need(). */
    struct rescue *rescue;
    struct arena arena;

    uv_loop_t uv;
    uv_poll_t signals;
    uv_async_t progress;
    uv_timer_t stage_timer;
    uv_timer_t log_timer;
    uv_work_t opening;
    struct file_watch file_watch;

    struct ports ports;
    struct etcd_ports *etcd_ports;
    struct web *web;

    struct bulletin *bulletin;
    struct enrolment *enrolment; /* NULL unless founding or joining. */
    struct serving_loop *loops[SETTINGS_MAX_LOOPS];
    struct mailbox *mailboxes[SETTINGS_MAX_LOOPS];
    struct host_setup setup;

    enum stage stage;
    bool opening_stores; /* Another thread has the directory. */
    bool announced;
    bool stopping;
};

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
    bool has_peers = node->setup.roster != NULL && roster_count_nodes(node->setup.roster) > 1;
    uv_timer_start(&node->stage_timer, on_min_drain_over, has_peers ? MIN_DRAIN_MS : 0, 0);
    ports_close(&node->ports, PORT_CLIENT);
    etcd_ports_close(node->etcd_ports);
    order_stage(node, STAGE_DRAINING);
}

static void on_hand_over_timeout(uv_timer_t *timer)
{
    LOG_INFO("some groups found no new leader in %d ms; stopping anyway", HAND_OVER_TIMEOUT_MS);
    begin_draining(timer->data);
}

static void close_enrolment(struct node *node)
{
    if (node->enrolment != NULL) {
        enrolment_close(node->enrolment);
        node->enrolment = NULL;
    }
}

static void begin_stopping(struct node *node)
{
    node->stopping = true;
    uv_poll_stop(&node->signals);
    file_watch_close(&node->file_watch);
    close_enrolment(node);
    web_set_readiness(node->web, WEB_NOT_SERVING);
    if (!node->opening_stores) {
        order_stage(node, STAGE_HANDING_OVER);
        uv_timer_start(&node->stage_timer, on_hand_over_timeout, HAND_OVER_TIMEOUT_MS, 0);
    }
}

static void stop_refused(struct node *node, const struct refusal *refusal)
{
    *node->refusal = *refusal;
    begin_stopping(node);
}

static void finish_stopping(struct node *node)
{
    node->stage = STAGE_EXITING;
    ports_close_all(&node->ports);
    if (node->setup.log_writer != NULL) {
        log_writer_stop(node->setup.log_writer);
    }
    for (size_t i = 0; i < node->settings->loops; i++) {
        serving_loop_join(node->loops[i]);
    }
    if (node->setup.roster != NULL) {
        roster_destroy(node->setup.roster);
    }
    etcd_ports_destroy(node->etcd_ports);
    web_destroy(node->web);
    bulletin_destroy(node->bulletin);
    uv_close((uv_handle_t *)&node->signals, NULL);
    uv_close((uv_handle_t *)&node->progress, NULL);
    uv_close((uv_handle_t *)&node->stage_timer, NULL);
    uv_close((uv_handle_t *)&node->log_timer, NULL);
    logging_write_summaries();
}

/* ---- Running ---- */

static void deal_connection(void *context, enum port_kind kind, size_t number, int fd)
{
    struct node *node = context;
    if (kind == PORT_HTTP) {
        web_adopt(node->web, fd);
    } else {
        serving_loop_adopt(node->loops[number % node->settings->loops], kind, fd);
    }
}

static void deal_tenant_connection(void *context, int fd)
{
    struct node *node = context;
    deal_connection(node, PORT_CLIENT, node->ports.by_kind[PORT_CLIENT].accepted_count++, fd);
}

static void reload_credentials(void *context)
{
    struct node *node = context;
    struct refusal refusal;
    if (identity_reload(node->identity, &refusal)) {
        LOG_INFO("reload: read the secret and the certificates again");
    } else {
        LOG_ERROR("reload: nothing has changed, because %s", refusal.message);
    }
    if (!client_tls_load(&node->client_tls, node->settings, &refusal)) {
        LOG_ERROR("reload: clients get the same certificate as before, because %s",
                  refusal.message);
    } else if (node->client_tls.grpc != NULL) {
        LOG_INFO("reload: read the certificates for clients again");
    }
}

static void on_log_timer(uv_timer_t *timer)
{
    (void)timer;
    logging_write_summaries();
}

static void on_signal(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct node *node = poll->data;
    struct signalfd_siginfo signal;
    if (read(node->signal_fd, &signal, sizeof signal) != sizeof signal) {
        return;
    }
    if (signal.ssi_signo == SIGHUP) {
        rescue_reload(node->rescue);
        reload_credentials(node);
    } else {
        LOG_INFO("stopping: handing leadership away and draining calls");
        begin_stopping(node);
    }
}

static void announce_serving(struct node *node)
{
    const struct settings *settings = node->settings;
    const Flotilla__Disk__V1__Admission *admission = node->directory->admission;
    size_t node_count = roster_count_nodes(node->setup.roster);
    node->announced = true;
    bool authenticates = serving_loop_authenticates(node->loops[0]);
    if (!authenticates && node->need_for_authentication != NULL) {
        exposure_refuse(node->need_for_authentication, node->refusal);
        begin_stopping(node);
        return;
    }
    exposure_warn(settings, authenticates);
    as_found_release(node->directory->path);
    LOG_INFO("ready: %s is node %" PRIu64 " in cluster %016" PRIx64 " of %zu, serving on %s",
             settings->name, admission->node_id, admission_get_cluster_id(admission), node_count,
             address_format(&settings->client_address, &node->arena));
    if (node_count > 1 && settings->founder_list.count == 1 && settings_list_self(settings)) {
        LOG_WARN("on an empty directory, this command line would found a second cluster; give it "
                 "--join and the addresses of the other nodes");
    }
}

static void on_progress(uv_async_t *progress)
{
    struct node *node = progress->data;
    const struct refusal *dismissal = serving_loop_find_dismissal(node->loops[0]);
    if (dismissal != NULL && !node->stopping) {
        stop_refused(node, dismissal);
    }
    for (size_t i = 0; i < node->settings->loops; i++) {
        if (!serving_loop_has_completed(node->loops[i], node->stage)) {
            return;
        }
    }
    if (node->stage == STAGE_SERVING) {
        if (!node->announced) {
            announce_serving(node);
        }
        web_set_readiness(node->web,
                          serving_loop_has_caught_up(node->loops[0]) ? WEB_READY : WEB_CATCHING_UP);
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

/* ---- Starting ---- */

static void start_hosts(struct node *node)
{
    struct data_directory *directory = node->directory;
    struct host_setup *setup = &node->setup;
    setup->directory = directory;
    setup->loop_count = node->settings->loops;
    setup->roster = roster_create(
        directory->admission, admission_get_cluster_id(directory->admission), setup->loop_count);
    setup->tuning = host_setup_derive_tuning(node->settings);
    setup->router_tuning = host_setup_derive_router_tuning(node->settings);
    setup->router_tuning.meters = ARENA_NEW(&node->arena, struct tenant_meters);
    setup->log_writer = log_writer_start(directory->log_store, directory->witness);
    setup->mailboxes = node->mailboxes;

    node->stage = STAGE_SERVING;
    for (size_t i = 0; i < setup->loop_count; i++) {
        serving_loop_serve(node->loops[i], setup);
    }
}

static void open_stores(uv_work_t *work)
{
    struct node *node = work->data;
    data_directory_open_stores(node->directory, host_setup_get_block_cache_bytes(node->settings));
}

static void on_stores_open(uv_work_t *work, int status)
{
    (void)status;
    struct node *node = work->data;
    node->opening_stores = false;
    if (node->stopping) {
        begin_stopping(node);
    } else {
        start_hosts(node);
    }
}

/* Recovery can take long, and /healthz must answer meanwhile. */
static void begin_opening_stores(struct node *node)
{
    bulletin_post_member(node->bulletin, admission_get_cluster_id(node->directory->admission));
    node->opening_stores = true;
    uv_queue_work(&node->uv, &node->opening, open_stores, on_stores_open);
}

static void on_enrolment_end(void *context, const struct refusal *refusal)
{
    struct node *node = context;
    if (refusal != NULL) {
        stop_refused(node, refusal);
    } else {
        close_enrolment(node);
        begin_opening_stores(node);
    }
}

static void begin_enrolment(struct node *node)
{
    struct enrolment_options options = {
        .settings = node->settings,
        .self = node->setup.self,
        .identity = node->identity,
        .directory = node->directory,
        .bulletin = node->bulletin,
        .first_admin = &node->first_admin,
        .needs_authentication = node->need_for_authentication != NULL,
        .on_end = on_enrolment_end,
        .context = node,
    };
    node->enrolment = enrolment_open(&node->uv, &options);
}

static void start_loops(struct node *node)
{
    for (size_t i = 0; i < node->settings->loops; i++) {
        node->loops[i] = serving_loop_start(&(struct serving_loop_options){
            .index = i,
            .settings = node->settings,
            .identity = node->identity,
            .client_tls = node->client_tls.grpc,
            .access = {node->rescue, node->need_for_authentication != NULL},
            .bulletin = node->bulletin,
            .etcd_ports = i == 0 ? node->etcd_ports : NULL,
            .progress = &node->progress,
        });
        node->mailboxes[i] = serving_loop_get_mailbox(node->loops[i]);
    }
}

static void announce_start(const struct node *node)
{
    const struct settings *settings = node->settings;
    LOG_INFO("starting node %s (Flotilla " FLOTILLA_VERSION ") in %s with %" PRIu64
             " loop%s and a cache of %s",
             settings->name, node->directory->path, settings->loops, settings->loops > 1 ? "s" : "",
             quantity_format_size(settings->cache_bytes).text);
    uint64_t limit_bytes = resources_find().memory_bytes;
    if (limit_bytes > 0 && limit_bytes < RESOURCES_LOOP_BYTES) {
        LOG_WARN(
            "the memory limit is %s; with less than 1GiB, heavy writes can get this node killed",
            quantity_format_size(limit_bytes).text);
    }
}

static void start(struct node *node)
{
    const struct settings *settings = node->settings;
    announce_start(node);
    uv_poll_init(&node->uv, &node->signals, node->signal_fd);
    uv_async_init(&node->uv, &node->progress, on_progress);
    uv_timer_init(&node->uv, &node->stage_timer);
    uv_timer_init(&node->uv, &node->log_timer);
    uv_timer_start(&node->log_timer, on_log_timer, LOGGING_SUMMARY_INTERVAL_MS,
                   LOGGING_SUMMARY_INTERVAL_MS);
    node->signals.data = node->progress.data = node;
    node->stage_timer.data = node->opening.data = node;
    uv_poll_start(&node->signals, UV_READABLE, on_signal);

    node->web = web_create(
        &node->uv,
        &(struct web_options){
            .settings = settings,
            .tls = node->client_tls.http,
            .peer_tls = settings->peer_cert_file != NULL ? identity_get_tls(node->identity) : NULL,
            .setup = &node->setup,
            .loops = node->loops,
        });
    node->bulletin = bulletin_create();
    data_directory_stamp(node->directory, settings);
    struct pin pin = identity_get_pin(node->identity);
    node->setup.self = self_describe(settings, &node->directory->stamp, &pin, &node->arena);
    rescue_reload(node->rescue);
    node->etcd_ports = etcd_ports_create(&node->uv, settings, deal_tenant_connection, node);
    start_loops(node);
    if (node->directory->admission != NULL) {
        begin_opening_stores(node);
    } else {
        begin_enrolment(node);
    }
}

static bool open_identity(struct node *node)
{
    const struct settings *settings = node->settings;
    const struct data_directory *directory = node->directory;
    struct identity_options options = {
        .name = settings->name,
        .directory = directory->path,
        .secret_file = settings->secret_file,
        .certificate_file = settings->peer_cert_file,
        .key_file = settings->peer_key_file,
        .ca_file = settings->peer_ca_file,
        .key_is_known = directory->admission != NULL || directory->stamp.agreement.size > 0,
    };
    node->identity = identity_open(&options, node->refusal);
    return node->identity != NULL;
}

static bool prepare_access(struct node *node)
{
    const struct settings *settings = node->settings;
    bool may_found = node->directory->admission == NULL && node->directory->set_aside.count == 0 &&
                     settings_list_self(settings);
    node->need_for_authentication = exposure_find_need(settings);
    return client_tls_load(&node->client_tls, settings, node->refusal) &&
           (!may_found ||
            (exposure_check_founder(settings, node->refusal) &&
             first_admin_load(&node->first_admin, settings, &node->arena, node->refusal)));
}

bool node_run(const struct settings *settings, struct data_directory *directory, int signal_fd,
              struct refusal *refusal)
{
    struct node node = {
        .settings = settings,
        .directory = directory,
        .refusal = refusal,
        .signal_fd = signal_fd,
        .rescue = rescue_create(directory->path),
        .ports = {.on_accept = deal_connection, .context = &node},
    };
    refusal->exit_code = EXIT_CODE_CLEAN;
    system_init_loop(&node.uv);
    file_watch_start(&node.file_watch, &node.uv, settings, reload_credentials, &node);
    /* In this order, a mistake in a port or a file leaves nothing to undo. */
    if (prepare_access(&node) && ports_open(&node.ports, &node.uv, settings, refusal) &&
        open_identity(&node)) {
        start(&node);
    } else {
        ports_close_all(&node.ports);
        file_watch_close(&node.file_watch);
    }
    uv_run(&node.uv, UV_RUN_DEFAULT);
    uv_loop_close(&node.uv);
    if (node.identity != NULL) {
        identity_close(node.identity);
    }
    client_tls_free(&node.client_tls);
    rescue_destroy(node.rescue);
    arena_free(&node.arena);
    return refusal->exit_code == EXIT_CODE_CLEAN;
}
