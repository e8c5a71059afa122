/* Takes orders from the main thread, enters stages, and reports when it has completed one. */
#include "server/serving_loop.h"

#include <stdatomic.h>

#include "base/assert.h"
#include "groups/routing/access/access.h"
#include "groups/routing/catch_up.h"
#include "server/etcd/ports.h"
#include "server/joining/door.h"
#include "server/runtime/system.h"
#include "server/services/gateway.h"

struct accepted_socket {
    enum port_kind port;
    int fd;
};

struct orders {
    enum stage stage;
    const struct host_setup *setup;
    VECTOR(struct accepted_socket) sockets; /* Bounded by the limit on open files. */
    VECTOR(struct loop_task *) tasks;
};

struct serving_loop {
    struct serving_loop_options options;
    pthread_t thread;
    uv_loop_t uv;
    struct driver *driver;
    struct gateway *gateway;
    struct door door;
    struct peers *peers;
    enum stage stage;
    bool drained;

    /* Shared with the main thread. */
    pthread_mutex_t lock;
    uv_async_t doorbell; /* Sent under the lock, so never after the last order has closed it. */
    struct orders orders;
    _Atomic enum stage completed;
    atomic_bool authenticates;
    struct refusal dismissal; /* Written once, before the flag. */
    atomic_bool dismissed;
    atomic_bool caught_up;
};

static struct host *get_host(const struct serving_loop *loop)
{
    struct router *router = driver_get_router(loop->driver);
    return router != NULL ? router_get_host(router) : NULL;
}

static bool is_stage_complete(const struct serving_loop *loop)
{
    const struct host *host = get_host(loop);
    switch (loop->stage) {
    case STAGE_SERVING:
        return host != NULL && router_is_ready(driver_get_router(loop->driver));
    case STAGE_HANDING_OVER:
        return host == NULL || !host_has_leadership_to_give(host);
    case STAGE_DRAINING:
        return loop->drained;
    case STAGE_CLOSING:
        return driver_is_settled(loop->driver);
    default:
        return true;
    }
}

static void on_caught_up(void *context)
{
    struct serving_loop *loop = context;
    atomic_store(&loop->caught_up, true);
    uv_async_send(loop->options.progress);
}

static void report_progress(void *context)
{
    struct serving_loop *loop = context;
    const struct router *router = driver_get_router(loop->driver);
    if (loop->options.etcd_ports != NULL && router != NULL) {
        etcd_ports_hear_directory(loop->options.etcd_ports, router_get_directory(router));
    }
    if (atomic_load(&loop->completed) == loop->stage || !is_stage_complete(loop)) {
        return;
    }
    if (loop->stage == STAGE_SERVING) {
        atomic_store(&loop->authenticates, access_is_enforced(driver_get_router(loop->driver)));
        rpc_server_set_serving(loop->gateway->server, true);
        if (loop->options.index == 0) {
            catch_up_await(driver_get_router(loop->driver), on_caught_up, loop);
            driver_request_turn(loop->driver);
        }
    }
    atomic_store(&loop->completed, loop->stage);
    uv_async_send(loop->options.progress);
}

static void on_drained(void *context)
{
    struct serving_loop *loop = context;
    loop->drained = true;
    report_progress(loop);
}

static void on_dismissed(void *context, const struct refusal *refusal)
{
    struct serving_loop *loop = context;
    loop->dismissal = *refusal;
    atomic_store(&loop->dismissed, true);
    uv_async_send(loop->options.progress);
}

static void enter_stage(struct serving_loop *loop, const struct host_setup *setup)
{
    struct host *host = get_host(loop);
    switch (loop->stage) {
    case STAGE_WAITING:
        UNREACHABLE();
    case STAGE_SERVING:
        if (setup != NULL) {
            driver_start(loop->driver, setup, loop->peers);
        }
        break;
    case STAGE_HANDING_OVER:
        rpc_server_set_serving(loop->gateway->server, false);
        if (host != NULL) {
            host_hand_over(host);
        }
        break;
    case STAGE_DRAINING:
        rpc_server_drain(loop->gateway->server, loop->options.settings->drain_timeout_ms,
                         on_drained, loop);
        break;
    case STAGE_CLOSING:
        if (host != NULL) {
            host_close(host);
        }
        break;
    case STAGE_STOPPING:
        driver_stop(loop->driver);
        break;
    case STAGE_EXITING:
        rpc_server_destroy(loop->gateway->server);
        peers_close(loop->peers);
        driver_close(loop->driver);
        uv_close((uv_handle_t *)&loop->doorbell, NULL);
        break;
    }
}

