/* The asking side of a request: finds a node that can serve it, and tries again while that is safe.
 *
 * Each attempt goes to one replica, on this loop, another loop or another node, where it becomes a
 * task (tasks.h). An attempt ends with a reply, or is refused (certainly nothing was done), or is
 * lost (nobody knows). After a lost attempt a write is sent again only if it is repeatable, and can
 * no longer end with a reason that means "not appended". */
#pragma once

#include "base/containers.h"
#include "flotilla/peer/v1/frame.pb-c.h"

struct host;

struct requests {
    TAILQ_HEAD(, request) all;
    TAILQ_HEAD(, request) ready; /* To be attempted in this turn. */
    struct request *by_attempt;  /* Those that wait for a reply. */
    uint64_t last_attempt;
    size_t bytes;
};

void requests_init(struct host *host);

bool requests_are_ready(const struct host *host);
void requests_attempt_ready(struct host *host);

void requests_take_reply(struct host *host, uint64_t from_node_id,
                         const Flotilla__Peer__V1__Reply *reply);

/* These answer nothing before the next call of requests_attempt_ready(). */
void requests_report_unsent(struct host *host, uint64_t attempt);
/* Its link broke, or it restarted. */
void requests_report_node_lost(struct host *host, uint64_t node_id);
void requests_report_node_silent(struct host *host, uint64_t node_id);

/* Answers every request, and any that the answers give rise to. */
void requests_end_all(struct host *host);
