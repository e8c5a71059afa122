/* The former place of the header below. */
#pragma once

#include "server/text/text.h"
