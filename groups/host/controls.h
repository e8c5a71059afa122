/* Serves flotilla.peer.v1.Control: status, transfers, elections and inspections. */
#pragma once

#include "flotilla/peer/v1/control.pb-c.h"
#include "groups/host/replica.h"

/* Takes the task, whose query is the Control, and answers it by due_ms. */
void controls_serve(struct task *task, bool needs_leader, uint64_t due_ms);

/* Answers the waiting controls whose outcome is now known. */
void controls_review(struct replica *replica);

/* `evidence` may be NULL. Refuses if the replica stopped while that was gathered. */
void controls_answer(struct task *task, Flotilla__Peer__V1__Evidence *evidence);
