#include "broker/methods/rows.h"

const struct method skill_methods[] = { { 0 } };
