/* Maps a group's kind to its state machine. */
#include "groups/machines/machine.h"

const struct machine_type *machine_find_type(Flotilla__Disk__V1__GroupKind kind)
{
    switch (kind) {
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_CATALOG:
        return &catalog_machine_type;
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_KV:
        return &kv_machine_type;
    case FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_LOG:
        return &log_machine_type;
    default:
        return NULL;
    }
}
