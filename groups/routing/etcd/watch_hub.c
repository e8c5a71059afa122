/* Fills in the defaults. */
#include "groups/routing/etcd/watch_hub.h"

#include "base/macros.h"

void watch_hub_init(struct watch_hub *hub, const struct watch_tuning *tuning)
{
    *hub = (struct watch_hub){
        .tuning = {
            .notify_ms = tuning->notify_ms != 0 ? tuning->notify_ms : 600000,
            .page_bytes = tuning->page_bytes != 0 ? tuning->page_bytes : MIB,
            .page_work = tuning->page_work != 0 ? tuning->page_work : 256 * KIB,
            .fragment_bytes = tuning->fragment_bytes != 0 ? tuning->fragment_bytes : 2 * MIB,
            .revision_bytes = tuning->revision_bytes != 0 ? tuning->revision_bytes : 64 * MIB,
            .tenant_bytes = tuning->tenant_bytes != 0 ? tuning->tenant_bytes : 64 * MIB,
        }};
}
