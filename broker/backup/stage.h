/* Files as they are now, held by hard links, so that a broker may go on deleting while they are packed. */
#pragma once

#include "common/error.h"
#include "common/memory.h"

#define STAGE_AUTO __attribute__((cleanup(stage_close)))

/* The archive's two folders. Content is what brokers on one Redis share. */
#define AREA_DATA "data"
#define AREA_CONTENT "content"

struct stage {
    const char *source, *area;
    const char *path; /* Within the source, as links cannot cross file systems. It holds a folder named as the area. */
    int lock;
};

/* Fails if another backup is using it. */
bool stage_open(struct stage *stage, const char *source, const char *area, struct arena *arena, struct error *error);
bool stage_fill(const struct stage *stage, struct error *error);
/* Removes it. Accepts one that is all zeros. */
void stage_close(struct stage *stage);
