#include "providers/skills/skills.h"

const struct actor_method skill_jobs[] = { { 0 } };
