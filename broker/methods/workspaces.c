#include "broker/methods/rows.h"

const struct method workspace_methods[] = { { 0 } };