static void take_orders(uv_async_t *doorbell)
{
    struct serving_loop *loop = doorbell->data;
    pthread_mutex_lock(&loop->lock);
    struct orders orders = loop->orders;
    loop->orders = (struct orders){.stage = orders.stage, .setup = orders.setup};
    pthread_mutex_unlock(&loop->lock);

    VECTOR_FOREACH (socket, &orders.sockets) {
        if (socket->port == PORT_CLIENT) {
            rpc_server_adopt(loop->gateway->server, socket->fd);
        } else {
            peers_adopt(loop->peers, socket->fd);
        }
    }
    VECTOR_FREE(&orders.sockets);
    VECTOR_FOREACH (task, &orders.tasks) {
        (*task)->run(*task, loop->stage < STAGE_DRAINING ? loop->gateway : NULL);
    }
    VECTOR_FREE(&orders.tasks);

    while (loop->stage < orders.stage) {
        loop->stage++;
        enter_stage(loop, orders.setup);
    }
    /* With a host, progress is judged after its turn, when what the stage set off has been sent. */
    if (get_host(loop) != NULL) {
        driver_request_turn(loop->driver);
    } else {
        report_progress(loop);
    }
}

static void *run_loop(void *argument)
{
    struct serving_loop *loop = argument;
    const struct serving_loop_options *options = &loop->options;
    loop->gateway = gateway_create(&loop->uv, options->settings, loop->driver, options->bulletin,
                                   options->client_tls, &options->access);
    loop->door = (struct door){.settings = options->settings,
                               .identity = options->identity,
                               .bulletin = options->bulletin,
                               .driver = loop->driver};
    struct rpc_method methods[DOOR_METHOD_COUNT];
    door_list_methods(&loop->door, methods);
    loop->peers = peers_open(&loop->uv, options->identity, methods, COUNT_OF(methods));
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    peers_destroy(loop->peers);
    gateway_destroy(loop->gateway);
    return NULL;
}

struct serving_loop *serving_loop_start(const struct serving_loop_options *options)
{
    struct serving_loop *loop = ALLOC(struct serving_loop);
    loop->options = *options;
    pthread_mutex_init(&loop->lock, NULL);
    system_init_loop(&loop->uv);
    uv_async_init(&loop->uv, &loop->doorbell, take_orders);
    loop->doorbell.data = loop;
    loop->driver = driver_create(&loop->uv, options->index,
                                 &(struct driver_events){report_progress, on_dismissed, loop});

    char *name = alloc_format("loop-%zu", options->index);
    loop->thread = system_start_thread(name, run_loop, loop);
    free(name);
    return loop;
}

void serving_loop_join(struct serving_loop *loop)
{
    serving_loop_order(loop, STAGE_EXITING);
    pthread_join(loop->thread, NULL);
    uv_loop_close(&loop->uv);
    driver_destroy(loop->driver);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}

struct mailbox *serving_loop_get_mailbox(const struct serving_loop *loop)
{
    return driver_get_mailbox(loop->driver);
}

static void ring_and_unlock(struct serving_loop *loop)
{
    uv_async_send(&loop->doorbell);
    pthread_mutex_unlock(&loop->lock);
}

void serving_loop_adopt(struct serving_loop *loop, enum port_kind port, int fd)
{
    pthread_mutex_lock(&loop->lock);
    VECTOR_PUSH(&loop->orders.sockets, (struct accepted_socket){port, fd});
    ring_and_unlock(loop);
}

void serving_loop_post(struct serving_loop *loop, struct loop_task *task)
{
    pthread_mutex_lock(&loop->lock);
    VECTOR_PUSH(&loop->orders.tasks, task);
    ring_and_unlock(loop);
}

void serving_loop_serve(struct serving_loop *loop, const struct host_setup *setup)
{
    pthread_mutex_lock(&loop->lock);
    loop->orders.stage = STAGE_SERVING;
    loop->orders.setup = setup;
    ring_and_unlock(loop);
}

void serving_loop_order(struct serving_loop *loop, enum stage stage)
{
    pthread_mutex_lock(&loop->lock);
    ASSERT(stage > loop->orders.stage);
    loop->orders.stage = stage;
    ring_and_unlock(loop);
}

bool serving_loop_has_completed(const struct serving_loop *loop, enum stage stage)
{
    return atomic_load(&loop->completed) >= stage;
}

bool serving_loop_authenticates(const struct serving_loop *loop)
{
    return atomic_load(&loop->authenticates);
}

bool serving_loop_has_caught_up(const struct serving_loop *loop)
{
    return atomic_load(&loop->caught_up);
}

const struct refusal *serving_loop_find_dismissal(const struct serving_loop *loop)
{
    return atomic_load(&loop->dismissed) ? &loop->dismissal : NULL;
}
