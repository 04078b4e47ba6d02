/* What the generator can measure. Each adds its figures to `report`, an open object, or sets the run's error. */
#pragma once

#include "bench/driver.h"

bool scenario_pairs(struct run *run, struct buffer *report);
bool scenario_ping_pong(struct run *run, struct buffer *report);
bool scenario_broadcast(struct run *run, struct buffer *report);
bool scenario_sessions(struct run *run, struct buffer *report);
bool scenario_fill(struct run *run, struct buffer *report);
bool scenario_drain(struct run *run, struct buffer *report);
bool scenario_spawn(struct run *run, struct buffer *report);
bool scenario_command(struct run *run, struct buffer *report);
