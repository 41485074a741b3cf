extern "C" {
#include "codegen/artifact/lld.h"
}

#include <cstdio>
#include <lld/Common/Driver.h>

LLD_HAS_DRIVER(elf)

bool run_lld(const char *const *arguments, int count, char *message, size_t message_size) {
    std::string printed;
    llvm::raw_string_ostream log(printed);
    lld::Result result =
        lld::lldMain({arguments, arguments + count}, log, log, {{lld::Gnu, &lld::elf::link}});
    std::snprintf(message, message_size, "%s", printed.c_str());
    return result.retCode == 0;
}

/* lld's link-time optimisation, which polc never asks for, refers to these. The build makes the
 * first stand for the back ends that polc leaves out. */
extern "C" void skip_llvm_target() {
}

void getPollyPluginInfo() {
}
