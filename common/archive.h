/* The stream of files from and to a tar archive, through libarchive. Names are bytes, and stay as they are. */
#pragma once

#include "common/file_stream.h"

/* Plain or compressed, as its content shows. It finishes the sink. */
bool stream_archive(int descriptor, struct file_sink *sink, struct error *error);
/* Fails once the files come to more than `bytes_max`. */
struct file_sink *sink_to_archive(int descriptor, bool compresses, uint64_t bytes_max, struct file_tally *tally);
