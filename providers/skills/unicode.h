/* Text from any operating system as composed UTF-8, whatever the process's locale. Results are in the arena. */
#pragma once

#include <locale.h>

#include "common/error.h"
#include "common/memory.h"

#define LOCALE_AUTO __attribute__((cleanup(unicode_leave)))

/* Puts this thread in a UTF-8 locale, which libarchive needs for names, and returns the one to go back to. */
locale_t unicode_enter(void);
void unicode_leave(const locale_t *before);

/* From an encoding that iconv knows; absent if the bytes are not valid in it. A NUL follows the result. */
struct slice unicode_convert(struct slice bytes, const char *encoding, struct arena *arena);
/* Joins letters with their accents (NFC), which macOS keeps apart in file names. */
const char *unicode_compose(const char *text, struct arena *arena);
/* The content of a text file in UTF-8, UTF-16 or UTF-32, without a byte order mark and with LF to end its lines. */
bool unicode_read_file(struct slice bytes, struct slice *text, struct arena *arena, struct error *error);

/* At most so many characters from the start. */
struct slice unicode_head(struct slice text, size_t length_max);
/* Whether it holds only letters and digits of any script, and the ASCII characters in `others`. */
bool unicode_is_word(const char *text, const char *others);
/* Ignores case and composition. */
bool unicode_contains(const char *text, const char *part);
