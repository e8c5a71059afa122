/* One founder's decisions, from the greetings of the others. There is no I/O here.
 *
 * The first founder by name collects everyone's incarnation into an agreement. Each founder syncs
 * the agreement, confirms it from then on in its greeting, and never takes another. A node starts
 * once all have confirmed. An emptied directory has a new incarnation, which the agreement of any
 * survivor lacks, so it can neither vote under its old id nor found a second cluster. */
#pragma once

#include "base/message.h"
#include "flotilla/peer/v1/peer.pb-c.h"
#include "server/config/founder_list.h"

enum negotiation_step {
    NEGOTIATION_WAIT,     /* Greet the others again. */
    NEGOTIATION_AGREE,    /* Sync the agreement, and then call negotiation_report_synced(). */
    NEGOTIATION_FOUND,    /* Everyone has confirmed the synced agreement. */
    NEGOTIATION_EXCLUDED, /* A cluster was agreed on without this directory. */
};

/* Borrows `list`, which holds `self`. `synced_agreement` is empty unless the stamp has one. */
struct negotiation *negotiation_create(const struct founder_list *list,
                                       const Flotilla__Peer__V1__Founder *self,
                                       struct slice synced_agreement);
void negotiation_destroy(struct negotiation *negotiation);

/* What came of greeting the founder at `index` of the list. Safe on any bytes. */
void negotiation_hear(struct negotiation *negotiation, size_t index, struct slice greeting);
void negotiation_miss(struct negotiation *negotiation, size_t index, const char *cause);

enum negotiation_step negotiation_decide(struct negotiation *negotiation);

/* Lasts until the next call that changes the negotiation. */
struct slice negotiation_get_agreement(const struct negotiation *negotiation);
void negotiation_report_synced(struct negotiation *negotiation);

/* After NEGOTIATION_EXCLUDED: the founder that said so. */
const char *negotiation_get_excluder(const struct negotiation *negotiation);

/* Appends the founders that hold things up, as "n2, n3", or with causes, which may hold addresses
 * and so are for the log only. */
void negotiation_describe_missing(const struct negotiation *negotiation, bool with_causes,
                                  struct buffer *text);
