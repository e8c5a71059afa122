/* Whether a node's settings let it serve a cluster that has no authentication. */
#pragma once

#include "server/config/settings.h"

/* Why not, as in "listens beyond loopback"; or NULL if they do. */
const char *exposure_find_need(const struct settings *settings);

/* For a node that is about to found a cluster. */
bool exposure_check_founder(const struct settings *settings, struct refusal *refusal);

/* For a node with that `need`, whose cluster has turned out to have none. Returns false. */
bool exposure_refuse(const char *need, struct refusal *refusal);

/* Logs what is allowed, but unsafe. */
void exposure_warn(const struct settings *settings, bool authenticates);
