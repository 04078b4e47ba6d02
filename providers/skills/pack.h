/* A folder as a tar file, so that it reaches the registry the way any archive does. */
#pragma once

#include "common/error.h"

/* Leaves out litter, keeps links as links, and stops at a source's limits. */
bool skill_pack_folder(const char *path, int output, struct error *error);
