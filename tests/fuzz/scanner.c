/* Any bytes as JSON and as a request. The ways of reading them must agree, and what is emitted must read back. */
#include "broker/envelope.h"
#include "common/emit.h"
#include "common/utf8.h"
#include "tests/fuzz/fuzz.h"

enum {
    /* Walking reads a value again at each level, so deep ones would use up the run. */
    WALKED_DEPTH_MAX = 8,
};

static void check_quoting(struct slice text, bool must_survive)
{
    BUFFER_AUTO struct buffer quoted = { 0 };
    emit_quoted(&quoted, text);
    struct json string = require_json(buffer_slice(&quoted));
    assert(!must_survive || scan_string_is(string, text));
}

static void check_value(struct json value, unsigned depth)
{
    ARENA_AUTO struct arena arena = { 0 };
    assert(require_json(value.text).kind == value.kind);
    assert(scan_number(value) <= UINT64_C(1) << 63);
    if (value.kind == KIND_STRING) {
        struct slice content = scan_string(value, &arena);
        assert(scan_string_is(value, content));
        check_quoting(content, true);
    }
    if (depth < WALKED_DEPTH_MAX)
        SCAN_EACH (entry, value)
            check_value(entry.value, depth + 1);
}

static bool is_same_span(struct json left, struct json right)
{
    return left.kind == right.kind && left.text.data == right.text.data && left.text.size == right.text.size;
}

static void check_envelope(struct slice text, enum scan_failure failure, struct json document)
{
    struct envelope envelope;
    struct scanner scanner = scan_begin(text, SCAN_DEPTH_MAX);
    bool is_valid = envelope_scan(&scanner, &envelope) && scan_finish(&scanner);
    assert(is_valid == !failure && scanner.failure == failure);
    if (!is_valid)
        return;
    assert(is_same_span(envelope.id, scan_get(document, "id")));
    assert(is_same_span(envelope.method, scan_get(document, "method")));
    assert(is_same_span(envelope.params, scan_get(document, "params")));
    assert(envelope.parameter_count > PARAMETERS_MAX ||
           is_same_span(envelope_parameter(&envelope, SLICE("to")), scan_get(envelope.params, "to")));
    if (!envelope_check(&envelope, &(struct error){ 0 }))
        require_json(envelope.id.text);
}

static void check_indenting(struct json document)
{
    BUFFER_AUTO struct buffer indented = { 0 };
    emit_indented(&indented, document.text);
    assert(scan_count(require_json(buffer_slice(&indented))) == scan_count(document));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = input_of(data, size);
    assert(scan_skip_plain(text.data, text.data + size) == scan_skip_plain_scalar(text.data, text.data + size));
    check_quoting(text, utf8_is_valid(text));
    struct json document;
    enum scan_failure failure = scan_document(text, &document);
    check_envelope(text, failure, document);
    if (failure)
        return 0;
    assert(utf8_is_valid(text));
    check_value(document, 0);
    check_indenting(document);
    return 0;
}
