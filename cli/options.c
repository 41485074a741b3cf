#include "cli/options.h"

#include "runtime/artifact.h"
#include "runtime/file/safetensors.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *operands, *summary;
} commands[COMMAND_COUNT] = {
    [COMPILE] = {"", "MODEL.ir -o MODEL.so", "Compile a model, and write MODEL.h beside it."},
    [RUN] = {"run", "MODEL.so|MODEL.ir ENTRY",
             "Call an entry: compiled, or in the eager reference."},
    [CHECK] = {"check", "MODEL.so|MODEL.ir", "Compare compiled code with the eager reference."},
    [BENCH] = {"bench", "MODEL.so|MODEL.ir [ENTRY]", "Time entries, and each of their stages."},
    [TUNE] = {"tune", "MODEL.ir [ENTRY] -o FILE",
              "Time schedules here, and write the best for --schedule."},
    [EXPLAIN] = {"explain", "MODEL.so|MODEL.ir",
                 "Show entries, state, bindings, kernels and memory."},
    [EXPORT] = {"export", "MODEL.so|MODEL.ir ENTRY -o NAME.c|NAME.onnx",
                "Write one entry, with its state frozen, as portable C or ONNX."},
};

typedef enum { FLAG, WORD, CHOICE, POSITIVE, SEED, DEFINE } ValueKind;

enum {
    ONLY_COMPILE = 1 << COMPILE,
    ONLY_RUN = 1 << RUN,
    CALLING = 1 << RUN | 1 << CHECK | 1 << BENCH | 1 << TUNE,
    LOADING = CALLING | 1 << EXPORT,
    EVERY = (1 << COMMAND_COUNT) - 1,
    FROM_SOURCE = 1 << COMMAND_COUNT | EVERY, /* For any command, if it is given MODEL.ir. */
};

typedef struct {
    const char *name;
    const char *value; /* For help. Of a choice: the choices, separated by |. */
    ValueKind kind;
    size_t offset;
    unsigned commands;
    const char *help;
} Option;

#define AT(field) offsetof(Options, field)

