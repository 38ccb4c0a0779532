// llama.cpp's converter from JSON Schema to GBNF, without the rest of its `common` library, which
// would add three quarters to the build time.

#include "common.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <regex>
#include <stdexcept>

// It prints a warning about a pattern that it has dropped, and we refuse the schema instead.
#define fprintf(stream, format, warning) throw std::invalid_argument(warning)
#include "json-schema-to-grammar.cpp"
#undef fprintf

// What the converter takes from common.cpp.

std::string string_repeat(const std::string & text, size_t times) {
    std::string repeated;
    while (times--) {
        repeated += text;
    }
    return repeated;
}

std::string string_join(const std::vector<std::string> & items, const std::string & gap) {
    std::string joined;
    for (const auto & item : items) {
        joined += (&item == &items.front() ? "" : gap) + item;
    }
    return joined;
}

std::vector<std::string> string_split(const std::string & text, const std::string & gap) {
    std::vector<std::string> items;
    for (size_t from = 0, to = 0; to != std::string::npos; from = to + gap.size()) {
        to = text.find(gap, from);
        items.push_back(text.substr(from, to - from));
    }
    return items;
}

// Gives `receive` the grammar and returns true, or the reason and false.
extern "C" bool inferna_schema_to_gbnf(const char * schema, void (*receive)(void *, const char *), void * receiver) {
    try {
        receive(receiver, json_schema_to_grammar(common_json::parse(schema), true).c_str());
        return true;
    } catch (const std::exception & error) {
        receive(receiver, error.what());
        return false;
    }
}
