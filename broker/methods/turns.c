#include "broker/methods/rows.h"

const struct method turn_methods[] = { { 0 } };