static const Option known_options[] = {
    {"-o", "MODEL.so", WORD, AT(output), ONLY_COMPILE, "the artifact to write"},
    {"-o", "FILE", WORD, AT(output), 1 << TUNE, "the schedule file to write"},
    {"-o", "NAME.c|NAME.onnx", WORD, AT(output), 1 << EXPORT,
     "the file to write; NAME.h goes beside NAME.c"},
    {"--seconds", "S", POSITIVE, AT(seconds), 1 << TUNE, "the time for all entries (default: 60)"},
    {"--name", "NAME", WORD, AT(name), ONLY_COMPILE | 1 << EXPORT,
     "prefix of the symbols (default: the output's stem)"},
    {"--emit", "STAGE", WORD, AT(emit), ONLY_COMPILE, "print a stage; --emit list names them"},
    {"--depfile", "FILE", WORD, AT(depfile), ONLY_COMPILE, "write the source files as a Make rule"},
    {"--device", "cpu|cuda", CHOICE, AT(device), CALLING,
     "default: the CPU, if there is code for it"},
    {"--threads", "N", POSITIVE, AT(threads), CALLING,
     "default: the CPUs that the process may use"},
    {"--seed", "S", SEED, AT(seed), LOADING,
     "of initial values, draws and random inputs (default: 0)"},
    {"--load", "STATE", WORD, AT(load), LOADING, "start from a checkpoint, or a file of weights"},
    {"--partial", NULL, FLAG, AT(partial), LOADING, "let that file have fewer tensors, or more"},
    {"--no-graph", NULL, FLAG, AT(no_graph), CALLING, "launch CUDA kernels one by one"},
    {"--inputs", "FILE", WORD, AT(inputs), ONLY_RUN | 1 << BENCH | 1 << TUNE,
     "default: random inputs"},
    {"--repeat", "N", POSITIVE, AT(repeat), ONLY_RUN, "call N times, on the same inputs"},
    {"--outputs", "FILE", WORD, AT(outputs), ONLY_RUN, "write the last call's outputs"},
    {"--save", "STATE", WORD, AT(save), ONLY_RUN, "write a checkpoint afterwards"},
    {"--no-trace", NULL, FLAG, AT(no_trace), ONLY_RUN,
     "in the reference, do not trace NaN and infinity"},
    {"--mpi", NULL, FLAG, AT(mpi), ONLY_RUN, "be one rank of a job that mpirun starts"},
    {"--steps", "N", POSITIVE, AT(steps), 1 << CHECK,
     "calls of each entry on usual inputs (default: 3)"},
    {"--time", "MS", POSITIVE, AT(milliseconds), 1 << BENCH,
     "milliseconds for each entry (default: 500)"},
    {"--json", NULL, FLAG, AT(json), 1 << BENCH | 1 << EXPLAIN, "print JSON"},
    {"--json", NULL, FLAG, AT(json), 1 << EXPORT, "print the graph that Python turns into ONNX"},
    {"--dot", NULL, FLAG, AT(dot), 1 << EXPLAIN, "print a graph for Graphviz"},
    {"-D", "NAME=VALUE", DEFINE, AT(defines), FROM_SOURCE, "override a const"},
    {"--target", "cpu|cuda|cpu,cuda", CHOICE, AT(target), FROM_SOURCE,
     "default: every back end that this polc has"},
    {"--cpu", "NAME", WORD, AT(cpu), FROM_SOURCE,
     "native (the default), x86-64-v3, neoverse-n1, ..."},
    {"--arch", "sm_80,sm_90,...", WORD, AT(arch), FROM_SOURCE,
     "cubins for these, and PTX for newer cards"},
    {"--matmul", "highest|high|medium", CHOICE, AT(matmul), FROM_SOURCE,
     "on CUDA, high allows TF32 and medium bfloat16"},
    {"--schedule", "NAME|FILE", WORD, AT(schedule), FROM_SOURCE,
     "auto (the default), rows, layers, ..., or a file"},
    {"--guard", NULL, FLAG, AT(guard), FROM_SOURCE,
     "skip an update whose loss or gradient is not finite"},
    {"--population", "N", POSITIVE, AT(population), FROM_SOURCE,
     "N independent copies of the model in one instance"},
    {"--data-parallel", NULL, FLAG, AT(data_parallel), FROM_SOURCE, "average gradients over ranks"},
    {"--help", NULL, FLAG, AT(help), EVERY, "show this help"},
    {"--version", NULL, FLAG, AT(version), EVERY, "show the version and the back ends"},
};

static const char *invocation(Compiler *c, Command command) {
    return command == COMPILE ? "polc" : string_format(c, "polc %s", commands[command].name);
}

void fail_usage(Compiler *c, Command command, const char *format, ...) {
    Text message = {c};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    fail_at(c, NULL, "%s\nTry '%s --help'.", text_string(&message), invocation(c, command));
}

static void print_options(Text *out, Command command, bool from_source) {
    for (const Option *option = known_options; option < known_options + COUNT(known_options);
         option++) {
        bool is_for_source = command != COMPILE && option->commands == FROM_SOURCE;
        if (!(option->commands & 1u << command) || is_for_source != from_source)
            continue;
        const char *usage =
            string_format(out->compiler, "%s %s", option->name, option->value ? option->value : "");
        text_printf(out, "  %-29s%s\n", usage, option->help);
    }
}

void print_help(Text *out, Command command) {
    Compiler *c = out->compiler;
    text_printf(out, "Usage: %s %s [OPTION]...\n%s\n\nOptions:\n", invocation(c, command),
                commands[command].operands, commands[command].summary);
    print_options(out, command, false);
    if (command != COMPILE) {
        text_printf(out, "\nWith MODEL.ir:\n");
        print_options(out, command, true);
    } else {
        text_printf(out, "\nOther commands, each with its own --help:\n");
        for (int other = RUN; other < COMMAND_COUNT; other++)
            text_printf(out, "  %-15s%s\n", invocation(c, other), commands[other].summary);
    }
    text_printf(
        out, "\nExit status: 0 on success, 1 for bad input or a failed check, 2 for bad usage.\n");
}

