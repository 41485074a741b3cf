/* Reads a module's directives, declarations and bodies. */
#include "tests/device/ptx/parser.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { CALL_DEPTH_LIMIT = 16, PARAMETER_LIMIT = 32764 };

int type_bytes(Word type) {
    if (word_is(type, ".pred"))
        return 1;
    if (!word_drop(&type, ".b") && !word_drop(&type, ".u") && !word_drop(&type, ".s") &&
        !word_drop(&type, ".f"))
        return 0;
    static const char *const widths[] = {"8", "16", "32", "64"};
    for (int i = 0; i < COUNT(widths); i++)
        if (word_is(type, widths[i]))
            return 1 << i;
    return 0;
}

static int take_int(Parser *p) {
    return (int)lexer_take_number(&p->lexer);
}

static int take_type(Parser *p) {
    Word type = lexer_take(&p->lexer);
    int bytes = type_bytes(type);
    if (bytes == 0)
        lexer_fail(&p->lexer, "unknown type", type);
    return bytes;
}

/* variable = [".align" N] type [".ptr" [".global"] ".align" N] name ["[" [N] "]"] */
static Symbol parse_variable(Parser *p, Space space, int *out_element_bytes) {
    Lexer *lexer = &p->lexer;
    int alignment = lexer_accept(lexer, ".align") ? take_int(p) : 0;
    int bytes = take_type(p);
    if (out_element_bytes)
        *out_element_bytes = bytes;
    if (lexer_accept(lexer, ".ptr")) {
        lexer_accept(lexer, ".global");
        lexer_expect(lexer, ".align");
        take_int(p);
    }
    Symbol symbol = {lexer_take(lexer), .space = space, .bytes = bytes,
                     .alignment = alignment ? alignment : bytes};
    if (lexer_accept(lexer, "[")) {
        symbol.bytes *= lexer_at_number(lexer) ? take_int(p) : 0;
        lexer_expect(lexer, "]");
    }
    return symbol;
}

/* Puts the variable after the `*used` bytes that its space holds so far. */
static void declare(Parser *p, Symbol symbol, uint64_t start, int *used) {
    int offset = (int)round_up(*used, symbol.alignment);
    *used = offset + symbol.bytes;
    symbol.address = start + (uint64_t)offset;
    PUSH(p->compiler, p->symbols, symbol);
}

/* global = variable ["=" (number | "{" number {"," number} "}")] ";" */
static void parse_global(Parser *p) {
    Lexer *lexer = &p->lexer;
    int element_bytes, end = p->module->globals.count;
    Symbol symbol = parse_variable(p, SPACE_GLOBAL, &element_bytes);
    declare(p, symbol, p->globals_address, &end);
    while (p->module->globals.count < end)
        PUSH(p->compiler, p->module->globals, 0);
    if (lexer_accept(lexer, "=")) {
        bool is_list = lexer_accept(lexer, "{");
        int offset = end - symbol.bytes;
        do {
            int64_t value = lexer_take_number(lexer);
            if (offset == end)
                lexer_fail(lexer, "too many values for", symbol.name);
            memcpy(p->module->globals.items + offset, &value, (size_t)element_bytes);
            offset += element_bytes;
        } while (lexer_accept(lexer, ","));
        if (is_list)
            lexer_expect(lexer, "}");
    }
    lexer_expect(lexer, ";");
}

/* registers = type name ["<" N ">"] {"," name ["<" N ">"]} */
static void parse_registers(Parser *p) {
    bool is_wide = take_type(p) == 8;
    do {
        Symbol symbol = {lexer_take(&p->lexer), true, .address = (uint64_t)p->rows.is_wide.count};
        if (lexer_accept(&p->lexer, "<")) {
            symbol.count = take_int(p);
            lexer_expect(&p->lexer, ">");
        }
        for (int i = 0; i < max_i64(symbol.count, 1); i++)
            new_register(p, is_wide);
        PUSH(p->compiler, p->symbols, symbol);
    } while (lexer_accept(&p->lexer, ","));
}

/* pragma = '"' ("used_bytes_mask" N | a hint) '"' */
static void parse_pragma(Parser *p) {
    lexer_expect(&p->lexer, "\"");
    if (lexer_accept(&p->lexer, "used_bytes_mask"))
        p->unused_bytes = ~(uint32_t)lexer_take_number(&p->lexer);
    while (!lexer_accept(&p->lexer, "\""))
        lexer_take(&p->lexer);
}

