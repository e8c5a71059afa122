/* One queue, from which each slice of time takes a bounded number. */
#include "groups/host/pacing.h"

#include "groups/host/parts.h"
#include "groups/host/replica.h"

enum { SLICE_MS = 10 };

static void tick(struct replica *replica)
{
    peers_tell_news(replica);
    raft_tick(replica->raft, replica->host->now_ms);
    replica_stir(replica);
}

static bool take_turn(struct host *host)
{
    struct pacing *pacing = &host->pacing;
    if (host->now_ms >= pacing->slice_end_ms) {
        pacing->slice_end_ms = host->now_ms + SLICE_MS;
        pacing->slice_count = 0;
    }
    if (pacing->slice_count >= host->tuning->max_ticks_per_slice) {
        return false;
    }
    pacing->slice_count++;
    return true;
}

void pacing_forget(struct replica *replica)
{
    if (replica->pacing.is_taken) {
        replica->pacing.is_taken = false;
        TAILQ_REMOVE(&replica->host->pacing.waiting, replica, pacing.link);
    }
}

static void serve_waiting(struct host *host, struct timer *timer)
{
    struct pacing *pacing = &host->pacing;
    while (!TAILQ_EMPTY(&pacing->waiting) && take_turn(host)) {
        struct replica *replica = TAILQ_FIRST(&pacing->waiting);
        if (host->now_ms > replica->pacing.since_ms + host->tuning->timing.heartbeat_ms) {
            pacing->crowded_until_ms = host->now_ms + host->tuning->raft.quiet_after_ms;
        }
        pacing_forget(replica);
        tick(replica);
    }
    bool crowded = host->now_ms < pacing->crowded_until_ms;
    host->options.tuning.raft.quiet_at_once = crowded;
    if (!TAILQ_EMPTY(&pacing->waiting)) {
        timers_set(&host->timers, timer, pacing->slice_end_ms);
    } else if (crowded) {
        timers_set(&host->timers, timer, pacing->crowded_until_ms);
    }
}

void pacing_tick(struct replica *replica)
{
    struct host *host = replica->host;
    struct pacing *pacing = &host->pacing;
    if (replica->group->id == CATALOG_GROUP_ID ||
        (TAILQ_EMPTY(&pacing->waiting) && take_turn(host))) {
        tick(replica);
    } else if (!replica->pacing.is_taken) {
        replica->pacing = (struct pacing_place){.is_taken = true, .since_ms = host->now_ms};
        TAILQ_INSERT_TAIL(&pacing->waiting, replica, pacing.link);
        timers_set(&host->timers, &pacing->timer, pacing->slice_end_ms);
    }
}

void pacing_init(struct host *host)
{
    TAILQ_INIT(&host->pacing.waiting);
    host->pacing.timer.fire = serve_waiting;
}