typedef struct {
    Compiler *compiler;
    Options *options;
    char **next; /* The arguments left, up to a NULL. */
    const Option *source_option;
} Parser;

#define FAIL_USAGE(parser, ...)                                                                    \
    fail_usage((parser)->compiler, (parser)->options->command, __VA_ARGS__)

static int parse_choice(const Parser *parser, const Option *option, const char *value) {
    const char *wanted = strcmp(value, "cuda,cpu") == 0 ? "cpu,cuda" : value;
    char *rest = (char *)string_format(parser->compiler, "%s", option->value);
    for (int place = 1; rest; place++)
        if (strcmp(strsep(&rest, "|"), wanted) == 0)
            return place;
    FAIL_USAGE(parser, "%s takes %s, not '%s'", option->name, option->value, value);
}

static uint64_t parse_number(const Parser *parser, const Option *option, const char *value) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(value, &end, 10);
    bool is_number = isdigit((unsigned char)value[0]) && !*end && !errno;
    if (option->kind == SEED && !is_number)
        FAIL_USAGE(parser, "%s takes a whole number from 0 to 2^64 - 1, not '%s'", option->name,
                   value);
    if (option->kind == POSITIVE && (!is_number || number < 1 || number > INT32_MAX))
        FAIL_USAGE(parser, "%s takes a whole number from 1 to 2^31 - 1, not '%s'", option->name,
                   value);
    return number;
}

static void add_define(const Parser *parser, const char *value) {
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        FAIL_USAGE(parser, "-D takes NAME=VALUE, not '%s'", value);
    Define define = {string_format(parser->compiler, "%.*s", (int)(equals - value), value),
                     equals + 1};
    FOR_EACH (earlier, parser->options->defines) {
        if (strcmp(earlier->name, define.name) == 0) {
            *earlier = define;
            return;
        }
    }
    PUSH(parser->compiler, parser->options->defines, define);
}

static void store_value(const Parser *parser, const Option *option, const char *value) {
    void *field = (char *)parser->options + option->offset;
    switch (option->kind) {
    case FLAG: *(bool *)field = true; break;
    case WORD: *(const char **)field = value; break;
    case CHOICE: *(int *)field = parse_choice(parser, option, value); break;
    case POSITIVE:
    case SEED: *(uint64_t *)field = parse_number(parser, option, value); break;
    case DEFINE: add_define(parser, value); break;
    }
}

/* A value may be attached: -DB=4, --seed=1. Of two options with one name, the command's own wins.
 */
static const Option *find_option(Command command, const char *argument, const char **out_attached) {
    const Option *found = NULL;
    for (const Option *option = known_options; option < known_options + COUNT(known_options);
         option++) {
        if (strncmp(argument, option->name, strlen(option->name)) != 0)
            continue;
        const char *rest = argument + strlen(option->name);
        bool is_short = option->name[1] != '-';
        if ((rest[0] && !is_short && rest[0] != '=') || (found && found->commands & 1u << command))
            continue;
        *out_attached = !rest[0] ? NULL : is_short ? rest : rest + 1;
        found = option;
    }
    return found;
}

static void parse_option(Parser *parser, const char *argument) {
    const char *value = NULL;
    Command command = parser->options->command;
    const Option *option =
        find_option(command, strcmp(argument, "-h") == 0 ? "--help" : argument, &value);
    if (!option)
        FAIL_USAGE(parser, "unknown option '%s'", argument);
    if (!(option->commands & 1u << command))
        FAIL_USAGE(parser, "%s is not an option of '%s'", option->name,
                   invocation(parser->compiler, command));
    if (option->kind == FLAG && value)
        FAIL_USAGE(parser, "%s takes no value", option->name);
    if (option->kind != FLAG && !value && *parser->next)
        value = *parser->next++;
    if (option->kind != FLAG && (!value || !value[0]))
        FAIL_USAGE(parser, "%s needs a value: %s", option->name, option->value);
    if (option->commands == FROM_SOURCE)
        parser->source_option = option;
    store_value(parser, option, value ? value : "");
}

