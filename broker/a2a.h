/* The broker's part in A2A between requests: it keeps tasks up to date, and has remote members' mail carried. */
#pragma once

#include "broker/room.h"

/* For a session that has A2A state, whenever its room settles. Returns when it next has work of its own. */
uint64_t a2a_serve(struct room *room);
