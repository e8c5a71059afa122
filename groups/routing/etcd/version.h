/* The release of etcd that clients are told this is. From 3.5.13 on, kube-apiserver trusts progress
 * replies; Patroni takes only digits and dots. */
#pragma once

#define ETCD_SERVER_VERSION "3.6.0"
/* Of the cluster, and of its storage: always without a patch number. */
#define ETCD_CLUSTER_VERSION "3.6.0"
