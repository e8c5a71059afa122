/* Those of the cluster's alarms that bear on one tenant, in etcd's two kinds. */
#pragma once

#include "groups/routing/etcd/checkup.h"

#define ETCD_ALARM(name) ETCDSERVERPB__ALARM_TYPE__##name

struct etcd_alarms {
    Etcdserverpb__AlarmMember **items;
    size_t count;
};

/* In the call's arena. An alarm of the whole tenant has the member zero. */
struct etcd_alarms etcd_list_alarms(struct etcd_call *call, const struct etcd_checkup *checkup);

/* Maintenance.Alarm */
void etcd_handle_alarm(struct etcd_call *call);
