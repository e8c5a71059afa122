/* The platform's operations, and the turn: mail in, the host's work, mail out, the next alarm. */
#include "server/runtime/driver.h"

#include "base/assert.h"
#include "server/runtime/system.h"
#include "server/runtime/worker.h"
#include "server/version.h"

enum {
    RANDOM_POOL_COUNT = 64,
    /* libuv's timers stand still while the machine is suspended, and our clock does not. */
    MAX_SLEEP_MS = 1000,
};

struct driver {
    struct platform platform;
    struct router_observer observer;
    uv_loop_t *loop;
    size_t index;
    struct driver_events events;

    uv_async_t doorbell;
    uv_idle_t turn;
    uv_timer_t alarm;
    uint64_t alarm_ms;
    struct mailbox *mailbox;

    uint64_t random_pool[RANDOM_POOL_COUNT];
    size_t random_count;

    /* Between the start and the stop. */
    const struct host_setup *setup;
    struct router *router;
    struct peers *peers;
    bool has_started_peers;
    struct worker *workers[JOB_LANE_COUNT];
    struct buffer *outboxes; /* Frames for each loop, posted after the turn. */
    size_t unfinished_job_count;
    uint64_t submitted_number;
    uint64_t durable_number;
};

/* ---- The platform ---- */

static struct driver *get_driver(struct platform *platform)
{
    return CONTAINER_OF(platform, struct driver, platform);
}

static uint64_t get_now_ms(struct platform *platform)
{
    (void)platform;
    return system_now_ms();
}

static uint64_t get_wall_ms(struct platform *platform)
{
    (void)platform;
    return system_wall_ms();
}

static uint64_t draw_random(struct platform *platform)
{
    struct driver *driver = get_driver(platform);
    if (driver->random_count == 0) {
        system_fill_random(driver->random_pool, sizeof driver->random_pool);
        driver->random_count = RANDOM_POOL_COUNT;
    }
    return driver->random_pool[--driver->random_count];
}

static uint64_t get_free_bytes(struct platform *platform)
{
    return disk_gauge_get_free_bytes(get_driver(platform)->setup->directory->disk_gauge);
}

static bool send_to_node(struct platform *platform, uint64_t node_id, enum peer_lane lane,
                         struct slice frame)
{
    return peers_send(get_driver(platform)->peers, node_id, lane, frame);
}

static void send_to_loop(struct platform *platform, size_t loop, uint64_t from_node_id,
                         struct slice frame)
{
    struct driver *driver = get_driver(platform);
    ASSERT(loop < driver->setup->loop_count);
    mail_append_frame(&driver->outboxes[loop], from_node_id, frame);
}

static void write_log(struct platform *platform, struct log_batch *batch, uint64_t number)
{
    struct driver *driver = get_driver(platform);
    ASSERT(number > driver->submitted_number);
    driver->submitted_number = number;
    log_writer_submit(driver->setup->log_writer, batch, number, driver->mailbox);
}

static void execute(struct platform *platform, enum job_lane lane, struct job *job)
{
    struct driver *driver = get_driver(platform);
    driver->unfinished_job_count++;
    worker_submit(driver->workers[lane], job);
}

/* ---- What the peers need ---- */

static size_t get_backlog_bytes(void *context)
{
    const struct driver *driver = context;
    size_t most = 0;
    for (size_t i = 0; i < driver->setup->loop_count; i++) {
        size_t bytes =
            driver->outboxes[i].size + mailbox_get_waiting_bytes(driver->setup->mailboxes[i]);
        most = i != driver->index && bytes > most ? bytes : most;
    }
    return most;
}

static void on_peer_input(void *context)
{
    driver_request_turn(context);
}

static void on_dismissed(void *context, const struct refusal *refusal)
{
    struct driver *driver = context;
    driver->events.on_dismissed(driver->events.context, refusal);
}

static void start_peers(struct driver *driver)
{
    const struct host_setup *setup = driver->setup;
    struct peers_host host = {
        .roster = setup->roster,
        .router = driver->router,
        .is_first_loop = driver->index == 0,
        .peer_address = setup->self->peer_address,
        .client_address = setup->self->client_address,
        .zone = setup->self->zone,
        .abilities = setup->self->abilities,
        .request_turn = on_peer_input,
        .get_backlog_bytes = get_backlog_bytes,
        .on_dismissed = on_dismissed,
        .context = driver,
    };
    peers_start(driver->peers, &host);
}

