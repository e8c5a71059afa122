/* The methods of etcd's API. Each service lists its own, and a transport serves what is listed. */
#pragma once

#include "groups/routing/etcd/call.h"
#include "groups/routing/etcd/stream.h"

enum etcd_effect {
    ETCD_READS,  /* Changes nothing, so its reply may give way to an error. */
    ETCD_WRITES, /* Its outcome reaches the client as it is. */
};

struct etcd_method {
    const char *path;      /* "/etcdserverpb.KV/Range" */
    const char *json_path; /* "/v3/kv/range" */
    const ProtobufCMessageDescriptor *request_type;
    const ProtobufCMessageDescriptor *response_type;
    enum etcd_effect effect;
    /* One of these two. The gate finishes a stream's call with no response once it may open. */
    void (*handle)(struct etcd_call *call);
    const struct etcd_stream_type *stream;
    bool streams_requests;
    bool needs_no_proof; /* A caller need only have chosen a tenant. */
    /* Unless NULL, it runs without a visitor where the gate would make the keyspace `etcd`. */
    void (*handle_without_tenant)(struct etcd_call *call);
};

/* The first four members, for messages whose names in C start with `stem`. */
#define ETCD_METHOD(name, json, stem)                            \
    .path = "/etcdserverpb." name, .json_path = "/v3/" json,     \
    .request_type = &etcdserverpb__##stem##_request__descriptor, \
    .response_type = &etcdserverpb__##stem##_response__descriptor

struct etcd_service {
    const struct etcd_method *methods;
    size_t method_count;
};

extern const struct etcd_service etcd_kv_service;
extern const struct etcd_service etcd_lease_service;
extern const struct etcd_service etcd_watch_service;
extern const struct etcd_service etcd_auth_service;
extern const struct etcd_service etcd_maintenance_service;
extern const struct etcd_service etcd_cluster_service;

/* Walks the methods of all services, from zero. NULL after the last. */
const struct etcd_method *etcd_get_method(size_t number);

/* NULL unless it is a method's gRPC path. */
const struct etcd_method *etcd_find_method(const char *path);
