/* One founder's decisions, from the greetings of the others. There is no I/O here.
 *
 * The first founder by name collects everyone's incarnation into an agreement. Each founder syncs
 * the agreement, confirms it from then on in its greeting, and never takes another. A node starts
 * once all have confirmed. An emptied directory has a new incarnation, which the agreement of any
 * survivor lacks, so it can neither vote under its old id nor found a second cluster: it joins. */
#pragma once

#include "flotilla/peer/v1/admission.pb-c.h"
#include "server/access/first_admin.h"
#include "server/config/founder_list.h"
#include "server/peers/peer_call.h"

enum negotiation_step {
    NEGOTIATION_WAIT,  /* Greet the others again. */
    NEGOTIATION_AGREE, /* Sync the agreement, and then call negotiation_report_synced(). */
    NEGOTIATION_FOUND, /* Everyone has confirmed the synced agreement. */
    NEGOTIATION_JOIN,  /* A cluster was founded without this directory. */
};

/* Borrows `self`, `list`, which holds it, and `admin`, which counts only for the first founder.
 * `synced_agreement` is empty unless the stamp has one. */
struct negotiation *negotiation_create(const struct founder_list *list,
                                       const Flotilla__Disk__V1__CatalogNode *self,
                                       const struct first_admin *admin,
                                       struct slice synced_agreement);
void negotiation_destroy(struct negotiation *negotiation);

/* What came of greeting the founder at `index` of the list. Safe on any greeting. */
void negotiation_hear(struct negotiation *negotiation, size_t index,
                      const struct peer_facts *sender,
                      const Flotilla__Peer__V1__GreetResponse *greeting);
void negotiation_miss(struct negotiation *negotiation, size_t index, const char *cause);

enum negotiation_step negotiation_decide(struct negotiation *negotiation);

/* Lasts until the next call that changes the negotiation. */
struct slice negotiation_get_agreement(const struct negotiation *negotiation);
void negotiation_report_synced(struct negotiation *negotiation);

/* Appends the founders that hold things up, as "n2, n3", or with causes, which may hold addresses
 * and so are for the log only. */
void negotiation_describe_missing(const struct negotiation *negotiation, bool with_causes,
                                  struct buffer *text);
