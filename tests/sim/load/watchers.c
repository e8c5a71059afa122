/* Each watcher follows two groups, and now and then is slow to read. */
#include "tests/sim/load/watchers.h"

#include <inttypes.h>

#include "groups/host/replica.h"
#include "groups/routing/leadership_watch.h"
#include "tests/sim/checks/raft_check.h"
#include "tests/sim/load/operations.h"

enum { WATCHED_COUNT = 2, LOOK_EVERY_MS = 50 };

struct shown {
    uint64_t term;
    uint64_t leader_id;
};

struct watcher {
    struct leadership_watch_owner owner;
    struct load *load;
    struct watcher **place;
    struct sim_loop *loop;
    struct leadership_watch *watch;
    struct input input; /* To open it, and later to resume. */
    struct event resume;
    bool input_is_posted;
    bool ended;
    char *names[WATCHED_COUNT];
    struct shown shown[WATCHED_COUNT];
};

static void end(struct watcher *watcher)
{
    sim_cancel(watcher->load->sim, &watcher->resume);
    if (!watcher->ended) {
        *watcher->place = NULL;
        watcher->ended = true;
    }
    if (!watcher->input_is_posted) {
        free(watcher);
    }
}

static void check_leadership(struct watcher *watcher, const Flotilla__V1__Leadership *news)
{
    struct sim *sim = watcher->load->sim;
    if (sim->history_may_fork) {
        return;
    }
    struct shown *shown = &watcher->shown[strcmp(news->group, watcher->names[0]) != 0];
    SIM_REQUIRE(news->term >= shown->term && !news->deleted, "a watch of %s went back",
                news->group);
    sim->situations[SITUATION_WATCH_SAW_CHANGE] += shown->term != 0 && news->term > shown->term;
    *shown = (struct shown){.term = news->term};
    if (news->leader[0] != '\0') {
        shown->leader_id = raft_check_get_leader(sim->raft_check, news->group_id, news->term);
        SIM_REQUIRE(
            shown->leader_id != 0 &&
                strcmp(news->leader, census_find_node(&sim->census, shown->leader_id)->name) == 0,
            "a watch says that %s leads term %" PRIu64 " of %s", news->leader, news->term,
            news->group);
    }
}

static bool take_response(struct leadership_watch_owner *owner,
                          const Flotilla__V1__WatchLeadershipResponse *response)
{
    struct watcher *watcher = CONTAINER_OF(owner, struct watcher, owner);
    struct sim *sim = watcher->load->sim;
    for (size_t i = 0; i < response->n_groups; i++) {
        check_leadership(watcher, response->groups[i]);
    }
    bool is_slow = watcher->load->running && rng_chance(&sim->rng, 30);
    if (is_slow) {
        uint64_t election_us = sim->scenario.tuning.timing.election_max_ms * US_PER_MS;
        sim_schedule(sim, &watcher->resume, rng_below(&sim->rng, 2 * election_us));
    }
    return !is_slow;
}

static void take_end(struct leadership_watch_owner *owner, const struct status *status)
{
    SIM_REQUIRE(sim_get_current()->history_may_fork || status->reason == REASON_CLOSED ||
                    status->reason == REASON_NO_QUORUM,
                "a watch ended with %s: %s", reason_get_name(status->reason), status->message);
    end(CONTAINER_OF(owner, struct watcher, owner));
}

static void deliver(struct sim_loop *loop, struct input *input, bool alive)
{
    struct watcher *watcher = CONTAINER_OF(input, struct watcher, input);
    watcher->input_is_posted = false;
    if (watcher->ended || (!alive && watcher->watch == NULL)) {
        end(watcher);
    } else if (watcher->watch == NULL) {
        Flotilla__V1__WatchLeadershipRequest request = FLOTILLA__V1__WATCH_LEADERSHIP_REQUEST__INIT;
        request.groups = watcher->names;
        request.n_groups = WATCHED_COUNT;
        watcher->watch = leadership_watch_open(loop->router, &request, &watcher->owner);
    } else if (alive) {
        leadership_watch_resume(watcher->watch);
    }
}

static void post(struct sim *sim, struct event *event)
{
    (void)sim;
    struct watcher *watcher = CONTAINER_OF(event, struct watcher, resume);
    watcher->input_is_posted = true;
    loop_post(watcher->loop, &watcher->input);
}

static void start_watch(struct client *client)
{
    struct load *load = client->load;
    struct watcher **place = &load->watchers[rng_below(&client->sim->rng, LOAD_MAX_WATCHERS)];
    struct sim_node *node = client_draw_node(client);
    if (*place == NULL && node->running) {
        *place = ALLOC(struct watcher);
        **place = (struct watcher){
            .owner = {.respond = take_response, .finish = take_end},
            .load = load,
            .place = place,
            .loop = &node->loops[rng_below(&client->sim->rng, node->loop_count)],
            .input.deliver = deliver,
            .resume.happen = post,
        };
        for (size_t i = 0; i < WATCHED_COUNT; i++) {
            (*place)->names[i] =
                load->group_names.items[(client->target + i) % load->group_names.count];
        }
        post(client->sim, &(*place)->resume);
    }
    client_end(client, REASON_OK);
}

const struct operation watch_leadership = {"watch", 1, ON_CLUSTER, start_watch, NULL, NULL};

static bool is_true(struct sim *sim, const char *name, struct shown shown)
{
    const struct sim_node *node = sim_find_node(sim, shown.leader_id);
    uint64_t group_id = census_find_named_group(&sim->census, name)->origin->id;
    const struct replica *replica = node != NULL ? node_find_replica(node, group_id) : NULL;
    return replica != NULL && raft_get_status(replica->raft).role == RAFT_LEADER &&
           raft_get_status(replica->raft).term == shown.term;
}

void watchers_require_truth(struct load *load, uint64_t limit_ms)
{
    struct sim *sim = load->sim;
    uint64_t deadline_us = sim->now_us + limit_ms * US_PER_MS;
    for (size_t i = 0; i < LOAD_MAX_WATCHERS * WATCHED_COUNT; i++) {
        struct watcher *const *place = &load->watchers[i / WATCHED_COUNT];
        size_t which = i % WATCHED_COUNT;
        while (*place != NULL && !is_true(sim, (*place)->names[which], (*place)->shown[which])) {
            SIM_REQUIRE(sim->now_us < deadline_us,
                        "a watch on n%" PRIu64 " never shows who leads %s",
                        (*place)->loop->node->id, (*place)->names[which]);
            sim_run_for(sim, LOOK_EVERY_MS);
        }
    }
}
