/* One joiner's decisions, from the answers to its requests for admission. There is no I/O here.
 *
 * A refusal by the cluster, through a verified member, may be final at once. One that concerns only
 * the node that was asked, or that comes from a stranger, is final once every address gives one. */
#pragma once

#include "flotilla/disk/v1/catalog.pb-c.h"
#include "server/peers/peer_call.h"

/* The holder of the name may be this node's own earlier process, which is still stopping. */
enum { PETITION_NAME_PATIENCE_MS = 2000 };

enum petition_step {
    PETITION_UNHEARD,  /* The cluster has not seen the request: try the next address. */
    PETITION_WAIT,     /* The cluster cannot admit the node yet. */
    PETITION_APPROVAL, /* It can once an operator approves. */
    PETITION_ADMITTED, /* The answer's admission is sound. */
    PETITION_REFUSED,
};

struct petition_verdict {
    enum petition_step step;
    struct refusal cause; /* Unless admitted. It has an exit code only if refused. */
};

/* Borrows `self`, which has one pin. */
struct petition *petition_create(const Flotilla__Disk__V1__CatalogNode *self, size_t address_count);
void petition_destroy(struct petition *petition);

/* What came of a Join at the address with this index. */
struct petition_verdict petition_hear(struct petition *petition, size_t index,
                                      const struct peer_answer *answer, uint64_t now_ms);
