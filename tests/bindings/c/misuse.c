// misuse SCENARIO MODEL. It ends with 0 if the library held.

#include <inferna.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(holds) ((holds) ? (void)0 : fail(__LINE__, #holds))
#define OK(call) expect(__LINE__, call, 0, "")
#define FAILS(call, code, words) expect(__LINE__, call, INFERNA_ERROR_##code, words)
#define REFUSED(call, words) FAILS(call, INVALID_ARGUMENT, words)

enum { CALLERS = 8 };
static const char *const ENDLESS = "{\"ignore_eos\": true}";
static const char *name;
static inferna_handle llm, context, stream, stop;
static int32_t ending;

static void fail(int line, const char *what) {
    fprintf(stderr, "line %d: %s\n", line, what);
    _exit(1);
}

static void expect(int line, inferna_error *error, int32_t code, const char *words) {
    if (error ? error->code != code || !strstr(error->message, words) : code) {
        fail(line, error ? error->message : "no error");
    }
    inferna_free(error);
}

static void wait_until(const char *pointer, int wanted) {
    for (int count = -1; count != wanted; usleep(1000)) {
        inferna_text status, text;
        OK(inferna_llm_status(llm, &status));
        OK(inferna_json_get(status.data, pointer, &text));
        count = atoi(text.data);
        inferna_free(status.data);
        inferna_free(text.data);
    }
}

static void arguments(void) {
    inferna_handle made = 1, model, chain, batch;
    inferna_text text;
    int64_t number;
    REFUSED(inferna_llm_load(NULL, NULL, 0, &made), "model: must not be NULL");
    CHECK(made == 0);
    REFUSED(inferna_llm_load(name, NULL, 0, NULL), "result: must not be NULL");
    REFUSED(inferna_llm_load(name, "{\"n_ctxx\": 1}", 0, &made), "n_ctxx: no such option");
    REFUSED(inferna_llm_complete(llm, "\xff", NULL, 0, &text), "prompt: must be UTF-8");
    CHECK(!text.data && !text.size);
    REFUSED(inferna_llm_complete(llm, "a", "{", 0, &text), "options: cannot be read as JSON");
    REFUSED(inferna_llm_complete(llm, "a", "[]", 0, &text), "options: invalid type");
    REFUSED(inferna_llm_complete(llm, "a", "{\"n_ctx\": 9}", 0, &text), "n_ctx: no such option");
    REFUSED(inferna_llm_complete(llm, "a", "{\"a\\u0000\": 9}", 0, &text), "a\\0: no such option");
    REFUSED(inferna_llm_complete(llm, "a", NULL, llm, &text), "signal: is another kind");
    REFUSED(inferna_llm_chat(llm, NULL, NULL, 0, &text), "messages: must be a list");
    REFUSED(inferna_llm_chat(llm, "[{}]", NULL, 0, &text), "messages[0]: has no role");
    REFUSED(inferna_llm_status(0, &text), "llm: is no object's handle");
    REFUSED(inferna_llm_status(UINT64_MAX, &text), "llm: is no object's handle");
    REFUSED(inferna_model_vocab_size(llm, &number), "model: is another kind");
    REFUSED(inferna_reply_parse("{}", &text), "reply: missing field");
    REFUSED(inferna_json_get("{}", "text", &text), "pointer: must start");
    static char deep[100001];
    REFUSED(inferna_json_get(memset(deep, '[', sizeof deep - 1), "", &text), "recursion limit");
    OK(inferna_json_get("[\"a\\u0000b\"]", "/0", &text));
    CHECK(text.size == 3 && !memcmp(text.data, "a\0b", 4));
    inferna_free(text.data);

    REFUSED(inferna_model_load(name, "{\"n_ctx\": 9}", 0, &model), "n_ctx: no such option");
    OK(inferna_model_load(name, NULL, 0, &model));
    REFUSED(inferna_context_new(model, "{\"seed\": 1}", &made), "seed: no such option");
    REFUSED(inferna_context_new(model, "{\"n_ctx\": -1}", &made), "n_ctx: invalid value");
    OK(inferna_context_new(model, "{\"n_ctx\": 16, \"n_batch\": null}", &context));
    uint32_t ids[17] = {UINT32_MAX};
    REFUSED(inferna_context_decode(context, 0, ((inferna_tokens){NULL, 1})), "data is NULL");
    REFUSED(inferna_context_decode(context, 0, ((inferna_tokens){ids, SIZE_MAX})), "no array");
    REFUSED(inferna_context_decode(context, 0, ((inferna_tokens){NULL, 0})), "tokens:");
    REFUSED(inferna_context_decode(context, 0, ((inferna_tokens){ids, 1})), "tokens:");
    REFUSED(inferna_model_detokenize(model, ((inferna_tokens){ids, 1}), &text), "tokens:");
    REFUSED(inferna_context_truncate(context, 0, -1), "length:");
    ids[0] = 0;
    FAILS(inferna_context_decode(context, 0, ((inferna_tokens){ids, 17})), CONTEXT_OVERFLOW, "17");
    OK(inferna_chain_new(&chain));
    REFUSED(inferna_context_sample(context, 0, chain, &number), "has no logits");
    REFUSED(inferna_chain_add(chain, "top_q", NULL), "\"top_q\" is no sampler");
    REFUSED(inferna_chain_add(chain, "top_p", NULL), "p: is required");
    REFUSED(inferna_chain_add(chain, "top_p", "{\"p\": 1, \"min_kep\": 1}"), "mean min_keep?");
    REFUSED(inferna_batch_new(-1, 1, &batch), "max_tokens:");
    inferna_free(NULL);
}

