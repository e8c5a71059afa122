/* etcd's rule that a transaction puts no key twice, and none that it deletes. */
#pragma once

#include "groups/routing/etcd/call.h"

/* Of the puts and deletes of one branch, with all that is inside it. */
enum { ETCD_MAX_TXN_WRITES = 4096 };

/* The two branches of an inner transaction may share keys. Fails with etcd's error. */
bool etcd_check_duplicates(const Etcdserverpb__TxnRequest *txn, struct status *status);