static void add_operand(const Parser *parser, const char *argument) {
    Options *options = parser->options;
    bool takes_entry = options->command == RUN || options->command == BENCH ||
                       options->command == TUNE || options->command == EXPORT;
    if (!options->model)
        options->model = argument;
    else if (takes_entry && !options->entry)
        options->entry = argument;
    else if (options->command == COMPILE && !strchr(options->model, '.'))
        FAIL_USAGE(parser, "unknown command '%s'", options->model);
    else
        FAIL_USAGE(parser, "unexpected argument '%s'", argument);
}

static void check_combination(const Parser *parser) {
    const Options *options = parser->options;
    if (!options->model)
        FAIL_USAGE(parser, "no model is given");
    if (options->command == COMPILE && !options->output && !options->emit)
        FAIL_USAGE(parser, "no output is given: add -o MODEL.so, or --emit STAGE");
    if (options->command == TUNE && !options->output)
        FAIL_USAGE(parser, "no output is given: add -o FILE");
    if (options->command == TUNE && !is_source(options))
        FAIL_USAGE(parser, "tuning compiles the model again, so it needs MODEL.ir");
    if (options->depfile && !options->output)
        FAIL_USAGE(parser, "--depfile needs -o");
    if ((options->command == RUN || options->command == EXPORT) && !options->entry)
        FAIL_USAGE(parser, "no entry is given");
    if (options->command == EXPORT && !options->output && !options->json)
        FAIL_USAGE(parser, "no output is given: add -o NAME.c or -o NAME.onnx");
    if (options->dot && options->json)
        FAIL_USAGE(parser, "give --dot or --json, not both");
    if (options->mpi && is_source(options))
        FAIL_USAGE(parser, "--mpi needs an artifact; compile the model with --data-parallel");
    if (options->population > POPULATION_LIMIT)
        FAIL_USAGE(parser, "a population has at most %d members", POPULATION_LIMIT);
    if (options->population && options->data_parallel)
        FAIL_USAGE(parser, "give --population or --data-parallel, not both; for several processes, "
                           "give each a population with its own seed");
    if (options->partial && !options->load)
        FAIL_USAGE(parser, "--partial needs --load");
    if (options->inputs && !options->entry)
        FAIL_USAGE(parser, "--inputs needs an entry");
    if (parser->source_option && !is_source(options))
        FAIL_USAGE(parser, "%s applies to MODEL.ir, and %s is already compiled",
                   parser->source_option->name, options->model);
    if (options->command == RUN && is_source(options) && options->device == POLC_CUDA)
        FAIL_USAGE(parser,
                   "the eager reference runs on the host; compile the model to run on CUDA");
}

void options_parse(Compiler *c, int argc, char **argv, Options *out_options) {
    Parser parser = {c, out_options, argv + (argc > 0)};
    for (int command = RUN; argc > 1 && command < COMMAND_COUNT; command++) {
        if (strcmp(argv[1], commands[command].name) == 0) {
            out_options->command = command;
            parser.next++;
        }
    }
    for (bool has_options = true; *parser.next;) {
        const char *argument = *parser.next++;
        if (has_options && strcmp(argument, "--") == 0)
            has_options = false;
        else if (has_options && argument[0] == '-' && argument[1])
            parse_option(&parser, argument);
        else
            add_operand(&parser, argument);
    }
    bool lists_stages = out_options->emit && strcmp(out_options->emit, "list") == 0;
    if (!out_options->help && !out_options->version && !lists_stages)
        check_combination(&parser);
}

bool is_source(const Options *options) {
    return options->command == COMPILE || is_source_path(options->model);
}

FrontendOptions frontend_options(const Options *options) {
    return (FrontendOptions){.defines = options->defines.items,
                             .define_count = options->defines.count,
                             .data_parallel = options->data_parallel,
                             .notes_library_calls = options->command == EXPORT && options->json,
                             .guard = options->guard};
}
