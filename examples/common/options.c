#include "examples/common/options.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_COUNT = 1000000000, LISTS = 2 };

typedef struct {
    const char *program;
    const Option *lists[LISTS];
} Parser;

static _Noreturn void usage_error(const Parser *parser, const char *subject, const char *problem) {
    fprintf(stderr, "error: %s %s\nTry %s --help\n", subject, problem, parser->program);
    exit(2);
}

static void print_option(const Option *option) {
    printf("  %-20s %s", option->name, option->help);
    if (option->count)
        printf(" (%" PRId64 ")", *option->count);
    if (option->number)
        printf(" (%g)", *option->number);
    if (option->text && *option->text)
        printf(" (%s)", *option->text);
    puts(option->required ? " (required)" : "");
}

static _Noreturn void print_help(const Parser *parser) {
    printf("usage: %s [--OPTION VALUE]...\n", parser->program);
    for (int i = 0; i < LISTS; i++)
        for (const Option *option = parser->lists[i]; option && option->name; option++)
            print_option(option);
    exit(0);
}

static const Option *find_option(const Parser *parser, const char *name) {
    for (int i = 0; i < LISTS; i++)
        for (const Option *option = parser->lists[i]; option && option->name; option++)
            if (strcmp(option->name, name) == 0)
                return option;
    usage_error(parser, name, "is not an option");
}

static void set_option(const Parser *parser, const Option *option, const char *value) {
    char *end = NULL;
    if (option->text) {
        *option->text = value;
    } else if (option->count) {
        *option->count = strtoll(value, &end, 10);
        if (end == value || *end || *option->count < option->least || *option->count > MAX_COUNT)
            usage_error(parser, option->name,
                        option->least ? "needs a whole number from 1 to 10^9"
                                      : "needs a whole number from 0 to 10^9");
    } else if (option->number) {
        *option->number = strtod(value, &end);
        if (end == value || *end || !isfinite(*option->number) || *option->number < 0)
            usage_error(parser, option->name, "needs a number that is not negative");
    }
}

static void read_arguments(const Parser *parser, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0)
            print_help(parser);
        const Option *option = find_option(parser, argv[i]);
        if (option->flag)
            *option->flag = true;
        else if (++i < argc)
            set_option(parser, option, argv[i]);
        else
            usage_error(parser, option->name, "needs a value");
    }
}

static int32_t device_named(const Parser *parser, const char *name) {
    if (!name)
        return POLC_DEFAULT_DEVICE;
    if (strcmp(name, "cpu") != 0 && strcmp(name, "cuda") != 0)
        usage_error(parser, "--device", "needs cpu or cuda");
    return strcmp(name, "cpu") == 0 ? POLC_CPU : POLC_CUDA;
}

void parse_options(int argc, char **argv, Settings *settings, const Option *extra) {
    const char *device = NULL;
    int64_t seed = 1, threads = 0;
    settings->evaluations = 10;
    settings->episodes = 50;
    const Option common[] = {
        {"--steps", "how long to train", .count = &settings->steps, .least = 1},
        {"--seed", "of the model and the environments", .count = &seed},
        {"--device", "cpu or cuda", .text = &device},
        {"--threads", "CPU threads; 0 for all", .count = &threads},
        {"--evaluations", "how many, evenly spaced", .count = &settings->evaluations, .least = 1},
        {"--episodes", "in each evaluation", .count = &settings->episodes, .least = 1},
        {"--log", "a CSV file for the evaluations", .text = &settings->log},
        {"--load", "a checkpoint to start from", .text = &settings->load},
        {"--save", "the checkpoint, written at each evaluation", .text = &settings->save},
        {0},
    };
    Parser parser = {argv[0], {extra, common}};
    read_arguments(&parser, argc, argv);
    for (const Option *option = extra; option && option->name; option++)
        if (option->required && option->text && !*option->text)
            usage_error(&parser, option->name, "is required");
    settings->model.seed = (uint64_t)seed;
    settings->model.threads = (int32_t)threads;
    settings->model.device = device_named(&parser, device);
}
