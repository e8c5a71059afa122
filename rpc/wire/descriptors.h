/* Finds files and symbols in serialized FileDescriptorSets. */
#pragma once

#include "base/slice.h"
#include "base/vector.h"

/* A file is a serialized FileDescriptorProto, borrowed from its set. */
typedef VECTOR(struct slice) descriptor_files;

void rpc_descriptors_add_set(descriptor_files *all, struct slice set);

/* These return an empty slice for a miss. A symbol is a full name, without a leading dot. */
struct slice rpc_descriptors_find_file(const descriptor_files *all, struct slice name);
struct slice rpc_descriptors_find_symbol(const descriptor_files *all, struct slice symbol);

/* Appends `file` and then all that it imports, directly or not, each once. */
void rpc_descriptors_collect(const descriptor_files *all, struct slice file,
                             descriptor_files *found);