/* The parameters of calls live in local memory. */
static bool parse_declaration(Parser *p) {
    Lexer *lexer = &p->lexer;
    PtxKernel *kernel = p->kernel;
    if (lexer_accept(lexer, ".reg")) {
        parse_registers(p);
    } else if (lexer_accept(lexer, ".local") || lexer_accept(lexer, ".param")) {
        declare(p, parse_variable(p, SPACE_LOCAL, NULL), 0, &kernel->local_bytes);
    } else if (lexer_accept(lexer, ".shared")) {
        declare(p, parse_variable(p, SPACE_SHARED, NULL), STATIC_SHARED_START,
                &kernel->shared_bytes);
    } else if (lexer_accept(lexer, ".pragma")) {
        parse_pragma(p);
    } else {
        return false;
    }
    lexer_expect(lexer, ";");
    return true;
}

static bool parse_label(Parser *p) {
    Word name = p->lexer.token;
    if (name.length == 0 || name.start[name.length] != ':')
        return false;
    lexer_take(&p->lexer);
    lexer_take(&p->lexer);
    PUSH(p->compiler, p->body->labels, (Label){name, p->kernel->code.count});
    return true;
}

/* scope = "{" {scope | declaration | label ":" | instruction} "}" */
static void parse_scope(Parser *p) {
    int outer_symbols = p->symbols.count;
    lexer_expect(&p->lexer, "{");
    while (!lexer_accept(&p->lexer, "}")) {
        if (word_is(p->lexer.token, "{"))
            parse_scope(p);
        else if (!parse_declaration(p) && !parse_label(p))
            parse_instruction(p);
    }
    p->symbols.count = outer_symbols;
}

static int branch_target(Parser *p, Word name) {
    if (name.length == 0)
        return p->kernel->code.count;
    FOR_EACH (label, p->body->labels)
        if (words_equal(label->name, name))
            return label->instruction;
    lexer_fail(&p->lexer, "unknown label", name);
}

static void parse_body(Parser *p) {
    Body *caller = p->body, body = {.depth = caller ? caller->depth + 1 : 0};
    p->body = &body;
    parse_scope(p);
    FOR_EACH (branch, body.branches)
        p->kernel->code.items[branch->instruction].offset = branch_target(p, branch->name);
    p->body = caller;
}

/* names = "(" [name {"," name}] ")", where a function's own are declared as parameters. */
static void parse_names(Parser *p, Words *names) {
    Lexer *lexer = &p->lexer;
    if (!lexer_accept(lexer, "(") || lexer_accept(lexer, ")"))
        return;
    do {
        bool is_declared = lexer_accept(lexer, ".param");
        PUSH(p->compiler, *names,
             is_declared ? parse_variable(p, SPACE_LOCAL, NULL).name : lexer_take(lexer));
    } while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ")");
}

static void inline_function(Parser *p, const Function *function, Words arguments) {
    if (arguments.count != function->parameters.count || p->body->depth == CALL_DEPTH_LIMIT)
        lexer_fail(&p->lexer, "cannot inline the call of", function->name);
    int outer_symbols = p->symbols.count;
    Symbol *bound = NEW_ARRAY(p->compiler, Symbol, arguments.count);
    for (int i = 0; i < arguments.count; i++) {
        bound[i] = *find_symbol(p, arguments.items[i], NULL);
        bound[i].name = function->parameters.items[i];
    }
    for (int i = 0; i < arguments.count; i++)
        PUSH(p->compiler, p->symbols, bound[i]);
    Lexer caller = p->lexer;
    p->lexer = function->body;
    parse_body(p);
    p->lexer = caller;
    p->symbols.count = outer_symbols;
}

/* call = [names ","] name ["," names] */
void parse_call(Parser *p) {
    Words arguments = {0};
    parse_names(p, &arguments);
    lexer_accept(&p->lexer, ",");
    Word name = lexer_take(&p->lexer);
    if (lexer_accept(&p->lexer, ","))
        parse_names(p, &arguments);
    FOR_EACH (function, p->functions) {
        if (words_equal(function->name, name) && p->blank.guard == NO_REF) {
            inline_function(p, function, arguments);
            return;
        }
    }
    lexer_fail(&p->lexer, "cannot call", name);
}

/* Passes over a body, or the ";" that stands for one, and says which it was. */
static bool skip_body(Lexer *lexer) {
    while (!lexer_accept(lexer, "{"))
        if (word_is(lexer_take(lexer), ";"))
            return false;
    for (int depth = 1; depth > 0;) {
        char first = *lexer_take(lexer).start;
        depth += (first == '{') - (first == '}');
    }
    return true;
}

/* function = [names] name [names] (scope | ";") */
static void parse_function(Parser *p) {
    Function function = {0};
    parse_names(p, &function.parameters);
    function.name = lexer_take(&p->lexer);
    parse_names(p, &function.parameters);
    function.body = p->lexer;
    if (skip_body(&p->lexer))
        PUSH(p->compiler, p->functions, function);
}

