/* The part of JSON Schema that a tool's input is held to. What it does not know, it leaves to the tool. */
#pragma once

#include "common/error.h"
#include "common/scan.h"

/* type, enum, properties, required, additionalProperties, items and maxItems. An optional member may be null. */
bool schema_check(struct json schema, struct json value, struct error *error);
