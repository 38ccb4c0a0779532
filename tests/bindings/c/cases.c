// Runs the case in its argument, and prints the result as JSON, or "error CODE MESSAGE".

#include <inferna.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void ok(inferna_error *error) {
    if (!error) return;
    printf("error %d %s\n", error->code, error->message);
    exit(0);
}

static const char *field(const char *json, const char *pointer) {
    inferna_text text;
    ok(inferna_json_get(json, pointer, &text));
    return text.data;
}

static void loop(const char *name, const char *input, const char *params) {
    inferna_handle model, context, chain, batch;
    inferna_tokens tokens;
    ok(inferna_model_load(name, "{\"use_mmap\": true}", 0, &model));
    ok(inferna_context_new(model, params, &context));
    ok(inferna_chain_new(&chain));
    ok(inferna_chain_add(chain, "greedy", NULL));
    ok(inferna_model_tokenize(model, input, false, true, &tokens));
    ok(inferna_batch_new(16, 1, &batch));
    ok(inferna_batch_add_sequence(batch, 0, tokens));
    ok(inferna_context_decode_batch(context, batch));
    for (int step = 0; step < 3; step++) {
        int64_t sampled;
        ok(inferna_context_sample(context, 0, chain, &sampled));
        ok(inferna_context_decode(context, 0, (inferna_tokens){&(uint32_t){sampled}, 1}));
    }
    ok(inferna_context_tokens(context, 0, &tokens));
    for (size_t at = 0; at < tokens.size; at++) printf("%c%u", at ? ',' : '[', tokens.data[at]);
    puts("]");
}

int main(int argc, char **argv) {
    const char *json = argv[argc - 1], *call = field(json, "/call"), *name = field(json, "/model");
    const char *input = field(json, "/input"), *options = field(json, "/options");
    inferna_handle model, stream, signal;
    inferna_text text;
    if (!strcmp(call, "loop")) {
        loop(name, input, options);
        return 0;
    }
    if (!strcmp(call, "embed")) {
        inferna_floats vector;
        ok(inferna_embedder_load(name, NULL, 0, &model));
        ok(inferna_embedder_embed(model, input, options, 0, &vector));
        for (size_t at = 0; at < vector.size; at++) printf("%c%.9g", at ? ',' : '[', vector.data[at]);
        puts("]");
        return 0;
    }
    if (!strcmp(call, "transcribe")) {
        ok(inferna_transcriber_load(name, NULL, 0, &model));
        ok(inferna_transcriber_stream_file(model, input, options, 0, &stream));
        ok(inferna_stream_result(stream, &text));
        puts(text.data);
        return 0;
    }
    ok(inferna_llm_load(name, NULL, 0, &model));
    if (!strcmp(call, "stream")) {
        ok(inferna_llm_stream(model, input, options, 0, &stream));
        for (char before = '['; ok(inferna_stream_next(stream, &text)), text.data; before = ',') {
            printf("%c%s", before, text.data);
        }
        puts("]");
        return 0;
    }
    if (!strcmp(call, "cancel")) {
        ok(inferna_signal_new(&signal));
        ok(inferna_llm_stream(model, input, options, signal, &stream));
        ok(inferna_stream_next(stream, &text));
        ok(inferna_signal_cancel(signal));
        ok(inferna_stream_result(stream, &text));
    } else if (!strcmp(call, "chat")) {
        ok(inferna_llm_chat(model, input, options, 0, &text));
    } else {
        ok(inferna_llm_complete(model, input, options, 0, &text));
        if (!strcmp(call, "parse")) ok(inferna_reply_parse(text.data, &text));
    }
    puts(text.data);
}
