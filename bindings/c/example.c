// Answers a prompt: example MODEL PROMPT

#include <inferna.h>
#include <stdio.h>

static inferna_error *print(inferna_handle stream) {
    for (;;) {
        inferna_text part, text;
        inferna_error *error = inferna_stream_next(stream, &part);
        if (error || !part.data) return error;
        error = inferna_json_get(part.data, "/text", &text);
        inferna_free(part.data);
        if (error) return error;
        if (text.data) fwrite(text.data, 1, text.size, stdout);
        fflush(stdout);
        inferna_free(text.data);
    }
}

int main(int argc, char **argv) {
    if (argc != 3 || inferna_abi_version() != INFERNA_ABI_VERSION) {
        fprintf(stderr, argc != 3 ? "usage: example MODEL PROMPT\n" : "the ABI has changed\n");
        return 2;
    }
    inferna_handle llm = 0, stream = 0;
    inferna_error *error = inferna_llm_load(argv[1], NULL, 0, &llm);
    if (!error) error = inferna_llm_stream(llm, argv[2], "{\"max_tokens\": 512}", 0, &stream);
    if (!error) error = print(stream);
    inferna_close(stream);
    inferna_close(llm);
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        inferna_free(error);
        return 1;
    }
    puts("");
    return 0;
}