/* ---- Turns ---- */

static void deliver_mail(struct driver *driver, struct host *host, const struct mail *mail)
{
    if (mail->durable_number != 0) {
        driver->durable_number = mail->durable_number;
        host_report_durable(host, mail->durable_number);
    }
    VECTOR_FOREACH (job, &mail->finished_jobs) {
        driver->unfinished_job_count--;
        (*job)->finish(*job);
    }
    struct slice frames = buffer_slice(&mail->frames);
    struct slice frame;
    uint64_t from_node_id = 0;
    while (mail_take_frame(&frames, &from_node_id, &frame)) {
        host_receive_frame(host, from_node_id, frame);
    }
}

void driver_read_frames(struct driver *driver)
{
    const struct mail *mail =
        mailbox_get_waiting_bytes(driver->mailbox) > 0 ? mailbox_take(driver->mailbox) : NULL;
    if (mail != NULL) {
        deliver_mail(driver, router_get_host(driver->router), mail);
    }
}

static void post_outboxes(struct driver *driver)
{
    for (size_t i = 0; i < driver->setup->loop_count; i++) {
        if (driver->outboxes[i].size > 0) {
            mailbox_post_frames(driver->setup->mailboxes[i], &driver->outboxes[i]);
        }
    }
}

static void on_alarm(uv_timer_t *alarm)
{
    driver_request_turn(alarm->data);
}

static void schedule_turn(struct driver *driver, uint64_t due_ms)
{
    uint64_t now_ms = system_now_ms();
    if (due_ms <= now_ms) {
        driver_request_turn(driver);
    } else if (due_ms != driver->alarm_ms || !uv_is_active((uv_handle_t *)&driver->alarm)) {
        driver->alarm_ms = due_ms;
        uv_update_time(driver->loop);
        uv_timer_start(&driver->alarm, on_alarm, MIN(due_ms - now_ms, MAX_SLEEP_MS), 0);
    }
}

static void run_turn(uv_idle_t *turn)
{
    struct driver *driver = turn->data;
    struct host *host = router_get_host(driver->router);
    uv_idle_stop(turn);

    const struct mail *mail = mailbox_take(driver->mailbox);
    if (mail != NULL) {
        deliver_mail(driver, host, mail);
    }
    uint64_t due_ms = host_run_turn(host);
    post_outboxes(driver);
    /* Until then the roster has only the admission, which may pin keys long since withdrawn. */
    if (!driver->has_started_peers && router_has_loaded_catalog(driver->router)) {
        driver->has_started_peers = true;
        start_peers(driver);
    }
    schedule_turn(driver, due_ms);
    driver->events.after_turn(driver->events.context);
}

void driver_request_turn(struct driver *driver)
{
    if (driver->router != NULL) {
        uv_idle_start(&driver->turn, run_turn);
    }
}

static void ring_doorbell(void *context)
{
    struct driver *driver = context;
    uv_async_send(&driver->doorbell);
}

static void on_doorbell(uv_async_t *doorbell)
{
    driver_request_turn(doorbell->data);
}

/* ---- What the catalog says ---- */

struct version_job {
    struct job job;
    struct data_directory *directory;
    uint32_t cluster_version;
};

static void stamp_version(struct job *job)
{
    struct version_job *raise = CONTAINER_OF(job, struct version_job, job);
    data_directory_raise_version(raise->directory, raise->cluster_version);
}

static void free_version_job(struct job *job)
{
    free(CONTAINER_OF(job, struct version_job, job));
}

/* A version beyond this build stops the process, and is not ours to write down. */
static void hear_cluster_version(struct router_observer *observer, uint32_t version)
{
    struct driver *driver = CONTAINER_OF(observer, struct driver, observer);
    if (driver->index == 0 && version <= build_versions.payload) {
        struct version_job *raise = ALLOC(struct version_job);
        *raise = (struct version_job){
            {stamp_version, free_version_job}, driver->setup->directory, version};
        execute(&driver->platform, JOB_LANE_FLUSH, &raise->job);
    }
}

