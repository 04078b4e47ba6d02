/* How large skills and their sources may be. docs/skills.md states each. */
#pragma once

enum {
    SKILLS_MAX = 2000,
    SKILL_NAME_LENGTH_MAX = 64, /* In characters. */
    SKILL_DESCRIPTION_SIZE_MAX = 4096,
    SKILL_FILE_SIZE_MAX = 1 << 20, /* Of SKILL.md. */
    SKILL_FRONT_MATTER_SIZE_MAX = 32 << 10,
    SKILL_PAGE_MAX = 200,

    SOURCE_SKILLS_MAX = 200,
    SOURCE_SIZE_MAX = 256 << 20, /* Both packed and unpacked. */
    SOURCE_ENTRIES_MAX = 20000,
    SOURCE_DEPTH_MAX = 32,
    SOURCE_PATH_SIZE_MAX = 1024,
    SOURCE_FETCH_MAX_MS = 10 * 60 * 1000,
};
