/* What both ends of proto/flotilla/peer/v1/transport.proto share. */
#pragma once

#include "flotilla/peer/v1/transport.pb-c.h"
#include "server/peers/peer_call.h"

#define TRANSPORT_PROVE_PATH "/flotilla.peer.v1.Transport/Prove"
#define TRANSPORT_CARRY_PATH "/flotilla.peer.v1.Transport/Carry"
#define TRANSPORT_INTRODUCE_PATH "/flotilla.peer.v1.Transport/Introduce"
#define TRANSPORT_PROOF_KEY "flotilla-proof-bin"

/* For a request, or for the opening of a link or its answer. */
enum { TRANSPORT_MAX_MESSAGE_BYTES = 4 * KIB };

/* The rest is in peer_answer.c. */

bool transport_check_version(uint32_t protocol_version, struct status *status);

/* Who the caller is by its certificate alone. */
struct peer_facts transport_read_caller(const struct rpc_call *call);

void transport_log_refusal(const struct rpc_call *call, enum logging_level level,
                           const char *cause);

/* The context is the identity. */
void transport_handle_prove(struct rpc_call *call, void *context);
