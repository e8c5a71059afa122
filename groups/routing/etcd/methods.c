/* The list of etcd's services. */
#include "groups/routing/etcd/methods.h"

static const struct etcd_service *const services[] = {
    &etcd_kv_service,   &etcd_lease_service,       &etcd_watch_service,
    &etcd_auth_service, &etcd_maintenance_service, &etcd_cluster_service,
};

const struct etcd_method *etcd_get_method(size_t number)
{
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        if (number < services[i]->method_count) {
            return &services[i]->methods[number];
        }
        number -= services[i]->method_count;
    }
    return NULL;
}

const struct etcd_method *etcd_find_method(const char *path)
{
    const struct etcd_method *method = NULL;
    for (size_t i = 0; (method = etcd_get_method(i)) != NULL; i++) {
        if (strcmp(method->path, path) == 0) {
            break;
        }
    }
    return method;
}
