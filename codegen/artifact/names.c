#include "codegen/artifact/names.h"

#include <ctype.h>

/* Keywords of C and C++, macros that compilers or common headers define, and functions of libc
 * that an entry could displace. */
static const char reserved[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl complex concept const const_cast consteval constexpr constinit"
    " continue decltype default delete do double dynamic_cast else enum errno explicit export"
    " extern false float for friend goto if imaginary inline int linux long mutable namespace new"
    " noexcept noreturn not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast stderr stdin stdout struct switch template this thread_local throw true try"
    " typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile"
    " while xor xor_eq char8_t char16_t char32_t wchar_t int64_t uint64_t uint8_t size_t BUFSIZ EOF"
    " FILENAME_MAX INFINITY NAN NULL SEEK_CUR SEEK_END SEEK_SET SIZE_MAX TMP_MAX st_atime st_ctime"
    " st_mtime clock_gettime pthread_create pthread_join sched_yield ";

const char *c_identifier(Compiler *c, const char *name) {
    Text out = {c};
    if (!isalpha((unsigned char)name[0]))
        text_append(&out, "m", 1);
    for (const char *at = name; *at; at++)
        text_append(&out, isalnum((unsigned char)*at) ? at : "_", 1);
    return text_string(&out);
}

static bool is_taken(const NameScope *scope, const char *name) {
    FOR_EACH (taken, scope->names)
        if (strcmp(*taken, name) == 0)
            return true;
    return strstr(reserved, string_format(scope->compiler, " %s ", name)) != NULL;
}

const char *unclaimed_identifier(const NameScope *scope, const char *name) {
    name = c_identifier(scope->compiler, name);
    while (is_taken(scope, name))
        name = string_format(scope->compiler, "%s_", name);
    return name;
}

const char *claim_identifier(NameScope *scope, const char *name) {
    name = unclaimed_identifier(scope, name);
    PUSH(scope->compiler, scope->names, name);
    return name;
}

static const char *claim_joined(NameScope *scope, const char *first, const char *second) {
    return claim_identifier(scope, string_format(scope->compiler, "%s_%s", first, second));
}

PublicNames public_names(Compiler *c, const polc_info *info) {
    NameScope scope = {c};
    PublicNames names = {.entries = NEW_ARRAY(c, EntryNames, info->entry_count)};
    names.create = claim_joined(&scope, info->name, "create");
    names.create_checked = claim_joined(&scope, info->name, "create_checked");
    for (int32_t i = 0; i < info->entry_count; i++)
        names.entries[i].call = claim_joined(&scope, info->name, info->entries[i]->name);
    for (int32_t i = 0; i < info->entry_count; i++) {
        const char *stem = string_format(c, "%s_%s", info->name, info->entries[i]->name);
        names.entries[i].in = claim_joined(&scope, stem, "in");
        names.entries[i].out = claim_joined(&scope, stem, "out");
    }
    names.destroy = claim_joined(&scope, info->name, "destroy");
    return names;
}