static void closing(void) {
    inferna_handle model;
    inferna_text text;
    inferna_floats logits;
    int64_t number;
    OK(inferna_llm_stream(llm, "a", ENDLESS, 0, &stream));
    wait_until("/running", 1);
    inferna_close(stream);
    wait_until("/running", 0);
    FAILS(inferna_stream_next(stream, &text), CLOSED, "closed");

    OK(inferna_llm_stream(llm, "a", ENDLESS, 0, &stream));
    inferna_close(llm);
    inferna_close(llm);
    inferna_close(0);
    inferna_close(UINT64_MAX);
    FAILS(inferna_stream_result(stream, &text), CLOSED, "closed");
    FAILS(inferna_llm_complete(llm, "a", NULL, 0, &text), CLOSED, "closed");

    OK(inferna_model_load(name, NULL, 0, &model));
    OK(inferna_model_vocab_size(model, &number));
    OK(inferna_context_new(model, NULL, &context));
    inferna_close(model);
    OK(inferna_context_decode(context, 0, ((inferna_tokens){&(uint32_t){7}, 1})));
    OK(inferna_context_logits(context, 0, &logits));
    CHECK(logits.size == (size_t)number);
    inferna_free(logits.data);
    FAILS(inferna_model_vocab_size(model, &number), CLOSED, "closed");
}

static void *complete(void *unused) {
    inferna_text text;
    expect(__LINE__, inferna_llm_complete(llm, "a", ENDLESS, stop, &text), ending, "");
    return unused;
}

static void *read_stream(void *unused) {
    inferna_text text;
    inferna_error *error;
    while (!(error = inferna_stream_next(stream, &text))) inferna_free(text.data);
    FAILS(error, CLOSED, "closed");
    return unused;
}

static void *generate(void *unused) {
    inferna_text text;
    FAILS(inferna_context_generate(context, "a", ENDLESS, 0, 0, &text), CLOSED, "closed");
    return unused;
}

static pthread_t callers[CALLERS];

static void start(void *(*work)(void *)) {
    for (int at = 0; at < CALLERS; at++) CHECK(!pthread_create(&callers[at], NULL, work, NULL));
}

static void join(void) {
    for (int at = 0; at < CALLERS; at++) pthread_join(callers[at], NULL);
}

static void threads(void) {
    inferna_handle model;
    OK(inferna_signal_new(&stop));
    ending = INFERNA_ERROR_CANCELLED;
    start(complete);
    wait_until("/largest_batch", CALLERS);
    OK(inferna_signal_cancel(stop));
    join();
    wait_until("/running", 0);
    FAILS(inferna_model_load(name, NULL, stop, &model), CANCELLED, "cancelled");

    OK(inferna_llm_stream(llm, "a", ENDLESS, 0, &stream));
    start(read_stream);
    wait_until("/running", 1);
    inferna_close(stream);
    join();

    stop = 0, ending = INFERNA_ERROR_CLOSED;
    start(complete);
    wait_until("/running", CALLERS);
    inferna_close(llm);
    join();

    OK(inferna_model_load(name, NULL, 0, &model));
    OK(inferna_context_new(model, NULL, &context));
    start(generate);
    usleep(100000);
    inferna_close(context);
    join();
}

static void exiting(void) {
    ending = INFERNA_ERROR_CLOSED;
    start(complete);
    for (int at = 0; at < CALLERS; at++) pthread_detach(callers[at]);
    wait_until("/largest_batch", CALLERS);
}

static void forking(void) {
    inferna_text text;
    int status;
    if (!fork()) {
        FAILS(inferna_llm_complete(llm, "a", NULL, 0, &text), FORK, "forked");
        inferna_close(llm);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    OK(inferna_llm_complete(llm, "a", "{\"max_tokens\": 1}", 0, &text));
    inferna_free(text.data);
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"arguments", arguments}, {"closing", closing}, {"threads", threads},
        {"exiting", exiting},     {"forking", forking},
    };
    CHECK(argc == 3);
    OK(inferna_llm_load(name = argv[2], NULL, 0, &llm));
    for (size_t at = 0; at < sizeof scenarios / sizeof *scenarios; at++) {
        if (strcmp(argv[1], scenarios[at].name)) continue;
        scenarios[at].run();
        puts("held");
    }
}
