#include "workspace/store/blob.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"

/* A large blob's file: zlib's header, a stored block with git's header, stored blocks of content, and the checksum. */
enum {
    STREAM_HEAD_SIZE = 2,
    BLOCK_HEAD_SIZE = 5,
    BLOCK_SIZE = 60 * 1024,
    GIT_HEADER_SIZE_MAX = 32,
    ADLER_MODULUS = 65521,
};

struct large_writer {
    int file;
    EVP_MD_CTX *hash;
    uint64_t adler_low, adler_high;
    struct buffer block;
};

static size_t format_git_header(char *out, uint64_t size)
{
    return (size_t)snprintf(out, GIT_HEADER_SIZE_MAX, "blob %" PRIu64, size) + 1;
}

const char *blob_path(const char *home, const git_oid *id, struct arena *arena)
{
    const char *digits = id_text(id, arena);
    return arena_format(arena, "%s/objects/%.2s/%s", home, digits, digits + 2);
}

static void add_to_checksum(struct large_writer *writer, const unsigned char *bytes, size_t size)
{
    uint64_t low = writer->adler_low, high = writer->adler_high;
    for (size_t index = 0; index < size; index++)
        high += low += bytes[index];
    writer->adler_low = low % ADLER_MODULUS;
    writer->adler_high = high % ADLER_MODULUS;
}

/* The content is in `block` already, after room for the head. */
static bool write_block(struct large_writer *writer, size_t size, bool is_last, struct error *error)
{
    unsigned char *block = (unsigned char *)writer->block.data;
    memcpy(block, (unsigned char[]){ is_last, size & 0xff, size >> 8, ~size & 0xff, ~size >> 8 & 0xff },
           BLOCK_HEAD_SIZE);
    EVP_DigestUpdate(writer->hash, block + BLOCK_HEAD_SIZE, size);
    add_to_checksum(writer, block + BLOCK_HEAD_SIZE, size);
    uint32_t checksum = htobe32((uint32_t)(writer->adler_high << 16 | writer->adler_low));
    memcpy(block + BLOCK_HEAD_SIZE + size, &checksum, sizeof checksum);
    struct slice bytes = { writer->block.data, BLOCK_HEAD_SIZE + size + (is_last ? sizeof checksum : 0) };
    return descriptor_write_all(writer->file, bytes) || fail_errno(error, "cannot store a large file");
}

static bool write_stream(struct objects *objects, struct large_writer *writer, struct blob_source source, git_oid *id)
{
    struct error *error = objects->error;
    char *content = buffer_reserve(&writer->block, BLOCK_HEAD_SIZE + BLOCK_SIZE + sizeof(uint32_t)) + BLOCK_HEAD_SIZE;
    if (writer->file < 0 || !descriptor_write_all(writer->file, SLICE("\x78\x01")))
        return fail_errno(error, "cannot store a large file");
    if (!writer->hash || !EVP_DigestInit(writer->hash, EVP_sha1()))
        return fail(error, STATUS_FAILED, "OpenSSL offers no SHA-1");
    if (!write_block(writer, format_git_header(content, source.size), false, error))
        return false;
    for (uint64_t left = source.size, size; left; left -= size) {
        size = lesser(left, BLOCK_SIZE);
        if (!objects_check_wanted(objects) || !source.fill(source.context, content, size, error) ||
            !write_block(writer, size, size == left, error))
            return false;
    }
    EVP_DigestFinal(writer->hash, id->id, NULL);
    return true;
}

static bool install(struct objects *objects, int file, const char *draft, const git_oid *id, struct arena *arena)
{
    const char *path = blob_path(objects->home, id, arena);
    const char *directory = arena_text(arena, (struct slice){ path, (size_t)(strrchr(path, '/') - path) });
    if (!directory_make(directory, objects->error))
        return false;
    if (access(path, F_OK) != 0 && (fsync(file) < 0 || rename(draft, path) < 0))
        return fail_errno(objects->error, "cannot store a large file");
    return directory_sync(directory, objects->error) &&
           directory_sync(arena_format(arena, "%s/..", directory), objects->error);
}

static bool add_large(struct objects *objects, struct blob_source source, git_oid *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    const char *draft = objects_scratch_path(objects, &arena);
    DESCRIPTOR_AUTO int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    struct large_writer writer = { file, EVP_MD_CTX_new(), 1 };
    bool added = write_stream(objects, &writer, source, id) && install(objects, file, draft, id, &arena);
    EVP_MD_CTX_free(writer.hash);
    buffer_fini(&writer.block);
    unlink(draft);
    return added;
}

bool blob_add(struct objects *objects, struct blob_source source, git_oid *id)
{
    if (source.size > BLOB_SIZE_MAX)
        return fail(objects->error, STATUS_TOO_LARGE, "a file may have %llu GiB", BLOB_SIZE_MAX >> 30);
    if (source.size > BLOB_SMALL_SIZE_MAX)
        return add_large(objects, source, id);
    BUFFER_AUTO struct buffer content = { 0 };
    return source.fill(source.context, buffer_reserve(&content, source.size), source.size, objects->error) &&
           objects_add(objects, GIT_OBJECT_BLOB, (struct slice){ content.data, source.size }, id);
}

static bool fill_from_slice(void *context, char *out, size_t size, struct error *error)
{
    struct slice *rest = context;
    slice_put(out, slice_head(*rest, size));
    *rest = slice_after(*rest, size);
    return true;
}