static void parse_kernel_parameters(Parser *p) {
    PtxKernel *kernel = p->kernel;
    lexer_expect(&p->lexer, "(");
    while (lexer_accept(&p->lexer, ".param")) {
        Symbol symbol = parse_variable(p, SPACE_PARAM, NULL);
        declare(p, symbol, 0, &kernel->parameter_bytes);
        PUSH(p->compiler, kernel->parameters,
             (Parameter){kernel->parameter_bytes - symbol.bytes, symbol.bytes});
        lexer_accept(&p->lexer, ",");
    }
    lexer_expect(&p->lexer, ")");
}

static void parse_tuning(Parser *p) {
    for (;;) {
        if (lexer_accept(&p->lexer, ".maxntid")) {
            p->kernel->max_threads = take_int(p);
            while (lexer_accept(&p->lexer, ","))
                p->kernel->max_threads *= take_int(p);
        } else if (lexer_accept(&p->lexer, ".minnctapersm") ||
                   lexer_accept(&p->lexer, ".maxnreg")) {
            take_int(p);
        } else {
            return;
        }
    }
}

/* kernel = name "(" {".param" variable [","]} ")" {tuning} scope */
static void parse_kernel(Parser *p) {
    PtxKernel *kernel = p->kernel = NEW(p->compiler, PtxKernel);
    Word name = lexer_take(&p->lexer);
    kernel->name = string_format(p->compiler, "%.*s", name.length, name.start);
    p->rows = (Rows){0};
    new_register(p, true); /* NO_REF, which also takes the results that nothing wants. */
    int outer_symbols = p->symbols.count;
    FOR_EACH (symbol, p->symbols)
        if (symbol->space == SPACE_SHARED && symbol->bytes > 0)
            symbol->address = 0; /* Each kernel places those that it uses. */
    parse_kernel_parameters(p);
    parse_tuning(p);
    parse_body(p);
    p->symbols.count = outer_symbols;
    p->blank = (Instruction){.line = p->lexer.line};
    emit(p, DO_EXIT);
    if (kernel->shared_bytes > PLAIN_SHARED_LIMIT)
        lexer_fail(&p->lexer, "over 48 KiB of static shared memory in", name);
    if (kernel->parameter_bytes > PARAMETER_LIMIT)
        lexer_fail(&p->lexer, "over 32764 bytes of parameters in", name);
    allocate_registers(p->compiler, kernel, &p->rows);
    PUSH(p->compiler, p->module->kernels, kernel);
}

static void parse_header(Parser *p) {
    lexer_expect(&p->lexer, ".version");
    char *dot;
    p->module->version = 10 * (int)strtol(lexer_take(&p->lexer).start, &dot, 10);
    p->module->version += *dot == '.' ? (int)strtol(dot + 1, NULL, 10) : 0;
    lexer_expect(&p->lexer, ".target");
    Word target = lexer_take(&p->lexer);
    if (!word_drop(&target, "sm_"))
        lexer_fail(&p->lexer, "unknown target", target);
    p->module->target = (int)strtol(target.start, NULL, 10);
    lexer_expect(&p->lexer, ".address_size");
    lexer_expect(&p->lexer, "64");
}

PtxModule *ptx_parse(Compiler *c, const char *text, uint64_t globals_address) {
    Source source = {"PTX", text, strlen(text)};
    Parser p = {c, lexer_start(c, &source), NEW(c, PtxModule), globals_address};
    Lexer *lexer = &p.lexer;
    VEC(Lexer) kernels = {0}; /* Read last, since they may call functions that follow them. */
    parse_header(&p);
    while (lexer->token.length > 0) {
        Word directive = lexer_take(lexer);
        if (word_is(directive, ".global") || word_is(directive, ".const")) {
            parse_global(&p);
        } else if (word_is(directive, ".shared")) {
            Symbol symbol = parse_variable(&p, SPACE_SHARED, NULL);
            symbol.address = DYNAMIC_SHARED_START;
            PUSH(c, p.symbols, symbol);
            lexer_expect(lexer, ";");
        } else if (word_is(directive, ".func")) {
            parse_function(&p);
        } else if (word_is(directive, ".entry")) {
            PUSH(c, kernels, *lexer);
            skip_body(lexer);
        } else if (!word_is(directive, ".visible") && !word_is(directive, ".extern") &&
                   !word_is(directive, ".weak")) {
            lexer_fail(lexer, "unknown directive", directive);
        }
    }
    FOR_EACH (start, kernels) {
        *lexer = *start;
        parse_kernel(&p);
    }
    return p.module;
}
