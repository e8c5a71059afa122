/* Looks for all that the router and the roster take for granted. */
#include "server/joining/admission_check.h"

#include "base/message.h"
#include "groups/common/identity.h"
#include "groups/machines/catalog/catalog.h"

static bool has_replica_on(const Flotilla__Disk__V1__CatalogGroup *catalog, uint64_t node_id)
{
    if (catalog == NULL || catalog->origin == NULL || catalog->origin->id != CATALOG_GROUP_ID ||
        catalog->origin->lineage == NULL || catalog->committed == NULL) {
        return false;
    }
    for (size_t i = 0; i < catalog->committed->n_members; i++) {
        if (catalog->committed->members[i]->node_id == node_id) {
            return true;
        }
    }
    return false;
}

bool admission_is_for(const Flotilla__Disk__V1__Admission *admission, const char *name,
                      uint64_t incarnation)
{
    if (admission == NULL || !has_replica_on(admission->catalog, admission->node_id)) {
        return false;
    }
    bool found = false;
    for (size_t i = 0; i < admission->n_nodes; i++) {
        const Flotilla__Disk__V1__CatalogNode *node = admission->nodes[i];
        struct status unused;
        if (node->id == 0 || !catalog_check_name("node", node->name, &unused) ||
            !catalog_check_node_details(node, &unused)) {
            return false;
        }
        if (node->id == admission->node_id) {
            found = strcmp(node->name, name) == 0 && node->incarnation == incarnation;
        }
    }
    return found;
}

bool admission_lists(const Flotilla__Disk__V1__Admission *admission, const char *name,
                     struct slice pin)
{
    for (size_t i = 0; i < admission->n_nodes; i++) {
        const Flotilla__Disk__V1__CatalogNode *node = admission->nodes[i];
        if (strcmp(node->name, name) != 0 || node->denied ||
            node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED) {
            continue;
        }
        for (size_t j = 0; j < node->n_pins; j++) {
            if (slice_equal(slice_from_field(node->pins[j]), pin)) {
                return true;
            }
        }
    }
    return false;
}