bool blob_add_bytes(struct objects *objects, struct slice bytes, git_oid *id)
{
    return blob_add(objects, (struct blob_source){ fill_from_slice, &bytes, bytes.size }, id);
}

static bool fill_from_file(void *context, char *out, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(*(int *)context, out + done, size - done);
        if (!count || (count < 0 && errno != EINTR))
            return fail(error, STATUS_GAP, "%s", count ? strerror(errno) : "it shrank while it was read");
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

bool blob_add_file(struct objects *objects, int descriptor, uint64_t size, git_oid *id)
{
    return blob_add(objects, (struct blob_source){ fill_from_file, &descriptor, size }, id);
}

struct joining {
    struct blob *first, *second;
    uint64_t offset;
};

static bool fill_from_both(void *context, char *out, size_t size, struct error *error)
{
    struct joining *joining = context;
    uint64_t offset = joining->offset, seam = joining->first->size;
    size_t before = offset < seam ? lesser(size, seam - offset) : 0;
    joining->offset += size;
    return blob_read(joining->first, offset, out, before) &&
           blob_read(joining->second, offset + before - seam, out + before, size - before);
}

bool blob_add_joined(struct objects *objects, const git_oid *first, const git_oid *second, git_oid *id)
{
    BLOB_AUTO struct blob head = { 0 }, tail = { 0 };
    struct joining joining = { &head, &tail };
    return blob_open(&head, objects, first) && blob_open(&tail, objects, second) &&
           blob_add(objects, (struct blob_source){ fill_from_both, &joining, head.size + tail.size }, id);
}

bool blob_size(struct objects *objects, const git_oid *id, uint64_t *size)
{
    size_t found = 0;
    git_object_t type;
    int result;
    for (unsigned tries = 0; (result = git_odb_read_header(&found, &type, objects->database, id)) < 0;)
        if (!objects_may_retry(objects, &tries))
            break;
    *size = found;
    return git_succeeded(result, "read a stored file", objects->error);
}

static bool open_small(struct blob *blob, const git_oid *id)
{
    for (unsigned tries = 0; git_odb_read(&blob->object, blob->objects->database, id) < 0;)
        if (!objects_may_retry(blob->objects, &tries))
            return git_succeeded(-1, "read a stored file", blob->objects->error);
    blob->content = (struct slice){ git_odb_object_data(blob->object), blob->size };
    return true;
}

bool blob_open(struct blob *blob, struct objects *objects, const git_oid *id)
{
    ARENA_AUTO struct arena arena = { 0 };
    *blob = (struct blob){ .objects = objects, .file = -1 };
    if (!blob_size(objects, id, &blob->size))
        return false;
    if (blob->size <= BLOB_SMALL_SIZE_MAX)
        return open_small(blob, id);
    blob->file = open(blob_path(objects->home, id, &arena), O_RDONLY | O_CLOEXEC);
    return blob->file >= 0 || fail_errno(objects->error, "cannot open a stored file");
}

void blob_close(struct blob *blob)
{
    if (blob->objects)
        descriptor_close(&blob->file);
    git_odb_object_free(blob->object);
    *blob = (struct blob){ 0 };
}

bool blob_read(struct blob *blob, uint64_t offset, char *out, size_t size)
{
    if (blob->content.data && size)
        memcpy(out, blob->content.data + offset, size);
    char header[GIT_HEADER_SIZE_MAX];
    uint64_t first_block = STREAM_HEAD_SIZE + BLOCK_HEAD_SIZE + format_git_header(header, blob->size);
    for (size_t count; size && !blob->content.data; offset += count, out += count, size -= count) {
        count = lesser(size, BLOCK_SIZE - offset % BLOCK_SIZE);
        uint64_t position = first_block + (offset / BLOCK_SIZE + 1) * BLOCK_HEAD_SIZE + offset;
        if (pread(blob->file, out, count, (off_t)position) != (ssize_t)count)
            return fail(blob->objects->error, STATUS_FAILED, "a stored file is damaged at byte %" PRIu64, offset);
    }
    return true;
}

bool blob_read_all(struct objects *objects, const git_oid *id, struct buffer *out)
{
    BLOB_AUTO struct blob blob = { 0 };
    if (!blob_open(&blob, objects, id) || !blob_read(&blob, 0, buffer_reserve(out, blob.size), blob.size))
        return false;
    out->size += blob.size;
    return true;
}

bool blob_pour(struct blob *blob, bool (*take)(void *context, struct slice piece, struct error *error), void *context)
{
    if (blob->content.data)
        return take(context, blob->content, blob->objects->error);
    BUFFER_AUTO struct buffer piece = { 0 };
    for (uint64_t offset = 0; offset < blob->size; offset += BLOCK_SIZE) {
        size_t size = lesser(BLOCK_SIZE, blob->size - offset);
        if (!objects_check_wanted(blob->objects) || !blob_read(blob, offset, buffer_reserve(&piece, size), size) ||
            !take(context, (struct slice){ piece.data, size }, blob->objects->error))
            return false;
    }
    return true;
}

static bool take_into_file(void *context, struct slice piece, struct error *error)
{
    return descriptor_write_all(*(int *)context, piece) || fail_errno(error, "cannot write");
}

bool blob_write_to(struct blob *blob, int descriptor)
{
    return blob_pour(blob, take_into_file, &descriptor);
}

bool blob_is_text(const struct blob *blob)
{
    return blob->content.data && !memchr(blob->content.data, '\0', blob->content.size);
}
