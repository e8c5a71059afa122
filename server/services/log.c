/* The methods of flotilla.v1.Log. */
#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/log_routes.h"
#include "server/services/gateway.h"
#include "server/services/propose_stream.h"
#include "server/services/write_checkpoint.h"

static const struct route routes[] = {
    {"/flotilla.v1.Log/Propose", &flotilla__v1__propose_request__descriptor, route_log_propose,
     ROUTE_WRITES},
    {"/flotilla.v1.Log/Claim", &flotilla__v1__claim_request__descriptor, route_log_claim,
     ROUTE_WRITES},
    {"/flotilla.v1.Log/Read", &flotilla__v1__read_request__descriptor, route_log_read, ROUTE_READS},
    {"/flotilla.v1.Log/Barrier", &flotilla__v1__barrier_request__descriptor, route_log_barrier,
     ROUTE_READS},
    {"/flotilla.v1.Log/WaitApplied", &flotilla__v1__wait_applied_request__descriptor,
     route_log_wait_applied, ROUTE_READS},
    {"/flotilla.v1.Log/Trim", &flotilla__v1__trim_request__descriptor, route_log_trim,
     ROUTE_WRITES},
    {"/flotilla.v1.Log/SetIndex", &flotilla__v1__set_index_request__descriptor, route_log_set_index,
     ROUTE_WRITES},
    {"/flotilla.v1.Log/GetIndex", &flotilla__v1__get_index_request__descriptor, route_log_get_index,
     ROUTE_READS},
    {"/flotilla.v1.Log/ReadCheckpoint", &flotilla__v1__read_checkpoint_request__descriptor,
     route_log_read_checkpoint, ROUTE_READS},
};

void log_service_add(struct gateway *gateway)
{
    static const struct stream_route streams[] = {
        {"/flotilla.v1.Log/ProposeStream", RPC_BIDI_STREAMING,
         &flotilla__v1__propose_stream_request__descriptor, propose_stream_open_call, ROUTE_WRITES,
         .checks_rights = true},
        {"/flotilla.v1.Log/WriteCheckpoint", RPC_BIDI_STREAMING,
         &flotilla__v1__write_checkpoint_request__descriptor, write_checkpoint_open_call,
         ROUTE_WRITES, .checks_rights = true},
    };
    gateway_add_streams(gateway, streams, COUNT_OF(streams));
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}
