#include "providers/payment/x402.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/emit.h"
#include "common/encoding.h"
#include "common/options.h"
#include "common/units.h"
#include "providers/payment/wallet.h"

enum {
    /* For a chain whose clock is behind ours. */
    BACKDATED_SECONDS = 600,
    /* However long the service asks for, so that a day's payments cannot be saved up for another. */
    VALID_SECONDS_MAX = 3600,
    /* Even for a caller that retries by itself, as that would sign a second payment. */
    PAID_RETRIES = 5,
};

struct payment {
    struct wallet wallet;
    struct json terms, offer;
    bool is_version_1;
    struct token_transfer transfer;
};

static struct json decode_header(const struct http_reply *reply, const char *name, struct arena *arena)
{
    BUFFER_AUTO struct buffer text = { 0 };
    struct json json;
    base64_decode(&text, http_reply_header(reply, name));
    scan_document(slice_of(arena_text(arena, buffer_slice(&text))), &json);
    return json;
}

static bool read_offer(struct payment *payment, struct arena *arena, struct error *error)
{
    struct json offer = payment->offer, extra = scan_get(offer, "extra");
    struct json method = scan_get(extra, "assetTransferMethod");
    uint64_t now = clock_wall_ms() / 1000;
    struct token_transfer *transfer = &payment->transfer;
    *transfer = (struct token_transfer){
        scan_string(scan_get(extra, "name"), arena),
        scan_string(scan_get(extra, "version"), arena),
        .chain = chain_read(scan_text(scan_get(offer, "network"), arena)),
        .valid_after = now - BACKDATED_SECONDS,
        .valid_before = now + lesser(scan_number(scan_get(offer, "maxTimeoutSeconds")), VALID_SECONDS_MAX),
    };
    if (!scan_string_is(scan_get(offer, "scheme"), SLICE("exact")) || !transfer->chain ||
        (method.kind && !scan_string_is(method, SLICE("eip3009"))))
        return fail(error, STATUS_UNSUPPORTED, "only the scheme `exact`, by EIP-3009 on an EVM network, can be paid");
    const char *amount = scan_text(scan_get(offer, payment->is_version_1 ? "maxAmountRequired" : "amount"), arena);
    return (units_count(amount, &transfer->value, error) && transfer->token_name.data && transfer->token_version.data &&
            transfer->valid_before > now &&
            account_read(scan_string(scan_get(offer, "asset"), arena), &transfer->token) &&
            account_read(scan_string(scan_get(offer, "payTo"), arena), &transfer->to)) ||
           fail(error, STATUS_FAILED, "its offer lacks a valid amount, asset, payee, time limit or token name");
}

/* The first that the wallet allows. */
static bool choose_offer(struct payment *payment, struct arena *arena, struct error *error)
{
    uint64_t version = scan_number(scan_get(payment->terms, "x402Version"));
    payment->is_version_1 = version == 1;
    error_set(error, STATUS_UNSUPPORTED, "it makes no offer in version 1 or 2 of x402");
    SCAN_EACH (entry, scan_get(payment->terms, "accepts")) {
        payment->offer = entry.value;
        if ((version == 1 || version == 2) && read_offer(payment, arena, error) &&
            wallet_check(&payment->wallet, &payment->transfer, error))
            return true;
    }
    return false;
}

static void emit_authorization(const struct payment *payment, struct buffer *out, struct arena *arena)
{
    const struct token_transfer *transfer = &payment->transfer;
    emit_open(out, "payload", '{');
    emit_text(out, "signature", token_transfer_sign(transfer, &payment->wallet.key, arena));
    emit_open(out, "authorization", '{');
    emit_text(out, "from", account_text(&payment->wallet.key.account, arena));
    emit_text(out, "to", account_text(&transfer->to, arena));
    emit_text(out, "value", arena_format(arena, "%" PRIu64, transfer->value));
    emit_text(out, "validAfter", arena_format(arena, "%" PRIu64, transfer->valid_after));
    emit_text(out, "validBefore", arena_format(arena, "%" PRIu64, transfer->valid_before));
    emit_text(out, "nonce", ethereum_hex(transfer->nonce, sizeof transfer->nonce, arena));
    emit_close(out, '}');
    emit_close(out, '}');
}

static const char *header_for(const struct payment *payment, struct arena *arena)
{
    BUFFER_AUTO struct buffer json = { 0 }, header = { 0 };
    struct json resource = scan_get(payment->terms, "resource");
    emit_open(&json, NULL, '{');
    emit_number(&json, "x402Version", payment->is_version_1 ? 1 : 2);
    if (payment->is_version_1) {
        emit_text(&json, "scheme", "exact");
        emit_raw(&json, "network", scan_get(payment->offer, "network").text);
    } else {
        emit_raw(&json, "accepted", payment->offer.text);
    }
    if (resource.kind)
        emit_raw(&json, "resource", resource.text);
    emit_authorization(payment, &json, arena);
    emit_close(&json, '}');
    buffer_append_text(&header, payment->is_version_1 ? "X-PAYMENT: " : "PAYMENT-SIGNATURE: ");
    base64_encode(&header, buffer_slice(&json));
    return arena_text(arena, buffer_slice(&header));
}

const char *x402_pay(const struct http_reply *demand, const char *data_dir, struct arena *arena, struct error *error)
{
    struct json stated = decode_header(demand, "payment-required", arena);
    struct payment payment = { .terms = stated.kind ? stated : demand->json };
    bool may_pay = wallet_open(&payment.wallet, data_dir, error) && choose_offer(&payment, arena, error) &&
                   (random_fill(payment.transfer.nonce, WORD_SIZE) || fail_errno(error, "cannot make a nonce")) &&
                   wallet_spend(&payment.wallet, payment.transfer.value, error);
    const char *header = may_pay ? header_for(&payment, arena) : NULL;
    explicit_bzero(&payment.wallet, sizeof payment.wallet);
    return header;
}

bool x402_send(struct http_client *client, const struct http_request *request, const char *data_dir,
               struct http_reply *reply, struct error *error)
{
    ARENA_AUTO struct arena arena = { 0 };
    bool is_answered = http_send(client, request, reply, error);
    if (is_answered || reply->status != 402)
        return is_answered;
    const char *payment = x402_pay(reply, data_dir, &arena, error);
    if (!payment)
        return fail_within(error, "%s asks for payment", request->peer);
    struct words headers = { 0 };
    words_add(&headers, payment, &arena);
    if (request->headers)
        words_add_all(&headers, request->headers, &arena);
    struct http_request paid = *request;
    paid.headers = headers.items;
    paid.retries = (unsigned)greater(paid.retries, PAID_RETRIES);
    if (http_send(client, &paid, reply, error))
        return true;
    const char *reason = scan_text(scan_get(decode_header(reply, "payment-response", &arena), "errorReason"), &arena);
    return reply->status == 402 &&
           fail_within(error, "the payment was refused (%.100s)", *reason ? reason : "no reason");
}
