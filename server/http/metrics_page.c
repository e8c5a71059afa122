/* Takes one set of figures round the loops, and adds what the main thread knows. */
#include "server/http/metrics_page.h"

#include <http_parser.h>
#include <inttypes.h>

#include "flotilla/v1/admin.pb-c.h"
#include "groups/common/limits.h"
#include "groups/routing/access/access.h"
#include "groups/routing/route_call.h"
#include "server/http/answers.h"
#include "server/metrics/process.h"
#include "server/metrics/report.h"
#include "server/services/gateway.h"

struct scrape {
    struct web_call call;
    size_t loop_index;
    struct figures figures;
};

static void add_loop(struct route_call *routed)
{
    struct scrape *scrape = CONTAINER_OF(routed, struct scrape, call.relayed.routed);
    struct status status;
    if (!access_check(routed->router, routed->caller, RIGHT_MONITOR, ACCESS_CLUSTER, &status)) {
        route_fail(routed, &status);
        return;
    }
    figures_add_loop(&scrape->figures, routed, &scrape->call.relayed.gateway->recorder);
    route_succeed(routed, routed->request);
}

static void add_expiry(struct exposition *out, const char *use, struct rpc_tls *tls,
                       struct arena *arena)
{
    if (tls != NULL) {
        exposition_add(out, LABELS("use", use),
                       (double)rpc_tls_describe_own(tls, arena)->expiry_ms / 1e3);
    }
}

static void write_node(struct exposition *out, const struct web *web, uint64_t cluster_id,
                       struct arena *arena)
{
    const struct settings *settings = web->options.settings;
    char cluster[sizeof "0123456789abcdef"];
    (void)snprintf(cluster, sizeof cluster, "%016" PRIx64, cluster_id);
    exposition_begin(out, "flotilla_node_info", "gauge", "Always 1.");
    exposition_add(out,
                   LABELS("node", settings->name, "zone",
                          settings->zone != NULL ? settings->zone : "", "cluster_id", cluster,
                          "version", FLOTILLA_VERSION),
                   1);
    exposition_put(out, "flotilla_ready", "1 while /readyz answers 200.",
                   web->readiness == WEB_READY);
    exposition_begin(out, "flotilla_certificate_expiry_timestamp_seconds", "gauge",
                     "Unix time at which this node's certificate ends.");
    add_expiry(out, "clients", web->options.tls, arena);
    add_expiry(out, "peers", web->options.peer_tls, arena);

    struct durations syncs = log_writer_get_durations(web->options.setup->log_writer);
    exposition_begin(out, "flotilla_log_write_duration_seconds", "histogram",
                     "Writes of the shared log, each with its sync.");
    exposition_add_histogram(out, NO_LABELS, &syncs);
}

static void answer(struct scrape *scrape)
{
    const struct web *web = scrape->call.web;
    struct exposition out = {0};
    write_node(&out, web, scrape->figures.cluster_id, scrape->call.arena);
    report_write(&out, &scrape->figures);
    process_write_metrics(&out, web->started_wall_ms);
    rpc_http_respond(scrape->call.request,
                     &(struct rpc_http_response){.status = HTTP_STATUS_OK,
                                                 .content_type = EXPOSITION_CONTENT_TYPE,
                                                 .body = buffer_slice(&out.text)});
    buffer_free(&out.text);
}

static void go_on(struct relayed_call *relayed)
{
    struct scrape *scrape = CONTAINER_OF(relayed, struct scrape, call.relayed);
    const struct web *web = scrape->call.web;
    if (web->closing) {
        status_fail(&relayed->status, REASON_CLOSED, "this node is stopping");
    }
    if (!status_is_ok(&relayed->status)) {
        http_answer_failure(scrape->call.request, &relayed->status);
    } else if (++scrape->loop_index < web->options.settings->loops) {
        web_call_start(&scrape->call, scrape->loop_index);
        return;
    } else {
        answer(scrape);
    }
    figures_free(&scrape->figures);
    free(scrape);
}

void metrics_page_serve(struct web *web, struct rpc_http_request *request)
{
    struct scrape *scrape = ALLOC(struct scrape);
    scrape->figures.max_keyspaces = web->options.settings->metrics_keyspaces;
    scrape->call = (struct web_call){
        .web = web,
        .request = request,
        .message = message_create(&flotilla__v1__get_status_request__descriptor, &request->arena),
        .handler = add_loop,
        .timeout_ms = LIMIT_DEFAULT_TIMEOUT_MS,
        .arena = &request->arena,
        .on_return = go_on,
    };
    web_call_start(&scrape->call, 0);
}
