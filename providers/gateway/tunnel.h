/* What follows a granted CONNECT. */
#pragma once

#include "providers/gateway/guest.h"

/* Carries bytes both ways, until each side has ended its stream, or one fails, or both are silent for too long. */
void tunnel_carry(struct guest *guest, int server);