static void hear_node(struct router_observer *observer, const Flotilla__Disk__V1__CatalogNode *node)
{
    roster_learn(CONTAINER_OF(observer, struct driver, observer)->setup->roster, node);
}

/* ---- Starting and stopping ---- */

struct driver *driver_create(uv_loop_t *loop, size_t index, const struct driver_events *events)
{
    struct driver *driver = ALLOC(struct driver);
    driver->platform = (struct platform){
        .now_ms = get_now_ms,
        .wall_ms = get_wall_ms,
        .random = draw_random,
        .free_bytes = get_free_bytes,
        .send = send_to_node,
        .send_to_loop = send_to_loop,
        .write_log = write_log,
        .execute = execute,
    };
    driver->observer = (struct router_observer){hear_node, hear_cluster_version};
    driver->loop = loop;
    driver->index = index;
    driver->events = *events;
    driver->mailbox = mailbox_create(ring_doorbell, driver);
    uv_async_init(loop, &driver->doorbell, on_doorbell);
    uv_idle_init(loop, &driver->turn);
    uv_timer_init(loop, &driver->alarm);
    driver->doorbell.data = driver->turn.data = driver->alarm.data = driver;
    return driver;
}

void driver_start(struct driver *driver, const struct host_setup *setup, struct peers *peers)
{
    static const char *const lane_names[JOB_LANE_COUNT] = {
        [JOB_LANE_STATE] = "state",       [JOB_LANE_FETCH] = "fetch",
        [JOB_LANE_FLUSH] = "flush",       [JOB_LANE_INSPECTION] = "inspection",
        [JOB_LANE_SNAPSHOT] = "snapshot", [JOB_LANE_PASSWORD] = "password",
    };
    const struct data_directory *directory = setup->directory;
    driver->setup = setup;
    driver->peers = peers;
    driver->outboxes = alloc_zeroed(setup->loop_count, sizeof(struct buffer));
    for (size_t lane = 0; lane < JOB_LANE_COUNT; lane++) {
        char *name = alloc_format("%s-%zu", lane_names[lane], driver->index);
        driver->workers[lane] = worker_start(name, driver->mailbox);
        free(name);
    }
    struct host_options options = {
        .platform = &driver->platform,
        .log_store = directory->log_store,
        .state_engine = directory->state_engine,
        .spools = directory->spools,
        .tuning = setup->tuning,
        .payload_version = build_versions.payload,
        .node_id = directory->admission->node_id,
        .loop = driver->index,
        .loop_count = setup->loop_count,
    };
    driver->router =
        router_create(&options, &setup->router_tuning, directory->admission, &driver->observer);
    driver_request_turn(driver);
}

void driver_stop(struct driver *driver)
{
    if (driver->router != NULL) {
        ASSERT(driver_is_settled(driver));
        peers_stop(driver->peers);
        struct router *router = driver->router;
        driver->router = NULL;
        router_destroy(router);
        for (size_t lane = 0; lane < JOB_LANE_COUNT; lane++) {
            worker_stop(driver->workers[lane]);
        }
        for (size_t i = 0; i < driver->setup->loop_count; i++) {
            buffer_free(&driver->outboxes[i]);
        }
        free(driver->outboxes);
        uv_idle_stop(&driver->turn);
    }
}

void driver_close(struct driver *driver)
{
    uv_close((uv_handle_t *)&driver->doorbell, NULL);
    uv_close((uv_handle_t *)&driver->turn, NULL);
    uv_close((uv_handle_t *)&driver->alarm, NULL);
}

void driver_destroy(struct driver *driver)
{
    mailbox_destroy(driver->mailbox);
    free(driver);
}

/* ---- Looking ---- */

struct mailbox *driver_get_mailbox(const struct driver *driver)
{
    return driver->mailbox;
}

struct platform *driver_get_platform(struct driver *driver)
{
    return &driver->platform;
}

struct router *driver_get_router(const struct driver *driver)
{
    return driver->router;
}

bool driver_is_settled(const struct driver *driver)
{
    return driver->unfinished_job_count == 0 && driver->durable_number == driver->submitted_number;
}
