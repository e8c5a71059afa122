/* The former place of the header below. */
#pragma once

#include "server/json/message_json.h"
